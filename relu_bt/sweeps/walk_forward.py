"""`walk_forward`: choose on the bars so far, trade the next, and join what was traded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from relu_bt.errors import InputError, whole
from relu_bt.plugin.setup import Setup
from relu_bt.risk.figures import Metrics, side_by_side
from relu_bt.risk.metrics import measure
from relu_bt.risk.record import Record
from relu_bt.shown import ShowsItself
from relu_bt.sweeps.dispatch import Dispatch
from relu_bt.sweeps.grid import Grid, check_size
from relu_bt.sweeps.out_of_sample import WalkWindow, trade
from relu_bt.sweeps.ranking import best_first, check_rank
from relu_bt.sweeps.refitting import Refit, can_refit, refitted
from relu_bt.sweeps.study import Study
from relu_bt.sweeps.sweep import beside
from relu_bt.times import time_text
from relu_bt.trading.book import Run
from relu_bt.trading.result import BacktestResult

WINDOWS = 5  # unless lengths are given
TRAIN_OVER_TEST = 3
MOST_WINDOWS = 1_000
WARM_UPS = 10  # before a window, on which a plain strategy's indicators settle


@dataclass(frozen=True, eq=False, repr=False)
class WalkForwardResult(ShowsItself):
    """Both runs cover the same bars: from the end of the first training window to the last."""

    windows: pd.DataFrame  # each one's dates, choice, and score in and out of sample
    out_of_sample: BacktestResult
    in_sample: BacktestResult  # the best with hindsight
    rank: str
    parameters: list[str]  # the columns of `windows` that hold the choice
    retrained: bool
    hindsight: Study  # and its combination that `in_sample` is
    best: int

    @property
    def equity(self) -> pd.Series:
        return self.out_of_sample.equity

    @property
    def metrics(self) -> Metrics:
        return self.out_of_sample.metrics

    @property
    def columns(self) -> dict[str, Metrics]:
        return {
            "out of sample": self.metrics,
            "best with hindsight": self.in_sample.metrics,
            "benchmark": self.out_of_sample.benchmark,
        }

    def __repr__(self) -> str:
        return f"{self.windows.to_string()}\n\n{side_by_side(self.columns).to_string()}"


def walk_forward(
    strategy: str | type,
    bars: Any,
    /,
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    train: int | None = None,
    test: int | None = None,
    anchored: bool = False,
    refit: Refit | None = None,
    rank: str = "sortino",
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | PathLike[str] | None = None,
    **options: Any,
) -> WalkForwardResult:
    """Picks the best combination on `train` bars, trades the next `test` bars, and moves on.

    A `model` that `rb.train` made is fitted anew to each training window, by its own recipe.
    For any other, `refit(bars)` gets each window's bars, a dict of them for several assets, and
    returns the strategy's `model`.
    With `anchored`, every training window starts at the first bar. `out` gets the table of
    windows. The other arguments are those of `sweep`.
    """
    dispatch, tried = Dispatch.of(workers, scheduler, out), Grid.of({} if grid is None else grid)
    check_rank(rank)
    study = Study.over(tried, Setup.of(strategy, bars, **options))
    retrains = can_refit(study, refit)
    if refit:  # nobody knows yet which of the files' columns its models will read
        study = replace(study, market=study.market.with_every_column())
    if not (tried.axes or retrains):
        raise InputError(
            "There is nothing to choose: give a grid, refit, or a model that relu-bt train made."
        )
    origin = study.start or 0
    spans = _spans(origin if retrains else _first_allowed(study), study.stop, train, test, anchored)
    check_size(len(tried) * (len(spans) + 1))
    # The first window is scored from where all its combinations have warmed up.
    warm = origin if retrains else study.common_span(before=spans[0][1])[0]
    lookback = max(
        WARM_UPS * replace(study, start=None).common_span()[0], spans[0][1] - spans[0][0]
    )

    # Each study ends with its training window, so that its choice cannot see a later bar.
    rows = [(max(first, warm), split) for first, split, _ in spans]
    studies = [replace(study, start=a, first=a, stop=b, lookback=lookback) for a, b in rows]
    studies.append(replace(study, start=spans[0][1] - 1, first=spans[0][1] - 1))
    if retrains:
        studies = refitted(studies, refit)
    figures, _ = dispatch.run(studies)
    tables = [figures.iloc[i : i + len(tried)] for i in range(0, len(figures), len(tried))]
    *choices, best = map(partial(_choice, rank), studies, tables)

    windows = [
        WalkWindow(*each) for each in zip(studies, choices, [x[2] for x in spans], strict=False)
    ]
    hindsight, (run, rules) = studies[-1], trade(windows)
    traded = study.result(run, rules)
    in_sample = hindsight.run_again(best or 0, "compiled" if study.has_rules else "cerebro")
    scores = [
        np.nan if choice is None else table[rank].iloc[choice]
        for table, choice in zip(tables, choices, strict=False)
    ]
    table, parameters = _table(windows, tried, scores, run, rank)
    dispatch.save(table)
    return WalkForwardResult(
        table, traded, in_sample, rank, parameters, retrains, hindsight, best or 0
    )


def _first_allowed(study: Study) -> int:
    """The start, or else the row after the bars that a model has seen."""
    return replace(study, start=study.start or 0).common_span()[0]


def _spans(
    first: int, stop: int, train: int | None, test: int | None, anchored: bool
) -> list[tuple[int, int, int]]:
    """For each window, the rows at which training starts, testing starts and testing stops."""
    count = stop - first
    train = None if train is None else whole("train", train, 2)
    if test is None:
        test = train // TRAIN_OVER_TEST if train else -(-count // (WINDOWS + TRAIN_OVER_TEST))
        test = max(test, 1)
    test = whole("test", test)
    train = train or TRAIN_OVER_TEST * test
    if train >= count:
        raise InputError(f"Training on {train:,} of the {count:,} bars leaves none to trade.")
    splits = range(first + train, stop, test)
    if len(splits) > MOST_WINDOWS:
        raise InputError(
            f"A test length of {test:,} makes {len(splits):,} windows; "
            f"the most is {MOST_WINDOWS:,}."
        )
    return [(first if anchored else at - train, at, min(at + test, stop)) for at in splits]


def _choice(rank: str, study: Study, table: pd.DataFrame) -> int | None:
    """None if no combination has the figure, as when none traded."""
    if table["error"].notna().all():
        times = study.market.times[[study.first, study.stop - 1]]
        raise InputError(
            f"Every combination fails from {' to '.join(map(time_text, times))}. "
            f"The first: {table['error'].iloc[0]}"
        )
    return next(map(int, best_first(table, rank)), None)


def _table(
    windows: list[WalkWindow], tried: Grid, scores: list[float], run: Run, rank: str
) -> tuple[pd.DataFrame, list[str]]:
    """The table of windows, and the names of its columns of parameters."""
    study = windows[0].study
    times, rows = study.market.times, []
    events = [np.sort(each["bar"]) for each in (run.fills, run.rejections)]
    for window, score in zip(windows, scores, strict=True):
        first, split, stop = window.study.first, window.study.stop, window.stop
        equity = pd.Series(run.equity[split - 1 : stop], times[: len(run.equity)][split - 1 : stop])
        figures: dict[str, float] = {}
        if len(equity) > 1:  # else the account is bust already
            orders, refused = (int(np.ptp(bars.searchsorted([split, stop]))) for bars in events)
            figures = measure(Record.of_levels(equity, study.terms), sort=False)
            figures["final_value"] = study.account.cash * (1 + figures["total_return"])
            figures.update(orders=orders, rejected_orders=refused)
        rows.append(
            {
                "train_start": times[first],
                "train_end": times[split - 1],
                "test_start": times[split],
                "test_end": times[stop - 1],
                "in_sample": score,
                "out_of_sample": figures.get(rank, np.nan),
                "test_return": figures.get("total_return", np.nan),
            }
        )
    chosen = tried.table(np.array([window.choice or 0 for window in windows]))
    if any(idle := [window.choice is None for window in windows]):
        chosen = chosen.astype(object)
        chosen.loc[idle] = None
    table = beside(chosen, pd.DataFrame(rows))
    parameters = list(table.columns[: len(tried.axes)])
    dates = list(rows[0])[:4]
    return table[[*dates, *table.columns.drop(dates)]], parameters
