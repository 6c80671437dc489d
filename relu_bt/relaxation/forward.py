"""The forward pass: a form and a range for every slot, over one box."""

import math

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation import program as ops
from relu_bt.relaxation import workspace as w
from relu_bt.relaxation.affine import affine
from relu_bt.relaxation.backward import tighten
from relu_bt.relaxation.expansion import expand
from relu_bt.relaxation.lanes import (
    LANES,
    call_python,
    first_lanes,
    greater,
    if_less,
    lanes_less,
    lesser,
    load,
    load_one,
    lowest_bit,
    muladd,
    spread,
    store,
)
from relu_bt.relaxation.lines import line, relu_lines
from relu_bt.relaxation.program import Code, Ints
from relu_bt.relaxation.rounding import TINY, UNIT, centred, gamma, inner
from relu_bt.relaxation.workspace import Work

THIN = 2.0**-44  # a width this small beside the value is rounding, and gets no symbol
LARGEST_FORM = 1e290
SWAMPED = 2.0**-30  # an error this large beside the range is worth an effort to avoid


@inner
def open_box(work: Work, lower: Floats, upper: Floats, row: int) -> None:
    """Takes one row of limits as the box, and decides which of its inputs are unknowns."""
    count = 0
    for i in range(lower.shape[1]):
        work.box[w.LOWER, i] = work.box[w.WHOLE_LOWER, i] = lower[row, i]
        work.box[w.UPPER, i] = work.box[w.WHOLE_UPPER, i] = upper[row, i]
        middle, half = centred(lower[row, i], upper[row, i])
        if THIN * abs(middle) < half < LARGEST_FORM and count + 1 < work.counts[w.CAPACITY]:
            work.lists[w.UNKNOWN, count] = i
            count += 1
    terms = 1
    while terms < len(work.basis) and work.basis[terms, w.VARIABLE] < count:
        terms += 1
    work.counts[w.UNKNOWNS], work.counts[w.TERMS] = count, terms


@inner
def forward(code: Code, work: Work, steps: int) -> None:
    """Unless `steps` is negative, a backward pass with half as many narrows functions' inputs."""
    forms, slots, counts = work.forms, work.slots, work.counts
    _inputs(work)
    for step in range(len(code.instructions)):
        row = code.instructions[step]
        op, size, out, a, b, c, needed = row[0], row[1], row[2], row[3], row[4], row[5], row[6]
        if op == ops.CONSTANT:
            for j in range(size):
                slots[w.LOW, out + j] = slots[w.HIGH, out + j] = code.weights[b, j]
                _forget(forms, slots, counts[w.SYMBOLS], out + j)
        elif op == ops.GATHER:
            for j in range(size):
                for k in range(counts[w.SYMBOLS]):
                    forms[k, out + j] = forms[k, code.sources[a + j]]
                for k in range(w.RADIUS + 1):
                    slots[k, out + j] = slots[k, code.sources[a + j]]
        elif op == ops.AFFINE:
            affine(code.weights, work, size, out, a, b, c)
            _settle(forms, slots, counts, size, out, False)
        else:
            if op >= ops.RELU and steps >= 0 and counts[w.SYMBOLS] > counts[w.UNKNOWNS] + 1:
                tighten(work, size, a, op > ops.STEP, (steps + 1) // 2)
            if op == ops.RELU:
                relu_lines(slots, size, out, a)
            elif op == ops.CUSTOM:
                counts[w.EVENTS] |= call_python(counts[w.CALLBACK], step, 0)
            else:
                for j in range(size):
                    counts[w.EVENTS] |= line(op, slots, out + j, a + j, b + j, c + j)
            first = counts[w.SYMBOLS]
            if op == ops.MAX:
                _choose_forms(forms, slots, first, size, out, a, b, c)
            else:
                _follow_lines(forms, slots, first, size, out, a, b)
                _add_noise(work, op, size, out, a, b, needed)
            if steps >= 0 and (op == ops.RELU or ops.STEP < op < ops.CUSTOM):
                expand(code, work, op, first, out, a)
            _settle(forms, slots, counts, size, out, op != ops.RELU)


@inner
def _inputs(work: Work) -> None:
    forms, slots, box, counts = work.forms, work.slots, work.box, work.counts
    unknowns = counts[w.UNKNOWNS]
    counts[w.SYMBOLS] = counts[w.EXPANDED] = unknowns + 1
    counts[w.EVENTS] = 0
    for k in range(1, unknowns + 1):
        work.symbols[w.BLAME, k] = 0.0
        for i in range(0, box.shape[1], LANES):
            store(forms, k, i, 0.0)
    k = 0
    for i in range(box.shape[1]):
        low, high = box[w.LOWER, i], box[w.UPPER, i]
        middle, half = centred(low, high)
        slots[w.LOW, i], slots[w.HIGH, i] = low, high
        box[w.MIDDLE, i], box[w.HALF, i] = middle, half
        box[w.KEPT_LOWER, i], box[w.KEPT_UPPER, i] = math.inf, -math.inf
        forms[0, i] = middle if half < math.inf else 0.0
        if k < unknowns and work.lists[w.UNKNOWN, k] == i:
            k += 1
            forms[k, i], slots[w.RADIUS, i], slots[w.ERROR, i] = half, half, 0.0
        else:
            slots[w.RADIUS, i], slots[w.ERROR, i] = 0.0, half
            if half > THIN * abs(middle):
                counts[w.EVENTS] |= w.LOSSY


@inner
def _follow_lines(
    forms: Floats, slots: Floats, known: int, size: int, out: int, a: int, b: int
) -> None:
    """The forms of an elementwise result, as yet without its noise."""
    rounding = gamma(4)  # three roundings here, and one in the evaluation being enclosed
    for j in range(0, size, LANES):
        slope_a, slope_b = load(slots, w.SLOPE_A, out + j), load(slots, w.SLOPE_B, out + j)
        offset, noise = load(slots, w.OFFSET, out + j), load(slots, w.NOISE, out + j)
        error_a, error_b = load(slots, w.ERROR, a + j), load(slots, w.ERROR, b + j)
        size_a = abs(load(forms, 0, a + j)) + load(slots, w.RADIUS, a + j) + error_a
        size_b = abs(load(forms, 0, b + j)) + load(slots, w.RADIUS, b + j) + error_b
        magnitude = abs(slope_a) * size_a + abs(slope_b) * size_b + abs(offset) + noise
        error = abs(slope_a) * error_a + abs(slope_b) * error_b + rounding * magnitude + TINY
        store(slots, w.ERROR, out + j, error)
        for k in range(known):
            mixed = muladd(slope_a, load(forms, k, a + j), slope_b * load(forms, k, b + j))
            store(forms, k, out + j, mixed)
        store(forms, 0, out + j, load(forms, 0, out + j) + offset)


@inner
def _choose_forms(
    forms: Floats, slots: Floats, known: int, size: int, out: int, a: int, b: int, c: int
) -> None:
    """A maximum has the form of c, or of the operand that wins if a far-off loser has swamped c."""
    _follow_lines(forms, slots, known, size, out, c, c)
    for j in range(size):
        if slots[w.ERROR, out + j] < SWAMPED * (slots[w.HIGH, out + j] - slots[w.LOW, out + j]):
            continue
        for winner, loser in ((a + j, b + j), (b + j, a + j)):
            if slots[w.LOW, winner] >= slots[w.HIGH, loser]:
                slots[w.ERROR, out + j] = slots[w.ERROR, winner]
                for k in range(known):
                    forms[k, out + j] = forms[k, winner]


@inner
def _add_noise(work: Work, op: int, size: int, out: int, a: int, b: int, needed: int) -> None:
    """Gives each noise a new symbol if it is worth one, and lists those elements."""
    forms, slots, counts = work.forms, work.slots, work.counts
    known = counts[w.SYMBOLS]
    for start in range(0, size, LANES):
        noisy = lanes_less(0.0, load(slots, w.NOISE, out + start)) & first_lanes(size - start)
        while noisy:
            j = start + lowest_bit(noisy)
            noisy &= noisy - 1
            slot, e = out + j, counts[w.SYMBOLS]
            radius_a, radius_b = slots[w.RADIUS, a + j], slots[w.RADIUS, b + j]
            magnitude = abs(forms[0, slot]) + abs(slots[w.SLOPE_A, slot]) * radius_a
            magnitude += abs(slots[w.SLOPE_B, slot]) * radius_b
            matters = radius_a + radius_b > 0 and slots[w.NOISE, slot] > THIN * magnitude
            if matters and slots[w.ERROR, slot] < LARGEST_FORM and e < counts[w.CAPACITY]:
                for column in range(min(needed, out), out + size, LANES):
                    store(forms, e, column, 0.0)
                forms[e, slot], work.lists[w.LISTED, e - known] = slots[w.NOISE, slot], j
                _describe(work, op, e, known, slot, a + j, b + j)
                counts[w.SYMBOLS] = e + 1
            else:
                error = slots[w.ERROR, slot] + slots[w.NOISE, slot]
                slots[w.ERROR, slot] = error * (1 + 4 * UNIT)
                counts[w.EVENTS] |= w.LOSSY if matters or op == ops.STEP else 0


@inner
def _describe(work: Work, op: int, e: int, known: int, slot: int, a: int, b: int) -> None:
    """Records where the new symbol e comes from, for the backward pass."""
    forms, slots, links, symbols = work.forms, work.slots, work.links, work.symbols
    radius_a, radius_b = slots[w.RADIUS, a], slots[w.RADIUS, b]
    if op == ops.MUL:  # this link only says which symbols cause the noise
        for k in range(known):
            links[e, k] = abs(forms[k, a]) * radius_b + abs(forms[k, b]) * radius_a
    else:
        for k in range(known):
            links[e, k] = load_one(forms, k, a)
    store(links, e, known, 0.0)
    work.lists[w.SIBLINGS, e] = known
    symbols[w.CHORD, e] = slots[w.SLOPE_A, slot]
    symbols[w.PER_GAP, e] = 1 / slots[w.NOISE, slot] if op == ops.RELU else 0.0
    symbols[w.LINK_ERROR, e] = slots[w.ERROR, a]
    symbols[w.LINK_SIZE, e] = abs(forms[0, a]) + radius_a + slots[w.ERROR, a]
    symbols[w.CAUSES, e] = 2 * radius_a * radius_b if op == ops.MUL else radius_a
    symbols[w.RESIDUAL, e], symbols[w.BLAME, e] = 1.0, 0.0


@inner
def _settle(forms: Floats, slots: Floats, counts: Ints, size: int, out: int, strict: bool) -> None:
    """Narrows each range to its form's. A form that overflowed gives way to its range.

    If `strict`, so does one whose error alone is wider than the range.
    """
    known = counts[w.SYMBOLS]
    for j in range(0, size, LANES):
        radius = spread(0.0)
        for k in range(1, known):
            radius += abs(load(forms, k, out + j))
        radius = radius * (1 + gamma(known))
        centre, reach = load(forms, 0, out + j), radius + load(slots, w.ERROR, out + j)
        magnitude = abs(centre) + reach
        reach += 4 * UNIT * magnitude
        store(slots, w.RADIUS, out + j, radius)
        reach = if_less(magnitude, LARGEST_FORM, reach, math.nan)  # which narrows nothing
        low = greater(centre - reach, load(slots, w.LOW, out + j))
        high = lesser(centre + reach, load(slots, w.HIGH, out + j))
        store(slots, w.LOW, out + j, low)
        store(slots, w.HIGH, out + j, high)
        broken = ~lanes_less(magnitude, LARGEST_FORM)
        if strict:
            broken |= lanes_less(high - low, load(slots, w.ERROR, out + j))
        broken &= first_lanes(size - j)
        while broken:
            slot = out + j + lowest_bit(broken)
            broken &= broken - 1
            least, most = slots[w.LOW, slot], slots[w.HIGH, slot]
            if most - least > THIN * min(abs(least), abs(most)) and slots[w.RADIUS, slot] != 0:
                counts[w.EVENTS] |= w.LOSSY
            _forget(forms, slots, known, slot)


@inner
def _forget(forms: Floats, slots: Floats, known: int, slot: int) -> None:
    """Gives a slot the form that says no more than its range."""
    middle, half = centred(slots[w.LOW, slot], slots[w.HIGH, slot])
    for k in range(1, known):
        forms[k, slot] = 0.0
    forms[0, slot] = middle if half < math.inf else 0.0
    slots[w.RADIUS, slot], slots[w.ERROR, slot] = 0.0, half
