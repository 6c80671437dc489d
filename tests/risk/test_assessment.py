import math

import empyrical
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import relu_bt as rb
from relu_bt.errors import InputError
from relu_bt.risk import over_time
from relu_bt.risk.assessment import assess
from relu_bt.risk.bootstrap import confidence_intervals
from relu_bt.risk.relative import against, downside_contributions

NASDAQ, SP500 = (rb.sample(name)["close"] for name in ("nasdaq", "sp500"))


def days(values, start="2024-01-01"):
    return pd.Series(values, pd.bdate_range(start, periods=len(values)), dtype=float)


def returns_of(prices):
    return prices.pct_change().dropna()


def test_worst_drawdowns_by_hand():
    prices = days([100, 80, 90, 100, 110, 110, 55, 66])
    table, at = assess(prices).drawdowns, prices.index
    assert table["depth"].tolist() == [0.5, 0.2]
    assert table.iloc[0].tolist()[1:] == [at[5], at[6], pd.NaT, 1, pd.NA]
    assert table.iloc[1].tolist()[1:] == [at[0], at[1], at[3], 1, 2]
    from_returns = over_time.worst_drawdowns(returns_of(prices))
    table.loc[1, "peak"] = pd.NaT  # no return is stamped with the starting capital's time
    pd.testing.assert_frame_equal(from_returns, table)


@pytest.mark.parametrize("seed", range(10))
def test_worst_drawdowns_against_a_plain_loop(seed):
    prices = 100 + np.random.default_rng(seed).integers(-2, 4, 150).cumsum()
    peak, falls = 0, {}
    for i, price in enumerate(prices):
        if price >= prices[peak]:
            peak = i
        else:
            falls[peak] = max(falls.get(peak, 0), 1 - price / prices[peak])
    table = over_time.worst_drawdowns(np.diff(prices) / prices[:-1], count=1000)
    assert dict(zip(table["peak"].fillna(-1) + 1, table["depth"], strict=True)) == pytest.approx(
        falls
    )
    assert table["depth"].is_monotonic_decreasing


def test_months_against_empyrical():
    table = over_time.months_of(assess(NASDAQ).record)
    for ours, period in ((table.drop(columns="year"), "monthly"), (table["year"], "yearly")):
        theirs = empyrical.aggregate_returns(returns_of(NASDAQ), period)
        np.testing.assert_allclose(ours.to_numpy().ravel(), theirs, atol=1e-12)


def test_rolling_figures_against_empyrical():
    rolling = over_time.rolling_of(assess(NASDAQ, target=0.001).record, 100)
    for end in (100, 2000, 5030):
        window = returns_of(NASDAQ).iloc[end - 100 : end]
        expected = [empyrical.downside_risk(window, 0.001), empyrical.sortino_ratio(window, 0.001)]
        assert rolling.iloc[end - 1].tolist() == pytest.approx(expected)


def test_figures_against_a_benchmark():
    own, other = returns_of(NASDAQ), returns_of(SP500)
    figures = assess(NASDAQ, benchmark=SP500).metrics
    assert figures["downside_beta"] == pytest.approx(empyrical.down_alpha_beta(own, other)[1])
    assert figures["downside_capture"] == pytest.approx(
        own[other < 0].sum() / other.clip(None, 0).sum()
    )
    assert list(against(2 * other, other.iloc[50:]).values()) == pytest.approx([2, 2, 2])
    assert set(against([0.1, 0.2], [0.1, 0.0]).reasons) == {"downside_beta", "downside_capture"}


def test_a_shorter_benchmark_cuts_both_and_says_so():
    result = assess(NASDAQ, benchmark=SP500["2010":"2012"])
    assert result.metrics == assess(NASDAQ["2010":"2012"], benchmark=SP500).metrics
    assert "2010-01-04" in result.notes[0]


@pytest.mark.parametrize("stamp", ["ME", "MS"])
def test_a_daily_benchmark_is_read_at_monthly_bars(stamp):
    own, other = (x["2001":].resample(stamp).last() for x in (NASDAQ, SP500))
    expected = assess(own, benchmark=other)
    for result in (
        assess(own, benchmark=SP500),
        assess(returns_of(own), "returns", benchmark=SP500, benchmark_kind="prices"),
        assess(NASDAQ, benchmark=other),
    ):
        assert result.metrics == pytest.approx(expected.metrics)
        assert result.benchmark.metrics == pytest.approx(expected.benchmark.metrics)


def test_daily_bars_are_matched_by_date_whatever_their_hour_or_zone():
    stamped = SP500.shift(16, freq="h").tz_localize("America/New_York")
    assert assess(NASDAQ, benchmark=stamped).metrics == assess(NASDAQ, benchmark=SP500).metrics


def test_returns_keep_their_first_bar_beside_a_benchmark_of_prices():
    own = returns_of(NASDAQ)["2010-01-04":]  # after a holiday and a weekend
    result = assess(own, "returns", benchmark=SP500, benchmark_kind="prices")
    assert not result.notes
    np.testing.assert_allclose(result.benchmark.record.returns, returns_of(SP500)["2010":])


def test_bars_beside_returns_are_prices_but_their_changes_are_not():
    own, bars = returns_of(NASDAQ), rb.sample("sp500")
    expected = assess(own, "returns", benchmark=returns_of(SP500)).metrics["downside_beta"]
    closes = bars[["close"]]
    for benchmark in bars, bars / 1e5, closes.rename(columns=str.title), returns_of(closes):
        found = assess(own, "returns", benchmark=benchmark).metrics["downside_beta"]
        assert found == pytest.approx(expected)
    with pytest.raises(InputError, match=r"The benchmark, as returns: .* give benchmark_kind"):
        assess(own, "returns", benchmark=SP500)


def test_a_path_points_to_the_readers(tmp_path):
    for path in "file.csv", tmp_path / "file.csv":
        for measure in assess, rb.risk.summary:
            with pytest.raises(InputError, match=r"rb\.read_bars or rb\.read_returns"):
                measure(path)


def test_an_undated_benchmark_is_matched_by_position():
    result = assess(
        [0.1, -0.2, -0.4], "returns", benchmark=[100, 105, 94.5, 75.6], benchmark_kind="prices"
    )
    assert result.metrics["downside_beta"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("benchmark", "message"),
    [
        (SP500["2000":"2001"], "share fewer than two"),
        ([1, 2], "as many"),
        (SP500[::-1], "must rise"),
    ],
)
def test_benchmarks_that_cannot_be_matched(benchmark, message):
    with pytest.raises(InputError, match=message):
        assess(NASDAQ["2010":], benchmark=benchmark)


def test_negative_prices_go_on_but_an_account_ends():
    prices = assess(days([20, -10, 5]), benchmark=days([9, 8, 7, 6]))
    assert prices.record.returns.tolist() == [-1.5, 1.5]
    assert "cannot be compounded" in prices.metrics.reasons["max_drawdown"]
    assert assess(days([2, 0, 1])).record.returns.tolist() == [-1]
    account = assess(days([20, -10, 5]), "equity")
    assert account.record.returns.tolist() == [-1.5]
    assert "2024-01-02" in account.notes[0]


def test_intervals_are_seeded():
    returns = returns_of(NASDAQ).iloc[:300]
    first, again, other = (confidence_intervals(returns, resamples=50, seed=s) for s in (1, 1, 2))
    assert first == again
    assert first.low != other.low


def test_intervals_cover_the_truth_about_as_often_as_they_claim():
    mean, deviation = 0.001, 0.01
    z = mean / deviation
    downside = deviation * math.sqrt((1 + z * z) * stats.norm.cdf(-z) - z * stats.norm.pdf(z))
    shortfall = deviation * stats.norm.pdf(stats.norm.ppf(0.05)) / 0.05 - mean
    hits = []
    for seed in range(100):
        returns = np.random.default_rng(seed).normal(mean, deviation, 1000)
        found = confidence_intervals(returns, level=0.8, resamples=100, bars_per_year=1)
        truths = {"sortino": mean / downside, "expected_shortfall": shortfall}
        hits.append([found.low[name] < x < found.high[name] for name, x in truths.items()])
    # Three standard errors of 100 trials at 80%.
    np.testing.assert_allclose(np.mean(hits, axis=0), 0.8, atol=0.12)


def test_blocks_widen_the_interval_of_returns_that_come_in_runs():
    returns = np.repeat(np.random.default_rng(0).normal(0, 0.01, 100), 10)
    widths = []
    for block in (1, 30):
        found = confidence_intervals(returns, block=block, resamples=200)
        widths.append(found.high["sortino"] - found.low["sortino"])
    assert widths[1] > 2 * widths[0]


def test_intervals_without_a_value_have_a_reason():
    assert "at least 20" in confidence_intervals([0.1, -0.1]).low.reasons["sortino"]
    assert "bust" in confidence_intervals([0.1] * 30 + [-1]).low.reasons["sortino"]
    one_loss = confidence_intervals([0.01] * 30 + [-0.01])
    assert math.isfinite(one_loss.low["sortino"])
    assert one_loss.high["sortino"] == math.inf


@pytest.mark.parametrize("target", [0.0, 0.002])
def test_a_contribution_is_the_derivative_by_the_asset_s_size(target):
    parts = np.random.default_rng(0).normal(0, 0.01, (200, 3))
    parts[:, 2] = -0.4 * parts[:, 0]
    equity = 100 * np.cumprod(np.append(1, 1 + parts.sum(axis=1)))
    profits = pd.DataFrame(parts * equity[:-1, None])
    table = downside_contributions(profits, assess(equity, "equity", target).record)

    def deviation(sizes):
        return np.sqrt(np.mean(np.minimum(parts @ sizes - target, 0) ** 2))

    slopes = [(deviation(1 + step) - deviation(1 - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(table["downside_deviation"], slopes, rtol=1e-6)
    assert table["share"].iloc[2] < 0
    assert (table["share"].sum() == pytest.approx(1)) == (target == 0)
