"""A whole Indicator class as one feature of the bars."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from relu_bt import features as F
from relu_bt.errors import InputError, finite, unknown, whole
from relu_bt.features import Feature
from relu_bt.features.expression import as_feature
from relu_bt.features.graph import Column
from relu_bt.plugin.bars_feed import BarsFeed
from relu_bt.plugin.indicators.base import FeatureLines
from relu_bt.plugin.indicators.feature import FeatureIndicator
from relu_bt.plugin.line_graph import first_line, has_loop, lines_of, name_of, nodes_under
from relu_bt.plugin.translation.filling import alone
from relu_bt.plugin.translation.recipes import feature_of
from relu_bt.prices.samples import COLUMNS

TRIAL_BARS = 200  # after the warm-up
LONGEST_WARM_UP = 100_000  # bars, all of which backtrader runs for the trial


def translate(
    kind: Any, inputs: Sequence[Feature], line: str | int, params: Mapping[str, Any]
) -> Feature:
    """`F.from_backtrader`. The result is tried against backtrader on made-up bars."""
    if not (isinstance(kind, type) and issubclass(kind, bt.Indicator)):
        raise InputError(f"Expected an Indicator class such as bt.ind.RSI, not {kind!r}.")
    if not all(isinstance(each, Feature) for each in inputs):
        raise InputError(f"{kind.__name__} takes features as inputs, and parameters by name.")
    indicator: Any = kind
    names = list(indicator.lines.getlinealiases())
    if line not in (*names, *range(len(names))):
        raise unknown(f"line of {kind.__name__}:", line, names)
    for name in set(params).difference(indicator.params._getkeys()):
        raise unknown(f"{kind.__name__} parameter", name, indicator.params._getkeys())
    for name, default in indicator.params._getitems():
        if type(default) in (int, float) and not isinstance(params.get(name, True), bool):
            finite(name, params[name])
    if len(inputs) < indicator._mindatas > 1:
        raise InputError(f"{kind.__name__} takes {indicator._mindatas} features as inputs.")
    place = names.index(line) if isinstance(line, str) else int(line)

    def run(count: int, computed: bool) -> tuple[pd.DataFrame, Any]:
        bars = _trial_bars(count)
        cerebro = bt.Cerebro(stdstats=False)
        cerebro.adddata(BarsFeed(dataname=bars))
        hosts: list[Any] = []
        cerebro.addstrategy(_Host, recipe=(kind, inputs, params), hosts=hosts, computed=computed)
        # backtrader looks up the stack for an owner, and the caller may be a strategy.
        with ThreadPoolExecutor(1) as own_stack:
            running = own_stack.submit(cerebro.run)
        if params and isinstance(error := running.exception(), TypeError | ArithmeticError):
            given = ", ".join(f"{name}={value!r}" for name, value in params.items())
            raise InputError(f"{kind.__name__} fails with {given}: {error}.") from error
        running.result()
        return bars, hosts[0]

    _, host = run(2, computed=False)
    whole(f"The warm-up of {kind.__name__}", host.indicator._minperiod, 0, LONGEST_WARM_UP)
    feature = _Graph(host).feature(lines_of(host.indicator)[place])
    bars, host = run(host.indicator._minperiod + TRIAL_BARS, computed=True)
    expected = np.array(lines_of(host.indicator)[place].array)
    valid = ~np.isnan(expected)
    if not np.array_equal(feature.batch(bars).to_numpy()[valid], expected[valid]):
        raise InputError(f"{kind.__name__} as a feature differs from backtrader's values.")
    return feature


class _Host(bt.Strategy):  # type: ignore[misc]
    """An Indicator can be built only inside a strategy."""

    params = {"recipe": None, "hosts": None, "computed": True}

    def __init__(self) -> None:
        kind, inputs, params = self.p.recipe
        lines = [FeatureIndicator(self.data, feature=each) for each in inputs]
        self.indicator = kind(*lines, **params)
        self.p.hosts.append(self)
        if not self.p.computed:
            raise bt.errors.StrategySkipError


class _Graph:
    def __init__(self, host: Any) -> None:
        self._feed = host.data
        self._features = {id(getattr(host.data, name)): Feature(Column(name)) for name in COLUMNS}
        self._makers: dict[int, Any] = {}
        self._copies: dict[int, Any] = {}
        for node in nodes_under(host):
            for line in lines_of(node):
                if has_loop(node):
                    self._makers[id(line)] = node
                self._copies |= {id(bound): line for bound in line.bindings}

    def feature(self, line: Any) -> Feature:
        if id(line) not in self._features:
            self._features[id(line)] = self._translate(line)
        return self._features[id(line)]

    def _translate(self, line: Any) -> Feature:
        node = self._makers.get(id(line))
        if node is None:
            if id(line) not in self._copies:
                raise InputError("The indicator reads a line that is neither a price nor computed.")
            return self.feature(self._copies[id(line)])
        if isinstance(node, FeatureLines) and node.data is self._feed:
            return node.features()[list(map(id, lines_of(node))).index(id(line))]
        by_itself, _ = alone(node)
        if by_itself is None or line is not first_line(node):
            later = isinstance(node, bt.linebuffer._LineForward)
            why = "reads a later bar" if later else "has a loop of its own"
            raise InputError(f"{name_of(node)} {why}, so it cannot be a feature.")
        # backtrader can start a node later than its inputs start, and a seed depends on that.
        start = node._minperiod - 1 - by_itself.warmup
        feature = feature_of(node, lambda each: _from_bar(self.feature(each), start))
        if feature is None:
            raise InputError(f"{name_of(node)} is too large to be a feature.")
        return feature


def _from_bar(x: Feature, bar: int) -> Feature:
    return x if x.warmup >= bar else F.where(as_feature(1).lag(bar), x)


def _trial_bars(count: int) -> pd.DataFrame:
    """A random walk in cents, on which ties are common."""
    rng = np.random.default_rng(0)
    close, opens = 100 + np.abs(np.cumsum(rng.normal(0, 0.3, count))) + rng.random((2, count))
    high, low = np.maximum(opens, close) + 0.05, np.minimum(opens, close) - 0.05
    values = np.column_stack([opens, high, low, close, rng.integers(1, 1000, count)]).round(2)
    return pd.DataFrame(values, pd.date_range("2000", periods=count, freq="min"), COLUMNS)
