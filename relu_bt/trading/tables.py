"""A market and a strategy as the tables that the trading kernels read."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relu_bt.clock import Moments, wall_stamps
from relu_bt.errors import InputError
from relu_bt.features import Feature
from relu_bt.features.coming_times import coming_stamps
from relu_bt.features.evaluation import evaluate
from relu_bt.features.schedule import note_split_weeks
from relu_bt.features.universe import evaluate_assets
from relu_bt.kernels.book import Quotes, Wishes
from relu_bt.kernels.jit import Floats
from relu_bt.prices.market import Market
from relu_bt.trading.account import Account
from relu_bt.trading.rules import Rules, periods_of

NEVER = np.iinfo(np.int64).max


def values_on(market: Market, features: Sequence[Feature]) -> list[Floats]:
    """A table for each feature: every asset's latest value at each row."""
    if len(market.bars) == 1:
        return [values[:, None] for values in evaluate(features, market.columns_for(features)[0])]
    names = frozenset().union(*(feature.columns for feature in features))
    own = market.columns_for(features)
    columns = {
        name: market.closes if name == "close" else market.spread([x[name] for x in own], np.nan)
        for name in names
    }
    return evaluate_assets(features, columns, market.has_bar, market.listed)


def wishes_of(rules: Rules, market: Market, values: Sequence[Floats] | None = None) -> Wishes:
    """`values` are the tables of the rules' features, but for the signal, if they are at hand."""
    tables = iter(values or values_on(market, rules.features[1:]))
    inputs = [
        next(tables).T if isinstance(x, Feature) else np.array([[x]], float) for x in rules.inputs
    ]
    scales = np.ones((1, 1))
    if rules.shares is None and not rules.allocates and len(market.bars) > 1:
        scales = 1 / market.listed.sum(axis=1).clip(1)[None]
    periods = np.zeros((1, 1), np.int64)
    if rules.rebalance:
        note_split_weeks(wall_stamps(market.times), rules.rebalance)
        periods = np.array([periods_of(_following(market.times), rules.rebalance)])
    weights, entries, losses, profits, trails = (x if x.flags.carray else x.copy() for x in inputs)
    return Wishes(0, weights, entries, losses, profits, trails, scales, periods)


def wishes_from(wishes: Wishes, start: int, stop: int) -> Wishes:
    """A copy of only these rows."""
    rows = slice(start - wishes.first, stop - wishes.first)
    return Wishes(start, *(x[:, rows].copy() if x.shape[1] > 1 else x for x in wishes[1:]))  # type: ignore[arg-type]


def _following(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """The time of each row's next. The last one's is a guess."""
    wall = wall_stamps(times)
    return pd.DatetimeIndex(np.append(wall[1:], coming_stamps(wall, last_only=True)).view("M8[us]"))


def quotes_of(market: Market, account: Account, first: int = 0, ranges: bool = True) -> Quotes:
    """Interest runs from row `first`. Only stops need the `ranges` of the bars."""
    count = len(market.bars)
    queue, turns = np.arange(count)[:, None], np.zeros((1, 1), np.int64)
    if count > 1 and (market.timeline.moments or market.without_open):
        moments = trading_moments(market, account).T
        queue = np.argsort(moments, axis=0, kind="stable")
        queue, turns = np.ascontiguousarray(queue), np.take_along_axis(moments, queue, axis=0)
    # kernels.quiet loads neighbouring rows as one vector, so they must be neighbours in memory.
    opens, closes = market.opens.T, market.closes.T
    highs, lows = (market.highs.T, market.lows.T) if ranges else (closes, closes)
    if ranges and market.without_open:  # such a bar's range came before its only known price
        highs, lows = highs.copy(), lows.copy()
        for asset, absent in market.without_open.items():
            rows = market.timeline.rows[asset][absent]
            highs[asset, rows] = lows[asset, rows] = closes[asset, rows]
    last_rows = np.where(market.delisted, market.last_rows, -1)
    rates = account.accruals(market.times, first)
    return Quotes(opens, highs, lows, closes, queue, np.ascontiguousarray(turns), last_rows, rates)


def trading_moments(market: Market, account: Account) -> NDArray[np.int64]:
    """The table of when each bar trades: at its open or, without one, at its close."""
    opens, closes = _moments(market)
    if account.fill == "close":
        return closes
    for asset, absent in market.without_open.items():
        rows = market.timeline.rows[asset][absent]
        opens[rows, asset] = closes[rows, asset]
    return opens


def check_turns(name: str, market: Market, account: Account, rules: Rules | None) -> bool:
    """Whether a close comes after another asset's next trade. Refuses what would then read it."""
    if (not rules or rules.across_assets) and market.stamping_fault:
        raise InputError(market.stamping_fault)
    if not market.timeline.moments or len(market.bars) == 1:
        return False
    trades, closes = trading_moments(market, account), _moments(market)[1]
    last_trades, last_closes = (np.where(market.has_bar, x, -NEVER) for x in (trades, closes))
    next_trade = trades[1:].min(axis=1)
    late = last_closes[:-1].max(axis=1) > next_trade
    if rules and rules.across_assets and account.fill == "close":
        late, next_trade = last_closes.max(axis=1) > trades.min(axis=1), trades.min(axis=1)
    if not late.any():
        return False
    # Weights of each asset alone can be sized on opens. All else reads what happens within a bar.
    alone = rules and not (rules.stops or rules.across_assets or account.leverage > 1)
    if alone and not (last_trades[:-1].max(axis=1) > next_trade).any():
        return True
    row, assets = int(late.argmax()), list(market.bars)
    early = trades[row + len(trades) - len(late)].argmin()
    raise InputError(
        f"{assets[early]} trades while the bar of {assets[last_closes[row].argmax()]} at "
        f"{market.times[row]} is still open, so {name} would act on a price that is yet to come. "
        "Give the assets bars that start and end together."
    )


def _moments(market: Market) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    rows, moments = market.timeline.rows, market.timeline.moments
    opens, closes = zip(*(moments or [Moments(2 * at, 2 * at + 1) for at in rows]), strict=True)
    return market.spread(opens, NEVER), market.spread(closes, NEVER)
