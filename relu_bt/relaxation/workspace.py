"""What the engine knows about one box, and the memory that holds it.

Symbol 0 is the constant 1. Then comes one symbol for each unknown input and one for each relaxed
value, all in [-1, 1]. For every input in the box, every slot obeys

    value = sum over k of forms[k, slot] * symbol k, to within slots[ERROR, slot], and
    slots[LOW, slot] <= value <= slots[HIGH, slot].
"""

from collections import Counter
from functools import cache
from itertools import combinations_with_replacement, product
from math import comb, factorial, prod
from typing import NamedTuple

import numpy as np

from relu_bt.errors import InputError
from relu_bt.kernels.jit import Floats
from relu_bt.relaxation.lanes import LANES
from relu_bt.relaxation.program import Ints, Program, padded

MOST_SYMBOLS = 2048  # further noise joins ERROR, which is sound but forgets its dependence
MOST_FORM_ENTRIES = 2**25
MOST_SLOTS = 2**20
MOST_TERMS = 1024  # of the polynomials; unknowns that would need more stay linear

# Rows of `slots`. RADIUS sums the sizes of a form's coefficients after the constant.
LOW, HIGH, ERROR, RADIUS, VALUE = range(5)
# An elementwise result is SLOPE_A * a + SLOPE_B * b + OFFSET, to within NOISE.
SLOPE_A, SLOPE_B, OFFSET, NOISE = range(5, 9)
# An affine map's inputs, widened by its rounding and numbered from 0.
RANGE_MIDDLE, RANGE_HALF, WIDE_ERROR = range(9, 12)

# Rows of `symbols`. A ReLU's symbol e obeys relu(z) = CHORD * z + (1 + e) / PER_GAP, where z is the
# form links[e] to within LINK_ERROR, and at most LINK_SIZE. PER_GAP is 0 for other symbols.
CHORD, PER_GAP, LINK_ERROR, LINK_SIZE = range(4)
# e is also the polynomial terms[:, e] of the unknowns, to within RESIDUAL.
RESIDUAL = 4
# The summed size of the link after its constant, and the noise in a bound that is due to e.
CAUSES, BLAME = 5, 6
# The factors of each power in a polynomial, during its expansion.
FACTORS = 7

# The backward pass has a row of `dual` for each symbol. Each of these starts a vector of lanes.
OBJECTIVE, SUM, WEIGHT, SLOPE, FACTOR, POINT, PLANE = range(0, 7 * LANES, LANES)
# Rows of `lanes`.
FORM_SIZE, FORM_ERROR, RATE, CEILING, ALLOWED = range(5)

# Rows of `box`: the box being enclosed, the part of it that stays open, and the box being searched.
LOWER, UPPER, MIDDLE, HALF, KEPT_LOWER, KEPT_UPPER, WHOLE_LOWER, WHOLE_UPPER = range(8)

# Rows of `lists`: the unknown inputs; for each symbol, the first that its instruction made; and the
# slots that a loop is to visit.
UNKNOWN, SIBLINGS, LISTED = range(3)

# Entries of `counts`. Symbols from EXPANDED on have no polynomial.
UNKNOWNS, SYMBOLS, EXPANDED, TERMS, EVENTS, CALLBACK, CAPACITY = range(7)

# Bits of counts[EVENTS]. LOSSY says that ERROR holds more than rounding.
DIVIDES_BY_ZERO, LOG_OF_ZERO, NEGATIVE_ROOT, LOSSY = 1, 2, 4, 8

# Columns of `basis`. Monomial m is monomial PARENT times unknown VARIABLE, and is symbol SYMBOL_OF
# if that is not -1. Its rows of `conversion`, (term, weight), end before CONVERSION_END.
PARENT, VARIABLE, DEGREE, SYMBOL_OF, CONVERSION_END = range(5)


class Work(NamedTuple):
    forms: Floats
    slots: Floats
    links: Floats
    symbols: Floats
    terms: Floats
    powers: Floats
    dual: Floats
    lanes: Floats
    box: Floats
    lists: Ints
    counts: Ints
    basis: Ints
    conversion: Floats


def workspace(program: Program) -> Work:
    if program.n_slots > MOST_SLOTS:
        raise InputError(
            f"The computation has {program.n_slots:,} values; the limit is {MOST_SLOTS:,}."
        )
    inputs, slots = program.n_inputs, program.n_slots
    symbols = min(1 + inputs + program.n_relaxed, MOST_SYMBOLS, MOST_FORM_ENTRIES // (slots + 1))
    curved = min(inputs, symbols - 1) if program.order > 1 else 0
    while comb(curved + program.order, program.order) > MOST_TERMS:
        curved -= 1
    basis, conversion = _basis(curved, program.order)
    return Work(
        forms=padded(symbols + 3, slots),
        slots=padded(WIDE_ERROR + 1, slots),
        links=padded(symbols + 3, symbols),
        symbols=padded(FACTORS + program.order + 1, symbols),
        terms=padded(len(basis) + 3, symbols),
        powers=padded(curved + 1 + len(basis), symbols),
        dual=padded(max(symbols, len(basis)) + 3, PLANE),
        lanes=padded(ALLOWED + 1, 0),
        box=np.zeros((WHOLE_UPPER + 1, inputs)),
        lists=np.zeros((LISTED + 1, slots + LANES), np.int64),
        counts=np.array([0] * CAPACITY + [symbols], np.int64),
        basis=basis,
        conversion=conversion,
    )


@cache
def _basis(unknowns: int, order: int) -> tuple[Ints, Floats]:
    """The monomials up to `order`, those of fewer unknowns first, and their Chebyshev series.

    The series include the multinomial coefficient, as they serve to expand powers of a sum.
    """
    monomials = sorted(
        (m for n in range(order + 1) for m in combinations_with_replacement(range(unknowns), n)),
        key=lambda m: (m[-1:], len(m)),
    )
    number = {monomial: m for m, monomial in enumerate(monomials)}
    basis, conversion = [], []
    for monomial in monomials:
        powers = Counter(monomial)
        orderings = factorial(len(monomial)) / prod(map(factorial, powers.values()))
        # x^n is the sum over j of comb(n, j) T_|n - 2j|(x) / 2^n.
        for picks in product(*(range(n // 2 + 1) for n in powers.values())):
            term: tuple[int, ...] = ()
            weight = orderings
            for (variable, n), j in zip(powers.items(), picks, strict=True):
                term += (variable,) * (n - 2 * j)
                weight *= comb(n, j) / 2 ** (n - (n != 2 * j))
            conversion.append((number[term], weight))
        variable = monomial[-1] if monomial else -1
        symbol = variable + 1 if len(monomial) <= 1 else -1
        basis.append((number[monomial[:-1]], variable, len(monomial), symbol, len(conversion)))
    return np.array(basis, dtype=np.int64), np.array(conversion)
