"""Seeded set-ups: a market, a strategy and an account, each drawn without regard to the others."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import relu_bt as rb
from tests.crossing import strategies
from tests.crossing.dice import Dice
from tests.crossing.markets import random_prices


@dataclass(frozen=True)
class Crossing:
    seed: int
    parts: tuple  # in words
    strategy: type
    assets: dict[str, pd.DataFrame]
    options: dict

    @property
    def is_plain(self):
        return not issubclass(self.strategy, rb.SignalStrategy)

    def call(self, function, *arguments, **more):
        return function(self.strategy, self.assets, *arguments, **(self.options | more))

    def backtest(self, **more):
        return self.call(rb.backtest, **({} if self.is_plain else {"engine": "compiled"}) | more)

    def without(self, *names):
        return replace(self, options={x: y for x, y in self.options.items() if x not in names})

    def on(self, assets, **options):
        return replace(self, assets=assets, options=self.options | options)

    def __repr__(self):
        options = {x: y if np.isscalar(y) else "..." for x, y in self.options.items()}
        zones = [str(bars.index.tz) for bars in self.assets.values()]
        return f"seed {self.seed}: {self.parts} in {zones}, with {options}"


def crossing(seed):
    prices, dice = random_prices(Dice(seed, 0)), Dice(seed, 1)
    options = _account(Dice(seed, 2), prices)
    signal = dice.pick(*strategies.SIGNALS)
    if dice.chance(0.2):
        parts = dice.sometimes(0.6, signal), dice.pick("market", "limit", "bracket")
        options.pop("leverage", None)
        options |= _given(resample=dice.sometimes(0.15, "1M"))
        if dice.chance(0.2):
            parts, options["sizer"] = (parts[0], "sized"), ("PercentSizer", {"percents": 20})
        strategy = strategies.plain_strategy(*parts)
    else:
        rule = dice.pick(*strategies.WEIGHTS, *strategies.ALLOCATIONS, *strategies.ENTRIES)
        parts = signal, rule, dice.sometimes(0.45, *strategies.STOPS)
        strategy = strategies.signal_strategy(*parts, options.get("leverage", 1))
        options |= _trading(dice, prices, rule in strategies.ALLOCATIONS)
    if "input" in str(parts):
        options["inputs"] = {"vix": prices.vix}
    return Crossing(seed, (prices.calendar, *parts), strategy, prices.assets, options)


def _account(dice, prices):
    months = pd.date_range("2018-12-01", "2021-09-01", freq="MS")
    rates = pd.Series(dice.rng.uniform(0, 0.3, len(months)), months)
    return _given(
        cash=dice.pick(1e5, 1e7),
        commission=dice.sometimes(0.5, 0.0, 0.004),
        slippage=dice.sometimes(0.3, 0.001, 0.005),
        order_fee=dice.sometimes(0.2, 5.0),
        unit_fee=dice.sometimes(0.15, 0.002),
        leverage=dice.sometimes(0.25, 2.0, 6.0),
        cash_rate=dice.sometimes(0.25, 0.2, -0.05, rates),
        borrow_rate=dice.sometimes(0.2, 0.3, rates),
        short_rate=dice.sometimes(0.1, 0.1),
        fill=dice.sometimes(0.25, "close"),
        start=dice.sometimes(0.2, prices.times[2].isoformat(), prices.times[40].isoformat()),
        end=dice.sometimes(0.2, str(prices.times[dice.between(95, 125)].date())),
        benchmark=dice.sometimes(0.2, prices.index),
        annual_target=dice.sometimes(0.2, 0.05, rates),
    )


def _trading(dice, prices, allocates):
    shares = dict(zip(prices.assets, (0.4, 0.3, 0.2, 0.1), strict=False))
    return _given(
        lot=dice.sometimes(0.2, 1.0, 0.1),
        band=dice.sometimes(0.25, 0.1, 0.5),
        rebalance=dice.sometimes(0.3, "D", "W", "M"),
        shares=dice.sometimes(0.2 * (not allocates), shares),
        after=dice.sometimes(0.1, prices.times[30].isoformat()),
    )


def _given(**options):
    return {name: value for name, value in options.items() if value is not None}
