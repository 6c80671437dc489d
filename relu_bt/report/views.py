"""Which module shows which kind of result. Each has a `brief`, a `page` and a `document`."""

from importlib import import_module
from typing import Any

from relu_bt.errors import InputError

# By the name of the class, so that showing one kind does not load the others.
VIEWS = {
    "Assessment": "risk_view",
    "BacktestResult": "backtest_view",
    "Outlook": "outlook_view",
    "DataFrame": "sweep_view",
    "WalkForwardResult": "walk_forward_view",
}


def view_of(result: object) -> Any:
    kind = type(result).__name__
    if kind not in VIEWS:
        raise InputError(
            f"There is no report for a {kind}. For prices, equity or returns, "
            "pass the result of rb.risk.assess."
        )
    return import_module(f"{__package__}.{VIEWS[kind]}")
