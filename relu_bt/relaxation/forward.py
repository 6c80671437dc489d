"""The forward pass: a form and a range for every slot, over one box."""

import math

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation import program as ops
from relu_bt.relaxation.affine import affine
from relu_bt.relaxation.expansion import expand, tighten
from relu_bt.relaxation.lanes import (
    LANES,
    call_python,
    greater,
    if_less,
    lanes_less,
    lesser,
    load,
    lowest_bit,
    muladd,
    spread,
    store,
)
from relu_bt.relaxation.lines import line, relu_lines
from relu_bt.relaxation.program import Code, Ints
from relu_bt.relaxation.rounding import TINY, UNIT, gamma, inner
from relu_bt.relaxation.workspace import (
    CALLBACK,
    CHORD,
    ERROR,
    EVENTS,
    EXPANDED,
    HALF,
    HALF_GAP,
    HIGH,
    LINK_ERROR,
    LINK_SIZE,
    LOSSY,
    LOW,
    LOWER,
    MIDDLE,
    NOISE,
    OFFSET,
    RADIUS,
    RESIDUAL,
    SLOPE_A,
    SLOPE_B,
    SYMBOLS,
    TERMS,
    UNKNOWN,
    UNKNOWNS,
    UPPER,
    VARIABLE,
    Work,
)

THIN = 2.0**-44  # a width this small beside the value is rounding, and gets no symbol
LARGEST_FORM = 1e290


@inner
def centred(low: float, high: float) -> tuple[float, float]:
    """A middle in [low, high], and a half-width about it that covers the range."""
    if math.isinf(low) or math.isinf(high):
        return min(max(0.0, low), high), math.inf
    middle = min(max(low / 2 + high / 2, low), high)
    return middle, max(high - middle, middle - low) * (1 + 4 * UNIT)


@inner
def open_box(work: Work, lower: Floats, upper: Floats, row: int) -> None:
    """Takes one row of limits as the box, and decides which of its inputs are unknowns."""
    count = 0
    for i in range(lower.shape[1]):
        work.box[LOWER, i], work.box[UPPER, i] = lower[row, i], upper[row, i]
        middle, half = centred(lower[row, i], upper[row, i])
        if THIN * abs(middle) < half < LARGEST_FORM and count + 1 < len(work.links):
            work.lists[UNKNOWN, count] = i
            count += 1
    terms = 1
    while terms < len(work.basis) and work.basis[terms, VARIABLE] < count:
        terms += 1
    work.counts[UNKNOWNS], work.counts[TERMS] = count, terms


@inner
def forward(code: Code, work: Work) -> None:
    forms, slots, counts = work.forms, work.slots, work.counts
    _inputs(work)
    for step in range(len(code.instructions)):
        row = code.instructions[step]
        op, size, out, a, b, c, needed = row[0], row[1], row[2], row[3], row[4], row[5], row[6]
        if op == ops.CONSTANT:
            for j in range(size):
                slots[LOW, out + j] = slots[HIGH, out + j] = code.weights[b, j]
                _forget(forms, slots, counts[SYMBOLS], out + j)
        elif op == ops.GATHER:
            for j in range(size):
                for k in range(counts[SYMBOLS]):
                    forms[k, out + j] = forms[k, code.sources[a + j]]
                for k in range(RADIUS + 1):
                    slots[k, out + j] = slots[k, code.sources[a + j]]
        elif op == ops.AFFINE:
            affine(code, work, size, out, a, b, c)
            _settle(forms, slots, counts, size, out)
        else:
            if op == ops.RELU:
                tighten(work, size, a)
                relu_lines(slots, size, out, a)
            elif op == ops.CUSTOM:
                counts[EVENTS] |= call_python(counts[CALLBACK], step, 0)
            else:
                for j in range(size):
                    counts[EVENTS] |= line(op, slots, out + j, a + j, b + j, c + j)
            if op == ops.MAX:
                a = b = c
            first = counts[SYMBOLS]
            _follow_lines(work, op, size, out, a, b, needed)
            if op == ops.RELU:
                expand(code.kinks, work, first)
            _settle(forms, slots, counts, size, out)


@inner
def _inputs(work: Work) -> None:
    forms, slots, box, counts = work.forms, work.slots, work.box, work.counts
    unknowns = counts[UNKNOWNS]
    counts[SYMBOLS] = counts[EXPANDED] = unknowns + 1
    counts[EVENTS] = 0
    for k in range(1, unknowns + 1):
        for i in range(0, box.shape[1], LANES):
            store(forms, k, i, 0.0)
    k = 0
    for i in range(box.shape[1]):
        low, high = box[LOWER, i], box[UPPER, i]
        middle, half = centred(low, high)
        slots[LOW, i], slots[HIGH, i], box[MIDDLE, i], box[HALF, i] = low, high, middle, half
        forms[0, i] = middle if half < math.inf else 0.0
        if k < unknowns and work.lists[UNKNOWN, k] == i:
            k += 1
            forms[k, i], slots[RADIUS, i], slots[ERROR, i] = half, half, 0.0
        else:
            slots[RADIUS, i], slots[ERROR, i] = 0.0, half
            if half > THIN * abs(middle):
                counts[EVENTS] |= LOSSY


@inner
def _follow_lines(work: Work, op: int, size: int, out: int, a: int, b: int, needed: int) -> None:
    """The forms of an elementwise result, with a new symbol for each noise that is worth one."""
    forms, slots, links, symbols = work.forms, work.slots, work.links, work.symbols
    known = count = work.counts[SYMBOLS]
    rounding = gamma(4)  # three roundings here, and one in the evaluation being enclosed
    for j in range(0, size, LANES):
        slope_a, slope_b = load(slots, SLOPE_A, out + j), load(slots, SLOPE_B, out + j)
        offset, noise = load(slots, OFFSET, out + j), load(slots, NOISE, out + j)
        error_a, error_b = load(slots, ERROR, a + j), load(slots, ERROR, b + j)
        size_a = abs(load(forms, 0, a + j)) + load(slots, RADIUS, a + j) + error_a
        size_b = abs(load(forms, 0, b + j)) + load(slots, RADIUS, b + j) + error_b
        magnitude = abs(slope_a) * size_a + abs(slope_b) * size_b + abs(offset) + noise
        error = abs(slope_a) * error_a + abs(slope_b) * error_b + rounding * magnitude + TINY
        store(slots, ERROR, out + j, error)
        for k in range(known):
            mixed = muladd(slope_a, load(forms, k, a + j), slope_b * load(forms, k, b + j))
            store(forms, k, out + j, mixed)
        store(forms, 0, out + j, load(forms, 0, out + j) + offset)

    for start in range(0, size, LANES):
        noisy = lanes_less(0.0, load(slots, NOISE, out + start)) & _first(size - start)
        while noisy:
            j = start + lowest_bit(noisy)
            noisy &= noisy - 1
            amount, radius_a, radius_b = (
                slots[NOISE, out + j],
                slots[RADIUS, a + j],
                slots[RADIUS, b + j],
            )
            matters = radius_a + radius_b > 0 and amount > THIN * abs(forms[0, out + j])
            if not (matters and slots[ERROR, out + j] < LARGEST_FORM and count < len(links)):
                slots[ERROR, out + j] = (slots[ERROR, out + j] + amount) * (1 + 4 * UNIT)
                work.counts[EVENTS] |= LOSSY if matters else 0
                continue
            for slot in range(min(needed, out), out + size, LANES):
                store(forms, count, slot, 0.0)
            forms[count, out + j] = amount
            for k in range(known // LANES * LANES, count + 1, LANES):
                store(links, count, k, 0.0)
            if op == ops.MUL:  # this link only says which symbols cause the noise
                for k in range(known):
                    from_a, from_b = abs(forms[k, a + j]), abs(forms[k, b + j])
                    links[count, k] = from_a * radius_b + from_b * radius_a
            else:
                for k in range(known):
                    links[count, k] = forms[k, a + j]
            symbols[CHORD, count], symbols[RESIDUAL, count] = slots[SLOPE_A, out + j], 1.0
            symbols[HALF_GAP, count] = amount if op == ops.RELU else 0.0
            symbols[LINK_ERROR, count] = slots[ERROR, a + j]
            symbols[LINK_SIZE, count] = abs(forms[0, a + j]) + radius_a + slots[ERROR, a + j]
            count += 1
    work.counts[SYMBOLS] = count


@inner
def _settle(forms: Floats, slots: Floats, counts: Ints, size: int, out: int) -> None:
    """Narrows each range to its form's. A form that overflowed gives way to its range."""
    known = counts[SYMBOLS]
    for j in range(0, size, LANES):
        radius = spread(0.0)
        for k in range(1, known):
            radius += abs(load(forms, k, out + j))
        radius = radius * (1 + gamma(known))
        centre, reach = load(forms, 0, out + j), radius + load(slots, ERROR, out + j)
        magnitude = abs(centre) + reach
        reach += 4 * UNIT * magnitude
        store(slots, RADIUS, out + j, radius)
        usable = lanes_less(magnitude, LARGEST_FORM)
        low, high = load(slots, LOW, out + j), load(slots, HIGH, out + j)
        store(
            slots, LOW, out + j, if_less(magnitude, LARGEST_FORM, greater(centre - reach, low), low)
        )
        store(
            slots,
            HIGH,
            out + j,
            if_less(magnitude, LARGEST_FORM, lesser(centre + reach, high), high),
        )
        broken = ~usable & _first(size - j)
        while broken:
            slot = out + j + lowest_bit(broken)
            broken &= broken - 1
            least, most = slots[LOW, slot], slots[HIGH, slot]
            if least != most and not most - least < 4 * THIN * abs(most):
                counts[EVENTS] |= LOSSY
            _forget(forms, slots, known, slot)


@inner
def _forget(forms: Floats, slots: Floats, known: int, slot: int) -> None:
    """Gives a slot the form that says no more than its range."""
    middle, half = centred(slots[LOW, slot], slots[HIGH, slot])
    for k in range(1, known):
        forms[k, slot] = 0.0
    forms[0, slot] = middle if half < math.inf else 0.0
    slots[RADIUS, slot], slots[ERROR, slot] = 0.0, half


@inner
def _first(count: int) -> int:
    """The bits of the first `count` lanes."""
    return (1 << min(count, LANES)) - 1
