"""Seeded strategies of every kind. Each has a `period`, and ignores the unit of prices."""

import backtrader as bt
import numpy as np

import relu_bt as rb
from relu_bt import features as F

R = F.returns(F.close)


def _forecast(features, trained_until=None):
    rng = np.random.default_rng(1)
    weights = [rng.normal(size=(3, len(features))), np.array([[1.0, -1.0, 0.3]])]
    net = rb.Network(weights, [np.zeros(3), np.zeros(1)])
    return net.with_features(features, trained_until=trained_until, timeframe=None).forecast


# From a period to a feature that is about as often above 0 as below, by about 1.
SIGNALS = {
    "momentum": lambda n: 30 * R.sum(n),
    "average": lambda n: 50 * (F.close / F.close.ema(n) - 1),
    "rsi": lambda n: (50 - F.rsi(F.close, n)) / 20,
    "range": lambda n: 50 * (F.close / F.high.max(n).lag() - 0.985),
    "volume": lambda n: 50 * R * F.volume / F.volume.mean(n),
    "column": lambda n: 2 * F.column("mood").mean(n) + 20 * R,
    "input": lambda n: 30 * (F.of("vix", R.sum(n)) + R),
    "input's column": lambda n: F.of("vix", F.column("mood").ema(n)) + 20 * R,
    "input's weeks": lambda n: 30 * (F.of("vix", F.resampled("W", R)) + R.sum(n)),
    "weeks": lambda n: 30 * (F.resampled("W", R) + R.sum(n)),
    "days of an input": lambda n: 30 * (F.resampled("D", F.of("vix", R)) + R.sum(n)),
    "calendar": lambda n: F.where((F.weekday == 2) | (F.hour == 12), -1, 30 * R.sum(n)),
    "backtrader": lambda n: 50 * (F.close / F.from_backtrader(bt.ind.WMA, period=n) - 1),
    "model": lambda n: 30 * _forecast([R, R.sum(n)], "2021-01-15"),
    "model of an input": lambda n: 30 * _forecast([R.sum(n), F.of("vix", R)]),
    "model on an input": lambda n: 30 * (F.of("vix", _forecast([R, R.sum(n)])) + R),
}
WEIGHTS = {
    "long": lambda x: x > 0,
    "both sides": lambda x: F.where(x > 0, 1, -1),
    "held": lambda x: F.where(x > 0.4, 0.7, F.where(x < -0.4, -0.4)),
    "smooth": lambda x: F.clip(x, -1, 1),
    "ranked": lambda x: F.rank(x) <= 1,
}
ALLOCATIONS = {
    "best two": lambda x: F.normalized(F.rank(x) <= 2),
    "neutral": lambda x: F.normalized(x - F.across(x).mean()),
    "a fifth each": lambda x: 0.2 * (x > 0),
}
ENTRIES = {
    "entries": {"entry": lambda x: x > 0.3, "exit": lambda x: x < -0.3},
    "short entries": {"entry": lambda x: x > 0.5, "short_entry": lambda x: x < -0.5},
}
STOPS = {
    "loss": rb.Stops(loss=0.02),
    "trail": rb.Stops(trail=0.025),
    "target": rb.Stops(loss=0.04, profit=0.015),
    "time": rb.Stops(bars=2),
    "moving": rb.Stops(trail=0.01 + abs(R), profit=0.03, bars=6),
    "by an input": rb.Stops(loss=0.01 + abs(F.of("vix", R))),
}


def signal_strategy(signal, rule, stops=None, leverage=1):
    """From the names of its parts."""
    read, hooks = SIGNALS[signal], {"params": {"period": 4}}
    if rule in ENTRIES:
        for name, when in ENTRIES[rule].items():
            hooks[name] = _entry(when, read)
    else:
        size = (WEIGHTS | ALLOCATIONS)[rule]
        hooks["signal"] = lambda self: read(self.p.period)
        hooks["weight" if rule in WEIGHTS else "allocation"] = lambda self, x: size(x) * leverage
    if stops:
        hooks["stops"] = lambda self: STOPS[stops]
    return type("Crossed", (rb.SignalStrategy,), hooks)


def _entry(when, read):
    return lambda self: when(read(self.p.period))


class Plain(bt.Strategy):
    """Its signal is one of the SIGNALS, or else of backtrader's own indicators."""

    params = {"period": 4, "signal": None, "orders": "market"}

    def __init__(self):
        self.assets = [data for data in self.datas if not data.resampling]
        self.signals = [self.signal_on(data) for data in self.assets]
        self.working = {}

    def signal_on(self, data):
        if self.p.signal is None:
            return data.close / bt.ind.EMA(data, period=self.p.period) - 1
        return rb.FeatureIndicator(data, feature=SIGNALS[self.p.signal](self.p.period))

    def next(self):
        for asset, (data, signal) in enumerate(zip(self.assets, self.signals, strict=True)):
            if any(order.alive() for order in self.working.get(asset, ())):
                continue
            if signal[0] > 0 and not self.getposition(data):
                self.working[asset] = self.enter(data, data.close[0])
            elif signal[0] < 0 and self.getposition(data):
                self.working[asset] = [self.close(data)]

    def enter(self, data, close):
        size = self.broker.getvalue() / 5 / close
        if self.p.orders == "bracket":
            exits = {"stopprice": 0.98 * close, "limitprice": 1.02 * close}
            return self.buy_bracket(data, size, exectype=bt.Order.Market, **exits)
        if self.p.orders == "limit":
            return [self.buy(data, size, 0.999 * close, exectype=bt.Order.Limit)]
        return [self.buy(data, size if self.p.orders == "market" else None)]


def plain_strategy(signal, orders):
    return type("CrossedPlain", (Plain,), {"params": {"signal": signal, "orders": orders}})
