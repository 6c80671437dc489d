import json
import math
import random
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import helper

import relu_bt as rb
from relu_bt import features as F
from relu_bt.features import storage
from relu_bt.models import model_file
from tests.models.graphs import write_graph
from tests.models.runtime import onnxruntime

VERSION_1 = Path(__file__).with_name("version-1.onnx")
VERSION_2 = Path(__file__).with_name("version-2.onnx")
BARS = rb.sample("nasdaq").iloc[:400]
R = F.returns(F.close)


def edited(path, edit):
    """The version 1 file after `edit(card)`, with a checksum that matches."""
    model = onnx.load(VERSION_1)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    card = json.loads(metadata[model_file.CARD_KEY])
    edit(card)
    metadata[model_file.CARD_KEY] = json.dumps(card)
    metadata[model_file.CHECKSUM_KEY] = model_file._checksum(model, metadata)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def test_a_version_1_file_still_opens():
    """Never regenerate the file: users have ones like it. The values are onnxruntime's."""
    net = rb.Network.load(VERSION_1)
    card = net.card
    assert (card.target, card.horizon, card.layers, card.seed) == ("downside", 2, (3,), 7)
    assert (card.trained_until, card.score.bars) == (pd.Timestamp("2000-03-10"), 98)
    assert card.bar_seconds == 86_400
    expected = [0.02338336056525939, 0.010953008864369155, 0.01078315227451739]
    np.testing.assert_allclose(net.forecast.batch(BARS)[-3:], expected, rtol=1e-12)


def test_a_version_2_file_still_opens():
    """Never regenerate it either: a convolution, a GRU and a softmax. The values are PyTorch's."""
    net = rb.Network.load(VERSION_2)
    assert net.card.classes == (("0", -1), ("1", None), ("2", 0.5))
    first = [0.20807933775692364, 0.2052890373187021, 0.20868908616661785]
    margin = [1.0104686305575634, 1.024014772446269, 1.0074905217627004]
    np.testing.assert_allclose(net.on(net.card.features, 0).batch(BARS)[-3:], first, rtol=1e-12)
    np.testing.assert_allclose(net.forecast.batch(BARS)[-3:], margin, rtol=1e-12)


def test_a_saved_model_is_valid_onnx_and_comes_back_the_same(tmp_path):
    net, path = rb.Network.load(VERSION_1), tmp_path / "model.onnx"
    net.save(path)
    onnx.checker.check_model(path, full_check=True)
    again = rb.Network.load(path)
    assert (again.card, again.forecast) == (net.card, net.forecast)
    rows = np.random.default_rng(0).normal(size=(20, 6))
    (outputs,) = onnxruntime.InferenceSession(path).run(None, {"features": rows})
    np.testing.assert_allclose(outputs, net(rows), rtol=1e-12)


def test_features_are_stored_as_strict_json():
    features = [*rb.Network.load(VERSION_1).card.features, (-F.volume).hold(), R + R]
    text = json.dumps(storage.to_data(features), allow_nan=False)
    assert storage.from_data(json.loads(text)) == features


def test_a_foreign_model_gets_features_and_is_saved(tmp_path):
    weights = {"w": [[1.0, 2.0], [3.0, 4.0]]}
    foreign = rb.Network.load(write_graph(tmp_path, 2, weights, ("MatMul", ["x", "w"], "y")))
    with pytest.raises(
        rb.InputError, match=r"no feature definitions.*relu-bt import.*with_features"
    ):
        foreign.forecast  # noqa: B018
    own = foreign.with_features([R, R.lag(1)], trained_until="2015-06-30", output=1)
    own.save(tmp_path / "own.onnx")
    loaded = rb.Network.load(tmp_path / "own.onnx")
    assert loaded.card.trained_until == pd.Timestamp("2015-06-30 23:59:59")
    np.testing.assert_allclose(loaded.forecast.batch(BARS), (2 * R + 4 * R.lag(1)).batch(BARS))
    with pytest.raises(rb.InputError, match="not made by relu-bt train"):
        loaded.card.recipe  # noqa: B018


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trained_until": "soon"}, "must be a date"),
        ({"trained_until": ""}, "must be a date"),
        ({"trained_until": "01/02/2015"}, "must be a date"),
        ({"trained_until": 2015}, "must be a date"),
        ({"trained_until": None, "target": "price"}, "Unknown target"),
        ({"trained_until": None, "target": "downside"}, "needs a threshold"),
        ({"trained_until": None, "target": "probability", "threshold": 55}, "55% is 0.55"),
    ],
)
def test_a_bad_description_is_refused(options, message):
    with pytest.raises(rb.InputError, match=message):
        rb.Network([[[1]]], [[0]]).with_features([R], **options)


def test_a_feature_that_cannot_be_stored_leaves_the_old_file(tmp_path):
    net, path = rb.Network([[[1]]], [[0]]), tmp_path / "model.onnx"
    path.write_text("old")
    with pytest.raises(rb.InputError, match="'network' cannot be stored"):
        net.with_features([net.on([R])], trained_until=None).save(path)
    assert path.read_text() == "old"


def test_files_that_are_not_models(tmp_path, monkeypatch):
    for content in (b"", b"date,close\n2020-01-01,1\n", b"\x80\x04\x95pickle"):
        (tmp_path / "other").write_bytes(content)
        with pytest.raises(rb.InputError, match="not an ONNX file"):
            rb.Network.load(tmp_path / "other")
    for path in (tmp_path / "absent.onnx", tmp_path):
        with pytest.raises(rb.InputError, match="Cannot read the model"):
            rb.Network.load(path)
    monkeypatch.setattr(model_file, "MOST_BYTES", 100)
    with pytest.raises(rb.InputError, match="too large"):
        rb.Network.load(VERSION_1)


def test_a_later_format_asks_for_a_later_release(tmp_path):
    model = onnx.load(VERSION_1)
    helper.set_model_props(model, {model_file.VERSION_KEY: "3"})
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(rb.InputError, match=r"format '3'.*newer relu-bt"):
        rb.Network.load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda card: card["features"]["outputs"].pop(), "takes 6 features, not 5"),
        (lambda card: card["features"]["steps"][1].update(operation="eval"), "operation 'eval'"),
        (lambda card: card["features"]["steps"][1].update(inputs=[-1]), "at least 0"),
        (lambda card: card.update(trained_until="never"), "must be a date"),
    ],
)
def test_a_wrong_card_is_named(edit, message, tmp_path):
    with pytest.raises(rb.InputError, match=message):
        rb.Network.load(edited(tmp_path / "model.onnx", edit))


def test_stored_windows_cannot_ask_for_unbounded_memory():
    with pytest.raises(rb.InputError, match="remember at most"):
        storage.to_data([R.lag(9_000_000), R.lag(9_000_001)])


@pytest.mark.parametrize("place", ["inside", "parent", "absolute", "link"])
def test_external_weights_come_only_from_the_models_folder(place, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for each in (tmp_path, folder):
        (each / "weights").write_bytes(np.float64(3).tobytes())
    (folder / "link").symlink_to(tmp_path / "weights")
    path = write_graph(folder, 1, {"w": [[0.0]]}, ("MatMul", ["x", "w"], "y"))
    model = onnx.load(path)
    where = {"inside": "weights", "parent": "../weights", "absolute": str(tmp_path / "weights")}
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], where.get(place, place))
    model.graph.initializer[0].ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
    if place == "inside":
        assert rb.Network.load(path)([2]) == [6]
    else:
        with pytest.raises(rb.InputError, match="Cannot import the model's weights"):
            rb.Network.load(path)


def test_a_small_file_cannot_grow_without_limit(tmp_path):
    doubling = [("Concat", [f"c{i}"] * 2, f"c{i + 1}", {"axis": 0}) for i in range(60)]
    path = write_graph(tmp_path, 1, {"c0": [1.0]}, *doubling, ("Add", ["x", "c60"], "y"))
    with pytest.raises(rb.InputError, match="too large"):
        rb.Network.load(path)


def test_weights_that_are_not_finite_are_refused(tmp_path):
    path = write_graph(tmp_path, 1, {"w": [[math.nan]]}, ("MatMul", ["x", "w"], "y"))
    with pytest.raises(rb.InputError, match=r"MatMul.*must be finite"):
        rb.Network.load(path)


def damaged_copies(content, path, count=300):
    """The networks that still load. Any error but InputError fails the test."""
    rng = random.Random(0)
    for _ in range(count):
        damaged, at = bytearray(content), rng.randrange(len(content))
        match rng.randrange(4):
            case 0:
                del damaged[at:]
            case 1:
                damaged[at] = rng.randrange(256)
            case _:
                damaged[at] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        try:
            yield rb.Network.load(path)
        except rb.InputError:
            continue


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2])
def test_a_damaged_file_of_ours_is_refused_or_is_still_the_same_model(path, tmp_path):
    original = rb.Network.load(path)
    survivors = list(damaged_copies(path.read_bytes(), tmp_path / "model.onnx"))
    assert 0 < len(survivors) < 30
    assert {(net.fingerprint, repr(net.card)) for net in survivors} == {
        (original.fingerprint, repr(original.card))
    }


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2])
def test_a_damaged_foreign_file_is_refused_or_is_a_network(path, tmp_path):
    model = onnx.load(path)
    model.ClearField("metadata_props")
    model.producer_name = "other"
    survivors = list(damaged_copies(model.SerializeToString(), tmp_path / "model.onnx"))
    assert 0 < len(survivors) < 300
    for net in survivors:
        assert net(np.zeros(net.n_inputs)).shape == (net.n_outputs,)


def test_a_card_with_any_value_anywhere_is_refused_or_works(tmp_path):
    rng, worked = random.Random(0), 0
    odd = [
        None,
        True,
        -1,
        0,
        2,
        2.0,
        2.5,
        10**400,
        math.nan,
        math.inf,
        "",
        "sum",
        "1:2",
        [],
        [0],
        {},
    ]

    def spoil(holder):
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.9:
            spoil(holder[key])
        else:
            holder[key] = rng.choice(odd)

    for edit in [spoil, lambda card: spoil(card["features"]["steps"])] * 300:
        try:
            net = rb.Network.load(edited(tmp_path / "model.onnx", edit))
            assert len(net.forecast.batch(BARS)) == len(BARS)
            assert "Forecasts" in repr(net)
            worked += 1
        except rb.InputError:
            continue
    assert 0 < worked < 300


@pytest.mark.parametrize(("signed", "message"), [(False, "checksum"), (True, "does not fit")])
def test_an_edited_layout_is_refused(signed, message, tmp_path):
    rb.Network([[[1, 2]]], [[0]]).save(path := tmp_path / "model.onnx")
    model = onnx.load(path)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    metadata[model_file.LAYOUT_KEY] = metadata[model_file.LAYOUT_KEY].replace("[2]", "[3]")
    if signed:
        metadata[model_file.CHECKSUM_KEY] = model_file._checksum(model, metadata)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    with pytest.raises(rb.InputError, match=message):
        rb.Network.load(path)
