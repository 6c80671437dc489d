"""The passes over a whole record from which every risk metric follows."""

import math

import numpy as np

from relu_bt.kernels.jit import Floats, kernel, kernel_with

# Lets a sum be split across SIMD lanes. Unlike full fastmath, it leaves NaN and inf intact.
reduction = kernel_with(fastmath={"reassoc"})


@reduction
def partial_moments(
    returns: Floats, target: float
) -> tuple[float, float, float, float, float, float, float]:
    """Mean, sum of squared deviations, lower moments 1 to 3 and upper moments 1 and 2."""
    total = down1 = down2 = down3 = up1 = up2 = 0.0
    for i in range(returns.size):
        excess = returns[i] - target
        down = -excess if excess < 0.0 else 0.0
        up = excess if excess > 0.0 else 0.0
        total += returns[i]
        down1 += down
        down2 += down * down
        down3 += down * down * down
        up1 += up
        up2 += up * up
    n = np.float64(returns.size)
    mean = total / n
    spread = 0.0
    for i in range(returns.size):
        spread += (returns[i] - mean) ** 2
    return mean, spread, down1 / n, down2 / n, down3 / n, up1 / n, up2 / n


@kernel
def all_above(values: Floats, floor: float) -> bool:
    """Whether every value is finite and greater than `floor`."""
    count = 0
    for i in range(values.size):
        count += (values[i] > floor) & (values[i] < math.inf)
    return count == values.size


@kernel
def level_returns(levels: Floats, out: Floats) -> None:
    for i in range(out.size):
        out[i] = (levels[i + 1] - levels[i]) / abs(levels[i])


@kernel
def level_drawdowns(levels: Floats, out: Floats) -> None:
    """The fall from the running peak after each bar but the first."""
    peak = levels[0]
    for i in range(out.size):
        level = levels[i + 1]
        peak = peak if peak > level else level
        out[i] = peak
    # Apart from the running maximum, the divisions vectorise.
    for i in range(out.size):
        out[i] = (out[i] - levels[i + 1]) / out[i]


@kernel
def compounded_drawdowns(returns: Floats, out: Floats) -> None:
    """The same from returns. Wealth is kept as a share of its peak, so it cannot overflow."""
    share = 1.0
    for i in range(out.size):
        share *= 1.0 + returns[i]
        share = share if share < 1.0 else 1.0
        out[i] = 1.0 - share


@reduction
def log_growth(returns: Floats) -> float:
    """The logarithm of the product of 1 + r, at one logarithm a block."""
    total = 0.0
    for start in range(0, returns.size, 256):
        block = returns[start : start + 256]
        product = 1.0
        for i in range(block.size):
            product *= 1.0 + block[i]
        if 1e-30 < product < 1e30:
            total += math.log(product)
        else:
            for i in range(block.size):
                total += math.log1p(block[i])
    return total


@reduction
def deepest_and_mean_square(drawdowns: Floats) -> tuple[float, float]:
    # Floats that are not negative order as their bits do, and an integer maximum vectorises.
    bits = drawdowns.view(np.int64)
    deepest = 0
    squares = 0.0
    for i in range(drawdowns.size):
        deepest = max(deepest, bits[i])
        squares += drawdowns[i] * drawdowns[i]
    return float(np.int64(deepest).view(np.float64)), squares / drawdowns.size
