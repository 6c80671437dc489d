"""What a strategy does, apart from any engine."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relu_bt import features as F
from relu_bt.errors import InputError, finite, unknown, whole
from relu_bt.features import Feature
from relu_bt.features.other_data import USUAL_COLUMNS, own_columns, warmup_on
from relu_bt.features.schedule import MONTHS, WEEKS
from relu_bt.features.units import is_in_price_units
from relu_bt.prices.market import Market
from relu_bt.times import bar_seconds, require_bar_length, time_text

PERIODS = ("D", *WEEKS, *MONTHS)
PRICE_STOPS = ("loss", "profit", "trail")


@dataclass(frozen=True, eq=False)
class Stops:
    """When a position is closed, whatever the signal says.

    `loss` and `profit` are fractions of the entry price, and `trail` of the best close since. Each
    may be a feature, read at the close that decides the entry. `bars` counts closes.
    """

    loss: Feature | float | None = None
    profit: Feature | float | None = None
    trail: Feature | float | None = None
    bars: int | None = None

    def __post_init__(self) -> None:
        for name in PRICE_STOPS:
            stop = getattr(self, name)
            if isinstance(stop, Feature):
                if is_in_price_units(stop):
                    raise InputError(
                        f"The stop {name} is in units of price, but must be a fraction of it. "
                        "Divide the distance by F.close, as in 2 * F.atr(14) / F.close."
                    )
            elif stop is not None:
                most = math.inf if name == "profit" else 1
                if not 0 < finite(f"The stop {name}", stop) < most:
                    raise InputError(
                        f"The stop {name} is a fraction of the price above 0, such as 0.03 for 3%, "
                        f"not {stop:g}. None leaves it out."
                    )
        if self.bars is not None:
            whole("The stop bars", self.bars)

    @property
    def fractions(self) -> list[Feature | float]:
        """The PRICE_STOPS, infinite where there is none. A missing one keeps its last value."""
        stops = (getattr(self, name) for name in PRICE_STOPS)
        return [x.hold() if isinstance(x, Feature) else float(x or math.inf) for x in stops]


@dataclass(frozen=True, eq=False)
class Rules:
    """All that a SignalStrategy does, given its parameters."""

    signal: Feature
    weight: Feature  # missing only where it means 0: before the first decision, or unallocated
    entries: Feature | None = None  # above 0 on an entry, if the weight comes of entries and exits
    stops: Stops | None = None
    allocates: bool = False  # the weight is of the whole account, not of the asset's share
    lot: float = 0.0
    band: float = 0.0
    shares: Mapping[str, float] | None = None
    rebalance: str | None = None
    trades_after: pd.Timestamp | None = None
    bar_seconds: float | None = None  # that its model was trained on
    own_orders: bool = False  # it also buys or sells in Python, which only Cerebro runs

    @cached_property
    def inputs(self) -> list[Feature | float]:
        """What the decision kernel reads at each close: the weight, the entries and the stops."""
        return [self.weight, 0.0 if self.entries is None else self.entries, *self._fractions]

    @property
    def _fractions(self) -> list[Feature | float]:
        return self.stops.fractions if self.stops else [math.inf] * len(PRICE_STOPS)

    @cached_property
    def features(self) -> list[Feature]:
        return [each for each in (self.signal, *self.inputs) if isinstance(each, Feature)]

    @property
    def bars_needed(self) -> int:
        """For the first decision."""
        return 1 + max(feature.warmup for feature in self.features)

    @property
    def columns(self) -> frozenset[str]:
        return frozenset(own_columns(self.features))

    @property
    def across_assets(self) -> bool:
        return any(feature.across_assets for feature in self.features)

    def require_complete(self) -> None:
        """For what knows a strategy only by its rules."""
        if self.own_orders:
            raise InputError(
                "The strategy buys or sells in a method of its own, which only a backtest in "
                "Cerebro follows. Write that rule as features, or subclass bt.Strategy."
            )

    def require(self, name: str, market: Market) -> None:
        """Refuses bars that cannot serve."""
        market.require(name, max(2, self.bars_needed), self.columns)
        for asset, bars in market.bars.items() if self.bar_seconds else ():
            require_bar_length(self.bar_seconds, bar_seconds(bars.index), asset)

    def _first_rows(self, name: str, market: Market) -> list[int]:
        """On which each asset can first decide. Other data may start later than its bars."""
        warmups = [self.bars_needed - 1] * len(market.bars)
        if not all(feature.columns <= USUAL_COLUMNS for feature in self.features):
            warmups = [warmup_on(self.features, x) for x in market.columns_for(self.features)]
        pairs = zip(market.timeline.rows, warmups, strict=True)
        rows = [int(own[bars]) if bars < len(own) else len(market.times) for own, bars in pairs]
        if min(rows) == len(market.times):
            raise InputError(f"{name} never has all the data that it reads, once it has warmed up.")
        return rows

    def span(self, name: str, market: Market, start: int | None = None) -> tuple[int, int]:
        """The row of the first close at which it can decide, and the row after its last.

        A `start` stands in for the warm-up.
        """
        first, stop = start or 0, len(market.times)
        if self.shares is not None:
            stop = int(market.last_rows.min()) + 1
        if start is None:
            ready = self._first_rows(name, market)
            first = min(ready) if self.shares is None else max(ready)
        if self.shares is not None and first >= stop - 1:
            raise InputError(
                f"With shares, a run covers the bars that all assets have, and {name} has fewer "
                "than two of those to trade."
            )
        if (allowed := market.first_after(self.trades_after)) > stop - 2:
            raise InputError(
                f"{name} trades only after {time_text(market.moment(self.trades_after))}, and "
                "fewer than two bars are later."
            )
        first = max(first, allowed)
        if self.rebalance and start is None:
            periods = periods_of(market.times[first:stop], self.rebalance)
            first += max(int(np.argmax(periods != periods[0])) - 1, 0)
        return first, stop


def from_entries(
    entry: Feature | None,
    exit: Feature | None,
    short_entry: Feature | None,
    short_exit: Feature | None,
) -> tuple[Feature, Feature]:
    """The side that entries and exits call for, and the bars on which one is entered."""
    sides = [(sign, *pair) for sign, pair in ((1, (entry, exit)), (-1, (short_entry, short_exit)))]
    enters = {
        sign: into > 0 if out is None else (into > 0) & (out <= 0)
        for sign, into, out in sides
        if into is not None
    }
    held = []
    for sign, _, out in sides:
        if sign in enters:
            side = F.where(enters[sign], sign)
            for leaves in (out, enters.get(-sign)):
                side = side if leaves is None else F.where(leaves, 0, side)
            held.append(side.hold(0.0))
    first, *other = enters.values()
    return sum(held[1:], held[0]), sum(other, first)


def periods_of(times: pd.DatetimeIndex, period: str) -> NDArray[np.int64]:
    """The number of the day, week, month, quarter or year of each time."""
    return times.tz_localize(None).to_period(period).asi8


def shares_of(assets: Sequence[str], shares: Mapping[str, float]) -> list[float]:
    if not isinstance(shares, Mapping):
        raise InputError("shares must map each asset's name to its share of capital.")
    for name in set(shares).difference(assets):
        raise unknown("asset with bars in the run:", name, assets)
    for name in set(assets).difference(shares):
        raise InputError(f"shares gives no share for {name}.")
    parts = [finite(f"The share of {name}", shares[name], 0, 1) for name in assets]
    if math.fsum(parts) > 1 + 1e-9:
        raise InputError(f"The shares add up to {math.fsum(parts):.6g}, which is more than 1.")
    return parts
