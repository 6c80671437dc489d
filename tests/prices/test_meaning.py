import io
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from relu_bt.errors import InputError
from relu_bt.prices.reader import read_bars, read_returns
from relu_bt.prices.samples import sample
from tests.prices.forms import CLEAN, HEADER, HOURS, INTRADAY, frame, read

SPLIT = """Date,Open,High,Low,Close,Adj Close,Volume
2024-01-02,98,104,96,100,25,1000
2024-01-03,51,53,49,52,26,3000
"""


def closes(*rows, header="Date;Close"):
    return "\n".join([header, *rows]) + "\n"


def dated(values, name="Value"):
    days = pd.date_range("2024-01-01", periods=len(values))
    rows = (f"{day:%Y-%m-%d};{value}" for day, value in zip(days, values, strict=True))
    return io.StringIO(closes(*rows, header=f"Date;{name}"))


def test_a_split_is_no_loss_and_the_last_bar_is_as_traded():
    assert read(SPLIT).to_numpy().tolist() == [[49, 52, 48, 50, 2000], [51, 53, 49, 52, 3000]]
    assert read(SPLIT, adjusted=False).iloc[0].tolist() == [98, 104, 96, 100, 1000]


def test_an_adjusted_close_below_zero_is_refused():
    with pytest.raises(InputError, match=r"line 2: .*-25.*--unadjusted"):
        read(SPLIT.replace(",25,", ",-25,"))


def test_an_empty_adjusted_close_is_ignored():
    assert list(read(SPLIT.replace(",25,", ",,").replace(",26,", ",,")).close) == [100, 52]


def test_one_line_says_what_was_done(capsys):
    read(SPLIT + "2024-01-04,null,null,null,null,null,null\n2024-01-03,51,53,49,52,26,1\n\n")
    assert capsys.readouterr() == (
        "",
        "Read 2 bars from stream, 2024-01-02 to 2024-01-03; dropped 1 row with no price; "
        "dropped 1 repeated row; adjusted for splits and dividends (first bar x 0.5).\n",
    )


@pytest.mark.parametrize("mark", ".,")
def test_nothing_is_rounded(mark):
    values = np.exp(np.random.default_rng(0).uniform(-25, 25, 300)).tolist()
    assert list(read_bars(dated([repr(v).replace(".", mark) for v in values])).close) == values


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("(1,234.50)", -1234.5),
        ("-$3.5", -3.5),
        ("$-3.5", -3.5),
        ("\N{MINUS SIGN}3.5", -3.5),
        ("R$ 1.234,5", 1234.5),
        ("3.5 USD", 3.5),
        ("1,23,456.7", 123456.7),
        ("1.234.567", 1234567),
        ("0,125", 0.125),
        ("1234,567", 1234.567),
        ("1,5E-05", 1.5e-5),
    ],
)
def test_numbers(cell, value):
    assert read_bars(dated([cell])).close.item() == value


def test_numbers_among_text_in_a_frame_keep_their_value():
    series = pd.Series([146.172, "1.234,5", 2.0], frame().index)
    assert list(read_bars(series).close) == [146.172, 1234.5, 2]


def test_the_decimal_mark_comes_from_the_whole_file():
    assert read_bars(dated(["1.234"] * 500 + ["998,5"])).close.iloc[0] == 1234
    assert read_bars(dated(["1.234"] * 500 + ["998.5"])).close.iloc[0] == 1.234
    assert read(closes("2024-01-02;146.172;0,31%", header="Date;Close;Var%")).close.item() == 146172
    assert read("Date,Close\n2024-01-02,146.172\n").close.item() == 146.172
    assert read("<DATE>\t<CLOSE>\n2024.01.02\t146.172\n").close.item() == 146.172


@pytest.mark.parametrize("text", [closes("2024-01-02;1.234"), "Data,Último\n2024-01-02,1.234\n"])
def test_an_open_decimal_mark_is_refused(text):
    with pytest.raises(InputError, match=r"line 2: '1.234' could be 1.234 or 1234.*--decimal"):
        read(text)
    assert [read(text, decimal=mark).close.item() for mark in ".,"] == [1.234, 1234]


def test_an_open_day_order_is_refused():
    text = closes("01/01/2024;1", "01/02/2024;2")
    with pytest.raises(InputError, match=r"line 3: .*01 February 2024 or 02 January.*--day-first"):
        read(text)
    assert read(text, day_first=True).index[1] == pd.Timestamp("2024-02-01")
    assert read(text, day_first=False).index[1] == pd.Timestamp("2024-01-02")
    assert read(text + "13/02/2024;\n").index[1] == pd.Timestamp("2024-02-01")


def test_years_of_two_digits():
    assert list(read(closes("1/31/62;1", "1/31/05;2")).index.year) == [1962, 2005]
    text = closes("24-01-15;1", "24-01-16;2")
    with pytest.raises(InputError, match="--date-format"):
        read(text)
    assert list(read(text, date_format="%y-%m-%d").index.day) == [15, 16]


def test_milliseconds_on_both_sides_of_1970():
    days = pd.date_range("1969-12-01", "1974-01-01", freq="7D", tz="UTC")
    text = closes(*(f"{int(day.timestamp()) * 1000};5" for day in days))
    assert list(read(text).index) == list(days)


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Adelaide", "Asia/Kolkata"])
@pytest.mark.parametrize("step", ["D", "47min"])
@pytest.mark.parametrize("date_format", [None, "%Y-%m-%d %H:%M:%S%z"])
def test_offsets_keep_both_the_instant_and_the_date(zone, step, date_format):
    times = pd.date_range("2023-09-25", "2023-11-10", freq=step, tz=zone)
    found = read(pd.Series(5, times, name="Close").to_csv(), date_format=date_format).index
    assert list(found.tz_convert("UTC")) == list(times.tz_convert("UTC"))
    assert list(found.tz_localize(None)) == list(times.tz_localize(None))


def test_offsets_of_no_real_zone():
    stamps = ["2024-01-02 00:00+03:00", "2024-01-03 00:00+02:00", "2024-01-04 00:00+03:00"]
    found = read(closes(*(f"{stamp};1" for stamp in stamps))).index
    assert list(found) == [pd.Timestamp(stamp) for stamp in stamps]
    assert list(found.day) == [2, 3, 4]


def test_instants_are_kept_where_no_zone_keeps_the_dates_too():
    stamps = ["2024-01-02 01:00+09:00", "2024-01-02 23:00-05:00"]
    assert list(read(closes(*(f"{s};1" for s in stamps))).index) == list(map(pd.Timestamp, stamps))


@pytest.mark.parametrize("order", [1, -1])
def test_a_time_zone_settles_the_repeated_hour(order):
    times = pd.date_range("2023-11-05", periods=8, freq="30min", tz="America/New_York")
    text = pd.Series(range(1, 9), times.tz_localize(None), name="Close")[::order].to_csv()
    bars = read(text, timezone="America/New_York")
    assert list(bars.index.tz_convert("UTC")) == list(times.tz_convert("UTC"))
    assert list(bars.close) == list(range(1, 9))


def test_a_time_zone_converts_epochs():
    assert read("1704150000,5\n", timezone="Australia/Sydney").index.day == 2


def test_times_headed_gmt_are_converted():
    times = read(INTRADAY["dukascopy"], timezone="Asia/Tokyo").index
    assert list(times) == list(HOURS.tz_localize("UTC"))


@pytest.mark.parametrize("date_format", ["%y%m%d %H%M%S", "%y%m%d %H:%M:%S", "%y%m%d"])
def test_a_format_for_a_date_and_a_clock(date_format):
    assert list(read(INTRADAY["finam"], date_format=date_format).index) == list(HOURS)


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["200101", "200102", "200103"], "2001-01-01"),
        (["200110", "200113", "200114"], "2020-01-10"),
        (["200102", "200103", "200106", "200107"], "2020-01-02"),
        (["2023020110", "2023020111"], "2023-02-01 10:00"),
    ],
)
def test_the_plausible_reading_of_packed_digits_wins(cells, first):
    assert read(closes(*(f"{cell};1" for cell in cells))).index[0] == pd.Timestamp(first)


def test_a_placeholder_open_is_missing():
    clean = read(CLEAN)
    clean.iloc[1, 0] = 0
    for bars in read(CLEAN.replace("1235,", "0,")), read_bars(clean):
        assert list(bars.open.isna()) == [False, True, False]
    assert clean.iloc[1, 0] == 0


def test_a_few_sloppy_bars_are_noted(capsys):
    assert read(CLEAN.replace("1240", "1230")).high.iloc[1] == 1230
    assert "1 bar with prices outside the high and low (first at line 3)" in capsys.readouterr().err


@pytest.mark.parametrize(
    "names", ["Open,Low,High,Close", "High,Open,Low,Close", "Open,High,Close,Low"]
)
def test_mislabelled_columns_are_refused(names):
    with pytest.raises(InputError, match=r"line 2: the columns look mislabelled.*--columns"):
        read(CLEAN.replace(HEADER, f"Date,{names},Volume"))


def test_a_clean_frame_passes_unchanged_and_in_silence(capsys):
    given = sample("nasdaq")
    given.attrs = {}
    bars = read_bars(given)
    pd.testing.assert_frame_equal(bars, given)
    assert (given.attrs, bars.attrs) == ({}, {"source": "DataFrame"})
    assert read_bars(bars) is bars
    assert capsys.readouterr().err == ""


def test_bars_share_no_memory_with_an_untidy_frame():
    given = frame()
    bars = read_bars(given)
    bars.iloc[0] = 1.0
    pd.testing.assert_frame_equal(given, frame())


@pytest.mark.parametrize(("name", "count"), [("nasdaq", 5031), ("sp500", 5031), ("wti", 8321)])
def test_samples_read_as_their_files_do(name, count):
    bars = read_bars(f"sample:{name}")
    assert len(bars) == count
    pd.testing.assert_frame_equal(bars, read_bars(files("relu_bt_data") / f"{name}.csv"))


def test_a_sample_loads_no_parser():
    code = "import relu_bt, sys; relu_bt.read_bars('sample:wti'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "relu_bt.prices.samples" in loaded
    assert not {
        "relu_bt.prices.reading.sources",
        "pyarrow.csv",
        "numba",
        "backtrader",
    }.intersection(loaded)


RETURNS = np.random.default_rng(1).normal(0, 0.01, 40).round(5)
COIN = 1.2e-5 * np.cumprod(1 + RETURNS)


@pytest.mark.parametrize(
    ("cells", "name", "expected"),
    [
        (["1.5%", "-0.07 %"], "Fund", [0.015, -0.0007]),
        (["1,5%", "", "-2%"], "Change %", [0.015, -0.02]),
        ([1.5, -2], "Return (%)", [0.015, -0.02]),
        ([-0.2, 0.125], "Close", [-0.2, 0.125]),
        ([0.01, 0.03, 0.02, 0.005, 0.04], "Fund", [0.01, 0.03, 0.02, 0.005, 0.04]),
        (COIN, "Return", list(COIN)),
    ],
)
def test_returns(cells, name, expected):
    assert list(read_returns(dated(cells, name))) == expected


@pytest.mark.parametrize(
    "source",
    [
        lambda: dated([100.5, 101, 99]),
        lambda: dated([18.31, -36.98, 8.91]),
        lambda: dated([0.3, 2.6, 1.1, -1.4]),
        lambda: dated(COIN),
        lambda: io.StringIO(CLEAN),
        lambda: "sample:nasdaq",
    ],
)
def test_prices_are_not_returns(source):
    with pytest.raises(InputError, match=r"holds prices.* not returns"):
        read_returns(source())


@pytest.mark.parametrize(("step", "size"), [("min", 0.01), ("B", 0.3), ("MS", 1), ("YS", 15)])
def test_returns_too_large_for_their_bars_need_a_unit(step, size):
    times = pd.date_range("1980", periods=len(RETURNS), freq=step)
    given = pd.Series(RETURNS * 200 * size, times, name="Return")
    with pytest.raises(InputError, match="--percent or --fractions"):
        read_returns(given)
    assert list(read_returns(given, percent=False)) == list(given)
    assert list(read_returns(given, percent=True)) == list(read_returns(given / 100))


@pytest.mark.parametrize(("step", "mean", "spread"), [("ME", 0.3, 0.3), ("B", 0.015, 0.05)])
def test_a_bond_funds_small_percentages_need_a_unit(step, mean, spread):
    times = pd.date_range("2018", "2023", freq=step)
    given = pd.Series(np.random.default_rng(2).normal(mean, spread, len(times)), times)
    with pytest.raises(InputError, match=r"would gain .*--percent or --fractions"):
        read_returns(given.rename("Return"))


def test_manias_and_leverage_are_fractions():
    days = 5 * read_bars("sample:nasdaq").close["2009-03":].pct_change().dropna()
    months = pd.date_range("2016", periods=36, freq="ME")
    one_year = pd.Series(np.tile([0.6, 0.25, -0.1, 0.4], 3), months[:12])  # 16 times
    bursts = pd.Series(np.tile([1.8, 0.1, -0.2, 0.05], 9), months)  # 5,000 times
    for given in days, (1 + days).resample("ME").prod() - 1, one_year, bursts:
        assert list(read_returns(given.rename("Return"))) == list(given)


def test_frenchs_library_is_in_percent_and_ends_with_its_first_table():
    text = (
        "This file was created from a database.\r\nIt sorts on size, value, and momentum.\r\n\r\n"
        ",Mom   \r\n192612,  -99.99\r\n192701,    0.25\r\n192702,   -0.50\r\n\r\n"
        "Annual Factors:\r\nJanuary-December\r\n\r\n,Mom\r\n  1927,   24.00\r\n\r\nCopyright\r\n"
    )
    found = read_returns(io.StringIO(text))
    assert found.to_dict() == {pd.Timestamp("1927-01"): 0.0025, pd.Timestamp("1927-02"): -0.005}


def test_crsps_deciles_and_letters():
    text = "date,dec1,dec10\n20240102,0.01,0.02\n20240103,-0.01,0.03\n"
    assert list(read_returns(io.StringIO(text), columns="returns=dec10")) == [0.02, 0.03]
    text = "PERMNO,date,PRC,RET\n1,20240102,20,C\n1,20240103,-20.75,0.0375\n"
    assert list(read_returns(io.StringIO(text))) == [0.0375]
    assert list(read(text).close) == [20, 20.75]


@pytest.mark.parametrize(
    ("cells", "name"),
    [(RETURNS, "Close"), (RETURNS * 100, "Fund"), (["1.5%"], "Fund"), ([0.01, 0.02], "Return")],
)
def test_returns_are_not_prices(cells, name):
    with pytest.raises(InputError, match=r"holds returns, not prices.*--returns"):
        read_bars(dated(cells, name))


@pytest.mark.parametrize("prices", [list(COIN), [20, -10, 5], [2, 0, 1], [1, -2, 3, 99]])
def test_small_and_negative_prices_load(prices):
    assert list(read_bars(dated(prices)).close) == prices
