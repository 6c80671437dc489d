"""`run_live`: a strategy on a live source, with its signals printed, kept and sent out."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import product
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from relu_bt.clock import bar_length
from relu_bt.defaults import WAIT
from relu_bt.errors import InputError, by_name, finite, unknown
from relu_bt.features.expression import Feature
from relu_bt.features.other_data import input_named
from relu_bt.live.herald import Herald
from relu_bt.live.journal import Journal
from relu_bt.live.lookout import Lookout
from relu_bt.live.memory import Memory
from relu_bt.live.plan import Plan
from relu_bt.live.run import LiveRun
from relu_bt.live.update import Update
from relu_bt.notes import note
from relu_bt.plugin.live_feed import LiveFeed
from relu_bt.plugin.strategy import SignalStrategy
from relu_bt.prices.inputs import read_inputs
from relu_bt.prices.live_source import INPUT, Source
from relu_bt.proofs.moves import MOST_MOVE, USUAL_MOVE
from relu_bt.sight import require_comparable
from relu_bt.times import bar_seconds, require_bar_length

if TYPE_CHECKING:
    from relu_bt.live.outlets import Service, Webhook

OWN_HOOKS = ("next", "prenext", "nextstart", "next_open", "notify_order", "notify_trade")


@dataclass(frozen=True)
class Ending:
    stale: list[str]  # the symbols and inputs whose files are
    undelivered: int  # alerts


def run_live(
    strategy: str | type | Plan,
    source: Source | LiveFeed,
    output: Callable[[Update], None],
    *,
    params: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    journal: str | PathLike[str] | None = None,
    webhook: str | None = None,
    alerts: Sequence[str] = (),
    move: Feature | float | None = USUAL_MOVE,
    wait: float = WAIT,
    stale_after: float | None = None,
    **terms: Any,
) -> Ending:
    """Calls `output` for each bar after the warm-up, until the source ends or is interrupted.

    A closed bar carries a proof for a next close within `move` of its own, unless that is None. A
    row waits `wait` seconds for a late symbol. `terms` are the paper account's, as in `backtest`.
    """
    plan = strategy if isinstance(strategy, Plan) else Plan.of(strategy, params, **terms)
    source = source.source if isinstance(source, LiveFeed) else source
    if not isinstance(source, Source) or not callable(output):
        raise InputError("run_live takes a strategy, a feed such as rb.ReplayFeed, and a function.")
    finite("wait", wait, least=0)
    if stale_after not in (None, math.inf):
        finite("stale_after", stale_after, least=0)
    if not isinstance(move, Feature | None):
        finite("move", move, 0, MOST_MOVE)
    files = _files(plan, source, inputs)
    _check(plan, source)
    outlets = _outlets(webhook, alerts)
    lookout = Lookout.of(plan.rules, move) if plan.rules and move is not None else None
    with ExitStack() as running:
        running.callback(source.stop)
        kept = Journal(journal)
        running.callback(kept.close)
        memory = Memory(kept, plan, source, files)
        herald = Herald(plan, kept, memory, outlets, stale_after)
        herald.checks_age = source.is_daily_job
        if source.is_daily_job:
            herald.check_inputs(files)
        run = LiveRun(plan, source, output, kept, memory, herald, lookout, wait)
        running.callback(run.close)
        try:
            run.follow()
        except BaseException:
            herald.close(lambda: source.interrupted)
            with suppress(InputError):
                run.save()
            kept.keep_place()
            raise
        undelivered = herald.close(lambda: source.interrupted)
        run.save()
        stale = herald.report_stale() if herald.checks_age and not source.interrupted else []
    return Ending(stale, undelivered)


def _files(plan: Plan, source: Source, inputs: Mapping[str, Any] | None) -> dict[str, pd.DataFrame]:
    """The source's tables and the inputs'. Any other input must come from the source."""
    if inputs and not plan.rules:
        raise InputError(f"{plan.name} is not a SignalStrategy, so it runs live without inputs.")
    for name in by_name("inputs", inputs).keys() - plan.inputs.keys():
        raise unknown(f"input of {plan.name}:", name, plan.inputs)
    given = read_inputs(inputs, plan.inputs)
    streamed = [name for name in plan.inputs if name not in given]
    for name in streamed:
        if source.can_resend and INPUT + name not in source.symbols:
            input_named(name, given)
    for table, other in product(source.tables.values(), given.values()):
        times = pd.DatetimeIndex(table.index)
        require_comparable(pd.DatetimeIndex(other.index), times, bar_length(times))
    # Lines may go on where an input's file ends.
    fed = streamed if source.can_resend else plan.inputs
    source.supply(plan.further_columns, {name: plan.inputs[name] for name in fed})
    return source.tables | {INPUT + name: table for name, table in given.items()}


def _check(plan: Plan, source: Source) -> None:
    rules = plan.rules
    if rules is None:
        return
    for table in source.tables.values():
        name = table.attrs["source"]
        for column in sorted(rules.columns):
            if table[column].isna().all():
                raise InputError(f"{plan.name} reads {column}, but {name} has none.")
        require_bar_length(rules.bar_seconds, rules.bar_seconds and bar_seconds(table.index), name)
    require_bar_length(rules.bar_seconds, source.bar_seconds, source.name)
    if source.is_open and isinstance(rules.shares, Mapping):
        source.symbols |= {name: name for name in rules.shares}
    if hooks := [x for x in OWN_HOOKS if getattr(plan.kind, x) is not getattr(SignalStrategy, x)]:
        note(f"A live run follows the rules of {plan.name}, and does not call its {hooks[0]}.")


def _outlets(webhook: str | None, alerts: Sequence[str]) -> "list[Webhook | Service]":
    if webhook is None and not alerts:
        return []
    from relu_bt.live.outlets import Service, Webhook

    services = [Service(url, number) for number, url in enumerate(alerts, 1)]
    return [*([] if webhook is None else [Webhook(webhook)]), *services]
