"""A user's file: plain backtrader strategies, a model's features, and Cerebro set up by hand."""

import backtrader as bt

import relu_bt as rb
from relu_bt import features as F

features = [F.returns(F.close).lag(n) for n in (1, 2, 3)]


class Cross(bt.Strategy):
    params = {"fast": 10}

    def __init__(self):
        self.above = [bt.ind.SMA(x, period=self.p.fast) > bt.ind.SMA(x) for x in self.traded()]

    def traded(self):
        return [data for data in self.datas if data._timeframe == self.data._timeframe]

    def next(self):
        for data, above in zip(self.datas, self.above, strict=False):
            if bool(above[0]) != bool(self.getposition(data)):
                self.order_target_size(data, above[0])


class Busy(bt.Strategy):
    def next(self):
        self.order_target_percent(target=0.9 if self.data.close[0] > self.data.close[-1] else 0.3)


def allocating(weights):
    methods = {"signal": lambda self: weights, "allocation": lambda self, signal: signal}
    return type("Allocating", (rb.SignalStrategy,), methods)


def cerebro(feed, kind, strategy, *analyzers):
    made = kind(stdstats=False)
    made.adddata(feed)
    made.addstrategy(strategy)
    for analyzer in analyzers:
        made.addanalyzer(analyzer)
    return made
