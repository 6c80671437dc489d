"""Fitting a strategy's model anew to each window of a walk-forward test."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from relu_bt.errors import InputError
from relu_bt.models.network import Network
from relu_bt.models.training import train
from relu_bt.notes import note
from relu_bt.plugin import catalog
from relu_bt.plugin.model_strategy import ModelStrategy
from relu_bt.progress import progress
from relu_bt.sweeps.study import Study
from relu_bt.times import time_text

Refit: TypeAlias = Callable[[Any], Any]  # from a window's bars to the parameter `model`


def can_refit(study: Study, refit: Refit | None) -> bool:
    """With the user's function, or else if `train` can make each of the models."""
    if refit is None:
        usual = issubclass(study.kind, ModelStrategy)
        return all(usual if model is None else _has_recipe(model) for model in study.models)
    if not callable(refit):
        raise InputError(f"refit must be a function from bars to a model, not {refit!r}.")
    if "model" not in catalog.parameters(study.kind):
        raise InputError(f"refit gives the parameter model, which {study.name} does not have.")
    if "model" in study.grid.axes:
        raise InputError("refit gives the model, so model cannot also be in the grid.")
    return True


def refitted(studies: Sequence[Study], refit: Refit | None) -> list[Study]:
    """Each with models fitted to its own rows."""
    note(f"Training {len(studies)} times: on each window, and once with hindsight.")
    done = []
    with progress("Training", len(studies)) as advance:
        for study in studies:
            done.append(study.with_models(partial(_fitted, study, refit)))
            advance(1)
    return done


def _has_recipe(model: object) -> bool:
    with suppress(InputError):
        return isinstance(model, Network) and bool(model.card.recipe)
    return False


def _fitted(study: Study, refit: Refit | None, model: Any) -> Any:
    market = study.market
    # Copies, which the user's function may change as it likes.
    assets = {name: x.copy() for name, x in market.rows(study.first, study.stop).bars.items()}
    bars = assets if len(market.bars) > 1 else next(iter(assets.values()))
    if refit is None:
        recipe = {} if model is None else model.card.recipe
        fitted = train(bars, holdout=0, inputs=market.inputs, **recipe)
    elif (fitted := refit(bars)) is None:
        raise InputError("refit must return the model.")
    if not isinstance(fitted, Network):
        return fitted
    if (seen := fitted.card.trained_until) and market.first_after(seen) > study.stop:
        raise InputError(
            f"refit gave a model trained until {time_text(seen)}, for bars that end on "
            f"{time_text(market.times[study.stop - 1])}. It must learn from those bars alone."
        )
    # The windows keep the model from later bars. Its own guard would bar it from choosing here.
    return Network.from_graph(fitted.graph, replace(fitted.card, trained_until=None))
