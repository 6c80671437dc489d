"""How the book of a live run stands."""

import math
from dataclasses import asdict
from typing import Any

from relu_bt.live.staleness import age_text
from relu_bt.live.status import LiveStatus, Standing
from relu_bt.live.wording import held_text, named
from relu_bt.report.blocks import Block, Cell, Page, Section, Table, Text
from relu_bt.times import time_text
from relu_bt.trading.next_words import price_text

HEADER = ("Symbol", "Units", "Of the account", "Profit", "Close", "Last bar", "Age")
CHANGES_IN_BRIEF = 5


def brief(status: LiveStatus) -> Page:
    return _page(status, status.changes[-CHANGES_IN_BRIEF:])


def page(status: LiveStatus) -> Page:
    return _page(status, status.changes)


def document(status: LiveStatus) -> dict[str, Any]:
    return asdict(status)


def _page(status: LiveStatus, changes: list[dict[str, str]]) -> Page:
    symbols = status.symbols
    outlooks = [Text(_lead(each) + text) for each in symbols if (text := _outlook(each))]
    waiting = [
        Text(f"For the {outlet}: {text}", warning=True)
        for each in symbols
        for outlet, text in each.undelivered.items()
    ]
    stale = [each.symbol or status.source for each in symbols if each.stale]
    book = Table("", HEADER, [_row(each, status.value) for each in symbols], wide=True)
    parts: dict[str, list[Block]] = {
        "The book": [book, *[Text(f"Stale: {named(stale)}.", warning=True)] * bool(stale)],
        "Orders": [Text(f"{_lead(each)}{each.orders}.") for each in symbols if each.orders],
        "The next bar": [*outlooks],
        "Undelivered alerts": [*waiting],
        "On the record": [Text(f"{each['made']}: {each['what']}") for each in changes],
    }
    value = "" if math.isnan(status.value) else f"The paper account is worth {status.value:,.2f}."
    sections = [Section(title, blocks) for title, blocks in parts.items() if blocks]
    return Page("Live", f"{status.strategy} on {status.source}", value, sections)


def _lead(standing: Standing) -> str:
    return f"{standing.symbol}: " if standing.symbol else ""


def _outlook(standing: Standing) -> str:
    found = standing.next_bar or {}
    if "sentence" in found:
        return str(found["sentence"])
    prices = ", ".join(price_text(low) for low, _ in found.get("flips", ()))
    return f"The signal may flip at a next close of {prices}." if prices else ""


def _row(standing: Standing, value: float) -> list[Cell | str]:
    units, profit = standing.units, standing.profit
    part = units * standing.close / value if value > 0 else math.nan
    # A journal that no run of this release has caught up on knows only the weight.
    weight = "-" if math.isnan(standing.weight) else f"weight {standing.weight:.3g}"
    return [
        standing.symbol or "-",
        "-" if math.isnan(units) else price_text(units).removesuffix(".00"),
        weight if math.isnan(part) else held_text(part),
        "-" if math.isnan(profit) else f"{profit:+,.2f}",
        price_text(standing.close),
        time_text(standing.time),
        Cell(age_text(standing.age), shade=-0.5 * standing.stale),
    ]
