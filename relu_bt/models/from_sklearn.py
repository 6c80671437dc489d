"""Layers from scikit-learn's multi-layer perceptrons and the scalers around them."""

from collections.abc import Callable
from typing import Any

from relu_bt.errors import InputError
from relu_bt.models.layers import Activation, Layer
from relu_bt.models.tracing import Trace, Traced, importing

ACTIVATIONS: dict[str, Activation] = {
    "identity": "identity",
    "relu": "relu",
    "tanh": "tanh",
    "logistic": "sigmoid",
}


def sklearn_layers(estimator: Any) -> list[Layer]:
    steps = _steps(estimator)
    for step in steps:
        _check(step)
    if not steps or _name(steps[-1]) not in PREDICTORS:
        raise InputError("The model must end in an MLPRegressor or an MLPClassifier.")
    trace = Trace((_n_inputs(estimator),))
    return trace.layers_for(_apply(estimator, trace.input))


def _name(step: Any) -> str:
    """In full unless the class is scikit-learn's own, as a subclass may predict anything."""
    kind = type(step)
    own = kind.__module__.startswith("sklearn.")
    return kind.__name__ if own else f"{kind.__module__}.{kind.__name__}"


def _steps(estimator: Any) -> list[Any]:
    if estimator is None or (isinstance(estimator, str) and estimator == "passthrough"):
        return []
    if _name(estimator) == "Pipeline":
        return [step for _, inner in estimator.steps for step in _steps(inner)]
    return [estimator]


def _n_inputs(estimator: Any) -> Any:
    first = _steps(estimator)[0]
    return _n_inputs(first.regressor_) if hasattr(first, "regressor_") else first.n_features_in_


def _check(step: Any) -> None:
    if _name(step) not in STEPS:
        raise InputError(
            f"Cannot import {_name(step)}. Supported, alone or in a Pipeline: {', '.join(STEPS)}."
        )
    if not any(name.endswith("_") for name in vars(step)):
        raise InputError(f"Cannot import {_name(step)}: it is not fitted.")


def _apply(estimator: Any, x: Traced) -> Traced:
    for step in _steps(estimator):
        _check(step)
        with importing(_name(step)):
            x = STEPS[_name(step)](step, x)
    return x


def _perceptron(mlp: Any, x: Traced) -> Traced:
    activations = [mlp.activation] * (len(mlp.coefs_) - 1) + [mlp.out_activation_]
    for weights, bias, activation in zip(mlp.coefs_, mlp.intercepts_, activations, strict=True):
        if activation not in ACTIVATIONS:
            raise InputError(f"its {activation} activation is not supported.")
        x = (x @ weights + bias).activated(ACTIVATIONS[activation])
    return x


def _standardised(x: Traced, centre: Any, scale: Any) -> Traced:
    x = x if centre is None else x - centre
    return x if scale is None else x / scale


def _standard(scaler: Any, x: Traced) -> Traced:
    return _standardised(x, scaler.mean_ if scaler.with_mean else None, scaler.scale_)


def _min_max(scaler: Any, x: Traced) -> Traced:
    scaled: Traced = x * scaler.scale_ + scaler.min_
    return scaled.clipped(*scaler.feature_range) if scaler.clip else scaled


def _max_abs(scaler: Any, x: Traced) -> Traced:
    x = _standardised(x, None, scaler.scale_)
    return x.clipped(-1.0, 1.0) if getattr(scaler, "clip", False) else x


def _scaled_target(model: Any, x: Traced) -> Traced:
    scaler = model.transformer_
    if _name(scaler) != "StandardScaler":
        raise InputError(f"its transformer must be a StandardScaler, not {_name(scaler)}.")
    y = _apply(model.regressor_, x)
    y = y * scaler.scale_ if scaler.with_std else y
    return y + scaler.mean_ if scaler.with_mean else y


PREDICTORS: dict[str, Callable[[Any, Traced], Traced]] = {
    "MLPRegressor": _perceptron,
    "MLPClassifier": _perceptron,
    "TransformedTargetRegressor": _scaled_target,
}
STEPS = PREDICTORS | {
    "StandardScaler": _standard,
    "RobustScaler": lambda scaler, x: _standardised(x, scaler.center_, scaler.scale_),
    "MinMaxScaler": _min_max,
    "MaxAbsScaler": _max_abs,
}
