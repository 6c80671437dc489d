"""Seeing a sweep's jobs through: what is left to do, where it runs, and how far it has come."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from relu_bt.errors import whole
from relu_bt.kernels.jit import Floats
from relu_bt.notes import note, note_once
from relu_bt.progress import progress
from relu_bt.sweeps.row_files import check_destination, write_rows
from relu_bt.sweeps.scoring import Rows, Scorer
from relu_bt.sweeps.study import Study
from relu_bt.sweeps.workers import Backlog, run_locally

MOST_WORKERS = 1024


@dataclass(frozen=True)
class Dispatch:
    workers: int | None
    scheduler: str | None
    out: Path | None

    @classmethod
    def of(
        cls, workers: int | None, scheduler: str | None, out: str | PathLike[str] | None
    ) -> Self:
        return cls(
            None if workers in (None, -1) else whole("workers", workers, 1, MOST_WORKERS),
            scheduler,
            None if out is None else check_destination(out),
        )

    def run(self, studies: Sequence[Study]) -> tuple[pd.DataFrame, Floats]:
        """The figures and the error of each job, and the sums of its returns."""
        scorer, order = Scorer(studies), studies[0].order()
        jobs = len(order) * np.arange(len(studies))[:, None] + order
        # A combination's features serve every window, unless each has a model of its own.
        alike = (studies[0].params is studies[-1].params) and (studies[0].grid is studies[-1].grid)
        jobs = jobs.ravel("F" if alike else "C")
        figures = np.empty((len(jobs), len(scorer.names)))
        finished, errors = np.zeros(len(jobs), bool), np.full(len(jobs), None)

        def take(rows: Rows) -> None:
            figures[rows.jobs], finished[rows.jobs] = rows.figures, True
            errors[list(rows.errors)] = list(rows.errors.values())
            for text in rows.notes:
                note_once(text)

        checkpoint = None
        if self.out is not None:
            from relu_bt.sweeps.checkpoint import Checkpoint

            checkpoint = Checkpoint(self._partial, scorer)
            take(checkpoint.resume())
            if finished.any():
                note(f"Resuming: {finished.sum():,} of {len(jobs):,} rows are in {self._partial}.")
        try:
            batches = self._batches(Backlog(scorer, jobs[~finished[jobs]]))
            done = int(finished.sum())
            with progress("Sweeping", len(jobs), done) as advance, closing(batches):
                for rows in batches:
                    if checkpoint:
                        checkpoint.append(rows)
                    take(rows)
                    advance(len(rows.jobs))
        except BaseException:
            self._say_what_is_kept(int((finished & pd.isna(errors)).sum()), len(jobs))
            raise
        named, sums = np.hsplit(figures, [len(scorer.figure_names)])
        table = pd.DataFrame(named, columns=scorer.figure_names, copy=False)
        table["error"] = pd.Series(errors, dtype=object)
        if len(failed := table["error"].dropna()):
            note(f"{len(failed):,} of {len(jobs):,} runs failed. The first: {failed.iloc[0]}")
        return table, sums

    def save(self, rows: pd.DataFrame) -> None:
        if self.out is not None:
            write_rows(rows, self.out)
            self._partial.unlink(missing_ok=True)

    @property
    def _partial(self) -> Path:
        return Path(f"{self.out}.partial")

    def _batches(self, backlog: Backlog) -> Generator[Rows, None, None]:
        if self.scheduler is None:
            yield from run_locally(backlog, self.workers)
        elif len(backlog.jobs):
            from relu_bt.sweeps.cluster import run_on_cluster

            yield from run_on_cluster(backlog, self.scheduler)

    def _say_what_is_kept(self, count: int, total: int) -> None:
        if self.out is None:
            if count:
                note("Stopped. A sweep keeps its rows, and resumes, when it has a file: --out.")
        elif count:
            note(
                f"{count:,} of {total:,} rows are kept in {self._partial}. Run it again to resume."
            )
        else:
            self._partial.unlink(missing_ok=True)
