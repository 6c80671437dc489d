"""What a live run trades by, and the bars that it has behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from relu_bt.errors import InputError, by_name
from relu_bt.features.derived import Of, Resampled, derived_under
from relu_bt.features.other_data import USUAL_COLUMNS, input_columns
from relu_bt.features.schedule import period_seconds
from relu_bt.plugin import catalog
from relu_bt.plugin.script import Script
from relu_bt.plugin.setup import account_and_script
from relu_bt.plugin.strategy import SignalStrategy
from relu_bt.prices.market import Market
from relu_bt.proofs.moves import RECENT_BARS
from relu_bt.times import seconds_of
from relu_bt.trading.account import Account
from relu_bt.trading.rules import Rules

SETTLING = 10  # warm-ups, after which an average has all but forgotten where it began
LONGEST_SETTLING = 5_000  # bars
LONGEST = {"M": "31d", "Y": "13M"}  # of the periods whose length varies


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    kind: Any
    params: dict[str, Any]
    rules: Rules | None  # None for a plain strategy
    account: Account
    script: Script

    @classmethod
    def of(
        cls, strategy: str | type, params: Mapping[str, Any] | None = None, **terms: Any
    ) -> Self:
        """`terms` are the options of `backtest` that describe the account."""
        kind, params = catalog.find_strategy(strategy), by_name("params", params)
        catalog.check_params(kind, params)
        rules = kind.rules(**params) if issubclass(kind, SignalStrategy) else None
        name = catalog.name_of(strategy)
        account, script = account_and_script(name, kind, terms)
        if script.resample or (not rules and (account.has_rates or account.leverage != 1)):
            raise InputError(f"{name} runs live without interest, leverage and resampled feeds.")
        return cls(name, kind, params, rules, account, script)

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters and terms that a journal keeps. Other text may be a path, or a secret."""
        terms = {field.name: getattr(self.account, field.name) for field in fields(Account)}
        given = terms | self.script.in_words() | catalog.parameters(self.kind) | self.params
        kept = ("rebalance", "fill", "after", *self.script.in_words())
        return {
            name: value if isinstance(value, int | float | None) else str(value)
            for name, value in given.items()
            if isinstance(value, int | float) or name in kept
        }

    @cached_property
    def inputs(self) -> dict[str, set[str]]:
        return input_columns(self.rules.features) if self.rules else {}

    @cached_property
    def further_columns(self) -> list[str]:
        return sorted(self.rules.columns - USUAL_COLUMNS) if self.rules else []

    def bars_to_fetch(self, timeframe: str) -> int:
        """For the warm-up, the usual move, and what remembers all its bars."""
        if not self.rules:
            return 4 * RECENT_BARS
        needed = self.rules.bars_needed
        for op in derived_under(self.rules.features):
            if isinstance(op, Of | Resampled):
                period = op.period if isinstance(op, Resampled) else timeframe
                seconds = period_seconds(LONGEST.get(period, period))
                needed += (op.feature.warmup + 2) * -(-seconds // seconds_of(timeframe))
        return max(RECENT_BARS + 1, needed + min((SETTLING - 1) * needed, LONGEST_SETTLING))


@dataclass(frozen=True, eq=False)
class Past(Market):
    """A market that goes on: a symbol that lacks its last bars is late, unless it has `ended`."""

    ended: frozenset[str] = frozenset()

    @cached_property
    def delisted(self) -> NDArray[np.bool_]:
        return np.array([name in self.ended for name in self.bars])
