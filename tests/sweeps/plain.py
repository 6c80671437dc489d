"""Strategies that several test files sweep."""

import backtrader as bt

import relu_bt as rb
from relu_bt import features as F


class AboveAverage(bt.Strategy):
    params = {"period": 10}

    def __init__(self):
        self.average = bt.ind.SMA(period=self.p.period)

    def next(self):
        if (self.data.close[0] > self.average[0]) != bool(self.position):
            self.close() if self.position else self.buy(size=100)


class Trend(rb.SignalStrategy):
    params = {"period": 10, "size": 1.0}

    def signal(self):
        return F.returns(F.close).mean(self.p.period)

    def weight(self, signal):
        return F.where(signal > 0, self.p.size, -self.p.size)
