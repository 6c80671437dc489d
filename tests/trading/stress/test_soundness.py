"""No path loses more than is proved: of the whole range, of any box within it, or of one path."""

import os
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import relu_bt as rb
from relu_bt import features as F
from relu_bt.kernels import branch_fills, branch_stops, decisions, least_gain, simplex
from relu_bt.kernels.branches import fork
from relu_bt.trading.stress import envelope as envelopes
from relu_bt.trading.stress import search
from relu_bt.trading.stress.search import SleeveSearch
from relu_bt.trading.stress.wishes import wishes_ahead
from tests.market_data import random_bars
from tests.trading.stress.cases import WEIGHTS, Case, R, prices, random_case, random_paths, strategy

ROUNDS = int(os.environ.get("SOUNDNESS_ROUNDS", 12))
CASES = [(seed, 1) for seed in range(ROUNDS)] + [(seed, 3) for seed in range(ROUNDS // 2)]
CASES += [(46, 1), (207, 1)]  # ruin with no tolerance; nothing but interest, to the last bit
CASES += [(seed, 3, "calendars") for seed in range(ROUNDS)]


def worst_excess(case, boxes=6, budget=60):
    """Of a loss over its bound. The boxes run from the whole range down to single paths."""
    rng, today, limits = np.random.default_rng(1), case.today, case.limits
    wishes, _ = wishes_ahead(today, limits)
    weights, excess = np.array([each.anywhere[:, 0] for each in wishes]), -np.inf
    for size in [1.0, *[0.3, 0.0, 0.03, 0.0] * boxes][:boxes]:
        (middle,), width = random_paths(rng, *limits.ends, 1), np.diff(limits.ends, axis=0)[0]
        ends = np.clip([middle - size * width, middle + size * width], *limits.ends)
        paths = random_paths(rng, *ends, 300 if size else 1)
        loss = np.nanmax(case.simulator.losses(paths))
        whole = envelopes.envelope(today, limits, weights, loss)
        bound = 0.0 if len(wishes) == 1 else whole.interest
        for asset, own in enumerate(wishes):
            box = ends[:, asset].reshape(2, -1) + np.array([[-1e-15], [1e-15]])
            among = whole if len(wishes) > 1 else None
            sleeve = SleeveSearch(today, asset, replace(own, box=box), among)
            bound += sleeve.run(box[:1], 0.0, 0.0, budget if size else 1).proved
        bound = whole.loss if whole.loss >= 1 and len(wishes) > 1 else min(bound, whole.loss)
        excess = max(excess, loss - bound)
    return excess


@pytest.mark.parametrize("terms", CASES, ids=str)
def test_no_path_loses_more_than_is_proved(terms):
    seed, assets = terms[:2]
    case, rng = random_case(*terms), np.random.default_rng(seed)
    found = case.stress(budget=300)
    paths = np.concatenate([case.corners(), random_paths(rng, *case.limits.ends, 2_000)])
    losses = case.simulator.losses(paths)
    assert max(losses.max(), found.attained) <= found.proved
    assert case.backtest_loss(found.path) == pytest.approx(found.attained, abs=1e-14)
    assert worst_excess(case) <= 0

    # The simulator stands in for the backtest above, so it must be the same thing.
    market = case.today.coming.after(paths[-1])
    path = {
        name: bars[len(case.today.coming.market.bars[name]) :] for name, bars in market.bars.items()
    }
    path = path if assets > 1 else path.popitem()[1]
    engine = "compiled" if seed % 4 else "cerebro"
    assert case.backtest_loss(path, engine) == pytest.approx(losses[-1], abs=1e-12)


@pytest.mark.parametrize(
    "weight",
    [
        F.where(F.close > 0.992 * F.high.max(3), 1, -1),
        F.where(F.low > F.close.lag(), 1, 0),
    ],
)
def test_bars_without_opens_go_on_without_them(weight):
    columns = ["high", "low", "close"]
    case = Case(strategy(weight), prices(1)[columns], {})
    found = case.stress()
    assert found.path["open"].isna().all()
    for changes in case.corners()[:, 0, 0]:
        closes = found.closes.iloc[0, 0] * (1 + changes).cumprod()
        path = found.path.assign(**dict.fromkeys(columns, closes))[columns]
        assert case.backtest_loss(path) <= found.proved
    assert found.converged


def test_wicks_without_opens_are_replayed_and_refused_where_a_proof_would_miss_them():
    bars = prices(1)[["close"]].assign(high=lambda x: x.close * 1.03, low=lambda x: x.close * 0.97)
    stopped = always(1, rb.Stops(loss=0.02))
    for kind in (stopped, strategy(F.high > F.close)):
        with pytest.raises(rb.InputError, match="highs and lows but no opens"):
            rb.stress(kind, bars, wick=0.03)
    assert rb.stress(always(1), bars, wick=0.03).converged
    assert "no gap or wick" in rb.stress(stopped, bars[["close"]], gap=0.02, wick=0.03).assumed
    path = rb.stress(stopped, bars, replay="2021-02-01:2021-02-05").path
    np.testing.assert_allclose(path["low"], 0.97 * path["close"])


def always(weight, stops=None):
    return strategy(F.close * 0 + weight, stops=stops)


def in_python(monkeypatch):
    """The bound's kernels as plain functions, which can be patched."""
    monkeypatch.setattr(search, "least_gains", least_gain.least_gains.py_func)
    for name, function in vars(decisions).items():
        if hasattr(function, "py_func"):
            monkeypatch.setattr(decisions, name, function.py_func)


def shifted(original):
    def half_spaces(*args):
        normals, needs, counts = original(*args)
        return normals, needs + 0.003, counts

    return half_spaces


def without_jumps(original):
    def stop_out(tree, parent, low, high, *rest):
        return original(tree, parent, max(low, tree.branches[parent]["stop"]["low"]), high, *rest)

    return stop_out


BARS = prices(0)
BOOK = {name: prices(seed) for name, seed in (("a", 0), ("b", 5))}
MUTANTS = {
    "no costs": (
        (branch_fills, "_charges", lambda original: lambda *_: (0.0, 0.0, 0.0)),
        Case(strategy(WEIGHTS[1]), BARS, {"commission": 0.004}),
    ),
    "no interest": (
        (least_gain, "_accrue", lambda original: lambda *_: None),
        Case(always(2), BARS, {"leverage": 2, "borrow_rate": 0.5}),
    ),
    "no margin calls": (
        (least_gain, "_margin_call", lambda original: fork),
        Case(always(10), BARS[:2], {"leverage": 10, "commission": 0.002}, 0.04, 4),
    ),
    "a gap fills at the stop": (
        (branch_stops, "_stop_out", without_jumps),
        Case(always(1, rb.Stops(loss=0.02)), BARS[:2], {}, gap=0.05),
    ),
    "switches cut too much": (
        (search, "_half_spaces", shifted),
        Case(strategy(R.sum(2) > -0.02), BARS, {}),
    ),
    "positions swing less": (
        (
            envelopes,
            "_swing",
            lambda original: lambda held, gross, x: original(held, gross, x) * 0.7,
        ),
        Case(always(-1), BOOK, {}),
    ),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", MUTANTS)
def test_a_bound_with_a_fault_is_caught(name, monkeypatch):
    (module, function, mutate), case = MUTANTS[name]
    assert worst_excess(case, boxes=9, budget=40) <= 0
    in_python(monkeypatch)
    monkeypatch.setattr(module, function, mutate(getattr(module, function)))
    assert worst_excess(case, boxes=9, budget=40) > 0


@pytest.mark.parametrize("seed", range(30))
def test_the_simplex_method_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    costs, normals, needs = rng.normal(size=5), rng.normal(size=(6, 5)), rng.normal(-0.3, 1, 6)
    low, high, point = -rng.random(5), rng.random(5), np.empty(5)
    floor = simplex.least_cost(costs, low, high, normals, needs, simplex.Tableau.of(6, 5), point)
    exact = linprog(costs, -normals, -needs, bounds=np.transpose([low, high]))
    if exact.success:
        assert floor == pytest.approx(exact.fun, abs=1e-9)
        assert costs @ point == pytest.approx(exact.fun, abs=1e-9)
    else:
        assert floor > abs(costs).sum()


@pytest.mark.parametrize(("seed", "assets"), [(x, 1 + 2 * (x % 2)) for x in range(ROUNDS // 2)])
def test_a_position_that_stays_within_a_large_fee_of_its_weight_is_bounded(seed, assets):
    book = {f"a{i}": prices(5 * seed + i, 12) for i in range(assets)}
    kind = strategy(F.clip(0.5 + R, 0, 1) * (-1 if seed % 3 else 1))
    case = Case(kind, book, {"order_fee": 1_500.0, "rebalance": "D"})
    dear, free = (rb.backtest(kind, book, **x) for x in (case.options, {"rebalance": "D"}))
    assert len(dear.fills) < len(free.fills)
    assert worst_excess(case) <= 0


@pytest.mark.parametrize("seed", [3, 5])
def test_the_path_found_for_a_weekly_signal_is_as_bad_as_any_corner(seed):
    bars = random_bars(128, seed, volatility=0.01, start="2023-10-02")
    kind = strategy(F.clip(50 * F.resampled("W", R), -1, 1))
    found = rb.stress(kind, bars, move=0.01, horizon=5)
    for moves in product((0.99, 1.01), repeat=5):
        closes = bars.close.iloc[-1] * np.cumprod(moves)
        path = pd.DataFrame({"open": closes / moves, "close": closes}, found.path.index)
        final = rb.backtest(kind, pd.concat([bars, path]), engine="compiled").final_value
        assert 1 - final / found.value <= min(1.1 * found.attained, found.proved)
