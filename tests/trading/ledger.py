"""The manual's rules for one asset, written without the kernel's records, in exact arithmetic."""

import math
from fractions import Fraction

import numpy as np

import relu_bt as rb
from relu_bt import features as F


class Scripted(rb.SignalStrategy):
    """Reads its weight, plus 10, from the volume."""

    params = {"exits": None}

    def signal(self):
        return F.volume - 10

    def weight(self, signal):
        return signal

    def stops(self):
        return self.p.exits


class Entries(rb.SignalStrategy):
    """Reads its entries and exits from the volume, as 10 plus one of the CODES."""

    params = {"exits": None}
    CODES = (0, 1, 2, 3, 4, 5)  # nothing, entry, exit, both, short entry, short exit

    def among(self, *codes):
        return sum(abs(F.volume - 10 - code) < 0.5 for code in codes)

    def entry(self):
        return self.among(1, 3)

    def exit(self):
        return self.among(2, 3)

    def short_entry(self):
        return self.among(4)

    def short_exit(self):
        return self.among(5)

    def stops(self):
        return self.p.exits


def sign(x):
    return int(x > 0) - int(x < 0)


class Ledger:
    def __init__(self, entries, cash, exits=None, rebalance=None, fill="open", band=0, **terms):
        self.entries, self.exits, self.rebalance, self.fill = entries, exits, rebalance, fill
        self.terms = {name: Fraction(float(value)) for name, value in terms.items()}
        self.cash, self.band, self.held = Fraction(cash), band, Fraction(0)
        self.wish = self.weight = self.side = 0
        self.out, self.called, self.orders = int(entries), False, []

    def run(self, bars):
        """The equity at each close; `orders` gets the time, size and reason of each."""
        equity, rows = [], list(bars.itertuples())
        periods = bars.index.to_period(self.rebalance or "D")
        for i, bar in enumerate(rows):
            self.time = bar.Index
            if i:
                self.accrue((bar.Index - rows[i - 1].Index).days, Fraction(rows[i - 1].close))
                if self.worth(bar.open) <= 0:
                    return [*equity, float(self.worth(bar.open))]
                if self.fill == "open":
                    self.act(bar.open, rows[i - 1].close, periods[i] != periods[i - 1])
                self.watch(bar.open, bar.high, bar.low)
            self.read(bar.volume - 10)
            if self.fill == "close" and self.worth(bar.close) > 0:
                ends = periods[i] != (bar.Index + bars.index.freq).to_period(self.rebalance or "D")
                self.act(bar.close, bar.close, ends)
            equity.append(float(value := self.worth(bar.close)))
            if value <= 0:
                break
            leverage = self.terms["leverage"]
            self.called = leverage > 1 and 2 * leverage * value < abs(self.held) * bar.close
        return equity

    def worth(self, price):
        return self.cash + self.held * Fraction(price)

    def accrue(self, days, close):
        short, terms = max(-self.held, 0) * close, self.terms
        yearly = max(self.cash - short, 0) * terms["cash_rate"]
        yearly -= (max(-self.cash, 0) + short) * terms["borrow_rate"]
        self.cash = Fraction(float(self.cash + yearly * days / 365))

    def read(self, code):
        if not self.entries:
            self.side = self.side if math.isnan(code) else code
            self.fresh = self.side * self.out <= 0
            return
        self.fresh = code in (1, 4)
        leaves = (self.side > 0 and code in (2, 3)) or (self.side < 0 and code == 5)
        self.side = {1: 1, 4: -1}.get(code, 0 if leaves else self.side)

    def act(self, price, close, new_period):
        self.out = 0 if self.fresh else self.out
        wish = 0 if self.out else self.side
        moves = wish != self.weight and (wish == 0 or abs(wish - self.weight) > self.band)
        moves = new_period if self.rebalance else moves
        self.weight = wish if moves else self.weight
        if self.exits and self.held * self.weight > 0:
            self.closes.append(close)
            if not self.watch(price, price, price) and len(self.closes) == self.exits.bars:
                self.stop(price, "time stop")
            if not self.held:
                return
        if moves or self.called:
            self.trade(price, "signal" if moves else "margin call")

    def watch(self, first, high, low):
        if not (self.exits and self.held):
            return False
        side, exits = sign(self.held), self.exits
        best = side * max(side * x for x in [self.entry, *self.closes])
        stops = [(self.entry, exits.loss, "stop loss"), (best, exits.trail, "trailing stop")]
        stops = [(side * base * (1 - side * size), name) for base, size, name in stops if size]
        stop, name = max(stops, key=lambda pair: pair[0], default=(-math.inf, ""))
        target = side * self.entry * (1 + side * exits.profit) if exits.profit else math.inf
        worst, most = sorted([side * low, side * high])
        if side * first >= target:
            self.stop(first, "profit target")
        elif worst <= stop:
            self.stop(side * min(stop, side * first), name)
        elif most >= target:
            self.stop(side * target, "profit target", slips=False)
        return not self.held

    def stop(self, price, reason, slips=True):
        self.out, self.weight, self.fresh = sign(self.held), 0, False
        self.trade(price, reason, slips)

    def trade(self, quote, reason, slips=True):
        terms, weight = self.terms, Fraction(float(self.weight))
        for side in (-1, 1):
            price = Fraction(quote) * (1 + side * terms["slippage"] * slips)
            fee = price * terms["commission"] + terms["unit_fee"]
            missing = weight * self.worth(price) - self.held * price
            if self.held * weight > 0 and abs(missing) < terms["order_fee"]:
                continue
            # Solves goal * price = weight * (equity - order fee - fee * side * (goal - held)).
            equity = self.worth(price) - terms["order_fee"]
            goal = weight * (equity + fee * side * self.held) / (price + weight * fee * side)
            if equity <= abs(self.held) * fee:
                goal = 0
            lots = math.trunc(goal / terms["lot"]) * terms["lot"] if terms["lot"] else goal
            order = lots - self.held
            if (goal - self.held) * side > 0 < order * side and abs(order * price) > 1e-9:
                if sign(lots) != sign(self.held):
                    self.entry, self.closes = float(price), []
                cash = self.cash - order * price - abs(order) * fee - terms["order_fee"]
                self.cash, self.held = Fraction(float(cash)), Fraction(float(lots))
                self.orders.append((self.time, float(order), reason))
                return


def random_stops(rng):
    sizes = {name: rng.choice([None, 0.01, 0.05]) for name in ("loss", "profit", "trail")}
    return rb.Stops(**sizes, bars=rng.choice([None, 1, 4])) if rng.random() < 0.75 else None


def random_terms(rng):
    return {
        "cash": 10 ** rng.uniform(4, 7),
        "commission": rng.choice([0, 0.002]),
        "slippage": rng.choice([0, 0.001, 0.02]),
        "order_fee": rng.choice([0, 5.0]),
        "unit_fee": rng.choice([0, 0.01]),
        "leverage": rng.choice([1, 1, 3]),
        "cash_rate": rng.choice([0, 0.04]),
        "borrow_rate": rng.choice([0, 0.08]),
        "fill": rng.choice(["open", "open", "close"]),
        "lot": rng.choice([0, 0, 1]),
        "band": rng.choice([0, 0.3]),
        "rebalance": rng.choice([None, None, "W"]),
        "exits": random_stops(rng),
    }


def random_script(rng, count, entries, leverage):
    """The volumes that a Scripted or an Entries strategy reads."""
    if entries:
        return 10.0 + rng.choice(Entries.CODES, count, p=[0.6, 0.15, 0.05, 0.05, 0.1, 0.05])
    weights = rng.choice([-1, -0.5, 0, 0.25, 1, 1, np.nan], count) * leverage
    return 10 + weights.repeat(rng.integers(1, 12, count))[:count]
