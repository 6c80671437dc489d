"""A rough bound on a whole account: each position is as large as its weights allow, and loses.

Money is counted with today's equity as 1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from relu_bt.kernels.decisions import ROUNDING
from relu_bt.kernels.jit import Floats
from relu_bt.trading.stress.coming import Limits
from relu_bt.trading.stress.today import Today

PASSES = 4
SLACK = 1e-9  # of the money that is at stake, for rounding


@dataclass(frozen=True, eq=False)
class Envelope:
    """All of it holds for the paths that lose at least what was `known` to `envelope`."""

    loss: float
    equity: Floats  # [bar, end]: whenever an order of that bar is sized
    interest: float  # the most that is paid
    losses: Floats  # the most in each bar
    may_lack_cash: bool
    may_be_called: bool


class _Reach(NamedTuple):
    """How far each asset's price can go, as a fraction."""

    up: Floats
    down: Floats


def envelope(today: Today, limits: Limits, weights: Floats, known: float = -np.inf) -> Envelope:
    """`weights` are [asset, bar, end], those that each bar's trade may follow.

    A path that ends with a great loss cannot have been worth much on the way, so its positions
    were small. That lessens the losses of its last bars, and so on backwards.
    """
    ceilings = np.full(limits.coming.horizon + 1, np.inf)
    for _ in range(PASSES if known > -np.inf else 1):
        found = _one_pass(today, limits, weights, ceilings)
        ceilings = 1 - known + SLACK + np.append(found.losses[::-1].cumsum()[::-1], 0.0)
    return found


def _one_pass(today: Today, limits: Limits, weights: Floats, ceilings: Floats) -> Envelope:
    sleeves, ledger = today.book.sleeves, today.book.ledger
    slippage, leverage, stops = ledger["slippage"], ledger["leverage"], bool(ledger["has_stops"])
    targets, trades = _targets(today, weights)
    reaches = _reaches(today, limits)
    shorts = (sleeves["size"] < 0) | (sleeves["weight"] < 0) | (weights[..., 0] < 0).any(axis=1)
    cheapest = sleeves["close"] * (1 - limits.gap) * (1 - limits.wick)

    held = abs(sleeves["size"]) * sleeves["close"] / today.equity
    debt = np.inf if shorts.any() else max(-ledger["cash"], 0.0) / today.equity
    least = most = lowest = 1.0
    # No position is above `a_weight` times its weight, which caps them all together.
    with np.errstate(divide="ignore"):
        a_weight = np.max(held[held > 0] / abs(sleeves["weight"][held > 0]), initial=0.0)
    total_weight, cap = _total_weight(today), np.inf
    # A position may also stay within an order's fee of its weight.
    all_fees, excess = len(sleeves) * ledger["order_fee"] / today.equity / (1 - slippage), 0.0
    equity, losses = np.empty((len(trades), 2)), np.empty(len(trades))
    interest, lacks_cash, called = 0.0, False, False
    for bar, (on_cash, on_debt, on_shorts) in enumerate(today.rates.T):
        has_bar = today.coming.has_bar[:, bar]
        to_trade, to_close = (_Reach(up * has_bar, down * has_bar) for up, down in reaches)
        falls = [np.where(shorts, reach.up, reach.down) for reach in (to_trade, to_close)]
        # Longs alone are worth the equity and the debt, at most.
        most = max(min(most, ceilings[bar]), 0.0)
        gross = min(held.sum(), most + debt, cap)
        owed = min(max(gross - least, 0.0), debt)
        amounts = np.array([-on_cash * most, on_debt * owed, on_shorts * held[shorts].sum()])
        paid = amounts.clip(min=0.0).sum()
        most += _swing(held, gross, to_trade.up) - amounts.clip(max=0.0).sum()
        early = paid + _swing(held, gross, falls[0])

        held, debt = held * (1 + to_trade.up), debt + paid
        a_weight, cap, excess = (x * (1 + to_trade.up.max()) for x in (a_weight, cap, excess))
        before = min(held.sum(), most + debt, cap)
        if trades[bar]:
            whole = (most + slippage * held) / (1 - slippage) * ROUNDING
            held, a_weight = np.maximum(held, targets[:, bar] * whole), max(a_weight, whole.max())
            excess = max(excess, all_fees)
            cap = total_weight * a_weight + excess if a_weight else np.inf
            debt = max(debt, (leverage - 1) * (most + slippage * before))
        gross = min(held.sum(), most + debt, cap)
        cheapest = cheapest * (1 - limits.moves)
        turnover = trades[bar] * (before + gross) + stops * gross * (1 + to_close.up.max())
        orders = (int(trades[bar]) + stops) * np.count_nonzero(held)
        fees = turnover * ledger["unit_fee"] / cheapest.min()
        fees += orders * ledger["order_fee"] / today.equity
        costs = fees + turnover * (slippage + ledger["commission"] * (1 + slippage))
        debt += fees  # a sale pays for its other costs
        gross = min(held.sum(), most + debt)
        equity[bar] = least - early - costs - SLACK, most + SLACK
        lacks_cash |= trades[bar] and gross * (1 + slippage) >= leverage * equity[bar, 0]
        gross = min(gross, cap)

        losses[bar] = early + costs + _swing(held, gross, falls[1]) + SLACK * (gross + bool(paid))
        least, most = (
            max(least - losses[bar], -debt - SLACK),
            most + _swing(held, gross, to_close.up),
        )
        held, interest = held * (1 + to_close.up), interest + paid
        a_weight, cap, excess = (x * (1 + to_close.up.max()) for x in (a_weight, cap, excess))
        called |= ledger["maintenance"] * min(held.sum(), most + debt) >= least
        lowest, least = min(lowest, least), max(least, 0.0)  # a run ends where it is ruined
    return Envelope(1 - lowest, equity, interest, losses, bool(lacks_cash), bool(called))


def _total_weight(today: Today) -> float:
    """The most that the weights add up to after a row's trades, if all follow one allocation."""
    sleeves, ledger = today.book.sleeves, today.book.ledger
    if not (ledger["allocates"] and today.coming.has_bar.all()) or np.ptp(sleeves["period"]):
        return np.inf
    allowed = ledger["leverage"] * ROUNDING + len(sleeves) * ledger["band"]
    return float(max(allowed, abs(sleeves["weight"]).sum()))


def _swing(held: Floats, gross: float, moves: Floats) -> float:
    """The most that positions within these can gain or lose: the wildest are held in full."""
    order = np.argsort(-moves, kind="stable")
    filled = np.diff(np.minimum(held[order].cumsum(), gross), prepend=0.0)
    return float(filled @ moves[order])


def _targets(today: Today, weights: Floats) -> tuple[Floats, Floats]:
    """The largest that each asset may trade to on each bar, and the bars on which any may trade."""
    sleeves, ledger = today.book.sleeves, today.book.ledger
    sizes = abs(weights).max(axis=2).clip(max=ledger["leverage"] * ROUNDING)
    sizes = np.maximum(np.maximum.accumulate(sizes, axis=1), abs(sleeves["weight"])[:, None])
    scales = np.maximum(today.at_trades("scale").max(), sleeves["scale"])
    trades = np.ones(sizes.shape[1], bool)
    others = sleeves["owed"].any() or ledger["maintenance"] or ledger["has_stops"]
    if ledger["rebalances"] and not others:
        new = today.at_trades("period") != sleeves["period"][:, None]
        trades = np.logical_or.accumulate(new.any(axis=0))  # an order may be finished later
    return sizes * (sleeves["share"] * scales)[:, None], trades


def _reaches(today: Today, limits: Limits) -> tuple[_Reach, _Reach]:
    """From a close to the next trade, and from there to the close or a stop."""
    ledger, moves, only = today.book.ledger, limits.moves, today.coming.without_opens
    gaps = np.where(only, moves, limits.gap)
    wicks = np.where(only, 0.0, limits.wick * ledger["has_stops"])
    if ledger["at_close"]:
        far, none = np.maximum(moves, gaps), np.zeros(len(moves))
        return _Reach((1 + far) * (1 + wicks) - 1, 1 - (1 - far) * (1 - wicks)), _Reach(none, none)
    up = (1 + moves) / (1 - gaps) * (1 + wicks) - 1
    down = 1 - (1 - moves) / (1 + gaps) * (1 - wicks)
    return _Reach(gaps, gaps), _Reach(np.where(only, 0.0, up), np.where(only, 0.0, down))
