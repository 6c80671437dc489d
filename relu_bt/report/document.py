"""A result as strict JSON: what is undefined or infinite is null, and `reasons` says why."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.report.views import view_of
from relu_bt.risk.figures import Metrics

FORMAT = 1


def to_json(result: object) -> str:
    """A view's document may hold `Metrics`, frames, arrays and dataclasses."""
    document = {"format": FORMAT, "version": version("relu-bt"), **view_of(result).document(result)}
    return json.dumps(_strict(document), indent=2, allow_nan=False)


def _strict(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | int):
        return value
    if value is None or value is pd.NaT or value is pd.NA:
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, pd.DataFrame):
        return _strict(value.to_dict("records"))
    if isinstance(value, list | tuple | np.ndarray | pd.Series):
        return [_strict(item) for item in value]
    if is_dataclass(value):
        return _strict({field.name: getattr(value, field.name) for field in fields(value)})
    if isinstance(value, Mapping):
        return {str(key): _strict(item) for key, item in _with_reasons(value).items()}
    return str(value)


def _with_reasons(parent: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """The reasons of each `Metrics` go beside it, so that it holds nothing but figures."""
    reasons = {
        key: {
            name: f"{figures.written(name)}: {why}" if math.isinf(figures[name]) else why
            for name, why in figures.reasons.items()
        }
        for key, figures in parent.items()
        if isinstance(figures, Metrics)
    }
    return {**parent, "reasons": reasons | parent.get("reasons", {})} if reasons else parent
