"""An alert in a trader's words: "AAPL: sell. Close 187.20 fell below 188.05. Buys again above…"."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR
from itertools import groupby
from typing import Any, NamedTuple

from numpy import sign

from relu_bt.live.news import News
from relu_bt.live.position import PaperOrder, Position
from relu_bt.live.update import Update
from relu_bt.notes import count
from relu_bt.times import time_text
from relu_bt.trading.next_words import HOLDS, price_text

UNDONE_BY = {"sell": "buys", "buy": "sells", "cover": "sells short", "sell short": "covers"}
PAST = {"buy": "bought", "sell": "sold", "cover": "covered", "short": "shorted", "turn": "turned"}
MOST_NAMED = 5  # symbols in a note
MOST_FILLS = 4  # in the words of one alert


class ActionStretch(NamedTuple):
    action: str
    low: float
    high: float


def alert_text(update: Update, news: News, before: Update | None) -> str:
    """`before` is the bar before this one."""
    position, verb, crossing, resting = news.position, "", None, []
    fills = [_fill_text(x, position) + _date(x, update) for x in news.filled[-MOST_FILLS:]]
    fills = ["made earlier trades"] * (len(news.filled) > MOST_FILLS) + fills
    if position.target is None:
        # A first alert is of how things stand, so its older orders only rest.
        new = [
            x for x in news.placed if news.before or x.price is None or x.stamp == update.bar.stamp
        ]
        head = _plain_head(news._replace(placed=new), fills)
        resting = [order_text(x.described()) for x in position.standing if x not in new]
    else:
        verb, head = _head(news, fills, update.bar.stamp)
        if news.before and news.has_new_stance and not _is_forced(news):
            crossing = _crossing(update, before)
    parts = [
        f"{update.symbol}: {head}" if update.symbol else head[0].upper() + head[1:],
        f"Close {price_text(update.bar.close)} {crossing or f'on {time_text(update.bar.time)}'}",
        *[f"Resting: {'; '.join(resting)}"] * bool(resting),
        *flips(update.outlook, update.bar.close, verb),
    ]
    if update.outlook.get("stops") and any(map(_changes_side, position.standing)):
        parts.append("Stops are for a fill at this close, and move with the real one")
    return ". ".join(parts) + "."


def standing_text(position: Position) -> str:
    """The orders that are due or resting."""
    if position.target is None:
        return "; ".join(order_text(order.described()) for order in position.standing)
    return "".join(_due_text(order, position) for order in position.standing)


def held_text(part: float) -> str:
    """Of the account."""
    return f"{_verb(part, None)} {_percent(part)}" if part else _verb(0.0, None)


def named(symbols: Sequence[str]) -> str:
    more = f" and {count(len(symbols) - MOST_NAMED, 'other')}" * (len(symbols) > MOST_NAMED)
    return ", ".join(symbols[:MOST_NAMED]) + more


def farewell_text(symbol: str, told: float) -> str:
    return f"{symbol}: {_verb(0.0, told)}. It has left the book, and is no longer followed."


def split_text(ratio: float) -> str:
    return f"Split {ratio:.4g} for 1: these units are new shares, so bring your position to them."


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


def _plain_head(news: News, fills: list[str]) -> str:
    called_off = [f"called off: {order_text(x.described())}" for x in news.called_off]
    orders = [*fills, *called_off, *(order_text(x.described()) for x in news.placed)]
    held = f"hold {news.position.stance:,.8g} units"
    return f"{'; '.join(orders)}. Then {held}" if orders else held


def _head(news: News, fills: list[str], stamp: int) -> tuple[str, str]:
    """The last thing that a SignalStrategy does, and all that it has done and will do."""
    position, told, target = news.position, news.before, news.position.target or 0.0
    if told is None and not fills:
        verb = _verb(target, None)
        held = verb if abs(target) in (0, 1) else f"{held_text(target)} of the account"
        for due in news.placed:
            if due.held_before and _changes_side(due):
                held += f" from the next open ({_order_verb(due)})"
        return verb, held
    if news.placed:
        (due,) = news.placed
        return _due_verb(due, target), ", then ".join([*fills, _due_text(due, position)])
    if fills and sign(news.filled[-1].held) == sign(target):
        verb = _order_verb(news.filled[-1])
        return verb, ", then ".join(fills) + _goal(verb, position)
    for due in () if fills else news.called_off:
        called_off = f"called off: {_order_verb(due)}{_reason(due)}"
        if not (news.has_new_stance or news.has_new_target):
            return "", called_off
        if due.stamp == stamp and sign(due.held_before) == sign(target):  # not yet made
            return "", f"{called_off}. Stay {held_text(target)}" + " of the account" * bool(target)
    # No order leads there: cash or lots allow none, or the past has been worked out anew.
    was = 0.0 if told is None else told.stance if told.target is None else told.target
    verb = _verb(target, news.filled[-1].held if fills else was)
    reason = "" if fills or news.has_new_stance else " (new shares)"
    return verb, ", then ".join([*fills, verb + _goal(verb, position) + reason])


def _changes_side(order: PaperOrder) -> bool:
    return bool(sign(order.held) != sign(order.held_before))


def _is_forced(news: News) -> bool:
    """Or else the last close alone has brought it about."""
    return len(news.filled) + len(news.placed) > 1 or any(
        x.kind not in ("signal", "rebalancing") for x in (*news.filled, *news.placed)
    )


def _fill_text(fill: PaperOrder, position: Position) -> str:
    price = price_text(fill.price or 0.0)
    if position.target is None:
        return f"{PAST[fill.side]} {abs(fill.size):,.8g} at {price} ({fill.role or fill.kind})"
    first, *rest = _order_verb(fill).split()
    return f"{' '.join([PAST[first], *rest])} at {price}{_reason(fill)}"


def _date(fill: PaperOrder, update: Update) -> str:
    return f" on {time_text(fill.filled)}" if fill.filled and fill.stamp < update.bar.stamp else ""


def _due_text(due: PaperOrder, position: Position) -> str:
    verb = _due_verb(due, position.target or 0.0)
    return verb + _goal(verb, position) + _reason(due)


def _due_verb(due: PaperOrder, target: float) -> str:
    """Without cash, a turn may get no further than to close the position."""
    return _verb(due.held or target, due.held_before)


def _order_verb(order: PaperOrder) -> str:
    return _verb(order.held, order.held_before)


def _reason(order: PaperOrder) -> str:
    return "" if order.kind == "signal" else f" ({order.kind})"


def _goal(verb: str, position: Position) -> str:
    target = position.target or 0.0
    is_plain = not target or (abs(target) == 1 and not verb.endswith(("more", "some")))
    goal = "" if is_plain else f", to {_percent(target)} of the account"
    return goal + ", as far as cash and lots allow" * position.is_cut


def _percent(part: float) -> str:
    return f"{float(f'{100 * abs(part):.3g}'):g}%"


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
