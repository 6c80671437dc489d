"""The coming bars: their times, how far they may move, and a market that has them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relu_bt.errors import InputError, unknown
from relu_bt.features.evaluation import evaluate
from relu_bt.kernels.jit import Floats
from relu_bt.prices.market import Market
from relu_bt.prices.timeline import Rows
from relu_bt.proofs.moves import USUAL_MOVE
from relu_bt.proofs.price_range import last_bar
from relu_bt.proofs.scenario import price_fraction
from relu_bt.proofs.unrolling import CHANGE, GAP, LOWER_WICK, PRICES, UPPER_WICK
from relu_bt.times import time_text
from relu_bt.trading.account import Account
from relu_bt.trading.stress.schedule import Schedule, schedule

# A path is a table [asset, kind, row] of these fractions. It leaves out the last ones that are 0.
KINDS = (CHANGE, GAP, UPPER_WICK, LOWER_WICK)
MOST_NAMED = 5

Moves: TypeAlias = float | Mapping[str, float] | None


@dataclass(frozen=True, eq=False)
class ComingBars:
    """So many rows after a market's last. Each asset that is not gone keeps its calendar."""

    market: Market
    horizon: int

    @cached_property
    def assets(self) -> NDArray[np.intp]:
        return np.flatnonzero(~self.market.gone)

    @cached_property
    def names(self) -> list[str]:
        return np.array(list(self.market.bars), object)[self.assets].tolist()  # type: ignore[no-any-return]

    @property
    def today(self) -> int:
        """The row of the last close."""
        return len(self.market.times) - 1

    @cached_property
    def closes(self) -> Floats:
        return np.asarray(self.market.closes[-1, self.assets])

    @cached_property
    def has_bar(self) -> NDArray[np.bool_]:
        """[asset, row]."""
        table = np.zeros((len(self.assets), self.horizon), bool)
        for own, asset, past in zip(table, self.assets, self.past_bars, strict=True):
            own[self._schedule.timeline.rows[asset][past:] - self.today - 1] = True
        return table

    @cached_property
    def latest_bars(self) -> Rows:
        """[asset, row]: counts its coming bars from 0, and is -1 before the first."""
        return np.cumsum(self.has_bar, axis=1, dtype=np.int64) - 1

    @cached_property
    def past_bars(self) -> list[int]:
        """How many each asset has had."""
        return [len(self.market.bars[name]) for name in self.names]

    @cached_property
    def without_opens(self) -> NDArray[np.bool_]:
        """The assets whose bars have never had an open, and so trade at their close."""
        return self._never_had("open")

    @cached_property
    def closes_only(self) -> NDArray[np.bool_]:
        """Those of them that have had no high or low either."""
        return self.without_opens & self._never_had("high") & self._never_had("low")

    def _never_had(self, column: str) -> NDArray[np.bool_]:
        return np.array([self.market.bars[name][column].isna().all() for name in self.names])

    @cached_property
    def still(self) -> Market:
        """The market, if no price moves."""
        market = self.after(np.zeros((len(self.assets), 1, self.horizon)))
        if (gone := market.delisted[self.assets]).any():
            raise InputError(
                f"By then {self.names[gone.argmax()]} will have had no bar for so long that it "
                "counts as delisted. Give a horizon that reaches its next bar."
            )
        return market

    def prices(self, paths: Floats) -> Floats:
        """From [..., asset, kind, bar]: the open, high, low and close, each [..., asset, bar]."""
        kinds = [*np.moveaxis(paths, -2, 0), 0.0, 0.0, 0.0]
        levels = np.empty((*paths.shape[:-2], self.horizon + 1))
        levels[..., 0], levels[..., 1:] = self.closes, 1 + kinds[0]
        levels = levels.cumprod(axis=-1)
        closes, only = levels[..., 1:], self.closes_only[:, None]
        opens = np.where(self.without_opens[:, None], closes, levels[..., :-1] * (1 + kinds[1]))
        highs = np.maximum(opens, closes) * np.where(only, 1.0, 1 + kinds[2])
        lows = np.minimum(opens, closes) * np.where(only, 1.0, 1 - kinds[3])
        return np.array([opens, highs, lows, closes])

    def after(self, path: Floats) -> Market:
        """The market with these coming bars. Their other columns keep their last values."""
        bars, prices = dict(self.market.bars), self.prices(path)
        prices[0, self.without_opens] = prices[1:3, self.closes_only] = np.nan
        for asset, (name, times) in enumerate(self._schedule.times.items()):
            has_bar = self.has_bar[asset]
            past = dict(zip(bars[name].columns, bars[name].to_numpy().T, strict=True))
            new = last_bar(past) | dict(zip(PRICES, prices[:, asset, has_bar], strict=True))
            table = np.empty((len(past), len(times)))
            for column, (label, values) in zip(table, past.items(), strict=True):
                column[: len(values)], column[len(values) :] = values, new[label]
            bars[name] = pd.DataFrame(table.T, times, bars[name].columns, copy=False)
        return Market(bars, self._schedule.timeline, self.market.inputs)

    def terms(self, account: Account) -> Account:
        return account.with_rates_held(self._schedule.timeline.times[self.today :])

    def in_words(self) -> str:
        """What no path changes."""
        market, parts = self.market, ["volume, other data and rates stay as they are"]
        for which, words in (
            (market.overdue & ~market.gone, "the latest bars of {} are missing, but more come"),
            (market.gone, "nothing is held in {}, whose bars ended earlier"),
        ):
            if names := list(compress(market.bars, which)):
                named = ", ".join(names) if len(names) <= MOST_NAMED else f"{len(names):,} assets"
                parts.append(words.format(named))
        return "; ".join(parts)

    @cached_property
    def _schedule(self) -> Schedule:
        return schedule(self.market, self.horizon)


@dataclass(frozen=True, eq=False)
class Limits:
    """How far the coming bars may move."""

    coming: ComingBars
    moves: Floats  # of each asset's close, from the one before
    gap: float
    wick: float

    @classmethod
    def of(cls, coming: ComingBars, move: Moves, gap: float, wick: float) -> Self:
        """An asset that is given no move has its usual one."""
        given = dict(move) if isinstance(move, Mapping) else dict.fromkeys(coming.names, move)
        for name in given.keys() - set(coming.names):
            raise unknown("listed asset in move:", name, coming.names)
        moves = []
        for name, asset in zip(coming.names, coming.assets, strict=True):
            if (own := given.get(name)) is None:
                own = evaluate([USUAL_MOVE], coming.market.columns[asset])[0][-1]
                if np.isnan(own):
                    raise InputError(f"The close of {name} has never moved: give it a move.")
            moves.append(price_fraction("move", own))
        return cls(
            coming, np.array(moves), price_fraction("gap", gap), price_fraction("wick", wick)
        )

    @cached_property
    def ends(self) -> Floats:
        """The least and the greatest path."""
        high = np.empty((len(self.moves), len(KINDS), self.coming.horizon))
        high[:, 0], high[:, 1], high[:, 2:] = self.moves[:, None], self.gap, self.wick
        high[self.coming.without_opens, 1] = high[self.coming.closes_only, 2:] = 0.0
        high *= self.coming.has_bar[:, None]
        ends = np.array([0.0 - high, high])
        ends[0, :, 2:] = 0.0
        return np.ascontiguousarray(ends[:, :, : 4 if self.wick else 2 if self.gap else 1])

    def in_words(self) -> str:
        low, high = (f"{100 * x:.4g}%" for x in (self.moves.min(), self.moves.max()))
        move = low if low == high else f"its asset's own move, from {low} to {high},"
        closes = f"each of {self.coming.horizon} closes" if self.coming.horizon > 1 else "the close"
        parts = [f"{closes} moves up to {move} either way"]
        if not self.coming.without_opens.all():
            place = f"within {100 * self.gap:g}% of" if self.gap else "at"
            beyond = f"reaches up to {100 * self.wick:g}% beyond its open and close"
            way = beyond if self.wick else "goes straight to its close"
            parts.append(f"a bar opens {place} the close before, and {way}")
        if self.coming.without_opens.any():
            reach = f", but reaches up to {100 * self.wick:g}% beyond it"
            wicks = self.ends[1, self.coming.without_opens, 2:].any()
            lacks = ", with no gap" + (reach if wicks else " or wick")
            parts.append(f"a bar without an open trades at its close{lacks}")
        times = f"bars come at their usual times, up to {time_text(self.coming.still.times[-1])}"
        if not self.coming.has_bar.all():
            times += ", and an asset stands still while its market is closed"
        return "; ".join([*parts, self.coming.in_words(), times])
