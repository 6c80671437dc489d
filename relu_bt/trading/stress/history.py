"""Past returns as coming paths: one stretch of them, or many drawn at random."""

import re
import reprlib
from collections.abc import Callable

import numpy as np

from relu_bt.errors import InputError
from relu_bt.kernels.jit import Floats
from relu_bt.prices.market import Market, as_time
from relu_bt.prices.timeline import Rows
from relu_bt.risk.bootstrap import FEWEST_RETURNS
from relu_bt.times import time_text
from relu_bt.trading.stress.coming import ComingBars

MOST_REPLAYED = 10_000
LEVEL = 0.99


def replayed_rows(market: Market, replay: str | tuple[str, str]) -> slice:
    """Of "FROM:TO", or of one year, month or day. Both ends are included."""
    ends = re.split(r":(?=\s*\d{4})", replay) if isinstance(replay, str) else replay
    if not (isinstance(ends, list | tuple) and 1 <= len(ends) <= 2):
        raise InputError(
            f"replay is a stretch such as 2008-09:2008-12, not {reprlib.repr(replay)}."
        )
    first, last, times = str(ends[0]).strip(), str(ends[-1]).strip(), market.times
    if as_time(first).value > as_time(last).value and not first.startswith(last):
        raise InputError(f"The replay must run forwards, not from {first} to {last}.")
    begins, finishes = (market.moment(x) for x in (first, last))
    if begins <= times[0] or max(begins, finishes) > times[-1]:
        raise InputError(
            f"The replay from {first} to {last} is outside the returns of the bars, which run "
            f"from after {time_text(times[0])} to {time_text(times[-1])}."
        )
    start, stop = market.first_from(first), len(market.until(last).times)
    if not 0 < stop - start <= MOST_REPLAYED:
        raise InputError(
            f"A replay takes 1 to {MOST_REPLAYED:,} bars, but from {first} to {last} there are "
            f"{max(stop - start, 0):,}."
        )
    for name, row, gone in zip(market.bars, market.first_rows, market.gone, strict=True):
        if row >= start and not gone:
            raise InputError(f"{name} starts on {time_text(times[row])}, too late for the replay.")
    return slice(start, stop)


def past_path(coming: ComingBars, rows: slice) -> Floats:
    """With the gaps and wicks that those bars had. Without a bar, an asset stands still."""
    market, assets = coming.market, coming.assets
    before = market.closes[rows.start - 1 : rows.stop - 1, assets]
    closes = market.closes[rows, assets]
    opens, highs, lows = (x[rows, assets] for x in (market.opens, market.highs, market.lows))
    above, below = highs / np.maximum(opens, closes) - 1, 1 - lows / np.minimum(opens, closes)
    kinds = [closes / before - 1, opens / before - 1, above.clip(min=0), below.clip(min=0)]
    path = np.asarray(np.nan_to_num(np.transpose(kinds, (2, 0, 1))))
    for own, has_bar in zip(path, coming.has_bar, strict=True):
        if has_bar.any() and not has_bar.all():
            _carry(own, np.flatnonzero(has_bar))
    return np.where(coming.has_bar[:, None], path, 0.0)


def _carry(path: Floats, rows: Rows) -> None:
    """A move on any other row goes to the open of the next of these, or else to the last close."""
    levels = np.append(1.0, np.cumprod(1 + path[0]))
    opens, closes = levels[rows] * (1 + path[1, rows]), np.append(levels[rows[:-1] + 1], levels[-1])
    path[:2, rows] = np.array([closes, opens]) / np.append(1.0, closes[:-1]) - 1


def bootstrap_loss(coming: ComingBars, losses: Callable[[Floats], Floats], draws: int) -> float:
    """All assets' closes are redrawn together, in circular blocks as for the risk figures."""
    market, first = coming.market, coming.market.first_rows[coming.assets].max()
    closes, had_bar = (x[first:, coming.assets] for x in (market.closes, market.has_bar))
    returns = closes[1:] / closes[:-1] - 1
    if len(returns) < FEWEST_RETURNS:
        return np.nan
    block, bars = round(len(returns) ** (1 / 3)), np.arange(coming.horizon)
    starts = np.random.default_rng(0).integers(len(returns), size=(draws, bars[-1] // block + 1))
    for own, bar in zip(starts.T, bars[::block], strict=True):
        # A weekend is drawn from weekends, where some markets are closed then.
        wanted = enumerate(coming.has_bar.T[bar : bar + block])
        fits = [np.roll((had_bar[1:] == has_bar).all(axis=1), -i) for i, has_bar in wanted]
        if len(alike := np.flatnonzero(np.all(fits, axis=0))) >= FEWEST_RETURNS:
            own[:] = alike[own % len(alike)]
    rows = (starts[:, bars // block] + bars % block) % len(returns)
    parts = np.array_split(rows, 1 + rows.size * len(coming.assets) // 2**22)
    paths = (returns[x].swapaxes(1, 2) * coming.has_bar for x in parts)
    found = np.concatenate([losses(each[:, :, None]) for each in paths])
    found = found[~np.isnan(found)]
    return float(np.quantile(found, LEVEL, method="inverted_cdf")) if len(found) else np.nan
