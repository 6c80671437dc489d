"""What a backtrader script gives Cerebro beside its strategy: sizer, scheme, analyzers, feeds."""

import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import backtrader as bt

from relu_bt.errors import InputError, finite, unknown, whole
from relu_bt.plugin.catalog import class_in_file
from relu_bt.times import seconds_of

UNITS = {
    "s": (bt.TimeFrame.Seconds, 1),
    "m": (bt.TimeFrame.Minutes, 1),
    "h": (bt.TimeFrame.Minutes, 60),
    "d": (bt.TimeFrame.Days, 1),
    "w": (bt.TimeFrame.Weeks, 1),
    "M": (bt.TimeFrame.Months, 1),
}
PERIOD, DIVISORS = ("timeframe", "compression"), ("mult", "leverage")  # among parameters
# What a SignalStrategy has in place of each.
OF_SIGNALS = {
    "sizer": "its weight sizes it",
    "commission_scheme": "give commission, order_fee and unit_fee",
    "resample": "use F.resampled",
}


class ScriptPart(NamedTuple):
    """A class with its parameters. An instance is kept too, and copied for each run."""

    kind: Any
    params: dict[str, Any]
    instance: Any = None

    @classmethod
    def of(cls, given: Any, base: type, stock: Any, what: str) -> Self:
        """From an instance, or a class, its name or `file.py:Class`, alone or with a dict."""
        if isinstance(given, base):
            made: Any = given
            return cls(type(made), dict(made.p._getkwargs()), made)
        pair: tuple[Any, Mapping[str, Any]] = given if _is_pair(given) else (given, {})
        kind, params = pair
        if isinstance(kind, str):
            kind = _named(kind, base, stock, what)
        if not (isinstance(kind, type) and issubclass(kind, base)):
            raise InputError(f"The {what} must be a subclass of bt.{base.__name__}, not {kind!r}.")
        declared: Any = kind
        defaults = dict(declared.params._getitems())
        for name, value in params.items():
            if name not in defaults and name != "_name":
                raise unknown(f"{kind.__name__} parameter", name, defaults)
            is_given = value is not None or kind.__module__.startswith("backtrader.")
            is_number = isinstance(defaults.get(name), int | float) and name not in PERIOD
            if is_number and is_given and not isinstance(value, bool):
                least, most = (1e-30, 1e30) if name in DIVISORS else (-math.inf, math.inf)
                finite(f"{name} of {kind.__name__}", value, least, most)
        frame, frames = params.get("timeframe"), bt.TimeFrame.Names[2:]  # ticks have no length
        if frame in frames:
            params = {**params, "timeframe": bt.TimeFrame.TFrame(frame)}
        elif frame not in (None, *map(bt.TimeFrame.TFrame, frames)):
            raise unknown("timeframe", frame, frames)
        if params.get("compression") is not None:
            whole(f"compression of {kind.__name__}", params["compression"])
        return cls(kind, dict(params))

    def make(self) -> Any:
        return self.kind(**self.params) if self.instance is None else copy.deepcopy(self.instance)

    def __str__(self) -> str:
        defaults = dict(self.kind.params._getitems())
        own = (f"{name}={x}" for name, x in self.params.items() if x != defaults.get(name))
        return f"{self.kind.__name__}({', '.join(own)})"


class Script(NamedTuple):
    sizer: ScriptPart | None = None
    commission_scheme: ScriptPart | None = None
    analyzers: tuple[ScriptPart, ...] = ()
    resample: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        sizer: Any = None,
        commission_scheme: Any = None,
        analyzers: Any = None,
        resample: Any = None,
    ) -> Self:
        scheme = commission_scheme
        for timeframe in _several(resample):
            seconds_of(timeframe)
        return cls(
            None if sizer is None else ScriptPart.of(sizer, bt.Sizer, bt.sizers, "sizer"),
            None
            if scheme is None
            else ScriptPart.of(scheme, bt.CommInfoBase, bt.commissions, "scheme"),
            tuple(
                ScriptPart.of(x, bt.Analyzer, bt.analyzers, "analyzer") for x in _several(analyzers)
            ),
            tuple(_several(resample)),
        )

    def refuse_for_signals(self, name: str) -> None:
        for option, instead in OF_SIGNALS.items():
            if getattr(self, option):
                raise InputError(f"{name} is a SignalStrategy, so it takes no {option}: {instead}.")

    def apply(self, cerebro: Any) -> None:
        """After the assets' feeds and the broker. The resampled feeds follow, by timeframe."""
        if self.sizer:
            cerebro.addsizer(self.sizer.make)
        if self.commission_scheme:
            cerebro.broker.addcommissioninfo(self.commission_scheme.make())
        for part in self.analyzers:
            cerebro.addanalyzer(part.kind, **part.params)
        assets = list(cerebro.datas)
        for timeframe in self.resample:
            unit, each = UNITS[timeframe[-1]]
            longer = {"timeframe": unit, "compression": each * int(timeframe[:-1])}
            for feed in assets:
                if tuple(longer.values()) <= (feed._timeframe, feed._compression):
                    raise InputError(f"The bars of {feed._name} are {timeframe} or longer already.")
                cerebro.resampledata(feed, name=f"{feed._name} {timeframe}", **longer)

    def in_words(self) -> dict[str, str]:
        parts = self.sizer, self.commission_scheme, ", ".join(self.resample)
        names = "sizer", "commission_scheme", "resample"
        return {name: str(part) for name, part in zip(names, parts, strict=True) if part}


def _is_pair(given: object) -> bool:
    return isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Mapping)


def _several(given: Any) -> list[Any]:
    if isinstance(given, list | tuple) and not _is_pair(given):
        return list(given)
    return [] if given is None else [given]


def _named(name: str, base: type, stock: Any, what: str) -> object:
    if name.endswith(".py") or ".py:" in name:
        return class_in_file(name, base, what)
    members = vars(stock).items()
    kinds = {label: x for label, x in members if isinstance(x, type) and issubclass(x, base)}
    if name not in kinds:
        raise unknown(what, name, [*kinds, "your_file.py:YourClass"])
    return kinds[name]
