"""SignalStrategy: a strategy written as features, which can be run, swept and bounded."""

import inspect
import math
from difflib import get_close_matches
from functools import cache
from typing import Any

import numpy as np

from relu_bt import features as F
from relu_bt.errors import InputError, finite, unknown
from relu_bt.features import Feature
from relu_bt.features.expression import as_feature
from relu_bt.models.eligibility import eligibility
from relu_bt.plugin.broker import AccountBroker
from relu_bt.plugin.desk import Desk, MarketDesk
from relu_bt.plugin.fast.hooks import HookedStrategy
from relu_bt.plugin.feed_desk import FeedDesk
from relu_bt.plugin.indicators.base import FeatureLines
from relu_bt.plugin.indicators.feature import FeatureIndicator
from relu_bt.plugin.timeframes import timestamps
from relu_bt.plugin.user_code import mentioned, named_methods, names_in
from relu_bt.prices.market import as_time
from relu_bt.times import bar_seconds, require_bar_length
from relu_bt.trading.rules import PERIODS, Rules, Stops, from_entries
from relu_bt.trading.tables import values_on, wishes_of

ORDERS = {"buy", "sell", "buy_bracket", "sell_bracket"}
ORDERS |= {f"order_target_{kind}" for kind in ("size", "value", "percent")}
SIDES = ("entry", "exit", "short_entry", "short_exit")
SMALLEST_LOT = 1e-30
HOOKS = (*SIDES, "weight", "allocation")


class Decisions(FeatureLines):
    """A strategy's signal and target weight on one feed: computed here, or else `given`."""

    lines = ("signal", "weight")
    params = {"signal": F.missing, "weight": F.missing, "given": None}
    plotlines = {"weight": {"_plotskip": True}}

    def features(self) -> list[Feature]:
        return [self.p.signal, self.p.weight]

    def once(self, start: int, end: int) -> None:
        if self.p.given is None:
            super().once(start, end)
        for line, values in zip(self._buffers, self.p.given or (), strict=False):
            np.frombuffer(line.array, count=end)[:] = values

    def _plotlabel(self) -> list[str]:
        return []


class SignalStrategy(HookedStrategy):
    """Define `signal`, or else `entry` or `short_entry` with their `exit` and `short_exit`.

    With a signal it is long while that is above 0, unless it defines `weight(signal)`, of each
    asset's share of the capital, or `allocation(signal)`, of the whole account. `stops` may return
    `rb.Stops`. Each returns features, and may read `self.p` and nothing else of the strategy.

    It decides at a bar's close, and trades at the next open, sized at that open and net of costs.
    """

    params: dict[str, Any] = {
        "lot": 0.0,  # positions are multiples of this; 0 allows any size
        "band": 0.0,  # the weight must move by more than this to trade, except to 0
        "shares": None,  # {feed name: share of capital}
        "rebalance": None,  # trade only at the start of each "D", "W", "M", "Q" or "Y"
        "after": None,  # no decision on a bar at or before this time
        "in_sample": False,  # also trade the bars on which a model in the signal was trained
    }

    def signal(self) -> Feature:
        raise InputError(
            f"{type(self).__name__} must define signal(self) or entry(self), returning a feature."
        )

    def weight(self, signal: Feature) -> Feature | float:
        """From -1 (all short) to 1 (all long). Where it is missing, the last weight stays."""
        return signal > 0

    @classmethod
    def rules(cls, **params: Any) -> Rules:
        """The rules for these parameters, without a Cerebro."""
        bare = object.__new__(cls)
        bare.params = bare.p = cls.params()  # type: ignore[operator]
        for name, value in params.items():
            setattr(bare.p, name, value)
        try:
            return bare._rules()
        except AttributeError as error:
            if error.obj is not bare.lines:  # where backtrader looks for what a strategy lacks
                raise
            raise InputError(
                f"{cls.__name__} reads self.{error.name}, but its rules may read only self.p. "
                "For prices, use features such as F.close."
            ) from error

    def _rules(self) -> Rules:
        hooks, entries = _hooks(type(self)), None  # type: ignore[arg-type]
        if hooks & set(SIDES):
            weight, entries = from_entries(
                *(self._feature(x) if x in hooks else None for x in SIDES)
            )
            signal = weight
        elif "allocation" in hooks:
            signal = self._feature("signal")
            weight = as_feature(self.allocation(signal))
        else:
            signal = self._feature("signal")
            weight = as_feature(self.weight(signal)).hold()
        stops = self._stops() if "stops" in hooks else None
        if "allocation" in hooks and self.p.shares is not None:
            raise InputError("An allocation is of the whole account, so it takes no shares.")
        read = [signal, weight, *(stops.fractions if stops else ())]
        eligible = eligibility(
            [each for each in read if isinstance(each, Feature)], self.p.in_sample
        )
        times = [as_time(time) for time in (self.p.after, eligible.after) if time is not None]
        return Rules(
            signal,
            weight,
            entries,
            stops,
            allocates="allocation" in hooks,
            lot=finite("lot", self.p.lot, least=0) and finite("lot", self.p.lot, SMALLEST_LOT),
            band=finite("band", self.p.band, least=0),
            shares=self.p.shares,
            rebalance=self._period() if "rebalance" in hooks else None,
            trades_after=max(times, key=lambda time: time.value, default=None),
            bar_seconds=eligible.bar_seconds,
            own_orders="orders" in hooks,
        )

    def _feature(self, hook: str) -> Feature:
        if not isinstance(feature := getattr(self, hook)(), Feature):
            raise InputError(f"{type(self).__name__}.{hook} must return a feature.")
        return feature

    def _stops(self) -> Stops | None:
        stops = self.stops if isinstance(self.stops, Stops) else self.stops()
        if isinstance(stops, Stops | None):
            return stops
        if "stops" in names_in(type(self)):  # a helper of its own
            return None
        raise InputError(f"{type(self).__name__}.stops must return rb.Stops, or None.")

    def _period(self) -> str | None:
        if self.p.rebalance is None:
            return None
        if (period := str(self.p.rebalance).upper()) not in PERIODS:
            raise unknown("period to rebalance by:", self.p.rebalance, PERIODS)
        return period

    # The work is done in Cerebro's inner hooks. A subclass can then define `__init__`, `next` and
    # the like without calling super(), as is the custom, and still trade.

    def _start(self) -> None:
        rules = self._rules()
        in_backtest = isinstance(self.broker, AccountBroker)
        self._desk = self._market_desk(rules) if in_backtest else self._feed_desk(rules)
        # Cerebro then calls us between a bar's arrival and the broker's fills.
        self.cerebro.p.cheat_on_open = True
        super()._start()

    def _market_desk(self, rules: Rules) -> Desk:
        market = self.broker.market
        signals, *tables = values_on(market, rules.features)
        warming = F.missing.lag(rules.bars_needed - 1)
        self.decisions = [
            Decisions(data, signal=warming, given=(signals[rows, asset], tables[0][rows, asset]))
            for asset, (data, rows) in enumerate(
                zip(self.datas, market.timeline.rows, strict=False)
            )
        ]
        return MarketDesk(self, rules, wishes_of(rules, market, tables))

    def _feed_desk(self, rules: Rules) -> Desk:
        for data in self.datas if rules.bar_seconds else ():
            preloaded = np.array(data.datetime.array)
            seconds = bar_seconds(timestamps(preloaded[np.isfinite(preloaded)]))
            require_bar_length(rules.bar_seconds, seconds, data._name or "the feed")
        if rules.across_assets:
            names = frozenset(self.data.getlinealiases())
            if not all(feature.columns <= names for feature in rules.features):
                raise InputError(
                    "To compare assets on more than their feeds' lines, use rb.backtest."
                )
            self.decisions = [Decisions(data) for data in self.datas]
            return FeedDesk(self, rules, [[] for _ in self.datas])
        signal, weight, *others = rules.features
        self.decisions = [Decisions(data, signal=signal, weight=weight) for data in self.datas]
        lines = [
            [own.l.weight, *(FeatureIndicator(own.data, feature=x, plot=False) for x in others)]
            for own in self.decisions
        ]
        return FeedDesk(self, rules, lines)

    def _at_open(self) -> None:
        if self._desk.awake:
            self._desk.at_open()

    def _at_close(self) -> None:
        if self._orderspending:
            self._desk.hear(self._orderspending)
        self._desk.at_close()

    def _stop(self) -> None:
        self._desk.finish()
        super()._stop()

    def _getminperstatus(self) -> int:
        # Once negative, when the warm-up is over, it stays so.
        status: int = self._minperstatus
        return status if status < 0 else int(super()._getminperstatus())

    def forward(self, value: float = math.nan, size: int = 1) -> None:
        for line in self.lines.lines:  # without two layers of calls on the way
            line.forward(value, size)


@cache
def _hooks(kind: Any) -> frozenset[str]:
    """The optional hooks that a class defines. It may use their names for things of its own."""

    def defines(name: str, arguments: int) -> bool:
        method = getattr(kind, name, None)
        if not inspect.isfunction(method) or _inherits(kind, name):
            return False
        return len(inspect.signature(method).parameters) == 1 + arguments

    has_stops = defines("stops", 0) or isinstance(getattr(kind, "stops", None), Stops)
    hooks = {"stops"} if has_stops else set()
    _check_uncalled(kind, has_stops)
    if ORDERS & names_in(kind):
        hooks.add("orders")
    if str(kind.params.rebalance).upper() in ("NONE", *PERIODS):
        hooks.add("rebalance")
    if kind.signal is not SignalStrategy.signal:
        allocates = defines("allocation", 1) and kind.weight is SignalStrategy.weight
        return frozenset(hooks | {"allocation"} if allocates else hooks)
    hooks |= {name for name in SIDES if defines(name, 0)}
    for out, into in (("exit", "entry"), ("short_exit", "short_entry")):
        if out in hooks and into not in hooks:
            raise InputError(f"{kind.__name__} has an {out} but no {into}.")
    if hooks & set(SIDES) and (defines("weight", 1) or defines("allocation", 1)):
        raise InputError(
            f"{kind.__name__} has entries, which take its whole share. To size a position, write "
            "signal and weight: F.where(entry, size, F.where(exit, 0))."
        )
    return frozenset(hooks)


def _check_uncalled(kind: Any, has_stops: bool) -> None:
    """A method that nothing calls, and that looks like a hook, would be passed over in silence."""
    called, has_signal = names_in(kind), kind.signal is not SignalStrategy.signal
    absent = [x for x in HOOKS if _inherits(kind, x)]
    for name, method in named_methods(kind):
        if name in called:
            continue
        if not has_stops and "Stops" in mentioned(method.__code__):
            raise InputError(f"{kind.__name__}.{name} makes rb.Stops, so it must be called stops.")
        if has_signal and name in SIDES:
            raise InputError(
                f"{kind.__name__} has a signal, so nothing calls its {name}. Write it with entry "
                "and exit alone, or put the rule in the weight: F.where(exit, 0, signal > 0)."
            )
        if name not in HOOKS:
            for meant in get_close_matches(name.removeprefix("long_"), absent, 1, 0.85):
                raise InputError(f"Nothing calls {kind.__name__}.{name}. Did you mean {meant}?")


def _inherits(kind: Any, name: str) -> bool:
    return getattr(kind, name, None) is getattr(SignalStrategy, name, None)
