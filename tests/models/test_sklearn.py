"""scikit-learn models, imported directly and through skl2onnx, against their own predictions."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

import relu_bt as rb

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal([1, -2, 30], [1, 0.1, 5], size=(80, 3))
Y = X[:, 0] - abs(X[:, 1])
UNSEEN = RNG.normal([1, -2, 30], [3, 0.3, 15], size=(50, 3))


def mlp(kind=MLPRegressor, **options):
    return kind(**{"hidden_layer_sizes": (6, 5), "max_iter": 5, "random_state": 0} | options)


MODELS = {
    "alone": (mlp(), Y),
    "two outputs": (mlp(), X[:, :2]),
    "tanh": (make_pipeline(StandardScaler(), mlp(activation="tanh")), Y),
    "classifier": (make_pipeline(StandardScaler(), mlp(MLPClassifier)), Y > -1),
    "named classes": (
        make_pipeline(RobustScaler(), mlp(MLPClassifier)),
        np.where(Y > -1, "up", "down"),
    ),
    "scalers": (make_pipeline(StandardScaler(), MinMaxScaler(), MaxAbsScaler(), mlp()), Y),
    "clipping": (make_pipeline(MinMaxScaler((-1, 2), clip=True), mlp()), Y),
    "half scalers": (
        make_pipeline(
            StandardScaler(with_mean=False),
            make_pipeline(StandardScaler(with_std=False), RobustScaler(with_centering=False)),
            mlp(),
        ),
        Y,
    ),
}


def predictions(model):
    classifier = hasattr(model, "predict_proba")
    values = model.predict_proba(UNSEEN)[:, 1] if classifier else model.predict(UNSEEN)
    assert np.ptp(values) > 1e-3
    return values.reshape(len(UNSEEN), -1)


def exported(model, folder, dtype=np.float32, **options):
    path = folder / "model.onnx"
    path.write_bytes(to_onnx(model, X[:1].astype(dtype), **options).SerializeToString())
    return rb.Network.load(path)


@pytest.mark.parametrize("name", MODELS)
def test_imports_agree_with_the_model(name, tmp_path):
    model, y = MODELS[name]
    expected = predictions(model.fit(X, y))
    np.testing.assert_allclose(rb.Network.from_sklearn(model)(UNSEEN), expected, atol=1e-12)
    np.testing.assert_allclose(exported(model, tmp_path, np.float64)(UNSEEN), expected, atol=1e-7)
    np.testing.assert_allclose(exported(model, tmp_path)(UNSEEN), expected, atol=1e-5)


def test_a_classifier_exported_without_zipmap(tmp_path):
    model = make_pipeline(StandardScaler(), mlp(MLPClassifier)).fit(X, Y > -1)
    net = exported(model, tmp_path, options={"zipmap": False})
    np.testing.assert_allclose(net(UNSEEN), predictions(model), atol=1e-5)


def test_a_scaled_target_and_a_passthrough():
    inner = make_pipeline("passthrough", MaxAbsScaler(), mlp())
    model = TransformedTargetRegressor(inner, transformer=StandardScaler()).fit(X, Y)
    np.testing.assert_allclose(rb.Network.from_sklearn(model)(UNSEEN), predictions(model))


def test_the_stored_numbers_are_kept_as_they_are():
    model = make_pipeline(StandardScaler(), mlp()).fit(X, Y)
    scaler, *dense = rb.Network.from_sklearn(model).layers
    assert np.array_equal(scaler.bias, -model[0].mean_)
    assert np.array_equal(scaler.divisor, model[0].scale_)
    for layer, weights, bias in zip(dense, model[1].coefs_, model[1].intercepts_, strict=True):
        assert np.array_equal(layer.weights, weights.T)
        assert np.array_equal(layer.bias, bias)


class Doubled(MLPRegressor):
    def predict(self, x):
        return 2 * super().predict(x)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (make_pipeline(PCA(2), mlp()), Y, "Cannot import PCA"),
        (RandomForestRegressor(2), Y, "Cannot import RandomForestRegressor"),
        (mlp(MLPClassifier), np.arange(80) % 3, "softmax"),
        (mlp(Doubled), Y, "Doubled"),
        (StandardScaler(), Y, "must end in an MLP"),
        (mlp(), None, "not fitted"),
    ],
)
def test_anything_else_is_refused_by_name(model, y, message):
    with pytest.raises(rb.InputError, match=message):
        rb.Network.from_sklearn(model if y is None else model.fit(X, y))


@pytest.mark.parametrize(
    ("model", "name"), [(mlp(MLPClassifier), "Softmax"), (RandomForestRegressor(2), "TreeEnsemble")]
)
def test_an_unknown_onnx_operator_is_refused_by_name(model, name, tmp_path):
    with pytest.raises(rb.InputError, match=f"operator '{name}"):
        exported(model.fit(X, np.arange(80) % 3), tmp_path)
