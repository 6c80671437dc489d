import json

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper

import relu_bt as rb
from relu_bt import features as F
from tests.models.graphs import write_graph

BARS = rb.sample("nasdaq").iloc[:300]
R = F.returns(F.close)
CLOSE = BARS["close"].iloc[-1]
# The first class wins below a return of -1%, the last above 2%, and the second in between.
LOGITS = {"w": [[-100.0, 0.0, 50.0]], "b": [-1.0, 0.0, -1.0]}


@pytest.fixture(params=["Identity", "Softmax", "LogSoftmax", "ArgMax"])
def path(request, tmp_path):
    last = (request.param, ["logits"], "y", {} if request.param == "Identity" else {"axis": 1})
    return write_graph(tmp_path, 1, LOGITS, ("Gemm", ["x", "w", "b"], "logits"), last)


def test_the_prices_at_which_the_class_changes(path, tmp_path):
    net = rb.Network.load(path).with_features([R], trained_until=None, classes=[-1, 0, 1])
    net.save(tmp_path / "own.onnx")
    net = rb.Network.load(tmp_path / "own.onnx")
    changes = {0: [0.99], 1: [0.99, 1.02], 2: [1.02]}
    for label, factors in changes.items():
        flips = rb.risk.flip_prices(net.margin(label), BARS, 0.05)
        for (low, high), factor in zip(flips, factors, strict=True):
            assert low <= CLOSE * factor <= high <= low * (1 + 1e-6)
    assert net.forecast == net.margin(2)
    positions = rb.backtest("model", BARS, model=net).next_bar.positions
    assert list(positions.least_weight) == list(positions.most_weight) == [-1, 0, 1]
    np.testing.assert_allclose(positions.high[:2], [0.99 * CLOSE, 1.02 * CLOSE], rtol=1e-6)
    for move, weights in (0.009, (0, 0)), (0.015, (-1, 0)), (0.03, (-1, 1)):
        bound = rb.risk.bound_prices(net.weight, BARS, move)
        assert (bound.lower, bound.upper) == pytest.approx(weights, abs=1e-9)


def test_the_strategy_holds_the_position_of_the_class(path):
    net = rb.Network.load(path).with_features(
        [R], trained_until=None, classes={2: "long", 0: "flat", 1: "hold"}
    )
    r = BARS["close"].pct_change()
    weight = pd.Series(np.select([r < -0.01, r > 0.02], [0, 1], np.nan)).ffill().fillna(0)
    changes = BARS.index[1:][weight.diff().fillna(0)[:-1] != 0]
    assert len(changes) > 20
    for engine in "compiled", "cerebro":
        assert list(rb.backtest("model", BARS, model=net, engine=engine).fills.time) == [*changes]
    with pytest.raises(rb.InputError, match="classes must be long or flat"):
        rb.backtest("certified", BARS, model=net)
    with pytest.raises(rb.InputError, match="takes no threshold"):
        rb.backtest("model", BARS, model=net, threshold=0.1)


def test_a_tie_goes_to_the_first_class_as_in_numpy():
    rows = np.random.default_rng(0).integers(0, 3, (200, 4)).astype(float)
    features = [F.open, F.high, F.low, F.close]
    net = rb.Network([np.eye(4)], [np.zeros(4)])
    choice = net.with_features(features, trained_until=None, classes=range(4)).choice
    bars = pd.DataFrame(rows, columns=["open", "high", "low", "close"])
    np.testing.assert_array_equal(choice.batch(bars), rows.argmax(axis=1))


@pytest.mark.parametrize(("last", "level"), [("Sigmoid", 0.5), ("Identity", 0.0)])
def test_one_output_speaks_for_the_second_of_two_classes(last, level, tmp_path):
    net = rb.Network.load(write_graph(tmp_path, 1, {}, (last, ["x"], "y")))
    assert net.with_features([R], trained_until=None).card.threshold == level
    own = net.with_features([F.close], trained_until=None, classes=["short", "long"])
    assert list(own.weight.batch(pd.Series([-0.1, 0.1]))) == [-1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "3 outputs. Pick one|picks a class"),
        ({"classes": [0, 1]}, "has 3 classes, not 2"),
        ({"classes": "long"}, "must be a list"),
        ({"classes": ["sell", "flat", "long"]}, "Unknown position 'sell'"),
        ({"classes": {"a": 0, "b": 0, "c": 1}}, "classes are 0, 1, 2, not a, b, c"),
        ({"classes": [1, 1, 1]}, "decide nothing"),
        ({"classes": [0, 0, 1], "threshold": 0.6}, "greatest logit decides"),
    ],
)
def test_bad_classes_are_named(options, message, path):
    with pytest.raises(rb.InputError, match=message):
        rb.Network.load(path).with_features([R], trained_until=None, **options)


def test_the_import_command_writes_a_new_file_that_trades(cli, tmp_path):
    theirs = write_graph(tmp_path, 1, LOGITS, ("Gemm", ["x", "w", "b"], "y"))
    content, ours, features = theirs.read_bytes(), tmp_path / "ours.onnx", tmp_path / "features.py"
    features.write_text(
        "from relu_bt import features as F\nprint('noise')\nfeatures = [F.returns(F.close)]"
    )
    command = ["import", theirs, "--features", features, "--trained-until", "2017"]
    command += ["--timeframe", "1d", "--classes"]
    card = json.loads(cli(*command, "2=long,0=-50%,1=hold", "--out", ours, "--json").out)
    assert card["classes"] == [["0", -0.5], ["1", None], ["2", 1]]
    assert "0: 0%, 1: 0%, 2: 100%" in cli(*command, "flat,0,long", "--out", ours).out
    fills = json.loads(cli("backtest", "sample:nasdaq", "--model", ours, "--json").out)["fills"]
    assert fills[0]["time"].startswith("2018")

    assert "must be a new file" in cli(*command, "0,0,1", "--out", theirs).err
    assert "each label once" in cli(*command, "0,1=0,1", "--out", ours).err
    features.write_text("inputs = []")
    assert "must define features" in cli(*command, "0,0,1", "--out", ours).err
    with pytest.raises(rb.InputError, match="Choose another name"):
        rb.Network.load(theirs).save(theirs)
    assert theirs.read_bytes() == content


def linear_classifier(path, coefficients, intercepts):
    """As any converter may write it, and the chance of its second class by onnxruntime."""
    runtime, ml, describe = (
        pytest.importorskip("onnxruntime"),
        "ai.onnx.ml",
        helper.make_tensor_value_info,
    )
    terms = {"coefficients": coefficients, "intercepts": intercepts, "classlabels_ints": [0, 1]}
    nodes = [
        helper.make_node(
            "LinearClassifier", ["x"], ["label", "q"], domain=ml, post_transform="LOGISTIC", **terms
        ),
        helper.make_node("Normalizer", ["q"], ["p"], domain=ml, norm="L1"),
    ]
    outputs = [
        describe("label", TensorProto.INT64, [None]),
        describe("p", TensorProto.FLOAT, [None, 2]),
    ]
    graph = helper.make_graph(
        nodes, "classifier", [describe("x", TensorProto.FLOAT, [None, 1])], outputs
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(ml, 1)]
    path.write_bytes(
        helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
    )
    return runtime.InferenceSession(path).run(None, {"x": np.float32([[1], [-3]])})[1][:, 1]


def test_a_classifier_imports_whoever_wrote_it_unless_it_would_be_a_constant(tmp_path):
    chances = linear_classifier(path := tmp_path / "theirs.onnx", [-0.5, 0.5], [-0.1, 0.1])
    np.testing.assert_allclose(rb.Network.load(path)([[1], [-3]]).ravel(), chances, rtol=1e-6)
    linear_classifier(path, [0.5], [0.1])
    with pytest.raises(rb.InputError, match="one score"):
        rb.Network.load(path)
