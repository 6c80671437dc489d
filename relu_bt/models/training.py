"""Fitting a small network to the next bars' return or downside."""

import warnings
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from relu_bt import features as F
from relu_bt.errors import InputError, finite, needs_extra, unknown, whole
from relu_bt.features.evaluation import evaluate
from relu_bt.features.expression import Feature
from relu_bt.kernels.jit import Floats
from relu_bt.models.card import MOST_HORIZON, ModelCard, Score
from relu_bt.models.forecast import feature_list
from relu_bt.models.from_sklearn import sklearn_layers
from relu_bt.models.layers import MOST_WIDTH, Layer, check_size
from relu_bt.models.network import Network
from relu_bt.progress import progress
from relu_bt.times import bar_seconds, last_moment

LEAST_ROWS = 50
MOST_CELLS = 200_000_000  # bars times features
MOST_EPOCHS = 200
PATIENCE = 10  # epochs without a lower validation error
VALIDATION = 0.2  # the latest share of the training rows, which only decides when to stop
WEIGHT_DECAY = 1.0  # strong, as returns are mostly noise
NAIVE_WINDOW = 20


def standard_features(lags: int = 5, windows: Iterable[int] = (5, 20, 60)) -> list[Feature]:
    """The last `lags` returns, and the mean gain and the mean loss over each window."""
    r = F.returns(F.close)
    recent = [r.lag(bars) for bars in range(whole("lags", lags, 0, MOST_WIDTH))]
    return recent + [F.relu(side).mean(window) for window in windows for side in (r, -r)]


def train(
    bars: pd.DataFrame,
    features: Iterable[Feature] | None = None,
    *,
    target: str = "return",
    horizon: int = 1,
    layers: Iterable[int] = (32, 32),
    seed: int = 0,
    holdout: float = 0.25,
    until: Any = None,
) -> Network:
    """A network fitted to the earlier bars, whose `card` holds its score on the later ones.

    The last `holdout` share of the bars is held out, or else all bars after the date `until`.
    Nothing about the network depends on a held-out bar.
    """
    if not isinstance(bars, pd.DataFrame) or not isinstance(bars.index, pd.DatetimeIndex):
        raise InputError("bars must be a DataFrame with a DatetimeIndex, as rb.read_bars gives.")
    if not (bars.index.is_monotonic_increasing and bars.index.is_unique):
        raise InputError("The bars must be in order of time, oldest first, with no time twice.")
    inputs = feature_list(standard_features() if features is None else features)
    horizon = whole("horizon", horizon, 1, MOST_HORIZON)
    seed = whole("seed", seed, 0, 2**32 - 1)
    hidden = _hidden_layers(layers, len(inputs))
    if len(bars) * len(inputs) > MOST_CELLS:
        raise InputError(f"Training takes at most {MOST_CELLS:,} values: bars times features.")

    y, naive = _labels(bars, target, horizon)
    x = np.column_stack(evaluate(inputs, bars))
    usable = np.flatnonzero(np.isfinite(x).all(axis=1) & np.isfinite(y))
    n_training = _training_bars(bars.index, holdout, until)
    rows = usable[usable + horizon < n_training]
    if len(rows) < LEAST_ROWS + horizon:
        warmup = max(feature.warmup for feature in inputs)
        raise InputError(
            f"Training needs {warmup + LEAST_ROWS + 2 * horizon:,} bars without missing values "
            f"before the test bars. There are {n_training:,}, of which {len(rows):,} have every "
            "feature and a label."
        )
    last_seen, mean = rows[-1] + horizon, float(y[rows].mean())
    fitted = _fit(x[rows], y[rows], hidden, seed, gap=horizon)

    # The gap: no test label shares a price with a training label.
    later, score = usable[usable >= n_training], None
    if len(later):
        forecasts = Network.from_layers(fitted)(x[later])[:, 0]
        naive = {"training mean": np.full(len(y), mean)} | naive
        errors = {name: _rms(values[later] - y[later]) for name, values in naive.items()}
        start, end = bars.index[later[[0, -1]]]
        score = Score(start, end, len(later), _rms(forecasts - y[later]), errors)
    threshold = mean if target == "downside" else 0.0
    first, last = bars.index[[rows[0], last_seen]]
    seconds = bar_seconds(bars.index[:n_training], regular_only=True)
    card = ModelCard(inputs, target, horizon, threshold, first, last, hidden, seed, score, seconds)
    return Network.from_layers(fitted, card)


def _hidden_layers(layers: Iterable[int], n_inputs: int) -> tuple[int, ...]:
    listed = layers if isinstance(layers, Iterable) else [layers]
    hidden = tuple(whole("The width of a layer", width) for width in listed)
    widths = n_inputs, n_inputs, *hidden, 1  # the scaler is a layer
    check_size(len(widths) - 1, max(widths), sum(a * b for a, b in pairwise(widths)))
    return hidden


def _labels(bars: pd.DataFrame, target: str, horizon: int) -> tuple[Floats, dict[str, Floats]]:
    """What followed each bar, and a naive forecast of it, by name."""
    if target == "return":
        before = F.close.lag(horizon)
        past, naive = (F.close - before) / abs(before), {"no change": np.zeros(len(bars))}
    elif target == "downside":
        loss = F.relu(-F.returns(F.close))
        recent = loss.batch(bars).rolling(NAIVE_WINDOW, min_periods=1).mean().ffill()
        past, naive = loss.mean(horizon), {f"mean of the last {NAIVE_WINDOW}": recent.to_numpy()}
    else:
        raise unknown("target", target, ("return", "downside"))
    return past.batch(bars).shift(-horizon).to_numpy(), naive


def _training_bars(times: pd.DatetimeIndex, holdout: float, until: Any) -> int:
    if until is None:
        return len(times) - round(finite("holdout", holdout, 0, 0.9) * len(times))
    last = last_moment("until", until)
    if last.tz is None or times.tz is None:  # compare what the clocks show
        last, times = last.tz_localize(None), times.tz_localize(None)
    return int((times <= last).sum())


def _fit(x: Floats, y: Floats, hidden: tuple[int, ...], seed: int, gap: int) -> list[Layer]:
    """Adam, stopped on the latest rows. scikit-learn would stop on rows drawn at random, whose
    labels overlap those that it fits."""
    with needs_extra("model"):
        from sklearn.neural_network import MLPRegressor
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

    with np.errstate(over="ignore"):
        centre, spread, widest = y.mean(), y.std(), x.std(axis=0).max()
    if not np.isfinite(spread + widest):
        raise InputError("A feature or the target is too large to standardise.")
    if spread == 0:
        raise InputError("The target is the same on every training bar: there is nothing to learn.")
    scaler = StandardScaler()
    x, y = scaler.fit_transform(x), (y - centre) / spread
    split = len(y) - round(VALIDATION * (len(y) - gap))
    mlp = MLPRegressor(
        hidden_layer_sizes=hidden,
        alpha=WEIGHT_DECAY,
        batch_size=min(200, split - gap),
        random_state=np.random.RandomState(seed),  # a number would repeat one shuffle each epoch
    )
    best, least_error, best_epoch = mlp, np.inf, 0
    with progress("Training", MOST_EPOCHS) as advance:
        for epoch in range(MOST_EPOCHS):
            _one_epoch(mlp, x[: split - gap], y[: split - gap])
            if (error := _rms(mlp.predict(x[split:]) - y[split:])) < least_error:
                best, least_error, best_epoch = deepcopy(mlp), error, epoch
            if epoch - best_epoch == PATIENCE:
                break
            advance(1)
    for weights in best.coefs_:
        weights[abs(weights) < 1e-30] = 0.0  # decay ends in subnormal numbers, which are slow
    *layers, last = sklearn_layers(make_pipeline(scaler, best))
    return [*layers, replace(last, weights=last.weights * spread, bias=last.bias * spread + centre)]


def _one_epoch(mlp: Any, x: Floats, y: Floats) -> None:
    with warnings.catch_warnings():
        # scikit-learn turns Ctrl-C into this warning, and carries on.
        warnings.filterwarnings("error", "Training interrupted")
        try:
            mlp.partial_fit(x, y)
        except UserWarning as warning:
            raise warning.__context__ or warning from None


def _rms(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))
