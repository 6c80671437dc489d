"""What a strategy does next, after the last bar of a market."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from relu_bt.clock import wall_stamps
from relu_bt.errors import InputError
from relu_bt.features import close
from relu_bt.features.evaluation import RowStream
from relu_bt.features.other_data import Inputs, columns_of, table_for
from relu_bt.prices.market import Market
from relu_bt.proofs.across_assets import Universe
from relu_bt.proofs.price_range import last_bar, path_of
from relu_bt.proofs.prover import Prover, Start
from relu_bt.proofs.scenario import Move, Path, Range, Ranges, Scenario
from relu_bt.proofs.signal_outlook import Outlook, outlook
from relu_bt.proofs.stretches import NextClose, SampledClose, Values
from relu_bt.shown import ShowsItself
from relu_bt.trading.account import Account
from relu_bt.trading.book import Book
from relu_bt.trading.next_columns import rescheduled, with_newer_inputs
from relu_bt.trading.next_position import NextPosition, Step, next_position, rough_position, wished
from relu_bt.trading.next_words import action, sentence
from relu_bt.trading.rehearsal import ComingRows, Rehearsal
from relu_bt.trading.rules import Rules
from relu_bt.trading.tables import values_on

MOST_IN_DETAIL = 20  # assets; each of a larger portfolio gets one stretch
WEIGHTS = ["low", "high", "least_weight", "most_weight"]
SIDES = {1: "buy", -1: "sell"}


@dataclass(frozen=True, eq=False, repr=False)
class NextPositions(ShowsItself):
    """The tables of a portfolio are indexed by asset."""

    time: pd.Timestamp  # of the last bar
    assumed: str
    proved: bool  # or else the weight could not be bounded, and was tried at many closes
    assets: list[NextPosition] = field(repr=False)
    # Where assets are compared: which are wanted "in" or "out" whatever the closes, or are "open".
    standing: dict[str, str] | None

    is_portfolio: ClassVar[bool] = True  # even if only one of its assets is still listed

    @cached_property
    def positions(self) -> pd.DataFrame:
        """low, high, least_weight, most_weight: what is held after a next close in each stretch."""
        return self._table([step[:4] for step in self._steps()], WEIGHTS)

    @cached_property
    def orders(self) -> pd.DataFrame:
        """On the same stretches: side ("buy", "sell", "" or None), least and most size, action."""
        rows = [
            (*step[:2], _side(step), step.least_size, step.most_size, action(step.deed))
            for step in self._steps()
        ]
        table = self._table(rows, ["low", "high", "side", "least_size", "most_size", "action"])
        return table.assign(side=np.array([row[2] for row in rows], object))

    @cached_property
    def stops(self) -> pd.DataFrame:
        """asset, stop, price: of the positions that are held from the next open."""
        rows = [(each.asset, *stop) for each in self.assets for stop in each.stops.items()]
        return pd.DataFrame(rows, columns=["asset", "stop", "price"])

    @property
    def sentence(self) -> str:
        """What is held, and at which next close that changes. A line for each asset."""
        lead = "{}: " * self.is_portfolio
        text = "\n".join(lead.format(each.asset) + sentence(each) for each in self.assets)
        return text if self.proved else f"{text} (Sampled, not proved.)"

    def _steps(self) -> Iterator[Step]:
        return (step for each in self.assets for step in each.steps)

    def _table(self, rows: Sequence[tuple[Any, ...]], columns: list[str]) -> pd.DataFrame:
        names = pd.Index([each.asset for each in self.assets for _ in each.steps], name="asset")
        return pd.DataFrame(rows, names if self.is_portfolio else None, columns)

    def __repr__(self) -> str:
        return f"{self.sentence}\nThat is if {self.assumed}."


@dataclass(frozen=True, eq=False, repr=False)
class StrategyOutlook(NextPositions, Outlook):
    """Of one asset: its positions, and what its signal can be."""

    is_portfolio = False

    def __repr__(self) -> str:
        return f"{self.sentence}\n{Outlook.__repr__(self)}"


def next_bar(
    rules: Rules,
    market: Market,
    account: Account,
    book: Book | None,
    move: Move = None,
    prices: Range | None = None,
    ranges: Ranges = None,
    gap: float = 0.0,
    wick: float = 0.0,
    **signal_options: Any,
) -> NextPositions:
    """From the `book` after the market's last close. The other options are those of `outlook`."""
    rules.require_complete()
    all_ranges = with_newer_inputs(rules.features, market, ranges)
    scenario = Scenario.of(move, 1, prices, all_ranges, gap, wick)
    scenario = replace(scenario, also_read=frozenset().union(*(x.columns for x in rules.features)))
    rehearsals = _rehearsals(rules, market, account, book, scenario)
    provers, standing = [Prover(feature, scenario) for feature in wished(rules)], None
    proved = rules.across_assets or all(map(_can_be_bounded, provers))
    if rules.across_assets or len(rehearsals) > MOST_IN_DETAIL:
        universe = Universe(wished(rules), scenario)
        closes, values = _bound(universe, market, list(rehearsals))
        assets = list(map(rough_position, rehearsals.values(), closes, values))
        provers, read = universe.provers, universe.read
        if rules.across_assets:
            standing = {each.asset: _standing(x[0]) for each, x in zip(assets, values, strict=True)}
    else:
        late, assets = rescheduled(provers if proved else [], market), []
        for asset, rehearsal in rehearsals.items():
            given = provers, _bars(market, asset), market.inputs
            ahead = _proved(*given, late[asset]) if proved else _sampled(*given)
            assets.append(next_position(rehearsal, *ahead))
        read = {x for p in provers for x in (p.programs.read if proved else p.feature.columns)}

    if not all(each.closes_only for each in assets):
        read |= {"open", "high", "low"} if rules.stops else {"open"}
    scheduled = bool(rules.rebalance) or (proved and any(p.programs.expected for p in provers))
    if len(market.bars) > 1:
        assumed = scenario.in_words(read, {}, scheduled)
        assumed += "; the other assets keep their value, and there is cash for each order"
        return NextPositions(market.times[-1], assumed, proved, assets, standing)

    ranges = with_newer_inputs([rules.signal], market, ranges)
    options = {"prices": prices, "ranges": ranges, "gap": gap, "wick": wick, **signal_options}
    signal = outlook(rules.signal, _bars(market, 0), move, inputs=market.inputs, **options)
    known = vars(replace(signal, assumed=signal.assumed_with(read, scheduled)))
    return StrategyOutlook(**known, proved=proved, assets=assets, standing=None)


def _rehearsals(
    rules: Rules, market: Market, account: Account, book: Book | None, scenario: Scenario
) -> dict[int, Rehearsal]:
    """Of the assets that are still listed."""
    if book is None:
        raise InputError("The run kept no account to go on from.")
    if book.ledger["state"]:
        raise InputError("The account went bust.")
    wall, rehearsals = wall_stamps(market.times), {}
    usual = ComingRows.after(wall, rules, account)
    for asset, (bars, at) in enumerate(
        zip(market.bars.values(), market.timeline.rows, strict=True)
    ):
        if not market.delisted[asset]:
            skips_rows = at[0] + len(at) < len(wall)
            rows = ComingRows.after(wall, rules, account, wall[at]) if skips_rows else usual
            rehearsals[asset] = Rehearsal(book, asset, rows, bool(np.isnan(bars["open"].iloc[-1])))
    given = dict(scenario.others).keys()
    gaps = scenario.gap or "open" in given
    if rules.stops and (gaps or scenario.wick or given & {"high", "low"}):
        raise InputError(
            "The next position follows stops only on a bar without a gap or a wick. For what a gap "
            "can cost, run a stress test with it."
        )
    if gaps and any(each.pending.deed.orders for each in rehearsals.values()):
        raise InputError("An order waits for the next open, so its size depends on the gap.")
    return rehearsals


def _bars(market: Market, asset: int) -> pd.DataFrame:
    return list(market.bars.values())[asset].assign(**market.columns[asset])


def _proved(
    provers: list[Prover], bars: pd.DataFrame, inputs: Inputs, late: Path
) -> tuple[NextClose, Start]:
    starts = [prover.start_after(prover.history(bars, inputs) | late) for prover in provers]
    return NextClose(*starts, exact=True), starts[0]


def _sampled(provers: list[Prover], bars: pd.DataFrame, inputs: Inputs) -> tuple[NextClose, Start]:
    features = [prover.feature for prover in provers]
    stream, prover = RowStream(*features), Prover(close, provers[0].scenario)
    history = columns_of(table_for(features, bars, inputs), stream.columns)
    history |= prover.history(bars, inputs)
    start, last = prover.start_after(history), last_bar(history)
    anywhere = replace(start, ranges=start.ranges | {"close": (0.0, np.inf)})
    stream.prime(history)
    stream.update(last)  # a new bar, which each close then revises

    def features_at(price: float) -> list[float]:
        bar = path_of(prover, anywhere, last, {("close", 1): price})
        return stream.step([bar[name][0] for name in stream.columns], new_bar=False)

    return SampledClose(features_at), start


def _can_be_bounded(prover: Prover) -> bool:
    try:
        return bool(prover.inputs)
    except InputError:
        return False


def _bound(
    universe: Universe, market: Market, assets: list[int]
) -> tuple[list[tuple[float, float]], list[tuple[Values, ...]]]:
    own = market.columns_for([x for prover in universe.provers for x in prover.inputs])
    tables = values_on(market, universe.across) if universe.across else []
    past = [[table[market.timeline.rows[asset], asset] for asset in assets] for table in tables]
    late = rescheduled(universe.provers, market)
    return universe.bound([own[asset] | late[asset] for asset in assets], past)


def _standing(weight: Values) -> str:
    if not weight.may_be_missing and (weight.lower > 0 or weight.upper < 0):
        return "in"
    return "open" if weight.lower < 0 or weight.upper > 0 else "out"


def _side(step: Step) -> str | None:
    if step.deed is None:
        return None
    return SIDES[step.deed.orders[-1].side] if step.deed.orders else ""
