"""What is shown of `NextPositions`."""

import math
from collections import Counter
from dataclasses import fields
from decimal import ROUND_CEILING, ROUND_FLOOR
from typing import Any

from relu_bt.report import tables
from relu_bt.report.blocks import Block, Page, Section, Table, Text, short
from relu_bt.trading.next_bar import NextPositions, StrategyOutlook
from relu_bt.trading.next_position import NextPosition, Step
from relu_bt.trading.next_words import HOLDS, action, move_text, price_text, sentence

MOST_ASSETS_SHOWN = 12
MOST_STEPS_SHOWN = 12


def brief(ahead: NextPositions) -> Page:
    title, since = f"The next bar of {len(ahead.assets):,} assets", tables.when(ahead.time)
    sections = [Section("", [*words(ahead), table(ahead)])]
    return Page("Bounds", title, f"From the close of {since}.", sections)


page = brief


def document(ahead: NextPositions) -> dict[str, Any]:
    frames = {name: getattr(ahead, name) for name in ("positions", "orders")}
    frames = {
        name: table.reset_index(drop=not ahead.is_portfolio) for name, table in frames.items()
    }
    own = {field.name: getattr(ahead, field.name) for field in fields(ahead) if field.repr}
    return {"sentence": ahead.sentence, **frames, "stops": ahead.stops, **own}


def words(ahead: NextPositions) -> list[Block]:
    if len(ahead.assets) == 1:
        return [Text(ahead.sentence)]
    lines = [f"{each.asset}: {sentence(each)}" for each in _shown(ahead)]
    if ahead.standing:
        count = Counter(ahead.standing.values())
        lines.append(
            f"Whatever the next closes, {count['in']:,} assets are surely in and "
            f"{count['out']:,} surely out. {count['open']:,} are open."
        )
    return [Text(line) for line in lines]


def table(ahead: NextPositions) -> Table:
    rows: list[list[str]] = []
    for each in _shown(ahead):
        rows += [[short(each.asset)]] * ahead.is_portfolio
        rows += [_row(step, each.close) for step in each.steps[:MOST_STEPS_SHOWN]]
    notes = [] if isinstance(ahead, StrategyOutlook) else [f"If {ahead.assumed}."]
    if not ahead.proved:
        notes.append("Sampled, not proved: the weight cannot be bounded.")
    if sum(len(row) > 1 for row in rows) < len(ahead.positions):
        notes.append("The JSON holds every asset and stretch.")
    return Table("Position", ["Next close", "Move", "It then", "Weight"], rows, notes)


def _shown(ahead: NextPositions) -> list[NextPosition]:
    """Of many assets, those that are about to trade or may, and then those that are held."""

    def quiet(each: NextPosition) -> tuple[bool, ...]:
        holds = all(action(step.deed) == HOLDS for step in each.steps)
        return not each.pending.deed.orders, holds, not each.weight

    if len(ahead.assets) <= MOST_ASSETS_SHOWN:
        return ahead.assets
    return sorted(ahead.assets, key=quiet)[:MOST_ASSETS_SHOWN]


def _row(step: Step, close: float) -> list[str]:
    weights = dict.fromkeys(
        f"{rounded(1000 * weight) / 10:g}%"
        if math.isfinite(weight)
        else "none"
        if math.isnan(weight)
        else "any"
        for rounded, weight in (
            (math.floor, step.least_weight + 1e-9),
            (math.ceil, step.most_weight - 1e-9),
        )
    )
    return [
        f"{price_text(step.low, ROUND_CEILING)} to {price_text(step.high, ROUND_FLOOR)}",
        f"{move_text(step.low, close)} to {move_text(step.high, close)}",
        action(step.deed),
        " to ".join(weights),
    ]
