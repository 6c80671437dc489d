import math
import pickle
import platform
import re
import tracemalloc

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import relu_bt as rb
from relu_bt.kernels.relu import BLOCK, relu_rows

NAN, INF = math.nan, math.inf


def by_pandas(x, last=0.0):
    table = pd.DataFrame(x).replace([INF, -INF], NAN)
    return table.clip(lower=0).ffill().fillna(last).to_numpy().reshape(np.shape(x))


def noisy(shape, seed=0, share=0.02):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape)
    odd = rng.random(shape) < share
    x[odd] = rng.choice([NAN, INF, -INF, -0.0, 0.0], odd.sum())
    return x


class TestPublishedValidation:
    """One test for each row of QuanTAlib's validation table."""

    def test_parity_with_max(self):
        x = np.random.default_rng(1).normal(size=5000).tolist()
        assert rb.relu(x).tolist() == [max(0.0, value) for value in x]

    def test_zero_passes_through_without_a_sign(self):
        result = rb.relu([0.0, -0.0] * 40)
        assert not result.any()
        assert not np.signbit(result).any()

    def test_negatives_become_zero(self):
        assert rb.relu([-5e-324, -1, -1.7e308]).tobytes() == np.zeros(3).tobytes()

    def test_positives_pass_through(self):
        assert rb.relu([5e-324, 3.5, 1.7e308]).tolist() == [5e-324, 3.5, 1.7e308]

    @pytest.mark.parametrize("size", [*range(20), BLOCK - 1, BLOCK, BLOCK + 9, 5 * BLOCK + 3])
    def test_vector_and_scalar_agree_bit_for_bit(self, size):
        x, stream = noisy(size, size, 0.1), rb.ReLUStream()
        assert rb.relu(x).tobytes() == np.array([stream.update(v) for v in x]).tobytes()

    def test_a_non_finite_value_repeats_the_last_output(self):
        assert rb.relu([NAN, 5, NAN, -1, INF, 2]).tolist() == [0, 5, 5, 0, 0, 2]
        assert rb.relu([NAN, -INF, 1], last=7).tolist() == [7, 7, 1]


def test_a_gap_of_any_length_at_any_alignment_is_bridged():
    for offset in range(8):
        x = np.full(3 * BLOCK, NAN)
        x[offset] = 4
        out = np.empty(x.size + 8)[offset:][: x.size]
        assert_array_equal(rb.relu(x, out), by_pandas(x))


def test_scaling_by_a_positive_number_commutes():
    x = noisy(1000)
    assert_array_equal(rb.relu(3.7 * x), 3.7 * rb.relu(x))


def test_pieces_joined_by_last_equal_the_whole():
    x = noisy(3000, share=0.5)
    first = rb.relu(x[:1234])
    assert_array_equal(np.append(first, rb.relu(x[1234:], last=first[-1])), rb.relu(x))


LAYOUTS = {
    "plain": lambda: noisy(3000),
    "strided": lambda: noisy(6000)[::2],
    "reversed": lambda: noisy(3000)[::-1],
    "float32": lambda: noisy(3000).astype(np.float32),
    "rows": lambda: noisy((700, 3), share=0.3),
    "wide rows": lambda: noisy((4, 2 * BLOCK), share=0.3),
    "columns": lambda: np.asfortranarray(noisy((700, 3), share=0.3)),
    "part of a table": lambda: noisy((700, 6), share=0.3)[::2, 1::2],
    "no rows": lambda: np.empty((0, 3)),
}


@pytest.mark.parametrize("make", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_new_into_out_and_in_place(make):
    x, expected = make(), by_pandas(make(), 2.0)
    assert_array_equal(rb.relu(x, last=2), expected, strict=True)
    out = np.empty(x.shape, x.dtype)
    assert rb.relu(x, out, last=2) is out
    assert_array_equal(out, expected)
    assert_array_equal(x, make())
    assert rb.relu(x, x, last=2) is x
    assert_array_equal(x, expected)


@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a[:-1], a[1:]),
        lambda a: (a[1:], a[:-1]),
        lambda a: (a, a[::-1]),
        lambda a: (a.reshape(50, 50), a.reshape(50, 50).T),
    ],
)
def test_out_may_overlap_the_input(views):
    x, out = views(noisy(2500))
    expected = by_pandas(x.copy())
    assert_array_equal(rb.relu(x, out), expected)


def test_integers_scalars_and_gaps_of_other_kinds():
    assert_array_equal(rb.relu(np.array([-2, 3], np.int8)), np.array([0.0, 3.0]), strict=True)
    assert rb.relu(-3) == 0
    assert rb.relu([2, None, -1]).tolist() == [2, 2, 0]
    assert rb.relu(pd.Series([2, pd.NA, -1], dtype="Int64")).tolist() == [2, 2, 0]
    assert rb.relu(np.ma.array([2, 9, -1], mask=[0, 1, 0])).tolist() == [2, 2, 0]


def test_pandas_objects_keep_their_labels():
    table = pd.DataFrame({"a": [1.0, -1], "b": [-2.0, 2]}, index=["x", "y"])
    pd.testing.assert_frame_equal(rb.relu(table), table.clip(lower=0))
    pd.testing.assert_series_equal(rb.relu(table.a), table.a.clip(lower=0))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((["a"],), "real numbers"),
        (([1j],), "real numbers"),
        (([[1], [1, 2]],), "real numbers"),
        ((np.zeros((2, 2, 2)),), "two dimensions"),
        (([1.0], np.zeros(2)), r"shape \(1,\)"),
        (([1.0], np.zeros(1, int)), "float64"),
        (([1.0], np.broadcast_to(0.0, 1)), "writable"),
        (([1.0], None, -1), "last must be at least 0"),
        (([1.0], None, NAN), "last must be a finite"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(rb.InputError, match=cause):
        rb.relu(*arguments)


def test_nothing_is_allocated_when_out_is_given():
    x, out = noisy(100_000), np.empty(100_000)
    rb.relu(x, out)
    tracemalloc.start()
    rb.relu(x, out), rb.relu(out, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86-64 assembly")
def test_the_loop_uses_packed_instructions():
    fresh = numba.njit(error_model="numpy")(relu_rows.py_func)  # cached code cannot be inspected
    fresh(np.zeros(4), np.zeros(4), 0.0, 1)
    assembly = fresh.inspect_asm(fresh.signatures[0])
    assert re.search(r"\bv?maxpd\b", assembly)


def test_the_derivative_is_the_slope():
    x = np.array([-2, -1e-3, 1e-3, 2])
    assert_array_equal(rb.relu_derivative(x), (rb.relu(x + 2**-20) - rb.relu(x)) * 2**20)
    assert rb.relu_derivative([0, NAN, INF]).tolist() == [0, 0, 0]


class TestStream:
    def test_it_is_hot_from_the_start_and_resets(self):
        stream = rb.ReLUStream()
        assert (stream.is_hot, stream.value) == (True, 0)
        assert (stream.update(-5.0), stream.update(3.5), stream.value) == (0, 3.5, 3.5)
        stream.reset()
        assert stream.update(NAN, new_bar=False) == 0

    def test_a_revision_leaves_no_trace(self):
        versions, stream, outputs = noisy((500, 3), share=0.4), rb.ReLUStream(), []
        for bar in versions:
            outputs.append([stream.update(x, new_bar=i == 0) for i, x in enumerate(bar)][-1])
        assert_array_equal(outputs, by_pandas(versions[:, -1]))

    @pytest.mark.parametrize(
        ("history", "revised"), [([], 0), ([7], 4), ([6, 7], 6), ([NAN] * 2, 4)]
    )
    def test_the_last_primed_bar_can_be_revised(self, history, revised):
        stream = rb.ReLUStream()
        stream.update(4)
        stream.prime(history)
        assert pickle.loads(pickle.dumps(stream)).update(NAN, new_bar=False) == revised
