"""The real ccxt clients, against a server on loopback."""

import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from email.utils import formatdate

import backtrader as bt
import pandas as pd
import pytest
import tenacity
from aiohttp import web

import relu_bt as rb
from relu_bt.live import candles as following
from relu_bt.live import exchange
from relu_bt.live.runner import run_live
from relu_bt.live.sources import Replay
from tests.live.fake_exchange import MINUTE, START, FakeExchange, candles
from tests.live.runs import backtested, decided, query, strict, table_of, wait_for

PERIOD = {"period": 5}


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(exchange, "BACKOFF", tenacity.wait_fixed(0.002))
    monkeypatch.setattr(following, "PAUSE", 0.002)


@pytest.fixture
def serve():
    servers = []

    def start(rows, now):
        servers.append(FakeExchange(rows, now))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


def feed_for(server, name="binance", symbol="BTC/USDT", listens=False, **options):
    options = {"history": 6, "poll": 0.01, "forming": True, "qcheck": 0.02, **options}
    feed = rb.ExchangeFeed(dataname=f"{name}:{symbol}", url=server.url, **options)
    client = feed.source.connection.client
    assert set(re.findall(r"://([^/:']*)", str(client.urls))) == {"127.0.0.1"}
    client.enableRateLimit, client.timeout_on_exit = False, 0
    if name != "binance":
        market = {"id": "BTCUSDT", "symbol": symbol, "base": "BTC", "quote": "USDT"}
        client.set_markets([{**market, "type": "spot", "spot": True}])
        feed.source.connection.has_socket &= listens
    return feed


@contextmanager
def running(feed, **options):
    """Yields the lines so far, and a function that waits for the forming bar of a time."""
    lines = []

    def reach(milliseconds):
        time = pd.Timestamp(milliseconds, unit="ms", tz="UTC").isoformat()
        wait_for(lambda: run.done() or (lines and lines[-1]["time"] == time))

    def write(update):
        lines.append(strict(update.json()))

    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(run_live, "gain-loss", feed, write, params=PERIOD, move=None, **options)
        try:
            yield lines, reach
        finally:
            feed.interrupt()
            run.result()


def begin(journal, source, rows):
    """As if an earlier run had seen these rows."""
    earlier = Replay({"BTC/USDT": rb.read_bars(table_of(rows))}, name=source)
    run_live("gain-loss", earlier, lambda update: None, params=PERIOD, journal=journal, move=None)


def stored(journal):
    rows = query(journal, "SELECT stamp / 1000, open, high, low, close, volume FROM bars")
    return [list(row) for row in rows]


def test_the_websocket_drives_the_run_and_the_first_line_has_a_signal(serve):
    rows = candles(60)
    server = serve(rows, now=40)
    with running(feed_for(server, poll=600)) as (lines, reach):
        wait_for(lambda: server.sockets)
        server.push([*rows[40][:4], 77.0, 1.0])
        wait_for(lambda: lines and lines[-1]["close"] == 77)
        for row in rows[41:50]:
            server.advance()
            reach(row[0])
    assert lines[0]["weight"] is not None
    assert not lines[0]["closed"]
    # The socket never sent a final close, so these came from REST.
    assert decided(lines) == backtested(table_of(rows[34:49]), **PERIOD)[6:]


def test_fetching_a_history_shows_progress(serve, capsys, monkeypatch):
    monkeypatch.setattr("relu_bt.progress.NOTE_SECONDS", 0)
    rows = candles(2600)
    with running(feed_for(serve(rows, now=2550), history=2500)) as (_, reach):
        reach(rows[2550][0])
    counts = re.findall(r"Fetching history: ([\d,]+) of 2,500", capsys.readouterr().err)
    assert (len(counts) >= 3, counts[-1]) == (True, "2,500")


def test_it_polls_while_the_socket_is_down_and_then_listens_again(serve, capsys):
    rows = candles(60)
    server = serve(rows, now=40)
    with running(feed_for(server)) as (lines, reach):
        wait_for(lambda: server.sockets)
        server.refuses_sockets = True
        server.drop_sockets()
        wait_for(lambda: not server.sockets)
        server.advance(15)
        reach(rows[55][0])
        server.refuses_sockets = False
        wait_for(lambda: server.sockets)
        server.push([*rows[55][:4], 77.0, 1.0])
        wait_for(lambda: any(line["close"] == 77 for line in lines))
    assert decided(lines) == backtested(table_of(rows[34:55]), **PERIOD)[6:]
    assert re.search(r"websocket to binance is down.*\n.*is back", capsys.readouterr().err)


@pytest.mark.parametrize("seed", range(3))
def test_faults_and_restarts_lose_and_repeat_nothing(serve, tmp_path, seed):
    rows, dice, journal = candles(1500, seed=seed), random.Random(seed), tmp_path / "run.db"
    faults = [429, 500, 503, "html", "cut off", "hang up", "empty", "short", "headless"]
    server, written = serve(rows, now=20), []
    for restart in range(3):
        with running(feed_for(server), journal=journal) as (lines, reach):
            reach(rows[server.now][0])
            server.fault = lambda: dice.choice(faults) if dice.random() < 0.35 else None
            for _ in range(8):
                if dice.random() < 0.3:
                    server.drop_sockets()
                server.advance(dice.choice([1, 1, 2, 30]))
                reach(rows[server.now][0])
        written += lines
        last = server.now
        server.advance((1100, 40, 0)[restart] if seed == 0 else 40)
    assert stored(journal) == rows[14:last]
    assert decided(written) == backtested(table_of(rows[14:last]), **PERIOD)[6:]


def test_a_polled_bar_is_final_once_and_a_late_one_fills_its_gap(serve, capsys):
    def row(minute, close):
        return [START + minute * MINUTE, close, close, close, close, 1.0]

    server = serve([], now=0)
    polled = [row(0, 100.0)]
    server.visible = lambda: polled
    with running(feed_for(server, history=0)) as (lines, _):
        for page, close in [
            ([row(0, 100.0)], 100),
            ([row(0, 100.0), row(1, 101.0)], 101),
            ([row(0, 100.0), row(1, 99.0)], 99),
            ([row(0, 100.0), row(1, 99.0), row(4, 102.0)], 102),
            ([row(1, 99.0), row(3, 98.0), row(4, 102.0), row(5, 103.0)], 103),
        ]:
            polled = page
            wait_for(lambda close=close: lines and lines[-1]["close"] == close)
    final = [(line["time"][14:16], line["close"]) for line in lines if line["closed"]]
    assert final == [("00", 100), ("01", 99), ("03", 98), ("04", 102)]
    assert "1 bar is missing between 2024-01-01 00:01:00" in capsys.readouterr().err


def recent_candles(count, step=MINUTE):
    """coinbase's client asks for the newest page by the local clock."""
    return candles(count, step, start=(int(time.time() * 1000) // step - count + 1) * step)


@pytest.mark.parametrize("name", ["binance", "kraken", "coinbase", "okx", "bybit"])
def test_each_exchange_is_paged_to_the_end_of_what_it_has(serve, tmp_path, capsys, name):
    whole = recent_candles(2600)
    rows = whole[:200] + whole[900:]  # no trades for longer than two pages
    server, journal = serve(rows, now=len(rows) - 1), tmp_path / "run.db"
    begin(journal, f"{name}:BTC/USDT 1m", rows[:10])
    with running(feed_for(server, name), journal=journal) as (_, reach):
        reach(rows[-1][0])
    served = rows[:10] + rows[-720:] if name == "kraken" else rows
    assert stored(journal) == served[:-1]
    gaps = re.findall(r"gap: ([\d,]+) bars", capsys.readouterr().err)
    assert gaps == [f"{len(whole) - len(served):,}"]


def test_bybit_weeks_start_on_monday_although_ccxt_rounds_to_thursday(serve, tmp_path):
    rows, journal = candles(40, step=7 * 1440 * MINUTE), tmp_path / "run.db"
    begin(journal, "bybit:BTC/USDT 1w", rows[:10])
    feed = feed_for(serve(rows, now=39), "bybit", timeframe="1w")
    with running(feed, journal=journal) as (_, reach):
        reach(rows[-1][0])
    assert stored(journal) == rows[:39]


def test_months_of_unequal_length_are_neither_skipped_nor_gaps(serve, tmp_path, capsys):
    rows, journal = candles(40), tmp_path / "run.db"
    for row, month in zip(rows, pd.date_range("2020", periods=40, freq="MS"), strict=True):
        row[0] = month.value // 10**6
    feed = feed_for(serve(rows, now=39), timeframe="1M", history=30)
    with running(feed, journal=journal) as (_, reach):
        reach(rows[-1][0])
    assert stored(journal) == rows[9:39]
    assert "gap" not in capsys.readouterr().err


def test_the_warm_up_looks_further_back_in_a_market_that_skips_candles(serve, tmp_path):
    rows, journal = candles(400)[::3], tmp_path / "run.db"
    feed = feed_for(serve(rows, now=100), history=30)
    with running(feed, journal=journal) as (_, reach):
        reach(rows[100][0])
    assert stored(journal) == rows[70:100]


def test_coinbase_is_polled_where_its_socket_lacks_the_timeframe(serve, capsys):
    rows = recent_candles(30)
    server = serve(rows, now=27)
    feed = feed_for(server, "coinbase", listens=True)
    with running(feed) as (lines, reach):
        reach(rows[27][0])
        server.advance()
        reach(rows[28][0])
    assert [line["close"] for line in lines if line["closed"]] == [rows[27][4]]
    assert "Polling coinbase, without a websocket" in capsys.readouterr().err


def test_a_long_outage_is_outlasted_and_retry_after_is_obeyed(serve, capsys):
    rows, asked_at = candles(30), []
    server = serve(rows, now=20)
    with running(feed_for(server, silence=0.2)) as (lines, reach):
        reach(rows[20][0])
        faults = [web.Response(status=429, headers={"Retry-After": "1"}), *[502] * 20]

        def fault():
            asked_at.append(time.monotonic())
            return faults.pop(0) if faults else None

        server.fault = fault
        wait_for(lambda: not faults)
        server.advance()
        reach(rows[21][0])
    assert asked_at[1] - asked_at[0] >= 1
    assert len(decided(lines)) == 1
    notes = capsys.readouterr().err
    assert notes.count("Retrying") == notes.count("answers again") == 1
    assert "binance:BTC/USDT 1m has gone silent" in notes


@pytest.mark.parametrize(
    ("faults", "message", "requests"),
    [
        ([451], "binance refuses the request .*451", 1),
        ([None, 403], "binance refuses the request .*403", 2),
        ([500] * 50, "binance failed 7 times .*500", 7),
        ([None, *[404] * 50], "binance failed 7 times .*404", 8),
        (["html"] * 50, "binance failed 7 times .*not JSON", 7),
        ([None, web.json_response({"code": -1121, "msg": "x"}, status=400)], "BadSymbol", 2),
    ],
)
def test_what_cannot_heal_stops_the_run(serve, faults, message, requests):
    server = serve(candles(30), now=20)
    server.faults.extend(faults)
    with pytest.raises(rb.InputError, match=message):
        run_live("gain-loss", feed_for(server), print, move=None)
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["binanse:BTC/USDT"], "Unknown exchange 'binanse'. Nearest matches: binance"),
        (["binance:BTC/USDX"], "Unknown binance symbol 'BTC/USDX'. Choose from: BTC/USDT"),
        (["binance:BTC/USDT", "--timeframe", "1min"], "timeframe '1min'. Choose from: 12h, 15m"),
        (["binance:"], "Name a market as binance:BTC/USDT"),
        (["binance:BTC/USDT", "--speed", 2], "--speed does not apply to an exchange"),
    ],
)
def test_a_misspelt_name_gets_the_near_matches(serve, cli, arguments, message):
    outcome = cli("live", *arguments, "--exchange-url", serve(candles(9), now=8).url)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_two_exchange_feeds_share_a_plain_cerebro(serve):
    fast, slow = candles(31), candles(7, step=5 * MINUTE, seed=1)
    servers, seen, statuses = (serve(fast, now=30), serve(slow, now=6)), [], []

    class Plain(bt.Strategy):
        def notify_data(self, data, status):
            statuses.append(data._getstatusname(status))

        def next(self):
            seen.append((self.data0.close[0], self.data1.close[0]))
            if (len(self.data0), len(self.data1)) == (30, 6):
                self.env.runstop()

    servers[1].fault = lambda: time.sleep(0.05)  # its history comes later than the other's
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.adddata(feed_for(servers[0], history=30, forming=False))
    cerebro.adddata(feed_for(servers[1], history=6, forming=False, timeframe="5m"))
    cerebro.addstrategy(Plain)
    cerebro.run()
    assert seen == [(fast[i][4], slow[i // 5][4]) for i in range(30)]
    assert statuses[:2] == ["DELAYED", "DELAYED"]


def answer(status, **body):
    return lambda: web.json_response(body, status=status)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("bybit", answer(200, retCode=10000, retMsg="Server Timeout")),
        ("bybit", answer(200, retCode=10016, retMsg="Server error")),
        ("bybit", lambda: 403),
        ("coinbase", answer(500, error="INTERNAL", message="Something went wrong")),
        ("binance", lambda: 403),
        ("binance", lambda: 404),
    ],
)
def test_an_outage_never_ends_a_run_that_was_healthy(serve, name, fault):
    rows = recent_candles(30)
    server = serve(rows, now=27)
    with running(feed_for(server, name)) as (lines, reach):
        reach(rows[27][0])
        server.faults.extend(fault() for _ in range(3 * exchange.ATTEMPTS))
        wait_for(lambda: not server.faults, 20)
        server.advance()
        reach(rows[28][0])
    assert [line["close"] for line in lines if line["closed"]] == [rows[27][4]]


def test_gate_is_asked_only_for_the_bars_that_it_keeps(serve, tmp_path, monkeypatch):
    whole, journal = recent_candles(10_500), tmp_path / "run.db"
    rows = whole[:10] + whole[-20:]
    monkeypatch.setattr(following, "ASKS", 1)
    begin(journal, "gate:BTC/USDT 1m", rows[:10])
    with running(feed_for(serve(rows, now=29), "gate"), journal=journal) as (_, reach):
        reach(rows[-1][0])
    assert stored(journal) == rows[:-1]


def test_a_slow_clock_gives_way_to_the_exchanges(serve):
    ahead = 180  # minutes
    rows = [[row[0] + ahead * MINUTE, *row[1:]] for row in recent_candles(400)]
    server = serve(rows, now=399)
    server.headers["Date"] = formatdate(time.time() + ahead * 60, usegmt=True)
    feed = feed_for(server, "coinbase")
    with running(feed) as (lines, reach):
        reach(rows[-1][0])
    assert len(lines) == 1


@pytest.mark.parametrize("name", ["okx", "bitget"])
def test_no_socket_is_opened_where_its_days_are_hong_kongs(serve, name):
    server = serve(candles(9), now=8)
    feeds = (feed_for(server, name, listens=True, timeframe=x) for x in ("4h", "6h", "1d"))
    assert [feed.source.connection.has_socket for feed in feeds] == [True, False, False]


def test_htx_lists_only_its_spot_markets(serve):
    server = serve(candles(9), now=8)
    server.fault = lambda: web.json_response({"status": "ok", "data": []})
    feed = rb.ExchangeFeed(dataname="htx:BTC/USDT", url=server.url)
    feed.source.connection.client.enableRateLimit = False
    with pytest.raises(rb.InputError, match="empty response"):
        run_live("gain-loss", feed, print, move=None)
    assert any("symbols" in url.path for url in server.requests)
    assert not any("contract" in url.path for url in server.requests)


def test_the_usual_proxy_variable_is_obeyed(serve, monkeypatch):
    rows = candles(30)
    proxy, server = serve(rows, now=20), serve(rows, now=10)
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    feed = feed_for(server)
    feed.source.connection.has_socket = False
    with running(feed) as (_, reach):
        reach(rows[20][0])
    assert (len(proxy.requests) > 1, server.requests) == (True, [])
