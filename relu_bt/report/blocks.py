"""The parts that a view is made of. They hold plain text; the terminal and the page escape it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pandas as pd

LONGEST_NAME = 24


def short(name: str) -> str:
    """For a column or a legend. Both ends are kept, as file names often differ only in one."""
    half = LONGEST_NAME // 2 - 1
    return name if len(name) <= LONGEST_NAME else f"{name[:half]}..{name[-half:]}"


@dataclass(frozen=True)
class Cell:
    text: str
    key: str = ""  # where the JSON holds this figure, such as "metrics.sortino"
    shade: float = 0.0  # from -1, red, to 1, green


@dataclass(frozen=True)
class Table:
    """The first column holds labels. A row of one cell is a subheading."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    notes: Sequence[str] = ()
    wide: bool = False  # on the page, other tables stand two abreast
    dense: bool = False  # many narrow columns of one width
    long: bool = False  # it scrolls within a box

    @property
    def cells(self) -> list[list[Cell]]:
        return [[c if isinstance(c, Cell) else Cell(c) for c in row] for row in self.rows]


@dataclass(frozen=True)
class Facts:
    title: str
    items: Mapping[str, str]


@dataclass(frozen=True)
class Text:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Card:
    label: str
    value: Cell
    beside: str = ""


@dataclass(frozen=True)
class Cards:
    cards: Sequence[Card]


@dataclass(frozen=True)
class Chart:
    """Traces and layout as plotly.js takes them; see `charts`. The terminal leaves charts out."""

    title: str
    caption: str
    traces: Sequence[dict[str, Any]]
    layout: dict[str, Any]
    height: int = 260
    wide: bool = True
    bars: Sequence["pd.Index[Any]"] = ()  # unthinned; they tell the page when the market is closed


Block: TypeAlias = Table | Facts | Text | Cards | Chart


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    kind: str  # such as "Backtest"
    title: str
    subtitle: str
    sections: Sequence[Section]
