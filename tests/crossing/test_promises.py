"""Each promise on a few set-ups. CROSSING_SEEDS=0:500 tries each on all of those instead."""

import os
from contextlib import suppress

import pytest

import relu_bt as rb
from tests.crossing import promises
from tests.crossing.setups import crossing

# Each of these is kept in full: it is neither refused, nor outside the promise.
SEEDS = {
    "the_books_balance": [701, 714],
    "own_cerebro_agrees": [132, 700, 701],
    "the_command_agrees": [709, 716],
    "later_prices_change_nothing": [700, 709, 3375],
    "cutting_off_changes_nothing": [700, 711],
    "the_unit_of_money_does_not_matter": [701, 714],
    "a_sweeps_rows_are_backtests": [700, 709, 3467],
    "a_sweep_is_the_same_on_workers": [706],
    "a_sweep_is_the_same_resumed": [709, 715],
    "a_walk_forwards_windows_are_backtests": [706, 709],
    "the_next_orders_are_made": [175, 701, 925, 2004],
    "no_path_loses_more_than_is_proved": [700, 709],
    "a_replay_is_a_backtest": [700, 714],
    "a_backtest_is_shown": [700, 709, 2003],
    "a_sweep_is_shown": [701],
    "a_stress_test_is_shown": [707, 709],
    "engines_agree": [703, 708, 709, 1071],
    "the_order_of_assets_does_not_matter": [701, 703, 714],
    "a_live_run_on_files_is_the_backtest": [67, 701, 715],
    "a_live_run_on_lines_is_the_backtest": [709],
    "a_live_run_looks_ahead_as_the_backtest_does": [701],
    "the_next_positions_are_taken": [183, 714],
    "an_end_is_a_file_that_ends_there": [4, 10, 14],
}


def cases():
    if wide := os.environ.get("CROSSING_SEEDS"):
        return [(name, seed) for seed in range(*map(int, wide.split(":"))) for name in SEEDS]
    return [(name, seed) for name, seeds in SEEDS.items() for seed in seeds]


@pytest.mark.parametrize(("promise", "seed"), cases())
def test_the_promise_is_kept(promise, seed, tmp_path):
    excused = (rb.InputError, promises.Inapplicable) if "CROSSING_SEEDS" in os.environ else ()
    print(case := crossing(seed))
    with suppress(*excused):
        getattr(promises, promise)(case, tmp_path)
