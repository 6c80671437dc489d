"""Seeded accounts that cross every rule with every other, and the paths to try on them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

import relu_bt as rb
from relu_bt import features as F
from relu_bt.plugin.setup import Setup
from relu_bt.trading.stress.coming import ComingBars, Limits
from relu_bt.trading.stress.simulator import Simulator
from relu_bt.trading.stress.today import Today

R = F.returns(F.close)
WEIGHTS = [
    R.sum(3) > 0,
    F.where(F.close > F.close.mean(4), 1, -1),
    F.where(R < -0.005, 0.7, F.where(R > 0.01, -0.4)),
    F.clip(R.sum(2) * 30, -1, 1),
    F.clip(0.5 - R * 20, 0, 1),
    F.where(F.close > F.high.max(3).lag(), 1, F.where(F.open < F.close.lag(2), 0)),
    F.close * 0 + 1,
    F.close * 0 - 0.8,
    F.where(F.weekday > 2, 1, 0),
]
ALLOCATIONS = [F.normalized(F.rank(R.sum(2)) <= 2), F.normalized(R - F.across(R).mean())]
ALLOCATIONS += [0.3 * (F.rank(R) < F.rank(R).mean(2)), 0.3 * (F.rank(F.rank(R) + F.high) == 2)]
STOPS = [
    rb.Stops(loss=0.02),
    rb.Stops(trail=0.025),
    rb.Stops(loss=0.04, profit=0.015),
    rb.Stops(bars=2),
    rb.Stops(trail=0.01 + abs(R), profit=0.03, bars=3),
]


def prices(seed, count=40, opens=True):
    rng = np.random.default_rng(seed)
    close = 50 * np.exp(rng.normal(0, 0.012, count).cumsum())
    first = np.append(50, close[:-1]) * np.exp(rng.normal(0, 0.003, count))
    table = {"open": first, "high": np.maximum(first, close), "low": np.minimum(first, close)}
    table = (table if opens else {}) | {"close": close, "volume": 1000.0}
    days = pd.bdate_range("2021-01-04", periods=count + seed % 5, name="time")[-count:]
    return rb.read_bars(pd.DataFrame(table, days))


def strategy(weight=None, allocation=None, entries=None, stops=None):
    hooks = {"stops": lambda self: stops} if stops else {}
    if entries:
        hooks |= {name: _hook(x) for name, x in entries.items()}
    elif allocation is not None:
        hooks |= {"signal": _hook(R), "allocation": lambda self, signal: allocation}
    else:
        hooks |= {"signal": _hook(R), "weight": lambda self, signal: weight}
    return type("Case", (rb.SignalStrategy,), hooks)


def _hook(feature):
    return lambda self: feature


@dataclass
class Case:
    kind: type
    bars: object
    options: dict
    move: object = 0.03
    horizon: int = 3
    gap: float = 0.0
    wick: float = 0.0

    def stress(self, **more):
        shape = {"move": self.move, "horizon": self.horizon, "gap": self.gap, "wick": self.wick}
        return rb.stress(self.kind, self.bars, **(shape | self.options | more))

    @cached_property
    def today(self):
        setup = Setup.of(self.kind, self.bars, **self.options)
        rules = setup.rules(setup.params)
        coming = ComingBars(setup.market, self.horizon)
        first = rules.span("Case", coming.still)[0]
        return Today.of("Case", rules, coming, setup.account, min(first, coming.today))

    @cached_property
    def limits(self):
        return Limits.of(self.today.coming, self.move, self.gap, self.wick)

    @cached_property
    def simulator(self):
        return Simulator(self.today)

    def corners(self):
        """All of them or, of too many, those of the closes."""
        low, high = self.limits.ends
        free = np.argwhere(high > low)
        free = free if len(free) <= 12 else free[free[:, 1] == 0][:12]
        paths = np.repeat(low[None], 2 ** len(free), axis=0)
        chosen = np.array(list(product([False, True], repeat=len(free))))
        paths[:, *free.T] = np.where(chosen, high[*free.T], low[*free.T])
        return paths

    def backtest_loss(self, path, engine="compiled"):
        """`path` is bars, as `Stress.path` has them."""
        if isinstance(path, dict):
            bars = {name: pd.concat([x, path.get(name)]) for name, x in self.bars.items()}
        else:
            bars = pd.concat([self.bars, path])
        equity = rb.backtest(self.kind, bars, engine=engine, **self.options).equity
        return 1 - equity.iloc[-1] / equity[self.today.coming.market.times[-1]]


def random_paths(rng, low, high, count):
    """Half of their fractions lie at an end."""
    return low + (high - low) * rng.uniform(-0.5, 1.5, (count, *low.shape)).clip(0, 1)


def on_calendars(bars, seed):
    """Every day, Monday to Friday and Sunday to Thursday, up to any day of the week."""
    end = pd.Timestamp("2021-03-01") + pd.Timedelta(days=seed % 7)
    weeks = np.roll(["1111111", "1111100", "1111001"], seed)
    weeks[weeks == "1111111"] = "1111111" if seed % 2 else "1111100"
    days = [pd.bdate_range("2020-10-01", end, freq="C", weekmask=week) for week in weeks]
    return {
        name: own.set_axis(times[-len(own) :].rename("time"))
        for (name, own), times in zip(bars.items(), days, strict=True)
    }


def random_case(seed, assets=1, calendars=False):
    rng = np.random.default_rng([seed, assets])

    def sometimes(chance, *values, otherwise=None):
        return values[rng.integers(len(values))] if rng.random() < chance else otherwise

    leverage, stops = sometimes(0.3, 2.0, 8.0, otherwise=1.0), sometimes(0.5, *STOPS)
    opens = rng.random() < 0.85
    weights = [x for x in WEIGHTS if opens or x.columns.isdisjoint(["open", "high"])]
    if rng.random() < 0.2:
        entries = {"entry": R < 0, "exit": R > 0.01} | sometimes(
            0.5, {"short_entry": R > 0.012}, otherwise={}
        )
        kind = strategy(entries=entries, stops=stops)
    elif assets > 1 and rng.random() < (0.6 if calendars else 0.35):
        allocation = sometimes(1, *ALLOCATIONS[: 3 + opens if calendars else 2])
        kind = strategy(allocation=allocation * leverage, stops=stops)
    else:
        kind = strategy(sometimes(1, *weights) * leverage, stops=stops)
    options = {
        "leverage": leverage,
        "cash": 10_000.0,
        "commission": sometimes(0.7, 0.0, 0.004),
        "slippage": sometimes(0.4, 0.001, 0.005),
        "order_fee": sometimes(0.3, 5.0),
        "unit_fee": sometimes(0.2, 0.1),
        "cash_rate": sometimes(0.3, 0.5, -0.3),
        "borrow_rate": sometimes(0.3, 0.6),
        "fill": sometimes(0.3, "close"),
        "lot": sometimes(0.25, 1.0, 40.0),
        "band": sometimes(0.25, 0.1, 0.5),
        "rebalance": sometimes(0.25, "D", "W"),
    }
    bars = {
        f"a{i}": prices(5 * (seed * assets + i) + seed % 5, opens=opens or i > 0)
        for i in range(assets)
    }
    bars = on_calendars(bars, seed) if calendars else bars
    move = {name: 0.02 + 0.015 * i for i, name in enumerate(bars)} if assets > 1 else 0.04
    return Case(
        kind,
        bars if assets > 1 else bars["a0"],
        {name: value for name, value in options.items() if value is not None},
        move,
        sometimes(1, 1, 3, 3, 4),
        sometimes(0.35, 0.01, 0.06, otherwise=0.0),
        sometimes(0.2, 0.01, otherwise=0.0),
    )
