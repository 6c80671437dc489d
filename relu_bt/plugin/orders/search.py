"""The stretches of the next close: proved where the code can be followed, and else sampled."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from relu_bt.errors import InputError
from relu_bt.plugin.orders.formulas import enclose
from relu_bt.plugin.orders.outcome import BarOrders
from relu_bt.plugin.orders.paused_run import PausedRun, run_through
from relu_bt.plugin.orders.sides import Closes, last_before
from relu_bt.plugin.orders.snapshot import Snapshot
from relu_bt.plugin.orders.stand_ins import standing_in
from relu_bt.plugin.orders.traced import Traced
from relu_bt.plugin.orders.tracer import Escape, Tracer
from relu_bt.progress import Advance
from relu_bt.proofs.scenario import Scenario

BRACKET = 1e-6  # of the price: the widest gap between two stretches
QUICK_SAMPLES, SLOW_SAMPLES = 200, 16  # over the range, of the last bar alone or of a whole run
CONFIRMING_BARS = 10_000  # for the runs from the first bar to share. Two are made in any case
UNDECIDED = "ranges of the close do not decide a comparison here"
UNCONFIRMED = "a run from the first bar places other orders than the last bar played alone"
UNREPEATED = "a second run ends with another position or cash than the first did"


@dataclass(frozen=True)
class OrderStretch:
    low: float
    high: float
    outcome: BarOrders | None = None  # at its middle; None if the strategy raises there
    sizes: tuple[tuple[float, float], ...] = ()  # the least and most of each order
    reason: str = ""  # why it is not proved

    @property
    def middle(self) -> float:
        return self.low / 2 + self.high / 2


class OrderSearch:
    """Over the closes of a coming `bar`, which opens at the last close and repeats the rest."""

    def __init__(
        self,
        cerebro: Any,
        twin: Callable[[Any], Any],
        bar: dict[str, float],
        scenario: Scenario,
        advance: Advance,  # by the runs from the first bar
    ) -> None:
        self._twin, self._bar, self._gap, self._wick = twin, bar, scenario.gap, scenario.wick
        given = cerebro.strats, cerebro.sizers, cerebro.analyzers, cerebro.observers
        # What the twins share with the original: its classes, their globals, and parameters.
        self._shared = Snapshot([*given, cerebro.signals], [cerebro, *cerebro.datas])
        self._accounts: set[Hashable] = set()  # before the coming bar, in each run
        broker, feed = cerebro.broker, cerebro.datas[0]
        ran = hasattr(cerebro, "runstrats")
        self._first_run = (broker.getposition(feed).size, broker.getcash()) if ran else None
        self._runs = max(2, CONFIRMING_BARS // feed.buflen())
        self._run, self._advance = cache(self._run_through), advance
        self.position = math.nan

    def stretches(self, low: float, high: float) -> list[OrderStretch]:
        try:
            paused, found = self._rehearsed(low, high)
            return self._all_confirmed(paused, found)
        except Escape as escape:
            reason = str(escape)
        finally:
            self._shared.restore()
        self._run(low)  # raises an error of the history, and not one of the coming bar alone
        return list(_sampled(self._run, low, high, SLOW_SAMPLES, reason))

    def _rehearsed(self, low: float, high: float) -> tuple[PausedRun, list[OrderStretch]]:
        tracer = Tracer(low, math.nextafter(high, math.inf))
        shape = {"gap": self._gap, "wick": self._wick}
        try:
            paused = PausedRun(self._twin(self._bar), tracer, shape)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise Escape(f"the history fails before a traced bar ({error})") from error
        self._advance(1)
        if self._first_run not in (None, paused.before.account[:2]):
            raise Escape(UNREPEATED)
        self._accounts.add(paused.before.account)
        found, last, played = [], self._bar["close"], partial(self._played, paused)

        def traced() -> BarOrders | str:
            with standing_in(tracer, paused.namespaces()):
                return _tried(paused.play, self._traced_bar(tracer))

        for stretch in _agreed(list(tracer.ways(traced))):
            if not stretch.reason:
                found.append(stretch)
            elif stretch.high - stretch.low > BRACKET * stretch.low or low == high:
                count = math.ceil(QUICK_SAMPLES * (stretch.high - stretch.low) / (high - low or 1))
                found += _sampled(played, stretch.low, stretch.high, max(count, 2), stretch.reason)
            elif stretch.low <= last <= stretch.high and isinstance(failure := played(last), str):
                found.append(OrderStretch(last, last, reason=failure))  # too likely for a gap
        return paused, found

    def _played(self, paused: PausedRun, close: float) -> BarOrders | str:
        return _tried(paused.play, self._prices(close))

    def _prices(self, close: Any, opens: Any = None) -> dict[str, Any]:
        opens = self._bar["close"] if opens is None else opens
        low, high = (opens, close) if close > opens else (close, opens)
        return {"open": opens, "high": high, "low": low, "close": close}

    def _traced_bar(self, tracer: Tracer) -> dict[str, Any]:
        close = Traced(tracer, tracer.formula("close"))

        def factor(least: float, most: float) -> Any:
            return close.made("within", least, most) if least < most else 1.0

        bar = self._prices(close, self._bar["close"] * factor(1 - self._gap, 1 + self._gap))
        bar["high"] *= factor(1.0, 1 + self._wick)
        bar["low"] *= factor(1 - self._wick, 1.0)
        return bar

    def _run_through(self, close: float) -> BarOrders | str:
        twin = self._twin(self._bar | self._prices(close))
        try:
            before, outcome = run_through(twin)
        except InputError:
            raise
        except Exception as error:
            if 0 < len(twin.datas[0]) <= twin.history:
                raise
            return _raised(error)
        finally:
            self._shared.restore()
        self._advance(1)
        self._accounts.add(before.account)
        self.position = before.position
        return outcome

    def _all_confirmed(self, paused: PausedRun, found: list[OrderStretch]) -> list[OrderStretch]:
        """Whole runs for the first, the last and as many as are cheap; else the last bar alone."""
        whole = set(np.linspace(0, len(found) - 1, min(self._runs, len(found))).round().tolist())
        middles = dict(enumerate(stretch.middle for stretch in found))
        real = {i: self._played(paused, x) for i, x in middles.items() if i not in whole}
        self._shared.restore()
        real |= {i: self._run(x) for i, x in middles.items() if i in whole}
        return [self._confirmed(stretch, real[i]) for i, stretch in enumerate(found)]

    def _confirmed(self, stretch: OrderStretch, real: BarOrders | str) -> OrderStretch:
        """With the `real` numbers at its middle, which must agree."""
        claimed = stretch.outcome
        if isinstance(real, str) or claimed is None:
            if isinstance(real, str) and claimed is None:
                return stretch
            raise Escape(UNCONFIRMED)
        if real.shape(False) != claimed.shape(False) or len(self._accounts) > 1:
            raise Escape(UNCONFIRMED)
        for order, claim, (least, most) in zip(
            real.orders, claimed.orders, stretch.sizes, strict=True
        ):
            fixed = not isinstance(claim.price, Traced)
            if not least <= order.size <= most or (fixed and order.price != claim.price):
                raise Escape(UNCONFIRMED)
        return replace(stretch, outcome=real)


def _tried(play: Callable[[Any], BarOrders], prices: object) -> BarOrders | str:
    try:
        return play(prices)
    except Exception as error:
        return _raised(error)


def _raised(error: Exception) -> str:
    return f"the strategy raises {type(error).__name__}: {error}"


def _agreed(ways: list[tuple[Closes, BarOrders | str]]) -> Iterator[OrderStretch]:
    """A stretch is proved if each way that may be taken in it ends in the same orders."""
    edges = sorted({edge for closes, _ in ways for pair in closes for edge in pair})
    place = {edge: i for i, edge in enumerate(edges)}
    possible: list[list[BarOrders | str]] = [[] for _ in edges[1:]]
    for closes, result in ways:
        for start, stop in closes:
            for i in range(place[start], place[stop]):
                possible[i].append(result)

    def verdict(i: int) -> Hashable:
        shapes = {x.shape() for x in possible[i] if not isinstance(x, str)}
        return shapes.pop() if len(shapes) == 1 and not reasons(i) else None

    def reasons(i: int) -> list[str]:
        return [x for x in possible[i] if isinstance(x, str)]

    for shape, group in groupby(range(len(possible)), verdict):
        run = list(group)
        low, high = edges[run[0]], math.nextafter(edges[run[-1] + 1], -math.inf)
        if shape is None:
            widest = max(run, key=lambda i: edges[i + 1] - edges[i])
            yield OrderStretch(low, high, reason=next(iter(reasons(widest)), UNDECIDED))
            continue
        pieces = [(x, edges[i], edges[i + 1]) for i in run for x in possible[i]]
        sizes = [_sizes(x, start, stop) for x, start, stop in pieces if not isinstance(x, str)]
        outcome = pieces[0][0]
        assert isinstance(outcome, BarOrders)
        yield OrderStretch(low, high, outcome, _hull(sizes))


def _sizes(outcome: BarOrders, start: float, stop: float) -> list[tuple[float, float]]:
    sizes = [x.size.formula if isinstance(x.size, Traced) else x.size for x in outcome.orders]
    if not sizes:
        return []
    edges = np.linspace(start, stop, 65)
    ends = enclose(sizes, edges[:-1], np.maximum(last_before(edges[1:]), edges[:-1]))
    return [
        (np.nan_to_num(least.min(), nan=0.0), np.nan_to_num(most.max(), nan=np.inf, posinf=np.inf))
        for least, most in ends
    ]


def _hull(sizes: Iterable[list[tuple[float, float]]]) -> tuple[tuple[float, float], ...]:
    by_order = zip(*sizes, strict=True)
    return tuple((min(x for x, _ in each), max(x for _, x in each)) for each in by_order)


def _sampled(
    outcome_at: Callable[[float], BarOrders | str], low: float, high: float, count: int, reason: str
) -> Iterator[OrderStretch]:
    """Evenly spaced closes, and halving between any two that differ."""
    at = cache(outcome_at)

    def shape(close: float) -> Hashable:
        result = at(close)
        return result if isinstance(result, str) else result.shape(numbers=False)

    def between(left: float, right: float) -> Iterator[float]:
        if shape(left) != shape(right) and right - left > BRACKET / 2 * left:
            yield from between(left, middle := left / 2 + right / 2)
            yield middle
            yield from between(middle, right)

    grid = np.linspace(low, high, count + 1).tolist()
    closes = [*(x for left, right in pairwise(grid) for x in (left, *between(left, right))), high]
    for _, group in groupby(closes, shape):
        run = list(group)
        if low < high and run in ([low], [high]):  # the bracket of a neighbour
            continue
        stretch = OrderStretch(run[0], run[-1], reason=reason)
        first, middle = at(run[0]), at(stretch.middle)
        if isinstance(first, str):
            yield replace(stretch, reason="; ".join(dict.fromkeys([reason, first])))
            continue
        alike = [x for x in (*map(at, run), middle) if isinstance(x, BarOrders)]
        alike = [x for x in alike if x.shape(False) == first.shape(False)]
        sizes = _hull([(order.size, order.size) for order in x.orders] for x in alike)
        yield replace(stretch, outcome=alike[-1], sizes=sizes)
