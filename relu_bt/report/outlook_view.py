"""What is shown of an `Outlook`. A proved range is rounded outwards, so it is true as written."""

import math
import textwrap
from dataclasses import fields
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.notes import count
from relu_bt.proofs.signal_outlook import Outlook
from relu_bt.report import charts, positions_view, tables
from relu_bt.report.blocks import Block, Chart, Facts, Page, Section, Table, Text
from relu_bt.report.charts import AMBER, GREY, INK, RED
from relu_bt.trading.next_bar import NextPositions

SIGNAL_DIGITS = 4
PRICE_DIGITS = 7
MOST_FLIPS_SHOWN = 12
WIDEST_FLIP = 1e-5  # of the price; a wider bracket is a stretch that could not be decided


def brief(outlook: Outlook) -> Page:
    sections = [Section("", [Facts("", outlook.origin), *blocks(outlook)])]
    return Page("Bounds", _title(outlook), _subtitle(outlook), sections)


def page(outlook: Outlook) -> Page:
    sections = [Section("", blocks(outlook)), Section("Charts", plots(outlook))]
    terms = {
        "Last bar": tables.when(outlook.time),
        "Last close": _price(outlook.close),
        "Horizon": count(outlook.horizon, "bar"),
        "Threshold": f"{outlook.threshold:g}",
    }
    sections.append(Section("How this was made", [Facts("", outlook.origin | terms)]))
    return Page("Bounds", _title(outlook), _subtitle(outlook), sections)


def document(ahead: Outlook | NextPositions) -> dict[str, Any]:
    if isinstance(ahead, NextPositions):
        return positions_view.document(ahead)
    return {field.name: getattr(ahead, field.name) for field in fields(ahead) if field.repr}


def blocks(ahead: Outlook | NextPositions, words_last: bool = False) -> list[Block]:
    """With `words_last` for the end of a long printout, where the eye comes to rest."""
    signal = findings(ahead) if isinstance(ahead, Outlook) else []
    if not isinstance(ahead, NextPositions):
        return signal
    words, table = positions_view.words(ahead), positions_view.table(ahead)
    return [*signal, table, *words] if words_last else [*words, table, *signal]


def findings(outlook: Outlook) -> list[Block]:
    signal = "missing" if math.isnan(outlook.signal) else _signal(outlook.signal)
    facts = {
        "Signal now": f"{signal}, at a close of {_price(outlook.close)}",
        "If": outlook.assumed,
        "Proved range": outwards(outlook.lower, outlook.upper, SIGNAL_DIGITS),
    }
    for side, name in enumerate(("Lowest found", "Highest found")):
        if not math.isnan(outlook.attained[side]):
            paths = {"close": outlook.attained_at, **outlook.attained_with}
            steps = (
                f"{key} {' then '.join(map(_price, pair[side]))}" for key, pair in paths.items()
            )
            facts[name] = f"{_signal(outlook.attained[side])}, at {'; '.join(steps)}"
    found: list[Block] = [
        Facts(f"Range of the signal after {_bars(outlook.horizon)}", facts),
        _flips(outlook),
    ]
    return found + ([Text(outlook.reason, warning=True)] if outlook.reason else [])


def plots(ahead: Outlook | NextPositions) -> list[Block]:
    return [_curve(ahead), _fan(ahead)] if isinstance(ahead, Outlook) else []


def _title(outlook: Outlook) -> str:
    asset = PurePath(outlook.origin["Data"].removeprefix("sample:")).stem
    signal = textwrap.shorten(outlook.origin["Signal"], 60, placeholder="...")
    return f"{signal} on {asset}, after {_bars(outlook.horizon)}"


def _bars(ahead: int) -> str:
    return "the next bar" if ahead == 1 else f"{ahead} bars"


def _subtitle(outlook: Outlook) -> str:
    return f"From the close of {tables.when(outlook.time)}."


def _flips(outlook: Outlook) -> Table:
    """The next close's range, cut at each bracket."""
    sides = {True: f"above {outlook.threshold:g}", False: f"at or below {outlook.threshold:g}"}
    start, rows = _price(outlook.prices[0]), []
    for bracket, above in zip([*outlook.flips, None], outlook.above, strict=True):
        end = _rounded(bracket[0], PRICE_DIGITS, ROUND_FLOOR) if bracket else None
        if above is not None:
            rows.append([f"{start} to {end or _price(outlook.prices[1])}", "", sides[above]])
        if bracket:
            low, high = bracket
            narrow = high - low <= WIDEST_FLIP * abs(high)
            move = f"{(low - outlook.close) / abs(outlook.close):+.2%}" if outlook.close else ""
            verdict = [move, "flips"] if narrow else ["", "undecided"]
            rows.append([outwards(low, high, PRICE_DIGITS), *verdict])
            start = _rounded(high, PRICE_DIGITS, ROUND_CEILING)
    # A strategy can trade without a flip, and its positions say where.
    quiet = outlook.flips or isinstance(outlook, NextPositions)
    notes = [] if quiet else ["Proved: no next close in this range flips the signal."]
    if len(outlook.flips) > MOST_FLIPS_SHOWN:
        rows = rows[: 2 * MOST_FLIPS_SHOWN]
        notes = [f"These are the lowest of {len(outlook.flips):,} flips. The JSON holds them all."]
    return Table("Flip prices", ["Next close", "Move", "Signal"], rows, notes)


def _curve(outlook: Outlook) -> Chart:
    curve = outlook.curve().set_index("close")
    traces = [
        *charts.band(curve["lower"], curve["upper"], "Proved band"),
        charts.line(curve["signal"], "Signal"),
    ]
    shapes = [charts.rule("y", outlook.threshold)]
    if outlook.prices[0] <= outlook.close <= outlook.prices[1]:
        shapes.append(charts.rule("x", outlook.close, "Last close", GREY, "right"))
    if outlook.flips:
        middles = np.mean(outlook.flips, axis=1)
        flips = pd.Series(outlook.threshold, middles)
        traces.append(charts.markers(flips, "Flip", AMBER, symbol="diamond", size=10))
    for low, high in outlook.flips[:MOST_FLIPS_SHOWN]:
        shapes.append(charts.stretch(low, high, AMBER))
    layout = {
        "xaxis": {"title": {"text": "Next close"}, "hoverformat": ",.7~r"},
        "yaxis": {"hoverformat": ".4~g", "exponentformat": "e"},
        "shapes": shapes,
    }
    remark = "The proved band holds between the points too, and can be thinner than the line."
    if outlook.horizon > 1:
        remark += (
            f" It is one bar on, so it can leave the range proved for {outlook.horizon} bars on."
        )
    remark += _gaps(curve)
    return Chart("The next bar's signal against its close", remark, traces, layout, 300, wide=False)


def _fan(outlook: Outlook) -> Chart:
    fan = outlook.fan().set_index("bars_ahead")
    remark = (
        f"Proved for every path of such closes. Dots are values that a path reaches.{_gaps(fan)}"
    )
    reached = pd.concat([fan["least"], fan["greatest"]])
    now = pd.Series([outlook.signal], [0])
    low, high = (pd.concat([now, fan[side]]) for side in ("lower", "upper"))
    traces = [
        *charts.band(low, high, "Proved range"),
        charts.markers(reached, "Reached", INK, size=6),
        charts.markers(now, "Now", RED, size=8),
    ]
    layout = {
        "xaxis": {"title": {"text": "Bars ahead"}, "dtick": 1 + len(fan) // 11},
        "yaxis": {"hoverformat": ".4~g", "exponentformat": "e"},
        "shapes": [charts.rule("y", outlook.threshold)],
    }
    return Chart("Its range over the next bars", remark, traces, layout, 300, wide=False)


def _gaps(bands: pd.DataFrame) -> str:
    bounded = np.isfinite(bands[["lower", "upper"]].to_numpy(float)).all()
    return "" if bounded else " Where an edge is missing, that side has no finite bound."


def outwards(low: float, high: float, digits: int) -> str:
    return f"{_rounded(low, digits, ROUND_FLOOR)} to {_rounded(high, digits, ROUND_CEILING)}"


def _signal(value: float) -> str:
    return _rounded(value, SIGNAL_DIGITS)


def _price(value: float) -> str:
    return _rounded(value, PRICE_DIGITS)


def _rounded(value: float, digits: int, rounding: str = ROUND_HALF_EVEN) -> str:
    if math.isinf(value):
        return "infinity" if value > 0 else "-infinity"
    number = Context(digits, rounding).create_decimal_from_float(value + 0.0).normalize()
    return f"{number:,f}" if -7 < number.adjusted() < 15 else f"{number:e}"
