"""`stress`: from a strategy and bars to the most that it can lose."""

from dataclasses import replace
from typing import Any

from relu_bt.errors import InputError, finite, whole
from relu_bt.plugin import catalog
from relu_bt.plugin.cerebro import run_cerebro
from relu_bt.plugin.setup import Setup
from relu_bt.prices.market import Market
from relu_bt.proofs.scenario import MOST_HORIZON
from relu_bt.times import time_text
from relu_bt.trading.account import Account
from relu_bt.trading.book import Run
from relu_bt.trading.compiled import run_compiled
from relu_bt.trading.rules import Rules
from relu_bt.trading.stress.coming import ComingBars, Limits, Moves
from relu_bt.trading.stress.history import replayed_rows
from relu_bt.trading.stress.result import Stress
from relu_bt.trading.stress.tester import Tester

HORIZON = 5
MOST_ASSETS = 500


def stress(
    strategy: str | type,
    bars: Any,
    /,
    *,
    move: Moves = None,
    horizon: int | None = None,
    gap: float = 0.0,
    wick: float = 0.0,
    limit: float | None = None,
    replay: str | tuple[str, str] | None = None,
    tolerance: float = 0.01,
    budget: int | None = None,
    **options: Any,
) -> Stress:
    """The most that the account can lose from the last close, as the strategy reacts.

    It takes the options of `backtest`. For a plain bt.Strategy the result is not proved.

    Args:
        move: How far each close may move from the one before: a fraction, or one for each asset
            by name. By default, from the bars.
        horizon: The bars to look ahead, 5 by default.
        gap, wick: How far an open may be from the close before, and the high and low beyond both.
        limit: Look for the smallest move that can lose more than this fraction.
        replay: Apply the returns of a past stretch instead, such as "2008-09:2008-12".
        tolerance: The search ends when the proved loss is within this share of an attained one.
        budget: The boxes that it may take or, for a plain strategy, the backtests.
    """
    if replay is not None and (move, horizon, limit, gap, wick) != (None, None, None, 0, 0):
        raise InputError("A replay takes no move, horizon, gap, wick or limit.")
    horizon = whole("horizon", HORIZON if horizon is None else horizon, 1, MOST_HORIZON)
    if limit is not None and not 0 <= finite("limit", limit) < 1:
        raise InputError(f"limit is a fraction of the equity, below 1, not {limit:g}: 4% is 0.04.")
    effort = finite("tolerance", tolerance, 0), None if budget is None else whole("budget", budget)
    setup = Setup.of(strategy, bars, **options)
    if (count := int((~setup.market.gone).sum())) > MOST_ASSETS and replay is None:
        raise InputError(f"A stress test takes up to {MOST_ASSETS} assets, not {count:,}.")
    rows = None if replay is None else replayed_rows(setup.market, replay)
    rules = setup.rules(setup.params) if setup.has_rules else None
    market = _market(setup, rules)

    def engine(market: Market, account: Account, first: int | None) -> Run:
        if rules:
            return run_compiled(setup.name, rules, market, account, first or 0)
        script = setup.script._replace(analyzers=())
        return run_cerebro(setup.name, setup.kind, setup.params, market, account, first, script)

    length = rows.stop - rows.start if rows else horizon
    coming = ComingBars(market, length)
    params = catalog.parameters(setup.kind) | setup.params
    tester = Tester(setup.name, params, rules, coming, setup.account, setup.start, engine, *effort)
    if rows:
        return tester.replay(rows, " to ".join(map(time_text, market.times[rows][[0, -1]])))
    limits = Limits.of(coming, 0.01 if limit is not None and move is None else move, gap, wick)
    return tester.stress(limits) if limit is None else tester.breach(limits, limit)


def _market(setup: Setup, rules: Rules | None) -> Market:
    market = (
        setup.market.with_columns(rules.features) if rules else setup.market.with_every_column()
    )
    market.require(setup.name, 2)
    setup.account.accruals(market.times[-2:])  # refuses dated rates that ended long ago
    if rules and (stop := replace(setup, market=market).span_of(rules)[1]) < len(market.times):
        raise InputError(
            "With shares, a run ends with the first asset's last bar, on "
            f"{time_text(market.times[stop - 1])}. Give that as end, to stress it from there."
        )
    return market
