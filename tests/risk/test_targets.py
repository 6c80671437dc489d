import json

import empyrical
import numpy as np
import pandas as pd
import pytest

import relu_bt as rb

BARS = rb.sample("nasdaq").loc["2016":]
RETURNS = BARS["close"].pct_change().dropna()
WEEKS = pd.date_range("2015-12-01", "2019", freq="W-THU")
RATES = pd.Series(np.random.default_rng(0).uniform(0, 0.3, len(WEEKS)), WEEKS)
PER_BAR = ((1 + RATES.asof(BARS.index)) ** (1 / 252) - 1).shift().dropna()


@pytest.mark.parametrize("given", [{"annual_target": RATES}, {"target": PER_BAR}])
def test_against_empyrical(given):
    expected = {
        "annual_sharpe": empyrical.sharpe_ratio(RETURNS, PER_BAR),
        "annual_sortino": empyrical.sortino_ratio(RETURNS, PER_BAR),
        "annual_downside_deviation": empyrical.downside_risk(RETURNS, PER_BAR),
        "annual_volatility": empyrical.annual_volatility(RETURNS),
        "mean_return": RETURNS.mean(),
    }
    for ours in (rb.risk.summary(RETURNS, **given), rb.risk.assess(BARS, **given).metrics):
        assert {name: ours[name] for name in expected} == pytest.approx(expected, rel=1e-9)


def test_a_flat_series_is_the_same_as_its_number(tmp_path):
    options = {"benchmark": rb.sample("sp500"), "order": 4}
    dated = rb.risk.assess(BARS, annual_target=RATES * 0 + 0.05, **options)
    plain = rb.risk.assess(BARS, annual_target=0.05, **options)
    assert dated.metrics == pytest.approx(plain.metrics)
    assert dated.intervals.low == pytest.approx(plain.intervals.low)
    rb.write_report(dated, tmp_path / "page.html")
    assert "a dated series, on average 5% a year" in (tmp_path / "page.html").read_text()


def test_a_bar_within_a_day_has_the_rate_of_the_day_before():
    hours = pd.Series(100.0, pd.date_range("2024-01-02 22:00", periods=4, freq="h"))
    rates = pd.Series([0.1, 0.2, 0.3], pd.date_range("2024-01-01", periods=3))
    record = rb.risk.assess(hours, annual_target=rates, bars_per_year=1).record
    assert record.target == pytest.approx([0.1, 0.2, 0.2])


def test_a_sweep_s_rows_are_its_backtests():
    rows = rb.sweep("gain-loss", BARS, {"period": [20]}, annual_target=RATES)
    result = rb.backtest("gain-loss", BARS, period=20, annual_target=RATES, engine="compiled")
    assert rows["sortino"][0] == pytest.approx(result.metrics["sortino"], rel=1e-12)
    assert rows["sortino"][0] < rb.sweep("gain-loss", BARS, {"period": [20]})["sortino"][0]


@pytest.mark.parametrize(
    ("returns", "given", "message"),
    [
        (RETURNS, {"annual_target": RATES["2017":]}, "rates start on 2017"),
        (RETURNS, {"annual_target": RATES[:"2017"]}, "rates end on 2017"),
        (RETURNS, {"annual_target": 5}, "500%"),
        (RETURNS, {"annual_target": 100 * RATES}, "Give fractions"),
        (RETURNS, {"annual_target": RATES.reset_index(drop=True)}, "with dates"),
        (RETURNS, {"target": RATES}, "same length"),
        (RETURNS, {"target": PER_BAR[:"2017"]}, "target runs from"),
        (RETURNS, {"target": PER_BAR, "annual_target": 0.1}, "not both"),
        (RETURNS.to_numpy(), {"target": PER_BAR}, "needs bars with timestamps"),
    ],
)
def test_mistakes(returns, given, message):
    with pytest.raises(rb.InputError, match=message):
        rb.risk.summary(returns, **given)


@pytest.mark.parametrize(
    ("header", "written"), [("DTB3", "{0:.6f}"), ("Rate", "{0:.6f}%"), ("Yield (%)", "{0:.6f}")]
)
def test_the_command_reads_a_file_of_rates(cli, tmp_path, header, written):
    rates = (RATES / 2).round(8)
    lines = [f"{day:%Y-%m-%d},{written.format(100 * x)}" for day, x in rates.items()]
    lines.insert(1, "2015-12-04,.")  # as FRED marks a holiday
    (file := tmp_path / "bills.csv").write_text("\n".join([f"observation_date,{header}", *lines]))
    BARS.to_csv(prices := tmp_path / "prices.csv")
    document = json.loads(cli("risk", prices, "--annual-target", file, "--json").out)
    assert document["metrics"] == pytest.approx(rb.risk.assess(BARS, annual_target=rates).metrics)


def test_rates_that_may_be_percentages_or_fractions_are_refused():
    np.testing.assert_array_equal(rb.read_rates(RATES / 2), RATES / 2)
    with pytest.raises(rb.InputError, match="--percent or --fractions"):
        rb.read_rates(3 * RATES)


def test_a_sweep_takes_files_for_its_target_and_its_interest(cli, tmp_path):
    (100 * RATES).to_csv(file := tmp_path / "bills.csv", index_label="date", header=["DTB3"])
    flags = "--start", "2017-01-01", "--annual-target", file, "--cash-rate", file, "--json"
    document = json.loads(cli("sweep", "sample:nasdaq", "--grid", "period=20,20", *flags).out)
    options = {"start": "2017-01-01", "annual_target": RATES, "cash_rate": RATES}
    result = rb.backtest("gain-loss", "sample:nasdaq", period=20, engine="compiled", **options)
    assert document["best"]["sortino"] == pytest.approx(result.metrics["sortino"])


def test_a_policy_rate_stands_until_it_is_changed():
    changes = pd.Series([0.01, 0.02], pd.to_datetime(["2009-03-05", "2015-01-01"]))
    assert rb.risk.sortino(RETURNS, annual_target=changes) == pytest.approx(
        rb.risk.sortino(RETURNS, annual_target=0.02)
    )


@pytest.mark.parametrize(
    ("header", "row", "flags", "rate"),
    [
        ("observation_date,DTB3", "{:%Y-%m-%d},0.05", "", 0.0005),
        ("DATE,DTB3", "{:%Y-%m-%d},0.05", "--percent", 0.0005),
        ("Date,Rate", "{:%Y-%m-%d},0.05", "--fractions", 0.05),
        ("Date,Rate (bps)", "{:%Y-%m-%d},25", "", 0.0025),
        ("Date,1 Mo,3 Mo,6 Mo,1 Yr", "{:%Y-%m-%d},1.9,2,2.1,2.2", "--columns returns=3 Mo", 0.02),
        ("Date;Rate", "{:%Y-%m-%d};2,125", "--decimal ,", 0.02125),
        ("This file was created by\n\n,SMB,RF", "{:%Y%m},1.50,0.20", "", 1.002**12 - 1),
    ],
)
def test_files_of_rates_and_the_options_that_they_ask_for(cli, tmp_path, header, row, flags, rate):
    months = pd.date_range("1998-12", "2019", freq="MS")
    (file := tmp_path / "bills.csv").write_text("\n".join([header, *map(row.format, months), ""]))
    command = "risk", "sample:nasdaq", "--json", "--annual-target"
    if flags:
        refusal = " ".join(cli(*command, file).err.replace("│", "").split())
        assert flags.split()[0] in refusal
        assert "in quotes" in refusal
    document = json.loads(cli(*command, f"{file} {flags}".strip()).out)
    assert document["target"] == pytest.approx((1 + rate) ** (1 / 252) - 1)
