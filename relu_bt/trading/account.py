"""The terms on which a run trades."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from relu_bt.clock import wall_stamps
from relu_bt.defaults import CASH, COMMISSION
from relu_bt.errors import InputError, finite, unknown
from relu_bt.kernels.jit import Floats
from relu_bt.times import DAY, time_text

HIGHEST_COST = 0.25
HIGHEST_LEVERAGE = 50
NUMBERS = ("cash", "commission", "slippage", "order_fee", "unit_fee", "leverage")
RATES = ("cash_rate", "borrow_rate", "short_rate")

Rate: TypeAlias = "float | pd.Series[float]"  # yearly; a series holds from each date to the next


@dataclass(frozen=True, eq=False)
class Account:
    cash: float = CASH
    commission: float = COMMISSION  # these two are fractions of the value traded
    slippage: float = 0.0
    order_fee: float = 0.0  # and these two are money
    unit_fee: float = 0.0
    leverage: float = 1.0  # the most that the weights may add up to
    cash_rate: Rate = 0.0
    borrow_rate: Rate = 0.0
    short_rate: "Rate | None" = None  # on the value of shorts; by default, the borrow rate
    fill: Literal["open", "close"] = "open"

    def __post_init__(self) -> None:
        if finite("cash", self.cash, most=1e30) <= 0:
            raise InputError(f"cash must be above 0, not {self.cash:,.12g}.")
        finite("cash", self.cash, least=1e-30)
        for name in ("commission", "slippage"):
            if finite(name, getattr(self, name), least=0) > HIGHEST_COST:
                raise InputError(
                    f"{name} is a fraction of the value traded, at most {HIGHEST_COST}: "
                    "0.001 means 0.1%."
                )
        for name in ("order_fee", "unit_fee"):
            finite(name, getattr(self, name), least=0)
        finite("leverage", self.leverage, 1, HIGHEST_LEVERAGE)
        if self.fill not in ("open", "close"):
            raise unknown("fill", self.fill, ("open", "close"))
        if self.short_rate is None:
            object.__setattr__(self, "short_rate", self.borrow_rate)
        for name in NUMBERS:
            object.__setattr__(self, name, float(getattr(self, name)))
        for name in RATES:
            object.__setattr__(self, name, _checked(name, getattr(self, name)))

    @property
    def maintenance(self) -> float:
        """The least equity over the gross position: half of what opening it takes."""
        return 0.5 / self.leverage if self.leverage > 1 else 0.0

    @property
    def has_rates(self) -> bool:
        rates = (getattr(self, name) for name in RATES)
        return any(isinstance(rate, pd.Series) or rate for rate in rates)

    def with_rates_held(self, times: pd.DatetimeIndex) -> Self:
        """Dated rates stay as they are on the first of these days, through the last."""
        days = wall_stamps(times[[0, -1]]).view("M8[us]").astype("M8[D]")
        today, end = pd.DatetimeIndex(days + np.arange(2))
        held: dict[str, Any] = {}
        for name in RATES:
            if isinstance(rates := getattr(self, name), pd.Series):
                known = rates.set_axis(pd.DatetimeIndex(rates.index).tz_localize(None))
                known = known[pd.DatetimeIndex(known.index).normalize() <= today]
                held[name] = pd.concat([known, pd.Series(known.to_numpy()[-1:], [end])])
        return replace(self, **held) if held else self

    def accruals(self, times: pd.DatetimeIndex, first: int = 0) -> Floats:
        """For each of the RATES, the interest from the row before to each row after `first`.

        It is empty if there is none.
        """
        rates = {name: getattr(self, name) for name in RATES}
        if not self.has_rates:
            return np.empty((len(RATES), 0))
        table = np.zeros((len(RATES), len(times)))
        days = wall_stamps(times[first:]) // DAY
        for row, (name, rate) in zip(table, rates.items(), strict=True):
            if isinstance(rate, pd.Series):
                daily = _on_each_day(name, rate, days[0], days[-1], times[first:])
                row[first + 1 :] = np.diff(np.append(0.0, daily.cumsum())[days - days[0]]) / 365
            else:
                row[first + 1 :] = rate * np.diff(days) / 365
        return table


def _checked(name: str, rate: Any) -> Rate:
    if isinstance(rate, pd.Series):
        if not isinstance(rate.index, pd.DatetimeIndex) or rate.dtype.kind not in "iuf":
            raise InputError(f"{name} must be a number, or a series of numbers with dates.")
        rate = rate.dropna().sort_index()
        largest = finite(name, rate.abs().max() if len(rate) else np.nan)
    else:
        largest = abs(rate := finite(name, rate))
    if largest > 1:
        raise InputError(f"{name} is a fraction a year, but reaches {largest:g}: 5% is 0.05.")
    checked: Rate = rate
    return checked


def _on_each_day(
    name: str, rates: "pd.Series[float]", start: int, stop: int, times: pd.DatetimeIndex
) -> Floats:
    days = wall_stamps(rates.index) // DAY
    # The last rate holds for as long as any other did, and over a long weekend.
    if days[0] > start or days[-1] + np.diff(days).max(initial=4) < stop:
        raise InputError(
            f"{name} runs from {time_text(rates.index[0])} to {time_text(rates.index[-1])}, which "
            f"does not cover the run, from {time_text(times[0])} to {time_text(times[-1])}."
        )
    return np.asarray(rates, np.float64)[days.searchsorted(np.arange(start, stop), "right") - 1]
