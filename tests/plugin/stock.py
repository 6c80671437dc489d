"""Runs that can be compared between backtrader's own Cerebro and ours."""

import pickle

import backtrader as bt
import pytest

from tests.market_data import random_bars


def ticked_bars(count, seed=0, tick=0.25, **options):
    """Prices on a coarse tick, so that they tie, and a last bit decides an order."""
    bars = random_bars(count, seed, **options)
    prices = ["open", "high", "low", "close"]
    bars[prices] = ((bars[prices] / tick).round() * tick).round(2)
    return bars


class Ledger(bt.Analyzer):
    """All that the strategy is told, and the account on each bar."""

    def start(self):
        self.events = []

    def notify_order(self, order):
        done = order.executed
        terms = order.status, order.exectype, order.created.size, order.created.price
        self.events.append((len(self), *terms, done.size, done.price, done.comm, done.dt))

    def notify_trade(self, trade):
        self.events.append((len(self), trade.size, trade.pnlcomm, trade.barlen))

    def next(self):
        broker = self.strategy.broker
        self.events.append((self.strategy.datetime[0], broker.getcash(), broker.getvalue()))


def cerebro_of(engine, strategy, *frames, feed=bt.feeds.PandasData, **options):
    cerebro = engine(**{"stdstats": False, **options})
    for bars in frames:
        cerebro.adddata(feed(dataname=bars))
    cerebro.broker.setcommission(0.001)
    cerebro.addstrategy(strategy)
    cerebro.addanalyzer(Ledger)
    return cerebro


def require_a_cerebro_that_pickles():
    try:
        pickle.dumps(bt.Cerebro())
    except TypeError:
        pytest.skip("backtrader's own Cerebro cannot be pickled from Python 3.14")
