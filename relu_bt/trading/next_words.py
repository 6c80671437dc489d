"""A `NextPosition` in a trader's words."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

from relu_bt.kernels import book as codes
from relu_bt.proofs.stretches import Stretch, joined
from relu_bt.trading.next_position import NextPosition, home
from relu_bt.trading.rehearsal import Deed, Order

ANY_FLOAT = Context(prec=400)  # digits
HOLDS = "holds"
# By the side of the position before and after, and of the order.
VERBS = {
    (0, 1, 1): "buys",
    (0, -1, -1): "sells short",
    (1, 0, -1): "sells",
    (-1, 0, 1): "covers",
    (1, 1, 1): "buys more",
    (1, 1, -1): "sells some",
    (-1, -1, -1): "shorts more",
    (-1, -1, 1): "covers some",
    (1, -1, -1): "turns short",
    (-1, 1, 1): "turns long",
}


def sentence(position: NextPosition) -> str:
    """What is held, and the nearest next close on each side at which that changes."""
    held = _held(position.weight)
    if position.pending.deed.orders:
        when = "close" if position.closes_only else "open"
        held += f", and {action(position.pending.deed)} at the next {when}"
    if stops := [f"a {name} at {level(x, position.close)}" for name, x in position.stops.items()]:
        held += f", with {' and '.join(stops)}"
    changes = _changes(position)
    if position.pending.deed.orders:
        changes[0] = f"then {changes[0]}"
    return " ".join(f"{text[0].upper()}{text[1:]}." for text in (held, *changes))


def action(deed: object) -> str:
    """Such as "buys", or "sells (stop loss)". Anything but a deed is one that was not decided."""
    if not isinstance(deed, Deed):
        return "may trade"
    if deed.state:
        return "goes bust" if deed.state == codes.BUST else "ends the run with an error"
    return ", then ".join(map(_verb, deed.orders)) or HOLDS


def price_text(price: float, rounding: str = ROUND_HALF_EVEN) -> str:
    """To six digits, and to the cent at least."""
    number = Decimal(price)
    unit = Decimal(10) ** min(number.adjusted() - 5, -2)
    whole, _, decimals = f"{number.quantize(unit, rounding, ANY_FLOAT):,f}".partition(".")
    return f"{whole}.{decimals.rstrip('0'):0<2}"


def move_text(price: float, close: float) -> str:
    percent = round(100 * (price / close - 1), 3) + 0.0
    return f"{percent:+.2g}%" if abs(percent) < 10 else f"{percent:+,.0f}%"


def level(price: float, close: float, rounding: str = ROUND_HALF_EVEN) -> str:
    return f"{price_text(price, rounding)} ({move_text(price, close)})"


def _held(weight: float) -> str:
    if not weight:
        return "in cash"
    side = "long" if weight > 0 else "short"
    return side if 0.995 <= weight <= 1.005 else f"{side} {100 * abs(weight):.3g}% of the account"


def _verb(order: Order) -> str:
    verb = VERBS[order.before, order.after, order.side]
    return verb if order.reason == codes.REASONS[codes.SIGNAL] else f"{verb} ({order.reason})"


def _changes(position: NextPosition) -> list[str]:
    runs = joined(each._replace(label=action(each.label)) for each in position.stretches)
    here = home(runs, position.close)
    if len(runs) == 1:
        span = " to ".join(move_text(x, position.close) for x in runs[0][:2])
        if runs[0].label == HOLDS:
            return [f"no next close from {span} makes it trade"]
        return [f"{runs[0].label} at any next close from {span}"]

    chosen = {here}
    for way in (range(here - 1, -1, -1), range(here + 1, len(runs))):
        for number in way:
            chosen.add(number)
            if runs[number].label != "may trade":
                break
    # The stops have been named, and act within the bar.
    named = {HOLDS, *(f"{x} ({name})" for x in ("sells", "covers") for name in position.stops)}
    clauses = [
        f"{runs[n].label} if the next close is {_where(runs, n, position.close)}"
        for n in sorted(
            chosen, key=lambda n: max(runs[n].low - position.close, position.close - runs[n].high)
        )
        if runs[n].label not in named
    ]
    return clauses or ["no other next close makes it trade"]


def _where(runs: list[Stretch], number: int, close: float) -> str:
    """Rounded inwards, so that it is true as written."""
    low, high, _ = runs[number]
    above, below = level(low, close, ROUND_CEILING), level(high, close, ROUND_FLOOR)
    if number in (0, len(runs) - 1):
        return f"above {above}" if number else f"below {below}"
    return (
        f"about {level(low, close)}"
        if math.isclose(low, high, rel_tol=2e-5)
        else f"from {above} to {below}"
    )
