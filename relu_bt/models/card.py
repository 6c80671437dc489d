"""What a network's weights do not say: its inputs, what it forecasts and which bars it has seen."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from relu_bt.errors import InputError, finite, unknown, whole
from relu_bt.features.expression import Feature

TARGETS = ("return", "downside", "probability")
MOST_HORIZON = 10_000


@dataclass(frozen=True)
class Score:
    """Root mean squared errors on the test bars, from `start` to `end`."""

    start: pd.Timestamp
    end: pd.Timestamp
    bars: int
    error: float
    naive_errors: dict[str, float]

    @property
    def beats_naive(self) -> bool:
        return all(self.error < naive for naive in self.naive_errors.values())


@dataclass(frozen=True, repr=False)
class ModelCard:
    """Travels with the weights, so that every use of a model computes its features alike."""

    features: tuple[Feature, ...]
    target: str = "return"
    horizon: int = 1
    threshold: float = 0.0  # the forecast that is neither good nor bad news
    trained_from: pd.Timestamp | None = None
    trained_until: pd.Timestamp | None = None  # the last bar that any training label saw
    layers: tuple[int, ...] | None = None  # this and the rest are known of a model from `train`
    seed: int | None = None
    score: Score | None = None

    def __post_init__(self) -> None:
        if self.target not in TARGETS:
            raise unknown("target", self.target, TARGETS)
        whole("horizon", self.horizon, 1, MOST_HORIZON)
        finite("threshold", self.threshold)

    @property
    def recipe(self) -> dict[str, Any]:
        """The arguments with which `train` fits the same kind of model to other bars."""
        if self.layers is None:
            raise InputError("This model was not made by relu-bt train, which cannot refit it.")
        names = "features", "target", "horizon", "layers", "seed"
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        bars = "bar" if self.horizon == 1 else f"{self.horizon} bars"
        rows = [
            ("Forecasts", f"the {self.target} of the next {bars}"),
            ("Features", f"{len(self.features)}"),
            ("Trained", _span(self.trained_from, self.trained_until)),
        ]
        if self.layers is not None:
            rows.insert(2, ("Hidden layers", f"{', '.join(map(str, self.layers))}; seed {self.seed}"))
        if score := self.score:
            rows += [
                ("Tested", f"{_span(score.start, score.end)} ({score.bars:,} bars)"),
                ("Test error (RMS)", f"{score.error:.4%}  this model"),
                *(("", f"{error:.4%}  naive: {name}") for name, error in score.naive_errors.items()),
                ("Beats naive", "yes" if score.beats_naive else "no"),
            ]
        return "\n".join(f"{label:18}{text}" for label, text in rows)


def timestamp(name: str, value: Any) -> pd.Timestamp:
    """A date or a time, given as text or as an object. A number would be read as nanoseconds."""
    try:
        time = pd.NaT if isinstance(value, int | float) else pd.Timestamp(value)
    except (TypeError, ValueError):
        time = pd.NaT
    if not isinstance(time, pd.Timestamp):
        raise InputError(f"{name} must be a date such as 2015-12-31, not {value!r}.")
    return time


def _span(first: pd.Timestamp | None, last: pd.Timestamp | None) -> str:
    if last is None:
        return "dates unknown"
    return f"until {_text(last)}" if first is None else f"{_text(first)} to {_text(last)}"


def _text(time: pd.Timestamp) -> str:
    return str(time.date() if time == time.normalize() else time)
