from dataclasses import dataclass

import numpy as np
import pytest

import relu_bt as rb
from relu_bt.errors import InputError
from relu_bt.relaxation.interpreter import Interpreter
from relu_bt.relaxation.search import enclose, evaluate, search
from relu_bt.risk import LegendreHandler, LegendreRelu, OpHandler
from tests.relaxation.oracle import program_of, random_network


class Sine(LegendreHandler):
    op = "sin"

    def fn(self, x):
        return np.sin(x)

    def quartic_bound(self, lb, ub):
        return np.ones_like(lb)


@dataclass(frozen=True)
class Doubling(OpHandler):
    op: str = "scale"

    def handle(self, interp, x):
        return interp.mul(x, 2.0)


class TriplingPairs(OpHandler):
    op = "scale"

    def condition(self, x):
        return len(x) == 2

    def handle(self, interp, x):
        return interp.mul(x, 3.0)


def scaled(size, *handlers):
    program = program_of(lambda interp, x: interp.scale(x), size, handlers=handlers)
    return evaluate(program, np.ones(size))[0]


def test_condition_and_override_pick_the_handler():
    tripling = TriplingPairs().override_handler(Doubling())
    assert scaled(2, Doubling(), tripling) == scaled(2, tripling, Doubling()) == 3
    assert scaled(1, Doubling(), tripling) == 2
    assert scaled(2, Doubling().override_handler(TriplingPairs), TriplingPairs()) == 2
    assert TriplingPairs().overrides == ()
    with pytest.raises(InputError, match="override_handler"):
        scaled(2, Doubling(), TriplingPairs())


def test_a_users_function_is_searched_and_keeps_its_dependence():
    program = program_of(lambda interp, x: interp.sub(interp.sin(x), x), 1, handlers=[Sine()])
    low, high = enclose(program, [-0.1], [0.1])
    assert -3e-4 < low <= np.sin(0.1) - 0.1 < 0.1 - np.sin(0.1) <= high < 3e-4
    found = search(
        program_of(lambda interp, x: interp.sin(x), 1, handlers=[Sine()]), [0], [4], 1e-6
    )
    assert found.converged
    assert np.sin(4) - 1e-5 < found.lower <= np.sin(4)
    assert 1 <= found.upper < 1 + 1e-5


def test_an_error_in_a_handler_reaches_the_caller():
    class Unfinished(LegendreHandler):
        def fn(self, x):
            return x

    program = program_of(lambda interp, x: interp.f(x), 1, handlers=[Unfinished("f")])
    with pytest.raises(NotImplementedError, match="quartic_bound"):
        search(program, [[0]] * 4, [[1]] * 4)


def test_lowered_operations_go_through_the_users_relu():
    sizes = []

    class Counting(LegendreRelu):
        def handle(self, interp, x):
            sizes.append(len(x))
            return super().handle(interp, x)

    interp = Interpreter(handlers=[Counting()])
    x = interp.inputs(3)
    interp.abs(x), interp.leaky_relu(x, 0.1), interp.min(x, 1.0), interp.max(x, 1.0)
    interp.clip(x[0], 0.0, 1.0)
    assert sizes == [3, 3, 3, 3, 1, 1]


def test_the_engine_uses_the_handlers_polynomials():
    net, box = random_network(0, [3, 24, 24, 1]), (-np.ones(3), np.ones(3))

    def upper(**options):
        return rb.risk.bound(net, *box, tolerance=None, **options).upper

    assert upper(handlers=[LegendreRelu(order=5)]) == upper(order=5) != upper()
    assert upper(handlers=[LegendreRelu(optimizer=None)]) != upper()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda interp, x: interp.cos(x), "Unknown operation 'cos'"),
        (lambda interp, x: interp.add(x, x[:2]), r"lengths \[2, 3\]"),
        (lambda interp, x: interp.relu(x[:0]), "empty"),
        (lambda interp, x: interp.affine(x, np.ones((2, 4))), "do not fit 3 inputs"),
        (lambda interp, x: interp.affine(x, [[1, 2, np.inf]]), "must be finite"),
        (lambda interp, x: interp.constant(np.nan), "NaN"),
        (lambda interp, x: (interp.relu(x), interp.inputs(1)), "before the first operation"),
        (lambda interp, x: Interpreter(handlers=[Sine]), "instances of OpHandler"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        program_of(call, 3)
