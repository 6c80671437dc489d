"""Orders above 1: each ReLU's noise symbol as a polynomial of the unknowns, plus less noise.

The polynomials of many neurons share their terms and so cancel, which separate symbols cannot.
Terms are products of Chebyshev polynomials, so each lies in [-1, 1] like a symbol.
"""

from relu_bt.kernels.jit import Floats
from relu_bt.relaxation.affine import multiply
from relu_bt.relaxation.lanes import LANES, greater, lesser, load, muladd, spread, store
from relu_bt.relaxation.rounding import TINY, gamma, inner
from relu_bt.relaxation.workspace import (
    CHORD,
    CONVERSION_END,
    DEGREE,
    ERROR,
    EXPANDED,
    FACTORS,
    HALF_GAP,
    HIGH,
    LEFT,
    LINK_SIZE,
    LOW,
    PARENT,
    RADIUS,
    RESIDUAL,
    RIGHT,
    SYMBOL_OF,
    SYMBOLS,
    TERMS,
    UNKNOWNS,
    VARIABLE,
    Work,
)

WORTHWHILE = 0.75  # a polynomial that leaves more of the noise than this is not kept


@inner
def expand(kinks: Floats, work: Work, first: int) -> None:
    """Finds the polynomials of the ReLU symbols from `first` on."""
    links, symbols, terms, powers, basis = (
        work.links,
        work.symbols,
        work.terms,
        work.scratch,
        work.basis,
    )
    counts, order, steps = work.counts, kinks.shape[1] - 2, len(kinks) - 1
    n_terms, known, start = counts[TERMS], counts[SYMBOLS], counts[EXPANDED]
    curved = basis[n_terms - 1, VARIABLE] + 1
    rounding = gamma(4 * (n_terms + known))
    end = start
    for e in range(first, known if curved else first):
        # z = reach * (t - kink) + rest, where t is linear in the unknowns and |t| <= 1.
        centre, chord, half_gap = links[e, 0], symbols[CHORD, e], symbols[HALF_GAP, e]
        reach = 0.0
        for k in range(1, curved + 1):
            reach += abs(links[e, k])
        rest = symbols[LINK_SIZE, e] * (1 + rounding) - abs(centre) - reach
        reach *= 1 + rounding
        if not TINY + abs(centre) < reach:
            continue
        row = int((1 - centre / reach) * (steps / 2) + 0.5)
        kink = 2 * row / steps - 1
        rest += abs(centre + reach * kink) + TINY
        # relu(z) = reach * relu(t - kink) + s * rest for some s in [0, 1].
        scale = reach / half_gap
        residual = scale * kinks[row, order + 1] + max(chord, 1 - chord) * (rest / half_gap)
        if not residual < WORTHWHILE:
            continue
        for skipped in range(end, e):
            for power in range(order + 1):
                symbols[FACTORS + power, skipped] = 0.0
            for m in range(n_terms):
                powers[m, skipped] = 0.0
        end, size = e + 1, 2.0
        for power in range(order + 1):
            symbols[FACTORS + power, e] = scale * kinks[row, power]
            size += abs(kinks[row, power])
        symbols[FACTORS, e] += scale * chord * kink - 1
        symbols[FACTORS + 1, e] -= scale * chord
        symbols[RESIDUAL, e] = residual + rounding * (scale * size + 2)
        for m in range(1, n_terms):
            if basis[m, DEGREE] == 1:
                powers[m, e] = links[e, basis[m, SYMBOL_OF]] / reach
    if end == start:
        return
    counts[EXPANDED] = end

    # The terms of sum(factor[n] * t^n). Those of one unknown follow its own linear term.
    converted, linear = 0, 0
    for m in range(n_terms):
        degree, parent = basis[m, DEGREE], basis[m, PARENT]
        linear = m if degree == 1 else linear
        for e in range(start, end, LANES):
            store(terms, m, e, 0.0)
            if degree == 0:
                store(powers, m, e, 1.0)
            elif degree > 1:
                store(powers, m, e, load(powers, parent, e) * load(powers, linear, e))
        while converted < basis[m, CONVERSION_END]:
            term, weight = int(work.conversion[converted, 0]), work.conversion[converted, 1]
            converted += 1
            for e in range(start, end, LANES):
                monomial = load(powers, m, e) * load(symbols, FACTORS + degree, e)
                store(terms, term, e, muladd(weight, monomial, load(terms, term, e)))
    for m in range(n_terms):
        store(terms, m, end, 0.0)


@inner
def tighten(work: Work, size: int, first: int) -> None:
    """Narrows the ranges of slots that straddle zero, by putting polynomials for their symbols."""
    forms, slots, symbols, lists, sums = (
        work.forms,
        work.slots,
        work.symbols,
        work.lists,
        work.scratch,
    )
    counts, basis = work.counts, work.basis
    n_terms, count = counts[TERMS], 0
    for e in range(counts[UNKNOWNS] + 1, counts[EXPANDED]):
        lists[LEFT, count] = lists[RIGHT, count] = e
        count += symbols[RESIDUAL, e] < 1
    if count < 2:
        return
    rounding = gamma(4 * (n_terms + counts[SYMBOLS]))
    for start in range(first, first + size, 2 * LANES):
        for row in range(0, n_terms, 4):
            multiply(work.terms, row, n_terms - 1, forms, start, lists, count, sums, 0, 2 * LANES)
        for slot in range(start, min(start + 2 * LANES, first + size), LANES):
            centre = load(forms, 0, slot) + load(sums, 0, slot - start)
            reach = spread(0.0)
            for m in range(1, n_terms):
                term = load(sums, m, slot - start)
                if basis[m, DEGREE] == 1:
                    term += load(forms, basis[m, SYMBOL_OF], slot)
                reach += abs(term)
            for k in range(basis[n_terms - 1, VARIABLE] + 2, counts[SYMBOLS]):
                share = symbols[RESIDUAL, k] if k > counts[UNKNOWNS] else 1.0
                reach = muladd(share, abs(load(forms, k, slot)), reach)
            reach += load(slots, ERROR, slot) + TINY
            reach += rounding * (reach + abs(centre) + load(slots, RADIUS, slot))
            low, high = load(slots, LOW, slot), load(slots, HIGH, slot)
            store(sums, 0, 2 * LANES, greater(centre - reach, low))
            store(sums, 1, 2 * LANES, lesser(centre + reach, high))
            # A whole vector could overwrite the ranges of other values.
            for j in range(min(LANES, first + size - slot)):
                slots[LOW, slot + j] = sums[0, 2 * LANES + j]
                slots[HIGH, slot + j] = sums[1, 2 * LANES + j]
