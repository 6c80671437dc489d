"""The least of a linear cost over a box that some half-spaces cut: a small dual simplex method."""

import numpy as np

from relu_bt.kernels.jit import Floats
from relu_bt.kernels.native import subroutine
from relu_bt.kernels.structs import Indices, Matrix, Struct, Vector

SMALLEST_PIVOT = 1e-9
FAR = 1e6  # along a ray that shows the region to be empty
ROUNDING = 1e-13  # of the terms of a sum of a few hundred


class Tableau(Struct):
    """Scratch space. A row gives a half-space's slack, a variable's two slacks, or the cost."""

    cells: Matrix
    basis: Indices  # the row that each column stands for
    prices: Vector  # of the half-spaces

    @classmethod
    def of(cls, spaces: int, variables: int) -> "Tableau":
        cells = np.empty((spaces + 2 * variables + 1, variables + 1))
        return cls(cells=cells, basis=np.empty(variables, np.int64), prices=np.empty(spaces))


@subroutine
def least_cost(
    costs: Floats,
    low: Floats,
    high: Floats,
    normals: Floats,
    needs: Floats,
    tableau: Tableau,
    point: Floats,
) -> float:
    """A proved floor under costs @ x where normals @ x >= needs. `point` gets about the best x.

    Any prices of 0 or more give a floor, so no error of the method can make it wrong.
    """
    spaces, count = len(needs), len(costs)
    cells, basis, prices = tableau.cells, tableau.basis, tableau.prices
    last = spaces + 2 * count
    _start(costs, low, high, normals, needs, tableau)
    for i in range(spaces):
        prices[i] = 0.0
    for _ in range(2 * last):
        row, column, ratio = 0, -1, np.inf
        for i in range(last):
            row = i if cells[i, count] < cells[row, count] else row
        if cells[row, count] > -1e-13:
            break
        for j in range(count):
            if cells[row, j] > SMALLEST_PIVOT and cells[last, j] < ratio * cells[row, j]:
                column, ratio = j, cells[last, j] / cells[row, j]
        if column < 0:
            if row < spaces:
                prices[row] = FAR
            for j in range(count):
                if basis[j] < spaces:
                    prices[basis[j]] -= FAR * cells[row, j]
            break
        _pivot(cells, row, column, last)
        basis[column] = row

    for j in range(count):
        point[j] = min(max(low[j] + cells[spaces + j, count], low[j]), high[j])
        if basis[j] < spaces:
            prices[basis[j]] = max(prices[basis[j]] + cells[last, j], 0.0)
    floor = size = 0.0
    for i in range(spaces):
        if prices[i]:
            floor += prices[i] * needs[i]
            size += abs(prices[i] * needs[i])
    for j in range(count):
        net, gross = costs[j], abs(costs[j])
        for i in range(spaces):
            net -= prices[i] * normals[i, j]
            gross += abs(prices[i] * normals[i, j])
        floor += min(net * low[j], net * high[j])
        size += gross * max(-low[j], high[j])
    return floor - ROUNDING * size


@subroutine
def _start(
    costs: Floats, low: Floats, high: Floats, normals: Floats, needs: Floats, tableau: Tableau
) -> None:
    """At the cheapest corner. A column is a variable's distance from it, and the last is 1."""
    spaces, count, cells = len(needs), len(costs), tableau.cells
    last = spaces + 2 * count
    for i in range(last + 1):
        for j in range(count + 1):
            cells[i, j] = 0.0
    for i in range(spaces):
        cells[i, count] = -needs[i]
    for j in range(count):
        way, corner = (1.0, low[j]) if costs[j] >= 0 else (-1.0, high[j])
        for i in range(spaces):
            cells[i, j] = way * normals[i, j]
            cells[i, count] += corner * normals[i, j]
        above, below = spaces + j, spaces + count + j
        cells[above, j], cells[above, count] = way, corner - low[j]
        cells[below, j], cells[below, count] = -way, high[j] - corner
        cells[last, j], tableau.basis[j] = abs(costs[j]), above if way > 0 else below


@subroutine
def _pivot(cells: Floats, row: int, column: int, last: int) -> None:
    for i in range(last + 1):
        if i != row and cells[i, column]:
            factor = cells[i, column] / cells[row, column]
            for j in range(cells.shape[1]):
                cells[i, j] -= factor * cells[row, j]
            cells[i, column] = factor
    for j in range(cells.shape[1]):
        cells[row, j] = 1.0 if j == column else 0.0
