"""Charts as the plain dictionaries that plotly.js draws. page.js holds their common look."""

import html
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from relu_bt.kernels.jit import Floats
from relu_bt.report.blocks import short

Trace: TypeAlias = dict[str, Any]

INK = "#1d4e89"
GREY = "#9aa3ad"
RED = "#b9352b"
GREEN = "#1b7f5a"
AMBER = "#c77d0a"
PALETTE = [INK, AMBER, GREEN, RED, "#7b4fa3", "#1a94a8", "#6b5b3e", "#d1599b"]
PALETTE += ["#6fa8e8", "#8aa61c", "#333333", "#f0a070"]
MOST_POINTS = 6000


class ChartCurve(NamedTuple):
    values: "pd.Series[float]"
    name: str
    colour: str = INK


def suits_log_scale(low: float, high: float) -> bool:
    return low > 0 and high > 3 * low


def extremes(values: Floats, most: int = MOST_POINTS) -> NDArray[np.intp]:
    """About `most` positions: both ends, and the lowest and highest of each stretch between."""
    if values.size <= most:
        return np.arange(values.size)
    width = -(-2 * values.size // most)
    stretches = np.pad(values, (0, -values.size % width), mode="edge").reshape(-1, width)
    drawn = np.isfinite(stretches)
    lowest = np.where(drawn, stretches, np.inf).argmin(axis=1)
    highest = np.where(drawn, stretches, -np.inf).argmax(axis=1)
    starts = np.arange(0, values.size, width)
    return np.unique(np.concatenate([[0, values.size - 1], starts + lowest, starts + highest]))


def numbers(values: ArrayLike) -> list[float | None]:
    """What is not finite becomes a gap."""
    array = np.asarray(values, dtype=np.float64)
    return np.where(np.isfinite(array), array, np.array(None)).tolist()  # type: ignore[no-any-return]


def positions(index: "pd.Index[Any]") -> list[Any]:
    """Timestamps on their own clock, as plotly knows no time zones."""
    if isinstance(index, pd.DatetimeIndex):
        return [*np.datetime_as_string(index.tz_localize(None).to_numpy(), unit="auto").tolist()]
    if pd.api.types.is_numeric_dtype(index):
        return numbers(index)
    return [plain(label) for label in index]


def plain(text: object) -> str:
    """plotly reads tags in any text that it draws."""
    return html.escape(str(text), quote=False)


def labels(texts: Sequence[str]) -> list[str]:
    """For an axis of categories, on which two that read the same would be one."""
    texts = [short(text) for text in texts]
    if len(set(texts)) < len(texts):
        texts = [f"{text} ({number})" for number, text in enumerate(texts, 1)]
    return list(map(plain, texts))


def line(series: "pd.Series[float]", name: str, colour: str = INK, **style: Any) -> Trace:
    return _trace(series.iloc[extremes(np.asarray(series, np.float64))], name, colour, **style)


def steps(series: "pd.Series[float]", name: str, state: ArrayLike, **style: Any) -> Trace:
    """Each value holds until the next. A long line keeps the latest bars where `state` changed."""
    changes = 1 + np.flatnonzero(np.diff(state))[-MOST_POINTS:]
    kept = np.union1d(extremes(np.asarray(series, np.float64)), changes)
    trace = _trace(series.iloc[kept], name, INK, **style)
    return trace | {"line": trace["line"] | {"shape": "hv"}}


def _trace(shown: "pd.Series[float]", name: str, colour: str, **style: Any) -> Trace:
    return {
        "x": positions(shown.index),
        "y": numbers(shown),
        "name": plain(short(name)),
        "mode": "lines",
        "legendrank": 2 if colour == GREY else 1,
        "line": {"color": colour, "width": 1.1 if colour == GREY else 1.5},
        **style,
    }


def markers(series: "pd.Series[float]", name: str, colour: str, **marker: Any) -> Trace:
    look = {"color": colour, **marker}
    return line(series, name, mode="markers", marker=look, legendrank=3, cliponaxis=False)


def band(
    low: "pd.Series[float]", high: "pd.Series[float]", name: str, colour: str = INK
) -> list[Trace]:
    edge = {"color": tint(colour, 0.5), "width": 1}
    # Shading across a missing edge would make an unbounded stretch look bounded.
    fill = "tonexty" if np.isfinite(low).all() and np.isfinite(high).all() else "none"
    return [
        line(low, f"{name}, low", line=edge, showlegend=False, legendgroup=name),
        line(high, name, line=edge, fill=fill, fillcolor=tint(colour), legendgroup=name),
    ]


def tint(colour: str, opacity: float = 0.16) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def rule(axis: str, at: float, label: str = "", colour: str = GREY, side: str = "left") -> Trace:
    """A dashed line across the chart where `axis`, "x" or "y", equals `at`.

    The label's `side` touches it.
    """
    text = {"text": plain(label), "font": {"size": 11, "color": colour}, "textangle": 0}
    return {
        **_across(axis, at, at),
        "type": "line",
        "line": {"color": colour, "width": 1, "dash": "dash"},
        "label": text | {"textposition": "end", "xanchor": side, "yanchor": "top"},
    }


def stretch(low: float, high: float, colour: str) -> Trace:
    """Shades the chart between two values of x."""
    edge = {"color": colour, "width": 1}
    return {**_across("x", low, high), "type": "rect", "line": edge, "fillcolor": tint(colour)}


def _across(axis: str, low: float, high: float) -> Trace:
    other = "y" if axis == "x" else "x"
    return {
        f"{axis}0": low,
        f"{axis}1": high,
        f"{other}ref": "paper",
        f"{other}0": 0,
        f"{other}1": 1,
    }
