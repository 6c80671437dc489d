"""Orders above 1: the symbol of a ReLU or a curve as a polynomial, plus less noise.

The polynomials of many neurons share their terms and so cancel, which separate symbols cannot.
Terms are products of Chebyshev polynomials, so each lies in [-1, 1] like a symbol.
"""

import math

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation import program as ops
from relu_bt.relaxation import workspace as w
from relu_bt.relaxation.curves import curve, tangent, taylor_term
from relu_bt.relaxation.lanes import LANES, load, muladd, spread, store
from relu_bt.relaxation.program import Code
from relu_bt.relaxation.rounding import FUNCTION_ERROR, TINY, UNIT, gamma, inner
from relu_bt.relaxation.workspace import Work

WORTHWHILE = 0.9  # a polynomial that leaves more of the noise than this is not kept


@inner
def expand(code: Code, work: Work, op: int, first: int, out: int, a: int) -> None:
    """Finds the polynomials of the symbols from `first` on, which one instruction has just made."""
    links, symbols, terms, powers = work.links, work.symbols, work.terms, work.powers
    counts, basis, order = work.counts, work.basis, len(code.gauss) - 1
    n_terms, start = counts[w.TERMS], counts[w.EXPANDED]
    curved = basis[n_terms - 1, w.VARIABLE] + 1
    rounding = gamma(4 * (n_terms + counts[w.CAPACITY]))
    end = start
    for e in range(first, counts[w.SYMBOLS] if curved else first):
        # z = centre + reach * t, to within `rest`, where t is linear in the unknowns and |t| <= 1.
        centre, reach, j = links[e, 0], 0.0, work.lists[w.LISTED, e - first]
        for k in range(1, curved + 1):
            reach += abs(links[e, k])
        rest = symbols[w.LINK_SIZE, e] * (1 + rounding) - abs(centre) - reach
        reach *= 1 + rounding
        slope, noise = work.slots[w.SLOPE_A, out + j], work.slots[w.NOISE, out + j]
        if op == ops.RELU:
            error = _relu_series(code.kinks, symbols, e, centre, reach, rest, slope)
        else:
            low, high = work.slots[w.LOW, a + j], work.slots[w.HIGH, a + j]
            low, high = min(low, centre - reach), max(high, centre + reach)
            error = _curve_series(op, code.gauss, symbols, e, centre, reach, rest, slope, low, high)
        # From the series of f(z) - slope * z to that of e.
        offset, size = work.slots[w.OFFSET, out + j], 0.0
        for power in range(order + 1):
            size += abs(symbols[w.FACTORS + power, e])
        symbols[w.FACTORS, e] -= offset
        per_noise = 1 / noise
        residual = (error + rounding * (size + abs(offset) + noise) + TINY) * per_noise
        if not (residual < WORTHWHILE and reach > TINY):
            continue
        for skipped in range(end, e):
            for power in range(order + 1):
                symbols[w.FACTORS + power, skipped] = 0.0
            for k in range(1, curved + 1):
                powers[k, skipped] = 0.0
        end, symbols[w.RESIDUAL, e] = e + 1, residual
        for power in range(order + 1):
            symbols[w.FACTORS + power, e] *= per_noise
        for k in range(1, curved + 1):
            powers[k, e] = links[e, k] * (1 / reach)
    if end == start:
        return
    counts[w.EXPANDED] = end

    # The terms of sum(factor[n] * t^n). Monomial m is row curved + 1 + m of `powers`.
    for e in range(start, end, LANES):
        converted = 0
        for m in range(n_terms):
            monomial = spread(1.0)
            if m:
                parent, variable = curved + 1 + basis[m, w.PARENT], 1 + basis[m, w.VARIABLE]
                monomial = load(powers, parent, e) * load(powers, variable, e)
            store(powers, curved + 1 + m, e, monomial)
            store(terms, m, e, 0.0)
            monomial = monomial * load(symbols, w.FACTORS + basis[m, w.DEGREE], e)
            while converted < basis[m, w.CONVERSION_END]:
                term, weight = int(work.conversion[converted, 0]), work.conversion[converted, 1]
                store(terms, term, e, muladd(weight, monomial, load(terms, term, e)))
                converted += 1


@inner
def _relu_series(
    kinks: Floats, symbols: Floats, e: int, centre: float, reach: float, rest: float, slope: float
) -> float:
    """Writes the factors of a polynomial in t for relu(z) - slope * z, and returns its error."""
    if not abs(centre) < reach:
        return math.inf
    steps, last = len(kinks) - 1, kinks.shape[1] - 1
    row = int((1 - centre / reach) * (steps / 2) + 0.5)
    kink = 2 * row / steps - 1
    for power in range(last):
        symbols[w.FACTORS + power, e] = reach * kinks[row, power]
    symbols[w.FACTORS, e] += reach * slope * kink
    symbols[w.FACTORS + 1, e] -= reach * slope
    # z = reach * (t - kink) + r, so relu(z) = reach * relu(t - kink) + s * r for an s in [0, 1].
    moved = (rest + abs(centre + reach * kink)) * max(slope, 1 - slope)
    return float(reach * (kinks[row, last] + 64 * UNIT) + moved)


@inner
def _curve_series(
    op: int,
    gauss: Floats,
    symbols: Floats,
    e: int,
    centre: float,
    reach: float,
    rest: float,
    slope: float,
    low: float,
    high: float,
) -> float:
    """The same for a smooth function, where [low, high] holds z and centre + reach * t."""
    nodes, margin = len(gauss), 8 * UNIT * (abs(low) + abs(high))
    low, high = low - margin, high + margin
    derivative, far = tangent(op, slope, centre, centre)[1], max(high - centre, centre - low)
    bend = 2 * taylor_term(op, 2, low, high, far) / far  # the most that the derivative changes
    error = taylor_term(op, nodes, low, high, reach)
    for power in range(nodes):
        symbols[w.FACTORS + power, e] = 0.0
        error *= 1 - gauss[power, nodes]  # the product of t - node is greatest at t = 1
    error += (abs(derivative - slope) + bend + TINY) * rest
    inexact = (abs(derivative) + bend + abs(slope) + TINY / UNIT) * (abs(centre) + reach + rest)
    inexact += op == ops.SIGMOID
    for node in range(nodes):
        x = centre + reach * gauss[node, nodes]
        y = curve(op, x)
        for power in range(nodes):
            symbols[w.FACTORS + power, e] += gauss[node, power] * (y - slope * x)
            error += abs(gauss[node, power]) * 4 * FUNCTION_ERROR * (abs(y) + inexact)
    return error * 1.001
