"""Where a sweep's jobs run: in this process while that is quickest, else on local processes."""

import math
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from relu_bt.errors import InputError
from relu_bt.notes import note
from relu_bt.trading.scoring import Rows, Scorer

START_SECONDS = 1.5  # what processes must save to be worth starting
BATCH_SECONDS = 0.1  # between returns to the progress bar, the journal and Ctrl-C
BATCHES_A_WORKER = 4  # at least, so that the workers finish together
Jobs = NDArray[np.intp]

_opened: dict[str, Scorer] = {}  # on a worker, the latest sweep's


def run_locally(scorer: Scorer, jobs: Jobs, workers: int | None) -> Iterator[Rows]:
    """`workers` is the most processes to use; None means one for each core."""
    seconds, done = least_seconds(scorer), 0
    while done < len(jobs):
        left = len(jobs) - done
        if workers != 1 and seconds * left > START_SECONDS:
            from joblib import cpu_count

            workers = workers or cpu_count()
            if seconds * left * (1 - 1 / min(workers, left)) > START_SECONDS:
                try:
                    yield from _on_processes(scorer, jobs[done:], min(workers, left), seconds)
                    return
                except _Unsendable as reason:
                    note(f"{reason} The sweep stays in this process.")
                    workers = 1
        began = time.perf_counter()
        rows = scorer(jobs[done : done + _batch_size(seconds)].tolist())
        if done:  # the first batch also loads or compiles the kernels
            seconds = (time.perf_counter() - began) / len(rows.jobs)
        done += len(rows.jobs)
        yield rows


def least_seconds(scorer: Scorer) -> float:
    """About the least that a job can take, from the number of bars."""
    study = scorer.studies[0]
    if study.compiled:
        return 1e-4 + 4e-9 * study.stop * len(study.market.bars)
    return 1e-3 + 1e-5 * (study.stop - study.first) * len(study.market.bars)


def _batch_size(seconds: float) -> int:
    return max(1, round(BATCH_SECONDS / seconds))


def in_batches(
    work: Callable[[Sequence[int]], Rows], jobs: Jobs, workers: int, seconds: float, **how: object
) -> Iterator[Rows]:
    """Hands the jobs to joblib, and yields the batches as they finish."""
    from joblib import Parallel, delayed

    size = min(_batch_size(seconds), math.ceil(len(jobs) / (BATCHES_A_WORKER * workers)))
    calls = (delayed(work)(jobs[i : i + size].tolist()) for i in range(0, len(jobs), size))
    yield from Parallel(workers, return_as="generator_unordered", batch_size=1, **how)(calls)


class _Unsendable(InputError):
    pass


def parcel_of(scorer: Scorer) -> bytes:
    from relu_bt.trading.parcel import pack

    try:
        return pack(scorer)
    except pickle.PicklingError as error:
        name = scorer.studies[0].name
        raise _Unsendable(f"{name} cannot be sent to workers: {error}.") from error


def _on_processes(scorer: Scorer, jobs: Jobs, workers: int, seconds: float) -> Iterator[Rows]:
    # joblib writes an array to a file once, and each call then carries only the file's name.
    work = partial(_work, uuid4().hex, np.frombuffer(parcel_of(scorer), np.uint8))
    try:
        yield from in_batches(work, jobs, workers, seconds, backend="loky", max_nbytes=0)
    except BrokenExecutor as error:
        raise InputError(
            "A worker process died: it ran out of memory, or the strategy crashed it. "
            "Try fewer workers."
        ) from error


def _work(token: str, parcel: NDArray[np.uint8], jobs: Sequence[int]) -> Rows:
    if token not in _opened:
        _opened.clear()
        _opened[token] = pickle.loads(parcel.data)
    return _opened[token](jobs)
