"""Making a box smaller: first by the planes that bound the output, then by halving."""

from relu_bt.relaxation import workspace as w
from relu_bt.relaxation.forward import THIN
from relu_bt.relaxation.lanes import LANES, load, muladd, store
from relu_bt.relaxation.rounding import TINY, UNIT, inner
from relu_bt.relaxation.workspace import Work

MOST_CUTS = 2


@inner
def keep(work: Work, lane: int, excess: float) -> bool:
    """Marks the part of the box where a lane's plane is within `excess` of its peak as open.

    Returns whether that leaves anything out.
    """
    box, partial = work.box, False
    for k in range(work.counts[w.UNKNOWNS]):
        i, rise = work.lists[w.UNKNOWN, k], work.dual[k + 1, w.PLANE + lane]
        low, high, middle, half = box[w.LOWER, i], box[w.UPPER, i], box[w.MIDDLE, i], box[w.HALF, i]
        if excess < 2 * abs(rise):
            shift = half * (1 - excess / abs(rise)) - (16 * UNIT * (abs(middle) + half) + TINY)
            if rise > 0:
                low = min(max(low, middle + shift), high)
            else:
                high = max(min(high, middle - shift), low)
            partial = True
        box[w.KEPT_LOWER, i] = min(box[w.KEPT_LOWER, i], low)
        box[w.KEPT_UPPER, i] = max(box[w.KEPT_UPPER, i], high)
    for e in range(work.counts[w.UNKNOWNS] + 1, work.counts[w.SYMBOLS]):
        work.symbols[w.BLAME, e] += abs(work.dual[e, w.WEIGHT + lane])
    return partial


@inner
def shrink(work: Work) -> float:
    """Shrinks the box to what was marked as open. Returns the share of its volume that is left."""
    box, volume = work.box, 1.0
    for k in range(work.counts[w.UNKNOWNS]):
        i = work.lists[w.UNKNOWN, k]
        low, high = box[w.KEPT_LOWER, i], box[w.KEPT_UPPER, i]
        if _divisible(work, i):
            volume *= (high - low) / (box[w.UPPER, i] - box[w.LOWER, i])
        box[w.LOWER, i], box[w.UPPER, i] = low, high
    return volume


@inner
def choose_cuts(work: Work, volume: float, promise: float) -> int:
    """Lists the unknowns along which to halve the box and counts them; -1 if it is too small.

    They are those most to blame for the noise. A box that shrank well is enclosed again as it is,
    and one with little promise is cut twice, as enclosing its halves would be wasted.
    """
    if volume < 0.5:
        return 0
    _pass_blame_on(work)
    box, scores, unknowns = work.box, work.symbols[w.BLAME, 1:], work.counts[w.UNKNOWNS]
    for k in range(unknowns):
        i = work.lists[w.UNKNOWN, k]
        width = box[w.UPPER, i] - box[w.LOWER, i]
        left = width / (box[w.WHOLE_UPPER, i] - box[w.WHOLE_LOWER, i])
        score = scores[k] * (width / box[w.HALF, i])
        # Where the forms have lost track of some noise, the least divided unknown is the suspect.
        informed = score >= 0 and not work.counts[w.EVENTS] & w.LOSSY
        scores[k] = (score + TINY * left if informed else left) if _divisible(work, i) else 0.0
    cuts, least = 0, 0.0
    while cuts < (1 if promise > 0.65 else MOST_CUTS):
        chosen, highest = -1, least
        for k in range(unknowns):
            if scores[k] > highest:
                chosen, highest = k, scores[k]
        if chosen < 0:
            break
        work.lists[w.LISTED, cuts], scores[chosen] = chosen, 0.0
        cuts, least = cuts + 1, 0.3 * highest
    return cuts if cuts else -1


@inner
def _divisible(work: Work, i: int) -> bool:
    low, high = work.box[w.LOWER, i], work.box[w.UPPER, i]
    whole = work.box[w.WHOLE_UPPER, i] - work.box[w.WHOLE_LOWER, i]
    return bool(high - low > THIN * whole and low < low / 2 + high / 2 < high)


@inner
def _pass_blame_on(work: Work) -> None:
    """From each noise symbol to the symbols that cause it, and so down to the unknowns."""
    symbols, links = work.symbols, work.links
    for e in range(work.counts[w.SYMBOLS] - 1, work.counts[w.UNKNOWNS], -1):
        if symbols[w.CAUSES, e] > 0:
            part = symbols[w.BLAME, e] / symbols[w.CAUSES, e]
            for k in range(0, work.lists[w.SIBLINGS, e], LANES):
                blame = muladd(part, abs(load(links, e, k)), load(symbols, w.BLAME, k))
                store(symbols, w.BLAME, k, blame)
