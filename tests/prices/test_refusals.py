import gzip
import io

import pandas as pd
import pytest
from openpyxl import Workbook

from relu_bt.errors import InputError
from relu_bt.prices.reader import read_bars
from relu_bt.prices.reading import sources
from tests.market_data import random_bars
from tests.prices.forms import CLEAN, HEADER, INVESTING, UTC, frame, read, zipped

CLOSES = "Date,Close\n2024-01-02,38.5\n2024-01-03,38.75\n"

BAD_FILES = {
    "empty": (" \n", r" is empty"),
    "header-only": (HEADER, r", line 1: found no rows"),
    "html": ("\n<!DOCTYPE html><title>429</title>", r", line 1: this is an HTML page"),
    "json": ('{\n "Note": "Rate limit"}', r", line 1: this is JSON.*Rate limit"),
    "notice": ("Exceeded the daily hits limit", r", line 1: .*'Exceeded the daily hits limit'"),
    "binary": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), r", line 1: this is a binary file"),
    "cut-row": (CLEAN[:-12], r", line 4: the row is cut off"),
    "cut-date": (CLEAN + "2024-0", r", line 5: the row is cut off"),
    "cut-at-delimiter": (CLEAN[:-4], r", line 4: the row is cut off"),
    "cut-in-quotes": (INVESTING["en"][:-2], r", line 4: the row is cut off"),
    "cut-price": (CLOSES + "2024-01-04,3", r", line 4: the row is cut off"),
    "cut-digits": (
        "Date,Close\n2024-01-02,1.9100\n2024-01-03,1.9150\n2024-01-04,1.9",
        r", line 4: the row is cut off",
    ),
    "cut-adjusted": (
        "Date,Close,Adj Close\n2024-01-02,2,1.9100\n2024-01-03,2,1.9200\n2024-01-04,2,1",
        r", line 4: the row is cut off",
    ),
    "cut-volume": (
        random_bars(60).astype({"volume": int}).to_csv()[:-3],
        r", line 61: the row is cut off",
    ),
    "cut-json": (UTC["ccxt"][:-9], r" is a damaged, cut-off or locked JSON"),
    "commas-in-every-price": (
        "Date,Close\n2024-01-02,38,5\n",
        r", line 2: the row has too many cells",
    ),
    "commas-in-every-volume": (
        f"{HEADER}\n2024-01-02,2,3,1,2,60,580\n",
        r", line 2: the row has too many",
    ),
    "far-day-number": ("Date,Close\n70103,1\n", r", line 2: '70103' .* not a date"),
    "stray-quote": (CLEAN.replace("60580", '"60580'), r", line 2: a quote is not closed"),
    "long-row": (CLEAN.replace("1001.25", "1,001.25"), r", line 3: the row has too many cells"),
    "text-price": (
        "Title\n\n" + CLEAN.replace("\n", "\n \n").replace("1099", "closed"),
        r", line 9: 'closed' in column 'Close' is not a number",
    ),
    "text-row": (CLEAN.replace("700\n", "700\nOops\n") + CLEAN, r", line 5: .*'Oops'"),
    "html-at-the-end": (CLEAN + "<html>Error 502</html>", r", line 5: .*Error 502"),
    "infinite": (CLEAN.replace("1099", "inf"), r", line 4: 'inf' in column 'Close'"),
    "two-marks": ("Date;Close\n2024-01-02;1.5\n2024-01-03;1,5\n", r", line 3: '1,5'.*--decimal"),
    "no-such-day": (CLEAN.replace("03-11", "02-30"), r", line 3: '2024-02-30' .* not a date"),
    "six-digits": ("Date,Close\n050103,1\n", r", line 2: '050103' could be"),
    "last-date": (CLEAN.replace("2024-03-13", "today"), r", line 4: 'today' .* not a date"),
    "first-date": (UTC["kraken"].replace("1709856000", "x"), r", line 1: 'x' .* not a date"),
    "no-date": (CLEAN.replace("2024-03-11", ""), r", line 3: the row has a price and no date"),
    "two-orders": ("Date,Close\n13/01/2024,1\n01/14/2024,2\n", r", line 3: '01/14/2024'"),
    "half-swapped": (
        "Date,Close\n2024-11-01,1\n2024-12-01,2\n13/01/2024,3\n",
        r", line 4: dates in two forms",
    ),
    "some-offsets": (
        "Date,Close\n2024-01-02 10:00Z,1\n2024-01-02 11:00,2\n",
        r", lines 2 and 3: one time has a UTC offset",
    ),
    "rounded-epoch": ("time,close\n1.70986E+12,1\n", r", line 2: a spreadsheet has rounded"),
    "conflict": (CLOSES + "2024-01-02,39\n", r", lines 2 and 4: 2024-01-02 has two prices, 38.5 "),
    "no-dates": ("Open,Close\n1,2\n", r": found no column of dates.*--columns time="),
    "no-close": ("Date,Open,Other\n2024-01-02,1,2\n", r": cannot tell which column is the close"),
    "two-closes": ("Date,Close,Close\n2024-01-02,1,2\n", r": two columns could be the close"),
    "no-prices": ("Date,Close\n2024-01-02,null\n", r": column 'Close' holds no prices"),
    "unknown-layout": ("2024-01-02,1,2,3\n", r": there is no header.*--columns"),
    "cut-gzip": (gzip.compress(CLEAN.encode())[:-9], r" is a damaged, cut-off or locked gzip"),
    "cut-zip": (zipped({"a.csv": CLEAN})[:-9], r" is a damaged, cut-off or locked zip"),
    "cut-parquet": (frame().to_parquet()[:-9], r" is a damaged, cut-off or locked Parquet"),
    "two-in-zip": (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), r" holds 2 files \('a.csv', 'b.csv'"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_the_message_has_the_file_the_line_and_the_cause(kind, tmp_path):
    content, message = BAD_FILES[kind]
    path = tmp_path / "prices.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(InputError, match=rf"^prices\.csv{message}"):
        read_bars(path)


def test_line_numbers_hold_deep_in_a_large_file(tmp_path):
    path = tmp_path / "large.csv"
    rows = [f"{1_700_000_000 + 60 * i},{i + 1},{'x' * 160}" for i in range(100_000)]
    path.write_text("\n".join(["time,close,note", *rows]))
    assert path.stat().st_size > 2**24
    assert list(read_bars(path).close) == list(range(1, 100_001))
    for fault, cause in ("1800000000,abc,x", "'abc'"), ("1800000000", "the row is cut off"):
        path.write_text("\n".join(["time,close,note", *rows[:90_000], fault, *rows[90_000:]]))
        with pytest.raises(InputError, match=f"line 90002: {cause}"):
            read_bars(path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.csv", "Cannot read absent.csv: No such file"),
        (".", r"Cannot read \.: "),
        ("http://127.0.0.1:9/x.csv", "No such file.*Download it first"),
        ("sample:dow", "Unknown sample 'dow'. Choose from: nasdaq, sp500, wti"),
        ([1.0, 2.0], "not list"),
        (pd.DataFrame(), "there are no rows"),
        (pd.Series([1.0, 2.0]), "no column of dates"),
        (frame().set_axis(pd.DatetimeIndex(["2024", None, "2025"])), "row 2: .* no date"),
    ],
)
def test_bad_sources(source, message):
    with pytest.raises(InputError, match=message):
        read_bars(source)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decimal": "x"}, "--decimal must be"),
        ({"timezone": "New_York"}, "Unknown time zone.*America/New_York"),
        ({"columns": "Close"}, "--columns takes pairs"),
        ({"columns": "last=Close"}, "Unknown role"),
        ({"columns": "close=Last"}, "Unknown column.*Close"),
        ({"date_format": "%Q"}, "--date-format '%Q' cannot be used"),
        ({"date_format": "%d.%m.%Y"}, "line 2: '2024-03-08'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN, **options)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(sources.MOST_BYTES + 1)
    with pytest.raises(InputError, match=r"huge\.csv is too large.*2,000,000,000 bytes"):
        read_bars(path)


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped({"a.csv": data})])
def test_an_archive_that_unpacks_too_far_is_refused(pack):
    with pytest.raises(InputError, match="too large"):
        read(pack(bytes(sources.SMALL_BYTES + 1)))


def test_a_sheet_with_a_far_cell_is_refused():
    book = Workbook()
    book.active["A1"] = book.active["CV300000"] = 1
    book.save(buffer := io.BytesIO())
    with pytest.raises(InputError, match=r"too large.*cells"):
        read(buffer.getvalue())


@pytest.mark.parametrize(("kept", "swapped"), [("%d/%m/%Y", "%m/%d/%Y"), ("%Y-%m-%d", "%Y-%d-%m")])
@pytest.mark.parametrize("order", [1, -1])
def test_days_and_months_that_a_spreadsheet_has_swapped(kept, swapped, order):
    close = random_bars(300).close
    days = [f"{day:{swapped if day.day <= 12 else kept}}" for day in close.index]
    with pytest.raises(InputError, match="days and months swapped"):
        read(close.set_axis(days)[::order].to_csv())
    assert list(read(close.sample(frac=1, random_state=0).to_csv()).index) == list(close.index)


def test_an_hour_that_comes_twice_in_autumn_needs_its_zone():
    hours = random_bars(6).close.set_axis(
        pd.date_range("2024-11-03", periods=6, freq="h", tz="America/New_York")
    )
    with pytest.raises(InputError, match=r"clocks went back.*--timezone"):
        read(text := hours.tz_localize(None).to_csv())
    assert list(read(text, timezone="America/New_York").index) == list(hours.index)
