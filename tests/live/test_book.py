"""Many symbols in one run: the account is a backtest's, however and whenever the bars come."""

import io
import os
import random
import threading
from operator import itemgetter

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.live.runner import run_live
from relu_bt.live.sources import Lines
from relu_bt.live.status import read_status
from tests.live.runs import lines_of, run_files, run_lines, text_of, wait_for
from tests.trading.test_calendars import Half, on_days

DAYS = pd.bdate_range("2023-01-02", periods=130, name="time")
TREND = F.returns(F.close).ema(5)


def walk(seed, times=DAYS):
    dice = np.random.default_rng(seed)
    close = 100 * np.exp(dice.normal(0, 0.02, len(times)).cumsum())
    open = np.append(100, close[:-1]) * np.exp(dice.normal(0, 0.005, len(times)))
    high, low = np.maximum(open, close) * 1.005, np.minimum(open, close) * 0.995
    columns = {"open": open, "high": high, "low": low, "close": close, "volume": 1.0}
    return pd.DataFrame(columns, times)


# One has holidays of its own, and one is listed late.
BOOK = {"A": walk(0), "B": walk(1).drop(DAYS[[30, 77, 78]]), "C": walk(2)[50:]}


class Trend(rb.SignalStrategy):
    def signal(self):
        return TREND

    def weight(self, signal):
        return F.clip(100 * signal, -1, 1)


class Dips(rb.SignalStrategy):
    def entry(self):
        return F.rsi(F.close, 2) < 30

    def exit(self):
        return F.close > F.close.mean(10)

    def stops(self):
        return rb.Stops(loss=0.02, profit=0.03, trail=2 * F.atr(14) / F.close, bars=3)


class Leaders(rb.SignalStrategy):
    def signal(self):
        return TREND

    def allocation(self, signal):
        return F.normalized(F.rank(signal) <= 2)

    def stops(self):
        return rb.Stops(trail=0.04)


class Weekly(rb.SignalStrategy):
    def signal(self):
        return F.resampled("W", F.returns(F.close)) + F.of("index", TREND) * (F.weekday < 3)


class Cross(bt.Strategy):
    def __init__(self):
        self.means = [bt.ind.SMA(data, period=5) for data in self.datas]

    def next(self):
        for data, mean in zip(self.datas, self.means, strict=True):
            if not self.getposition(data) and data.close[0] > mean[0]:
                self.buy(data, size=100)
            elif self.getposition(data) and data.close[0] < mean[0]:
                self.close(data)


CASES = [
    (Trend, {"band": 0.2}, {"cash_rate": 0.05, "borrow_rate": 0.08}),
    (Trend, {"lot": 10, "shares": {"A": 0.5, "B": 0.3, "C": 0.2}}, {"fill": "close"}),
    (Dips, {"after": "2023-02-15"}, {"slippage": 0.001, "order_fee": 1}),
    (Dips, {"rebalance": "W"}, {}),
    (Leaders, {}, {}),
    (Leaders, {"rebalance": "M"}, {"fill": "close"}),
    (Weekly, {}, {"inputs": {"index": walk(9)}}),
    (Cross, {}, {}),
]
cases = pytest.mark.parametrize(("strategy", "params", "terms"), CASES)


def stream_of(book):
    lines = [line | {"symbol": name} for name, bars in book.items() for line in lines_of(bars)]
    return sorted(lines, key=itemgetter("time"))


def in_order(lines):
    return sorted(lines, key=itemgetter("time", "symbol"))


def assert_equals_the_backtest(journal, strategy, book, params=None, **terms):
    engine = "compiled" if issubclass(strategy, rb.SignalStrategy) else "cerebro"
    result = rb.backtest(strategy, book, engine=engine, params=params, **terms)
    status, fills = read_status(journal), result.fills
    assert len(fills) > 3
    assert status.value == result.final_value
    for each in status.symbols:
        own = fills[fills["asset"] == each.symbol] if len(book) > 1 else fills
        assert each.units == pytest.approx(own["size"].sum(), abs=1e-6)
    if not {"cash_rate", "borrow_rate"} & terms.keys():
        assert sum(each.profit for each in status.symbols) == pytest.approx(status.value - 100_000)
    return result


@cases
def test_files_in_one_go_or_day_by_day_end_as_the_backtest(strategy, params, terms, tmp_path):
    options = {"params": params, **terms}
    straight = run_files(BOOK, strategy, journal=tmp_path / "straight.db", **options)
    assert_equals_the_backtest(tmp_path / "straight.db", strategy, BOOK, **options)
    written = []
    for day in DAYS[[54, 77, 79, 107, -1]]:
        so_far = {name: bars[:day] for name, bars in BOOK.items()}
        written += run_files(so_far, strategy, journal=tmp_path / "daily.db", **options)
    assert written == straight
    assert_equals_the_backtest(tmp_path / "daily.db", strategy, BOOK, **options)


@cases
def test_lines_in_any_order_give_the_lines_of_files(strategy, params, terms, tmp_path):
    book, options = (
        {name: bars[DAYS[50] :] for name, bars in BOOK.items()},
        {"params": params, **terms},
    )
    lines, dice = stream_of(book), random.Random(1)
    lag = {"A": 0, "B": 7, "C": 2}  # in lines, once each has been seen
    rest = sorted(enumerate(lines[3:]), key=lambda x: x[0] + lag[x[1]["symbol"]])
    noisy = []
    for line in [*lines[:3], *(line for _, line in rest)]:
        noisy += [line | {"closed": False, "close": line["close"] * 1.1}] * (dice.random() < 0.3)
        noisy.append(line)
    written = run_lines(noisy, strategy, journal=tmp_path / "run.db", **options)
    closed = [line for line in written if line["closed"]]
    assert in_order(closed) == in_order(run_files(book, strategy, **options))
    assert_equals_the_backtest(tmp_path / "run.db", strategy, book, **options)


@pytest.mark.parametrize("strategy", [Dips, Leaders])
def test_each_fill_of_the_backtest_was_told_by_a_line(strategy):
    book = {"A": walk(0), "B": walk(1), "C": walk(2)}
    fills, told = rb.backtest(strategy, book, engine="compiled").fills, set()
    lines = run_files(book, strategy)
    for name in book:
        held = 0
        for day, line in enumerate(x for x in lines if x["symbol"] == name):
            for order in line.get("orders", ()):
                if order["filled"]:
                    held = 0
                    told.add((DAYS[day], name, "sell"))
            if (weight := line["weight"] or 0) != held and day + 1 < len(DAYS):
                told.add((DAYS[day + 1], name, "buy" if weight > held else "sell"))
            held = weight
    sides = np.where(fills["size"] > 0, "buy", "sell").tolist()
    made = set(zip(fills["time"], fills["asset"], sides, strict=True))
    assert fills["reason"].str.contains("stop").sum() > 3
    assert made <= told
    assert len(told - made) <= len(made) / 10  # a buy at the open and its stop, a change of weight


def test_a_plain_strategys_orders_are_its_signals():
    lines, fills = run_files({"A": walk(0)}, Cross), rb.backtest(Cross, walk(0)).fills
    orders = [
        (DAYS[day + 1], order["size"] * (1 if order["side"] == "buy" else -1))
        for day, line in enumerate(lines[:-1])
        for order in line.get("orders", ())
    ]
    assert orders == list(zip(fills["time"], fills["size"], strict=True))


@pytest.mark.parametrize(
    "book",
    [
        {"A": walk(0), "B": walk(1)[["close"]], "C": walk(2)[:70]},
        {"A": walk(0).tz_localize("America/New_York"), "B": walk(1).tz_localize("Europe/London")},
    ],
    ids=["closes only, and delisted", "two zones"],
)
def test_books_of_unlike_symbols(book, tmp_path):
    for day in (60, 61, 100, None):
        run_files({x: y[:day] for x, y in book.items()}, Trend, journal=tmp_path / "daily.db")
    run_files(book, Trend, journal=tmp_path / "straight.db")
    for name in ("daily.db", "straight.db"):
        assert_equals_the_backtest(tmp_path / name, Trend, book)


def test_inputs_and_further_columns_come_in_the_same_lines(tmp_path):
    class Funded(rb.SignalStrategy):
        def signal(self):
            return F.of("index", TREND) + F.column("funding").mean(3)

    bars, index = walk(0).assign(funding=walk(3)["close"].pct_change()), walk(9)
    lines = stream_of({"A": bars.replace(np.nan, None), "index": index})
    for part in (lines[:120], lines[120:]):
        run_lines(part, Funded, journal=tmp_path / "run.db")
    assert_equals_the_backtest(tmp_path / "run.db", Funded, {"A": bars}, inputs={"index": index})


@pytest.mark.parametrize(("strategy", "depends"), [(Trend, False), (Leaders, True)])
def test_a_late_symbol_delays_only_what_depends_on_it(strategy, depends, tmp_path, capsys):
    book, written = {name: walk(seed) for seed, name in enumerate("ABC")}, []
    *_, a, b, c = stream_of(book)
    reading, writing = os.pipe()
    with open(reading, "rb") as stream:
        source = Lines(stream, rb.read_universe({name: bars[:-1] for name, bars in book.items()}))
        options = {"journal": tmp_path / "run.db", "move": None, "wait": 0.3 if depends else 600}
        run = threading.Thread(
            target=run_live, args=[strategy, source, written.append], kwargs=options
        )
        run.start()
        with open(writing, "w", buffering=1) as sink:
            sink.write(text_of([a, b]))
            wait_for(lambda: len(written) == 2)
            assert ("Went on without C on 2023-06-30" in capsys.readouterr().err) == depends
            sink.write(text_of([c]))
        run.join()
    assert [update.symbol for update in written] == ["A", "B", "C"]
    assert_equals_the_backtest(tmp_path / "run.db", strategy, book)


@pytest.mark.parametrize("strategy", [Dips, Leaders])
def test_a_symbol_that_was_behind_at_a_restart_catches_up(strategy, tmp_path):
    book, journal = {name: walk(seed) for seed, name in enumerate("ABC")}, tmp_path / "run.db"
    run_lines(stream_of(book | {"C": book["C"][:-6]}), strategy, journal=journal)
    late = stream_of({"C": book["C"][-6:]})
    forming = late[-1] | {"symbol": "A", "time": "2023-07-03", "closed": False}
    run_lines([forming, *late], strategy, journal=journal)
    assert_equals_the_backtest(journal, strategy, book)


def test_a_signal_strategys_own_next_is_said_not_to_run(capsys):
    class Chatty(Trend):
        def next(self):
            print("next")

    run_live(Chatty, Lines(io.StringIO()), print, move=None)
    assert "does not call its next" in capsys.readouterr().err


@pytest.mark.parametrize("fill", ["open", "close"])
def test_a_stock_beside_a_coin_looks_ahead_by_its_own_days(fill, tmp_path):
    book = {"stock": on_days("1111100"), "coin": on_days("1111111", 1)}
    options = {"params": {"rebalance": "W"}, "fill": fill, "move": 0.03}
    for today in pd.date_range("2021-04-15", periods=4):
        so_far = {name: bars[:today] for name, bars in book.items()}
        run_files(so_far, Half, journal=tmp_path / "run.db", **options)
        said = [
            f"{x.symbol}: {x.next_bar['sentence']}"
            for x in read_status(tmp_path / "run.db").symbols
        ]
        result = rb.backtest(Half, book, end=today.date(), engine="compiled", **options)
        assert said == sorted(result.next_bar.sentence.splitlines())
