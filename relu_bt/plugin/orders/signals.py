"""The table of next orders for a SignalStrategy, whose positions the prover has worked out."""

import math
from typing import Any

import pandas as pd

from relu_bt.kernels import book as codes
from relu_bt.plugin.orders.table import table_of
from relu_bt.proofs.scenario import Move
from relu_bt.trading.next_bar import SIDES, next_bar
from relu_bt.trading.next_position import NextPosition, Step
from relu_bt.trading.next_words import action
from relu_bt.trading.result import BacktestResult

RESTING = {codes.REASONS[code] for code in (codes.LOSS, codes.PROFIT, codes.TRAIL)}


def orders_after(result: BacktestResult, move: Move, gap: float, wick: float) -> pd.DataFrame:
    assert result.rules is not None
    given = result.rules, result.market, result.account, result.book
    outlook = next_bar(*given, move=move, gap=gap, wick=wick)
    (position,) = outlook.assets
    (least, most), held = position.prices, float(result.positions.iloc[-1].item())
    common = {
        "kind": "market" if result.account.fill == "open" else "close",
        "reason": "" if outlook.proved else "the weight cannot be bounded, so it was sampled",
    }
    rows = [
        {"low": max(step.low, least), "high": min(step.high, most)}
        | _row(step, position, held, **common)
        for step in position.steps
        if step.high >= least and step.low <= most
    ]
    assumed = f"{outlook.assumed}; an order is sized at the next open, taken to be at that close"
    return table_of(rows, position.close, held, assumed)


def _row(step: Step, position: NextPosition, held: float, kind: str, reason: str) -> dict[str, Any]:
    if step.deed is None or step.deed.state:
        return {"size": math.nan, "reason": f"the account {action(step.deed)} here"}
    made = [order for order in step.deed.orders if order.reason not in RESTING]
    placed = [order for order in made if not order.in_the_bar]
    filled = 0.0 - held if len(made) < len(step.deed.orders) else position.pending.units - held
    if position.closes_only and ((filled and position.pending.units) or len(placed) < len(made)):
        filled = math.nan  # it is sized at the coming close
    row = {"filled": filled, "reason": reason}
    if not placed:
        return row
    sizes = {"least_size": step.least_size, "most_size": step.most_size}
    size = (step.least_size + step.most_size) / 2
    return row | sizes | {"side": SIDES[placed[-1].side], "size": size, "kind": kind}
