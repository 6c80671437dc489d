"""The backward pass: a tighter bound on one side of one slot, and which unknown to split.

Where a ReLU's symbol has a negative weight, its least value -1 is far from the truth almost
everywhere. The inequality relu(z) >= slope * z, valid for any slope in [0, 1], replaces the symbol
by earlier ones. A share of any weight may go to the symbol's polynomial instead. Every choice of
slopes and shares gives a proof; a few gradient steps look for a good one.
"""

import math

from relu_bt.relaxation.lanes import (
    LANES,
    greater,
    if_less,
    lesser,
    load,
    muladd,
    spread,
    store,
    total,
)
from relu_bt.relaxation.rounding import TINY, gamma, inner
from relu_bt.relaxation.workspace import (
    BLAME,
    CHORD,
    COEFFS,
    CURVED,
    ERROR,
    EXPANDED,
    HALF_GAP,
    LINK_ERROR,
    LINK_SIZE,
    OBJECTIVE,
    ON_CURVE,
    PLANE,
    POINT,
    RADIUS,
    RESIDUAL,
    SHARE,
    SHARE_GRADIENT,
    SHARE_STEP,
    SLOPE,
    SLOPE_GRADIENT,
    SLOPE_STEP,
    SYMBOL_OF,
    SYMBOLS,
    TERMS,
    UNKNOWNS,
    WEIGHT,
    Work,
)


@inner
def ceiling(work: Work, slot: int, sign: float, target: float, steps: int) -> tuple[float, float]:
    """A bound on sign * value, and the part of it that allows for rounding. Stops at `target`.

    With c = symbols[PLANE], sign * value <= bound - sum(|c[k]| - c[k] * symbol k) over the unknowns.
    """
    symbols, known, unknowns = work.symbols, work.counts[SYMBOLS], work.counts[UNKNOWNS]
    for row in (OBJECTIVE, POINT, CURVED, WEIGHT):
        for k in range(0, known + LANES, LANES):
            store(symbols, row, k, 0.0)
    for k in range(0, known, LANES):
        store(symbols, PLANE, k, 0.0)
        store(symbols, SLOPE, k, load(symbols, CHORD, k))
        store(symbols, SHARE, k, if_less(load(symbols, RESIDUAL, k), 1.0, 0.5, 0.0))
        store(symbols, SLOPE_STEP, k, 0.0)
        store(symbols, SHARE_STEP, k, 0.0)
    for k in range(known):
        symbols[OBJECTIVE, k] = sign * work.forms[k, slot]
    size = abs(work.forms[0, slot]) + work.slots[RADIUS, slot]
    best, allowance = math.inf, 0.0
    for step in range(steps + 1):
        bound, rounding = _substitute(work, size, work.slots[ERROR, slot])
        if bound < best:
            best, allowance = bound, rounding
            for k in range(0, unknowns + 1, LANES):
                store(symbols, PLANE, k, load(symbols, COEFFS, k))
        if best <= target or step == steps or known == unknowns + 1:
            break
        _descend(work, step)
    return best, allowance


@inner
def _substitute(work: Work, size: float, error: float) -> tuple[float, float]:
    """The bound for the present slopes and shares, and its rounding allowance."""
    symbols, links, terms, counts = work.symbols, work.links, work.terms, work.counts
    known, unknowns, expanded = counts[SYMBOLS], counts[UNKNOWNS], counts[EXPANDED]
    for k in range(0, known + LANES, LANES):
        store(symbols, COEFFS, k, load(symbols, OBJECTIVE, k))
    noise = 0.0
    for e in range(known - 1, unknowns, -1):
        weight = symbols[COEFFS, e]
        curved = weight * symbols[SHARE, e]
        symbols[WEIGHT, e], symbols[CURVED, e] = weight, curved
        weight -= curved
        noise += abs(weight) + abs(curved) * symbols[RESIDUAL, e]
        if weight < 0 and symbols[HALF_GAP, e] > 0:
            # e >= (slope - chord) * z / half_gap - 1
            factor = (symbols[SLOPE, e] - symbols[CHORD, e]) / symbols[HALF_GAP, e] * weight
            size += (abs(factor) + TINY) * symbols[LINK_SIZE, e]
            error += abs(factor) * symbols[LINK_ERROR, e]
            for k in range(0, e, LANES):
                store(
                    symbols, COEFFS, k, muladd(factor, load(links, e, k), load(symbols, COEFFS, k))
                )
    if expanded > unknowns + 1:
        for e in range(unknowns + 1, expanded, LANES):
            store(symbols, ON_CURVE, e, 0.0)
        for m in range(counts[TERMS]):
            products = spread(0.0)
            for e in range(unknowns + 1, expanded, LANES):
                products = muladd(load(terms, m, e), load(symbols, CURVED, e), products)
            coefficient, k = total(products), work.basis[m, SYMBOL_OF]
            if k >= 0:
                coefficient += symbols[COEFFS, k]
                symbols[COEFFS, k] = coefficient
            else:
                noise += abs(coefficient)
            peak = math.copysign(1.0, coefficient) if m else 1.0
            for e in range(unknowns + 1, expanded, LANES):
                store(
                    symbols,
                    ON_CURVE,
                    e,
                    muladd(peak, load(terms, m, e), load(symbols, ON_CURVE, e)),
                )
    for k in range(1, unknowns + 1):
        noise += abs(symbols[COEFFS, k])
    rounding = error + gamma(4 * (known + counts[TERMS])) * (size + noise + error) + TINY
    bound = symbols[COEFFS, 0] + (noise + rounding)
    return bound if rounding < math.inf else math.inf, rounding


@inner
def _descend(work: Work, step: int) -> None:
    """One step on the slopes and shares. The gradient is read where the bound is reached."""
    symbols, links, counts = work.symbols, work.links, work.counts
    known, unknowns = counts[SYMBOLS], counts[UNKNOWNS]
    symbols[POINT, 0] = 1.0
    for k in range(1, unknowns + 1):
        symbols[POINT, k] = math.copysign(1.0, symbols[COEFFS, k])
    for e in range(unknowns + 1, known):
        weight, share = symbols[WEIGHT, e], symbols[SHARE, e]
        value = peak = math.copysign(1.0, weight)
        slope_gradient = share_gradient = 0.0
        if weight < 0 and symbols[HALF_GAP, e] > 0:
            products = spread(0.0)
            for k in range(0, e, LANES):
                products = muladd(load(links, e, k), load(symbols, POINT, k), products)
            z = total(products) / symbols[HALF_GAP, e]
            value += (symbols[SLOPE, e] - symbols[CHORD, e]) * z
            slope_gradient = -z * symbols[HALF_GAP, e] / symbols[LINK_SIZE, e]
        if symbols[RESIDUAL, e] < 1:
            change = symbols[ON_CURVE, e] + peak * symbols[RESIDUAL, e] - value
            value += share * change
            share_gradient = peak * change
        symbols[POINT, e] = value
        symbols[SLOPE_GRADIENT, e], symbols[SHARE_GRADIENT, e] = slope_gradient, share_gradient
    rate = 1.0 / (1 + 0.5 * step)
    for e in range(unknowns + 1, known, LANES):
        slope = load(symbols, SLOPE, e) - rate * load(symbols, SLOPE_GRADIENT, e)
        store(symbols, SLOPE, e, lesser(greater(slope, 0.0), 1.0))
        share = load(symbols, SHARE, e) - 0.3 * rate * load(symbols, SHARE_GRADIENT, e)
        store(symbols, SHARE, e, lesser(greater(share, 0.0), 1.0))


@inner
def blame(work: Work) -> None:
    """Shares the noise of the last bound among the unknowns that cause it, in symbols[BLAME]."""
    symbols, links, known = work.symbols, work.links, work.counts[SYMBOLS]
    for k in range(0, known + LANES, LANES):
        store(symbols, BLAME, k, 0.0)
    for e in range(known - 1, work.counts[UNKNOWNS], -1):
        sizes = spread(0.0)
        for k in range(0, e, LANES):
            sizes += abs(load(links, e, k))
        causes = total(sizes) - abs(links[e, 0])
        if causes > 0:
            part = (symbols[BLAME, e] + abs(symbols[WEIGHT, e])) / causes
            for k in range(0, e, LANES):
                store(
                    symbols, BLAME, k, muladd(part, abs(load(links, e, k)), load(symbols, BLAME, k))
                )
