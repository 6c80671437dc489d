"""A copy of a Cerebro whose feed has one more bar, so that the original is never run on it.

Its `history` is the number of bars before that one.
"""

import copy
import itertools
from array import array
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from relu_bt.clock import wall_stamps
from relu_bt.errors import InputError
from relu_bt.features.coming_times import coming_stamps, first_read
from relu_bt.features.schedule import MONDAY
from relu_bt.notes import only_notes
from relu_bt.plugin.frames import is_plain_frame, preload_frame
from relu_bt.plugin.line_graph import lines_of
from relu_bt.times import DAY


def loaded_feed(cerebro: Any) -> Any:
    """The one feed, with all its bars. Refuses a Cerebro that cannot be rehearsed."""
    feeds = cerebro.datas
    refusals = {
        "a live feed, store or broker": not isinstance(cerebro.broker, bt.brokers.BackBroker)
        or cerebro.stores
        or cerebro._dolive
        or cerebro.p.live,
        "a filtered feed, or one resampled other than by next_orders(resample=)": any(
            feed._filters for feed in feeds
        ),
        f"{len(feeds)} feeds: the table is of one asset's close": len(feeds) != 1,
        "optstrategy": cerebro._dooptimize,
        "exactbars or oldsync": cerebro.p.exactbars or cerebro.p.oldsync,
        "preload=False": not cerebro.p.preload,
        "a history of orders or of a fund": cerebro._ohistory or cerebro._fhistory,
    }
    for what, present in refusals.items():
        if present:
            raise InputError(f"The next orders cannot be worked out with {what}.")
    (feed,) = feeds
    if not feed.buflen():
        feed.reset()
        feed._start()
        preload_frame(feed) if is_plain_frame(feed) else feed.preload()
        feed.stop()
    if feed.buflen() < 2:
        raise InputError("The next orders need at least 2 bars.")
    return feed


def last_bar(feed: Any) -> dict[str, float]:
    lines = zip(feed.getlinealiases(), lines_of(feed), strict=False)
    return {name: line.array[feed.buflen() - 1] for name, line in lines}


def local_times(feed: Any) -> pd.DatetimeIndex:
    """Of its recent bars."""
    numbers = feed.lines.datetime.array[: feed.buflen()]
    # backtrader counts days from 1, and its first was a Monday.
    numbers = numbers[first_read(((np.array(numbers) - 1) * DAY + MONDAY).astype(np.int64)) :]
    return pd.DatetimeIndex([feed.num2date(number) for number in numbers]).round("ms")


def coming_time(times: pd.DatetimeIndex) -> pd.Timestamp:
    """On the exchange's wall clock."""
    return pd.Timestamp(coming_stamps(wall_stamps(times), last_only=True).item(), unit="us")


def twin_of(cerebro: Any, bar: Mapping[str, float]) -> Any:
    """It has the same strategies, sizers and broker settings, and writes and stops nothing."""
    twin = copy.copy(cerebro)
    twin.p = twin.params = copy.copy(cerebro.p)
    twin.p.writer, twin.writers, twin.feeds = False, [], []
    broker = copy.copy(cerebro.broker)
    broker.p = broker.params = copy.copy(broker.p)
    broker.comminfo = copy.deepcopy(broker.comminfo)
    twin.broker = broker
    twin.strats = list(cerebro.strats)
    if hasattr(cerebro, "runstrats"):
        twin.signals = []  # a run has made a strategy of them
    twin._pretimers = [copy.copy(x) for x in cerebro._pretimers if x.p.owner is cerebro]
    feed = _extended(cerebro.datas[0], bar)
    feed.setenvironment(twin)
    twin.datas, twin.datasbyname = [feed], OrderedDict({feed._name: feed})
    twin.runstrategies = partial(twin.runstrategies, predata=True)  # the bars are loaded
    twin.history = feed.buflen() - 1
    return twin


def fed_one_more(build: Callable[[], Any], history: int, bar: Mapping[str, float]) -> Any:
    """A new Cerebro as a twin. It loads bar by bar, as resampling needs, and `coming` last."""
    twin = build()
    twin.history, twin.coming = history, dict(bar)
    feed, load = twin.datas[0], twin.datas[0]._load

    def load_one_more() -> bool:
        if len(feed) != history + 1:
            return bool(load())
        for name, value in twin.coming.items():
            getattr(feed.lines, name)[0] = value
        return True

    feed._load = load_one_more
    return twin


def _extended(feed: Any, bar: Mapping[str, float]) -> Any:
    clone, lines = object.__new__(type(feed)), type(feed).lines()
    swaps = dict(zip(map(id, [feed.lines, *feed.lines]), [lines, *lines], strict=True))
    for name, value in vars(feed).items():
        several = type(value) is list
        swapped = [swaps.get(id(each), each) for each in (value if several else [value])]
        vars(clone)[name] = swapped if several else swapped[0]
    for name, old, new in zip(feed.getlinealiases(), feed.lines, lines, strict=False):
        new.array = array("d", old.array[: feed.buflen()])
        new.array.append(bar[name])
        new._tz, new._owner = old._tz, clone
    clone._load = lambda: False
    return clone


@contextmanager
def unseen() -> Iterator[None]:
    """Prints and logs are dropped, and the numbers of orders and trades are not used up."""
    with only_notes(), ExitStack() as stack:
        for kind in (bt.OrderBase, bt.Trade):
            stack.callback(setattr, kind, "refbasis", kind.refbasis)
            kind.refbasis = itertools.count(1)
        yield
