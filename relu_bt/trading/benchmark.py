"""Buying at a run's first trade and holding, with its costs."""

from dataclasses import replace
from typing import Any

import pandas as pd

from relu_bt.clock import bar_length
from relu_bt.errors import InputError
from relu_bt.features.expression import as_feature
from relu_bt.prices.market import Market
from relu_bt.sight import latest_known
from relu_bt.times import SAME_LENGTH, time_text, timeframe_text
from relu_bt.trading.account import Account
from relu_bt.trading.book import Run
from relu_bt.trading.compiled import run_compiled
from relu_bt.trading.rules import Rules
from relu_bt.trading.tables import wishes_of

NAME = "buy and hold"


def read_benchmark(source: Any, market: Market) -> Market:
    """Prices that have a value of their own at each of the market's closes."""
    other = Market.of(source)
    if (other.times.tz is None) != (market.times.tz is None):
        raise InputError(
            "Only one of the prices and their benchmark has a time zone: give both one."
        )
    own, theirs = bar_length(market.times), bar_length(other.times)
    if theirs > SAME_LENGTH * own:
        raise InputError(
            f"The benchmark has {timeframe_text(theirs / 1e6)} bars and the run "
            f"{timeframe_text(own / 1e6)} ones, so their figures would not be alike. Give it the "
            "run's bars, or compare at its closes: "
            'rb.risk.assess(result.equity, "equity", benchmark=...).'
        )
    return other


def buy_and_hold(
    market: Market,
    account: Account,
    first: int,
    rules: Rules | None = None,
    stop: int | None = None,
) -> Run:
    """Of the market's own assets, in the shares that the rules give them."""
    always = Rules(as_feature(1), as_feature(1), shares=rules.shares if rules else None)
    wishes = wishes_of(always, market, [market.listed.astype(float)])
    return run_compiled(NAME, always, market, replace(account, leverage=1), first, wishes, stop)


def held_beside(
    other: Market, times: pd.DatetimeIndex, account: Account
) -> tuple[Run, Market, "pd.Series[float]"]:
    """Of other prices: the run, its market, and its latest known value at each of `times`."""
    known = latest_known(other.times, times)
    if known[0] < 0 <= known[:2][-1]:  # it starts on the same date, but closes later
        known[0] = 0
    slack = max(pd.Timedelta(days=5), *(other.times[1:] - other.times[:-1])[-20:])
    if known.min() < 0 or known[0] == known[-1] or other.times[-1] + slack < times[-1]:
        raise InputError(
            f"The benchmark runs from {time_text(other.times[0])} to {time_text(other.times[-1])}, "
            f"which does not cover the run, from {time_text(times[0])} to {time_text(times[-1])}."
        )
    market = other.rows(0, int(known[-1]) + 1)
    market.require_positive_prices()
    run = buy_and_hold(market, account, int(known[0]))
    return run, market, pd.Series(run.equity[known], times, name="equity")
