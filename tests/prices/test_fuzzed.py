"""Seeded files in mixed forms read back as written, and damaged ones fail only by refusal."""

import csv
import io
import json
import random
import re

import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from tests.market_data import random_bars
from tests.prices.forms import european, grouped, read

DAYS = "%Y-%m-%d|%Y.%m.%d|%d.%m.%Y|%m/%d/%y|%d-%b-%y|%b %d, %Y|%Y%m%d|%y%m%d|%y-%m-%d"
CLOCKS = " %H:%M", " %H:%M:%S.000", " %I:%M:%S %p"
NUMBERS = "{:.2f}".format, grouped, european, "${:,.2f}".format, lambda x: f"{european(x)} €"
HEADERS = "Date Open High Low Close Volume", "Datum Eröffnung Hoch Tief Schluss Volumen"
DAMAGE = ["", "0", "-1", "1e308", "1e-320", "inf", "9" * 30, '"', ",", "\n", "²", "99:99", "Date"]


def mixed_forms(seed):
    """Some bars, and their text."""
    pick = random.Random(seed).choice
    freq, start = pick(["B", "MS", "h"]), f"20{pick(range(1, 23)):02}-03-{pick(range(1, 29)):02}"
    bars = (random_bars(pick([2, 5, 30]), seed, freq, start=start) * pick([1, 12, 25e3])).round(2)
    day, number = pick(DAYS.split("|")) + pick(CLOCKS) * (freq == "h"), pick(NUMBERS)
    rows = [[f"{time:{day}}", *map(number, bar)] for time, *bar in bars.itertuples()]
    above = [*pick([[], [["Price history"], []]]), pick(HEADERS).split()]
    text = io.StringIO()
    csv.writer(text, delimiter=pick(",;\t|"), quoting=pick([0, csv.QUOTE_ALL])).writerows(
        above + rows[:: pick([1, -1])] + pick([[], [[], ["Source: a vendor"]]])
    )
    return bars, text.getvalue()


def test_bars_read_back_equal_unless_their_dates_are_ambiguous():
    refusals = []
    for seed in range(120):
        bars, text = mixed_forms(seed)
        try:
            found = read(text)
        except rb.InputError as refusal:
            refusals.append(str(refusal))
            continue
        assert list(found.index) == list(bars.index), text
        assert np.array_equal(found, bars), text
    assert len(refusals) < 40
    assert all("Give --day-first" in refusal for refusal in refusals)


@pytest.mark.parametrize("reader", [rb.read_bars, rb.read_universe])
def test_a_damaged_file_is_refused_or_gives_sound_bars(reader):
    loaded = []
    for seed in range(100):
        rng, parts = random.Random(seed), re.split(r"(\W)", mixed_forms(seed)[1])
        parts[rng.randrange(len(parts))] = rng.choice(DAMAGE)
        try:
            found = reader(io.StringIO("".join(parts)))
        except rb.InputError:
            continue
        loaded += found.values() if isinstance(found, dict) else [found]
    assert len(loaded) > 5
    for bars in loaded:
        assert (np.diff(bars.index.asi8) > 0).all()
        assert np.isfinite(bars.close).all()


@pytest.mark.parametrize(
    ("text", "times", "closes"),
    [
        ("Date;Close\n1 Jul 2019;2,536,792.33\n", ["2019-07-01"], [2536792.33]),
        ("Date,Close\n131201,1\n140101,2\n", ["2013-12-01", "2014-01-01"], [1, 2]),
        ("190715,2\n190712,1\n190711,1\n190710,1\n", ["2019-07-15"], [2]),
    ],
)
def test_files_that_were_misread(text, times, closes):
    bars = read(text)[-len(times) :]
    assert (list(bars.index), list(bars.close)) == (list(pd.to_datetime(times)), closes)


@pytest.mark.parametrize("symbols", [["NA", "RY"], ["7203", "0700.HK", "NAN"]])
@pytest.mark.parametrize("axis", [0, 1])
def test_tickers_that_look_like_blanks_or_numbers(symbols, axis):
    assets = {name: random_bars(9, seed).round(2) for seed, name in enumerate(symbols)}
    table = pd.concat(assets, axis=axis, names=None if axis else ["Ticker"])
    found = rb.read_universe(io.StringIO(table.to_csv()))
    assert list(found) == symbols
    assert all(np.array_equal(found[name], assets[name]) for name in symbols)


def test_utf8_whose_first_letters_come_late():
    bars = random_bars(150, start="2019-09-02").close.round(2)
    text = bars.to_csv(date_format="%d %b %Y").replace("Mar", "März")
    assert list(read(text).index) == list(bars.index)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Date,Close\n22-09-26 10:00,1\n22-09-26 10:01,2\n", "could be.*--date-format"),
        ("Date,Close\n130601,1\n130701,2\n", "could be.*--date-format"),
        ("Date,Time,Close\n20240102,²,1\n20240102,1000,1\n", "is not a date"),
        (random_bars(30).close.mask(np.arange(30) == 9, 1e-307).to_csv(), "change of unit"),
        (json.dumps([{"t": 1.7e9 + i, "c": 1, f"k{i}": 1} for i in range(8000)]), "too large"),
        (
            "Date,Close" + ",x" * 300 + "\n" + ("2024-01-02" + ",1" * 301 + "\n" * 10**6) * 2,
            "large",
        ),
    ],
    ids=[
        "two-digit years",
        "six digits",
        "superscript",
        "tiny price",
        "sparse JSON",
        "blank lines",
    ],
)
def test_files_that_were_misread_or_crashed_are_refused(text, message):
    with pytest.raises(rb.InputError, match=message):
        read(text)
