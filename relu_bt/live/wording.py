"""An alert in a trader's words: "AAPL: sell. Close 187.20 fell below 188.05. Buys again above…"."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR
from itertools import groupby
from typing import Any, NamedTuple

from relu_bt.live.update import Update
from relu_bt.times import time_text
from relu_bt.trading.next_words import HOLDS, price_text

UNDONE_BY = {"sell": "buys", "buy": "sells", "cover": "sells short", "sell short": "covers"}


class ActionStretch(NamedTuple):
    action: str
    low: float
    high: float


def alert_text(
    update: Update,
    stance: float,
    told: float | None,
    before: Update | None,
    in_units: bool,
    missed: Update | None,
) -> str:
    """`told` is the position of the reader's last alert, and `before` the bar before this one.

    `missed` is an earlier bar, of which no alert told, in which a stop closed that position.
    """
    lead = f"{update.symbol}: " if update.symbol else ""
    verb = _verb(stance, told)
    orders = list(map(order_text, update.orders or ()))
    if missed:
        orders = [f"{order_text(x)} on {time_text(missed.bar.time)}" for x in missed.orders or ()]
    if in_units:
        held = f"hold {stance:,.8g} units"
        head = f"{', '.join(orders)}. Then {held}" if orders else held
    elif missed or (update.orders and update.orders[-1]["filled"]):
        head = ", ".join(orders) + (f", then {_verb(stance, 0.0)}{_part(stance)}" if stance else "")
    else:
        head = verb + _part(stance) + (f" ({update.orders[-1]['kind']})" if update.orders else "")
    crossing = _crossing(update, before) if told is not None and not orders else None
    close = f"Close {price_text(update.bar.close)} {crossing or f'on {time_text(update.bar.time)}'}"
    parts = [lead + head if lead else head.capitalize(), close]
    return ". ".join([*parts, *flips(update.outlook, update.bar.close, verb)]) + "."


def farewell_text(symbol: str, told: float) -> str:
    return f"{symbol}: {_verb(0.0, told)}. It has left the book, and is no longer followed."


def flips(outlook: dict[str, Any], close: float, verb: str = "") -> list[str]:
    """The stops, and the nearest two next closes at which it trades."""
    runs, texts = _runs(outlook), []
    acting = [run for run in runs if run.action != HOLDS and "(" not in run.action]
    for run in sorted(acting, key=lambda run: max(run.low - close, close - run.high))[:2]:
        again = " again" * (UNDONE_BY.get(verb) == run.action and verb in ("sell", "cover"))
        low, high = price_text(run.low, ROUND_CEILING), price_text(run.high, ROUND_FLOOR)
        where = f"from {low} to {high}"
        if len(runs) > 1 and run in (runs[0], runs[-1]):
            where = f"below {high}" if run is runs[0] else f"above {low}"
        texts.append(f"{run.action.capitalize()}{again} {where}")
    stops = outlook.get("stops", {}).items()
    return [*texts, *(f"{name.capitalize()} at {price_text(price)}" for name, price in stops)]


def _runs(outlook: dict[str, Any]) -> list[ActionStretch]:
    steps = groupby(outlook.get("positions", ()), lambda step: step["action"])
    runs = ((action, list(run)) for action, run in steps)
    return [ActionStretch(action, run[0]["low"], run[-1]["high"]) for action, run in runs]


def _verb(stance: float, told: float | None) -> str:
    if told is None or told == stance:
        return "long" if stance > 0 else "short" if stance else "in cash"
    if not stance:
        return "sell" if told > 0 else "cover"
    if stance * told < 0:
        return "turn long" if stance > 0 else "turn short"
    if not told:
        return "buy" if stance > 0 else "sell short"
    grows = abs(stance) > abs(told)
    return ("sell some", "buy more")[grows] if stance > 0 else ("cover some", "short more")[grows]


def _part(weight: float) -> str:
    return "" if abs(weight) in (0, 1) else f", to a weight of {100 * weight:.3g}%"


def order_text(order: dict[str, Any]) -> str:
    price = "" if order["price"] is None else f" at {price_text(order['price'])}"
    if "size" in order:
        return f"{order['side']} {order['size']:,.8g} ({order['kind']}{price})"
    if not order["filled"]:
        return f"{order['side']} ({order['kind']})"
    return f"{'sold' if order['side'] == 'sell' else 'covered'}{price} ({order['kind']})"


def _crossing(update: Update, before: Update | None) -> str | None:
    """The level that the bar before had named, and that this close has passed."""
    if before is None or before.bar.stamp >= update.bar.stamp:
        return None
    runs, close, was = _runs(before.outlook), update.bar.close, before.bar.close
    for number, run in enumerate(runs):
        low = run.low if number else -math.inf
        high = run.high if number < len(runs) - 1 else math.inf
        if run.action != HOLDS and low <= close <= high and len(runs) > 1:
            if high < was or low == -math.inf:
                return f"{'fell' if high < was else 'stayed'} below {price_text(high)}"
            return f"{'rose' if low > was else 'stayed'} above {price_text(low)}"
    return None
