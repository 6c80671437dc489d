"""Imported layers, as the bounds see them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import relu_bt as rb
from relu_bt import features as F
from tests.models.graphs import write_graph
from tests.models.runtime import onnxruntime


def assert_range(bounds, low, high):
    slack = 0.01 * (high - low)
    assert low - slack <= bounds.lower <= low
    assert high <= bounds.upper <= high + slack


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_scaler_keeps_its_training_statistics_whatever_bars_follow():
    model = make_pipeline(StandardScaler(), MLPRegressor(hidden_layer_sizes=1, max_iter=1))
    mlp = model.fit([[1], [3]], [0, 1])[-1]
    mlp.coefs_, mlp.intercepts_ = [np.ones((1, 1))] * 2, [np.zeros(1), np.array([-0.5])]
    forecast = rb.Network.from_sklearn(model).on([F.close])
    for closes in ([2.2], [2.2, 1000, -5]):
        assert forecast.batch(pd.Series(closes))[0] == pytest.approx(-0.3, abs=1e-15)


def test_two_branches_of_one_input_stay_tied(tmp_path):
    path = write_graph(
        tmp_path,
        1,
        {"centre": 100.0, "scale": 10.0},
        ("Sub", ["x", "centre"], "centred"),
        ("Div", ["centred", "scale"], "z"),
        ("Neg", ["z"], "minus"),
        ("Relu", ["z"], "up"),
        ("Relu", ["minus"], "down"),
        ("Add", ["up", "down"], "y"),
    )
    assert_range(rb.risk.bound(rb.Network.load(path), [90], [120]), 0, 2)


def test_batch_norm_with_a_negative_scale_after_a_relu(tmp_path):
    path = write_graph(
        tmp_path,
        1,
        {"scale": [-2.0], "shift": [1.0], "mean": [0.0], "var": [1.0]},
        ("Relu", ["x"], "h"),
        ("BatchNormalization", ["h", "scale", "shift", "mean", "var"], "y", {"epsilon": 0.0}),
    )
    assert_range(rb.risk.bound(rb.Network.load(path), [-1], [2]), -3, 1)


@pytest.mark.parametrize("last", ["Tanh", "Sigmoid"])
def test_every_kind_of_layer_is_bounded_tightly_around_onnxruntimes_values(last, tmp_path):
    rng = np.random.default_rng(2)
    shapes = {"a": (1, 6), "b": (6, 6), "c": (1, 6), "bias": 6, "divisor": 6}
    path = write_graph(
        tmp_path,
        1,
        {name: rng.normal(size=shape) for name, shape in shapes.items()} | {"cap": 0.5},
        ("Gemm", ["x", "a", "bias"], "first", {"alpha": 0.5, "beta": 2.0}),
        ("Div", ["first", "divisor"], "scaled"),
        ("LeakyRelu", ["scaled"], "hidden", {"alpha": 0.25}),
        ("MatMul", ["hidden", "b"], "second"),
        ("Clip", ["second", "", "cap"], "capped"),
        ("Sub", ["capped", "first"], "skip"),
        ("Gemm", ["skip", "c"], "third", {"transB": 1, "alpha": 0.125}),
        (last, ["third"], "y"),
    )
    net, grid = rb.Network.load(path), np.linspace(-3, 3, 20_001)[:, None]
    (values,) = onnxruntime.InferenceSession(path).run(None, {"x": grid})
    np.testing.assert_allclose(net(grid), values, rtol=0, atol=1e-7)
    assert np.ptp(values) > 0.05
    assert_range(rb.risk.bound(net, [-3], [3], tolerance=0.005), net(grid).min(), net(grid).max())
