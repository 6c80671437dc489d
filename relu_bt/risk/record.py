"""A track record: returns made ready for the metrics, each pass over them made once, on demand."""

import math
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from relu_bt.errors import InputError
from relu_bt.kernels import moments
from relu_bt.kernels.jit import Floats
from relu_bt.risk.calendar import Calendar, label_before
from relu_bt.risk.figures import Undefined
from relu_bt.risk.terms import Terms

BELOW_ZERO = "a price at or below zero cannot be compounded"


class ReturnMoments(NamedTuple):
    mean: float
    squared_deviations: float
    lower_1: float
    lower_2: float
    lower_3: float
    upper_1: float
    upper_2: float


@dataclass
class Record:
    """Finite returns or, with `levels`, the prices or equity that give them."""

    values: Floats
    levels: bool
    terms: Terms
    source: Any = None  # as the caller gave it, for its index
    kept: NDArray[np.intp] | None = None  # each value's row in `source`, if rows were left out
    broken: str = ""  # why the returns cannot be compounded
    bust: bool = False  # the last return lost everything, and any later bars were left out

    @classmethod
    def of_returns(cls, source: ArrayLike, terms: Terms) -> Self:
        returns = floats(source, "returns")
        if returns.size > 2 and returns[0] > 0.5 and moments.all_above(returns, 0.5):
            raise InputError(
                "Every return is above +50%, so these look like prices. Give returns as "
                "fractions (0.01 for 1%), or use equity_summary."
            )
        if moments.all_above(returns, -1.0):
            return cls(returns, False, terms, source)
        rows = np.flatnonzero(np.isfinite(returns))
        ruins = np.flatnonzero(returns[rows] <= -1)
        if ruins.size and returns[rows[ruins[0]]] == -1:
            rows = rows[: ruins[0] + 1]
            return cls(_read_only(returns[rows]), False, terms, source, rows, bust=True)
        broken = "a return below -100% cannot be compounded" if ruins.size else ""
        return cls(_read_only(returns[rows]), False, terms, source, rows, broken)

    @classmethod
    def of_levels(cls, source: ArrayLike, terms: Terms, account: bool = True) -> Self:
        """An account ends when it reaches zero. A price goes on, but cannot be compounded."""
        levels = floats(source, "equity" if account else "prices")
        if moments.all_above(levels, 0.0):
            return cls(levels, True, terms, source)
        rows = np.flatnonzero(np.isfinite(levels))
        levels = levels[rows]
        ruins = np.flatnonzero(levels <= 0)
        if np.count_nonzero(np.diff(levels < 0)) > 1 and np.abs(levels).max() < 1:
            raise InputError(
                "These values are small and keep changing sign, so they look like returns, not "
                "prices or equity. Use summary, or --returns."
            )
        if account and ruins.size and ruins[0] == 0:
            raise InputError(f"The starting capital must be above zero, not {levels[0]:g}.")
        if not ruins.size:
            return cls(_read_only(levels), True, terms, source, rows)
        if account or (ruins[0] and not levels[ruins[0] :].any()):
            end = ruins[0] + 1
            return cls(_read_only(levels[:end]), True, terms, source, rows[:end], bust=True)
        returns = _returns_of(_read_only(levels))
        valid = np.isfinite(returns)
        return cls(_read_only(returns[valid]), False, terms, source, rows[1:][valid], BELOW_ZERO)

    def redrawn(self, returns: Floats, target: float | Floats) -> "Record":
        """Other returns and their targets, measured as these are."""
        record = Record(_read_only(returns), False, self.terms, broken=self.broken)
        record.calendar, record.target = self.calendar, target
        return record

    def __post_init__(self) -> None:
        self.count = max(self.values.size - self.levels, 0)  # of returns

    @cached_property
    def returns(self) -> Floats:
        return _returns_of(self.values) if self.levels else self.values

    @cached_property
    def labels(self) -> "pd.Index[Any]":
        """Of each value: its timestamp, or else its position in the source."""
        if isinstance(self.source, pd.Series | pd.DataFrame):
            rows = self.source.index
            rows = rows.to_timestamp() if isinstance(rows, pd.PeriodIndex) else rows
        else:
            rows = pd.RangeIndex(np.size(np.asarray(self.source)))
        return rows if self.kept is None else rows[self.kept]

    @property
    def index(self) -> "pd.Index[Any]":
        """The label of each return."""
        return self.labels[int(self.levels) :]

    @cached_property
    def wealth(self) -> "pd.Series[float]":
        """The levels, or what 1 grows to. It has one row more than there are returns."""
        self._require_compounding()
        if self.levels:
            return pd.Series(self.values, self.labels)
        with np.errstate(over="ignore"):
            growth = np.cumprod(np.append(1.0, 1 + self.values))
        return pd.Series(growth, self._edges)

    @cached_property
    def calendar(self) -> Calendar:
        # A row without a value is no bar, but its time has passed.
        counted = self.kept is not None and self.kept.size > 1
        return self.terms.calendar(self.labels if counted else getattr(self.source, "index", None))

    @cached_property
    def year(self) -> float:
        """Bars a year."""
        count = self.terms.bars_per_year or self.calendar.bars_per_year
        if math.isnan(count):
            raise Undefined(f"{self.calendar.basis}, so bars per year must be given")
        return count

    @cached_property
    def target(self) -> float | Floats:
        """Per bar: one number, or one for each return."""
        terms = self.terms
        if terms.targets is not None:  # a bust account stops short of them
            return terms.targets[: self.count]
        if terms.dated:
            return terms.per_bar(self._edges, self.calendar) if self.count else 0.0
        if terms.annual_target is None:
            return cast(float, terms.target)
        return terms.per_bar(self.labels, self.calendar)

    @property
    def _edges(self) -> "pd.Index[Any]":
        """Where the first return begins, and each one ends."""
        return self.labels if self.levels else self.labels.insert(0, label_before(self.labels))

    @cached_property
    def excess(self) -> Floats:
        return _read_only(self.returns - self.target)

    @cached_property
    def moments(self) -> ReturnMoments:
        """The mean and the spread are of the returns less a target that varies."""
        self._require_returns()
        if isinstance(self.target, np.ndarray):
            return ReturnMoments(*moments.partial_moments(self.excess, False, 0.0))
        return ReturnMoments(*moments.partial_moments(self.values, self.levels, self.target))

    @cached_property
    def plain_moments(self) -> ReturnMoments:
        """For the mean and the spread of the returns themselves."""
        if self.count and isinstance(self.target, np.ndarray):
            return ReturnMoments(*moments.partial_moments(self.values, self.levels, 0.0))
        return self.moments

    @cached_property
    def underwater(self) -> Floats:
        """The drawdown after each return. The starting capital is the first peak."""
        self._require_compounding()
        out = np.empty(self.count)
        moments.drawdowns(self.values, self.levels, self.values[0] if self.levels else 1.0, out)
        return out

    @cached_property
    def deepest_and_mean_square(self) -> tuple[float, float]:
        self._require_compounding()
        return moments.deepest_and_mean_square(self.values, self.levels)

    @property
    def total_return(self) -> float:
        self._require_compounding()
        if not self.levels:
            return expm1(self.log_growth)
        first = self.values.item(0)
        return (self.values.item(-1) - first) / first

    @cached_property
    def log_growth(self) -> float:
        self._require_compounding()
        if not self.levels:
            return moments.log_growth(self.values)
        growth = self.values.item(-1) / self.values.item(0)
        if growth < 0:
            raise Undefined("the account lost more than its capital")
        return math.log(growth) if growth else -math.inf

    @cached_property
    def tail(self) -> tuple[float, float]:
        """The quantile at 1 - confidence, and the mean of the returns up to its rank."""
        self._require_returns()
        if self.count < (fewest := fewest_for_tail(self.terms.confidence)):
            raise Undefined(
                f"it takes {fewest:,} returns to see a loss that comes once in {fewest:,} bars"
            )
        rank = tail_rank(self.count, self.terms.confidence)
        inside = int(rank) + 1
        following = min(inside, self.count - 1)
        ordered = np.partition(self.returns, following)
        edge, mean = moments.greatest_and_mean(ordered[:inside])
        quantile = edge + (rank % 1) * (ordered.item(following) - edge)
        return quantile, min(edge, mean)

    def _require_returns(self) -> None:
        if not self.count:
            raise Undefined("there is no return to measure: it takes two prices")

    def _require_compounding(self) -> None:
        self._require_returns()
        if self.broken:
            raise Undefined(self.broken)


def tail_rank(count: int, confidence: float) -> float:
    """Where the tail ends among `count` sorted returns, counted from 0."""
    # 1 - 0.9 is just under 0.1, which would put a whole rank just under its integer.
    return round((count - 1) * (1 - confidence), 8)


def fewest_for_tail(confidence: float) -> int:
    return math.ceil(round(1 / (1 - confidence), 4))


def expm1(exponent: float) -> float:
    if exponent > 709:
        raise Undefined("the compounded growth is too large to represent")
    return math.expm1(exponent)


def _returns_of(levels: Floats) -> Floats:
    returns = np.empty(max(levels.size - 1, 0))
    moments.level_returns(levels, returns)
    returns.setflags(write=False)
    return returns


def floats(source: ArrayLike, name: str) -> Floats:
    if isinstance(source, str | PathLike):
        raise InputError(
            f"The {name} must be numbers, not a name or a path. Read a file first, with "
            "rb.read_bars or rb.read_returns."
        )
    try:
        values = source.to_numpy() if isinstance(source, pd.Series) else source
        values = np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be numbers: {error}.") from None
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise InputError(f"The {name} must be one series, not an array of shape {values.shape}.")
    return _read_only(values.ravel())


def _read_only(values: Floats) -> Floats:
    """pandas hands out read-only arrays. Making all so spares each kernel a second compilation."""
    values.setflags(write=False)
    return values
