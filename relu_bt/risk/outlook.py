"""What a signal can be after the coming bars, and at which next close it changes side."""

from dataclasses import dataclass

import pandas as pd

from relu_bt.kernels.jit import Floats


@dataclass(frozen=True, eq=False)
class Outlook:
    """Pairs are (least, greatest)."""

    time: pd.Timestamp  # of the last bar
    close: float  # the last valid one
    signal: float  # on the last bar; NaN where it is missing
    threshold: float
    horizon: int
    move: float | None  # None when the prices were given
    prices: tuple[float, float]  # where the next close may land
    ranges: dict[str, tuple[float, float]]  # of the other coming columns that the signal reads
    lower: float  # proved, `horizon` bars on; a side can be infinite
    upper: float
    attained: tuple[float, float]  # NaN if no path was found on which the signal has a value
    attained_at: tuple[Floats, Floats]  # the `horizon` closes that give each
    attained_with: dict[str, tuple[Floats, Floats]]  # the other columns on those two paths
    converged: bool
    reason: str | None  # why a side is infinite or the range has not converged
    flips: list[tuple[float, float]]  # brackets of the next close, rising; a wide one is undecided
    # Between the brackets, so one more than there are: is the signal above the threshold? None for
    # a stretch without width, where a bracket touches an end of `prices`.
    above: list[bool | None]

    def curve(self, points: int = 200) -> pd.DataFrame:
        """The next bar's signal against its close: columns close, signal, lower, upper.

        A row's proved band holds for all closes from the row before to the row after.
        """
        raise NotImplementedError

    def fan(self, bars: int = 5) -> pd.DataFrame:
        """A row for each of the next `bars` bars, and at least `horizon`.

        Columns: bars_ahead, lower, upper, least, greatest (attained), converged.
        """
        raise NotImplementedError


def outlook(signal: object, bars: pd.DataFrame, move: float = 0.03) -> Outlook:
    from relu_bt.errors import InputError

    raise InputError("Price bounds are not available yet.")
