import json
import os

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import relu_bt as rb
from relu_bt import features as F
from relu_bt.cli.app import app
from relu_bt.trading.stress.hunt import Hunt
from tests.trading.stress.cases import WEIGHTS, Case, R, prices, random_paths, strategy

NASDAQ = rb.sample("nasdaq")[:"2018-10-03"]
BARS, FREE = prices(0), {"commission": 0}
BOOK = {f"a{i}": prices(5 * i, 80) for i in range(4)}
LONG, SHORT = strategy(F.close * 0 + 1), strategy(F.close * 0 - 1)


def loss_after(kind, bars, path, **options):
    equity = rb.backtest(kind, pd.concat([bars, path]), **options).equity
    return 1 - equity.iloc[-1] / equity[bars.index[-1]]


@pytest.mark.parametrize(
    "name", ["gain-loss", "downside-target", "volume-breakout", "rsi-dip", "channel-breakout"]
)
def test_the_shipped_strategies_are_bounded_within_a_percent_of_a_real_path(name):
    bars = NASDAQ[-400:]
    found = rb.stress(name, bars, move=0.03)
    assert found.converged
    assert 0.05 < found.attained <= found.proved <= 1.0101 * found.attained
    assert loss_after(name, bars, found.path) == pytest.approx(found.attained, abs=1e-13)
    assert abs(found.closes.pct_change()).max().item() <= 0.03 + 1e-15
    assert found.attained_amount == pytest.approx(found.equity.iloc[0] - found.equity.iloc[-1])
    assert 0 < found.bootstrap < found.proved


@pytest.mark.parametrize(
    ("weight", "stops", "gap", "loss"),
    [
        (1, None, 0, 1 - 0.97**5),
        (-1, None, 0, 1.03**5 - 1),
        (0, None, 0, 0.0),
        (1, rb.Stops(loss=0.04), 0, 0.04),
        (1, rb.Stops(bars=3), 0, 1 - 0.97**2),  # one of its closes has passed
        (1, rb.Stops(loss=0.04), 0.05, 1 - 0.96 * 0.95),  # it closes just above the stop
    ],
)
def test_losses_that_are_known_exactly(weight, stops, gap, loss):
    still = pd.DataFrame(100.0, BARS.index[:2], BARS.columns)
    kind = type("Always", (LONG,), {"signal": lambda self: F.close, "stops": lambda self: stops})
    kind.weight = lambda self, signal: weight
    found = rb.stress(kind, still, move=0.03, gap=gap, **FREE)
    assert found.attained == pytest.approx(loss, rel=0.005, abs=1e-12)
    assert loss - 1e-12 <= found.proved <= 1.01 * loss + 1e-6
    assert found.buy_and_hold == pytest.approx(1 - 0.97**5)


def test_each_asset_has_its_own_move_and_the_others_their_usual_one():
    shares = {"a0": 0.5, "a1": 0.2, "a2": 0.1, "a3": 0.1}
    found = rb.stress(LONG, BOOK, move={"a0": 0.01, "a1": 0.05}, shares=shares, **FREE)
    usual = {name: rb.risk.usual_move().batch(BOOK[name]).iloc[-1] for name in ("a2", "a3")}
    assert found.moves == {"a0": 0.01, "a1": 0.05, **usual}
    result = rb.backtest(LONG, BOOK, shares=shares, engine="compiled", **FREE)
    held = {name: result.positions[name].iloc[-1] * BOOK[name]["close"].iloc[-1] for name in BOOK}
    exact = sum(held[name] * (1 - (1 - move) ** 5) for name, move in found.moves.items())
    assert found.attained_amount == pytest.approx(exact)
    assert exact <= found.proved_amount <= 1.01 * exact


def test_a_delisted_asset_gets_no_bars_and_a_late_one_does():
    book = BOOK | {"gone": prices(50, 80)[:60], "late": prices(55, 80)[:-1]}
    case = Case(strategy(WEIGHTS[0]), book, {})
    found = case.stress()
    assert set(found.path) == {*BOOK, "late"}
    assert "nothing is held in gone, whose bars ended" in found.assumed
    assert case.backtest_loss(found.path) == pytest.approx(found.attained, abs=1e-14)
    assert found.attained <= found.proved <= 1.1 * found.attained


def test_ruin_is_bounded_and_said():
    found = rb.stress(SHORT, BARS, move=0.3)
    assert 1 <= found.attained <= found.proved
    assert "ruined" in found.reason
    assert found.equity.iloc[-1] <= 0
    exactly = rb.stress(SHORT, BARS, move=0.3, tolerance=0)
    assert exactly.attained <= exactly.proved
    unborrowed = rb.stress(strategy(WEIGHTS[0]), BARS, move=0.99, horizon=8, budget=100)
    assert 0.999 < unborrowed.attained <= unborrowed.proved < 1 + 1e-6


@pytest.mark.parametrize(
    "part",
    [
        rb.risk.bound_features(R.sum(2), move=0.01, tolerance=None)[0],
        rb.risk.usual_move() - 2 * abs(R),
        F.close - F.resampled("W", F.close),
    ],
)
def test_what_the_prover_cannot_follow_may_be_anything(part):
    case = Case(strategy(F.where(part > 0, 0.5, 0)), BARS, {}, horizon=7)
    found = case.stress(budget=200)
    assert found.attained <= found.proved <= 0.5 * 0.03 * 7 + 0.003
    assert found.converged or "may take any value" in found.reason
    assert case.backtest_loss(found.path) == pytest.approx(found.attained, abs=1e-14)
    for path in random_paths(np.random.default_rng(0), *case.limits.ends, 5):
        assert (
            case.backtest_loss(case.today.coming.after(path).bars.popitem()[1][-7:]) <= found.proved
        )


def test_later_inputs_and_rates_are_not_read():
    other, days = prices(5, 60).set_axis(pd.bdate_range(BARS.index[0], periods=60)), BARS.index
    kind, rates = strategy(F.of("other", R) < R + 0.01), pd.Series(0.05, other.index)
    rates[rates.index > days[-1]] = 0.9
    results = [
        rb.stress(kind, BARS, move=0.02, inputs={"other": other[:end]}, cash_rate=rates[:end])
        for end in (days[-1], None)
    ]
    assert results[0].proved == results[1].proved >= results[0].attained == results[1].attained > 0


def test_a_limit_is_bracketed_by_a_path_and_a_proof():
    breach = rb.stress(LONG, BARS, limit=0.04, **FREE).breach
    exact = 1 - 0.96 ** (1 / 5)
    assert 0.98 * exact < breach.safe_move <= exact <= breach.move < 1.01 * exact
    found = rb.stress("gain-loss", NASDAQ[-200:], limit=0.04)
    assert found.attained > 0.04
    assert 0.97 * found.breach.move < found.breach.safe_move < found.breach.move
    assert rb.stress("gain-loss", NASDAQ[-200:], move=found.breach.safe_move).proved <= 0.04
    never = rb.stress(strategy(F.close * 0), BARS, limit=0.04).breach
    assert (never.safe_move, never.move) == (0.99, None)


def test_a_replay_applies_past_bars_to_today():
    found, then = rb.stress(LONG, NASDAQ, replay="2008-09:2008-12"), NASDAQ["2008-09":"2008-12"]
    scale = NASDAQ["close"].iloc[-1] / NASDAQ[:"2008-08"]["close"].iloc[-1]
    columns = ["open", "high", "low", "close"]
    np.testing.assert_allclose(found.path[columns], then[columns] * scale, rtol=1e-12)
    fall = 1 - then["close"].iloc[-1] / NASDAQ[:"2008-08"]["close"].iloc[-1]
    assert (found.attained, found.buy_and_hold) == pytest.approx((fall, fall))
    assert found.proved is None


class Plain(bt.Strategy):
    def next(self):
        if self.data.close[0] > self.data.close[-1] and not self.position:
            self.buy(size=1_000)
        elif self.data.close[0] < self.data.close[-1]:
            self.close()


def test_a_plain_strategy_gets_a_real_path_and_no_proof():
    found = rb.stress(Plain, BARS, move=0.03, horizon=4, budget=12)
    assert (found.proved, found.converged, found.grid) == (None, False, None)
    assert "Not proved" in repr(found)
    assert found.attained > 0.02  # only a saw costs it so much
    assert loss_after(Plain, BARS, found.path) == pytest.approx(found.attained, abs=1e-14)


def test_no_backtest_of_a_plain_strategy_is_spent_twice():
    tried = []
    hunt = Hunt(lambda x: tried.extend(x) or np.zeros(len(x)), Case(LONG, BARS, {}).limits.ends)
    hunt.begin(np.ones(1), 40)
    assert len(tried) == len(np.unique(tried, axis=0)) == 2**3
    assert "the only path tried" in rb.stress(Plain, BARS, budget=1).reason


def test_the_bootstrap_is_a_quantile_of_past_stretches():
    closes = NASDAQ["close"]
    past = (1 - closes / closes.shift(5)).quantile(0.99)
    assert rb.stress(LONG, NASDAQ, move=0.03).bootstrap == pytest.approx(past, rel=0.1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"horizon": 21}, "horizon must be at most 20"),
        ({"horizon": 0}, "at least 1"),
        ({"move": 3}, "3% is 0.03.$"),
        ({"gap": -0.1}, "gap must be at least 0"),
        ({"move": {"gold": 0.1}}, "Unknown listed asset in move: 'gold'"),
        ({"limit": 4}, "4% is 0.04"),
        ({"replay": "1987-10:1987-11"}, "outside the returns"),
        ({"replay": "2021-02:2021-09"}, "outside the returns"),
        ({"replay": "2021-02-10:2021-02-01"}, "forwards"),
        ({"replay": BARS}, "(?s)^replay is a stretch.{,80}$"),
        ({"replay": "autumn"}, "not a date"),
        ({"replay": "2021-02", "move": 0.03}, "takes no move"),
    ],
)
def test_bad_input_is_refused(options, words):
    with pytest.raises(rb.InputError, match=words):
        rb.stress(LONG, BARS, **options)


def test_too_many_assets_and_a_bust_account_are_refused():
    with pytest.raises(rb.InputError, match="up to 500 assets, not 501"):
        rb.stress(LONG, dict.fromkeys(map(str, range(501)), BARS))
    soaring = rb.read_bars(BARS.mul(1.05 ** np.arange(len(BARS)), axis=0), adjusted=False)
    with pytest.raises(rb.InputError, match="went bust"):
        rb.stress(SHORT, soaring)


def command(*arguments):
    result = CliRunner().invoke(app, ["stress", "sample:nasdaq", *arguments])
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_command_prints_tables_json_and_a_page(tmp_path):
    given, page = ("--end", "2018-10-03", "--move", "3%", "--horizon", "3"), tmp_path / "page.html"
    document = json.loads(command(*given, "--json"))
    found = rb.stress("gain-loss", NASDAQ, move=0.03, horizon=3)
    assert (document["proved"], document["attained"]) == (found.proved, found.attained)
    assert [bar["close"] for bar in document["path"]["nasdaq"]] == found.path["close"].tolist()
    text = command(*given, "--report", str(page))
    assert f"{found.proved:.2%}" in text
    assert f"{found.attained_amount:,.2f}" in text
    assert "Moves of 6%" in page.read_text(encoding="utf-8")
    assert (found.grid["attained"] <= found.grid["proved"]).all()
    assert "Proved: moves of up to" in command("--limit", "4%", "--horizon", "2")
    assert "At its lowest" in command("--replay", "2008-09:2008-12")
    book = json.loads(command("sample:sp500", "--move", "2%", "--move", "sp500=1%", "--json"))
    assert book["moves"] == {"nasdaq": 0.02, "sp500": 0.01}


def test_a_market_neutral_book_is_held_to_its_whole_allocation():
    bars = {str(seed): prices(5 * seed) for seed in range(5)}
    neutral = strategy(allocation=F.normalized(R - F.across(R).mean()))
    found = rb.stress(neutral, bars, move=0.03, horizon=5, budget=100)
    assert 0.12 < found.attained <= found.proved < 0.2


def test_the_worst_path_is_the_same_without_the_processors_vector_instructions(python):
    wider = np.show_config("dicts")["SIMD Extensions"].get("found")
    if not wider:
        pytest.skip("numpy uses no wider instructions here")
    call = "rb.stress('gain-loss', rb.sample('nasdaq')[:'2018-10-03'], move=0.03).attained"
    environment = os.environ | {"NPY_DISABLE_CPU_FEATURES": " ".join(wider)}
    elsewhere = python(f"import relu_bt as rb; print({call})", env=environment)
    here = rb.stress("gain-loss", NASDAQ, move=0.03).attained
    assert float(elsewhere) == pytest.approx(here, rel=1e-9)
