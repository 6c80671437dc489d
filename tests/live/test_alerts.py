import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import groupby

import backtrader as bt
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.live import outbox
from relu_bt.live.runner import run_live
from relu_bt.live.sources import Replay
from relu_bt.live.status import read_status
from tests.live.runs import run_files, wait_for
from tests.live.test_book import Cross, Dips, walk

BARS = rb.sample("nasdaq").iloc[:60]
PERIOD = {"period": 3}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.answers.pop(0) if self.server.answers else self.server.usual()
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        self.server.times.append(time.monotonic())
        if status == 200:
            self.server.posts.append(body)
            self.server.asked_for = self.path, self.headers["Authorization"]
        if status:
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *message):
        pass


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr(outbox, "FIRST_PAUSE", 0.01)
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.times, server.answers, server.usual = [], [], [], lambda: 200
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://me:SECRET@{server.host}/SECRET?key=SECRET"
        server.outlets = {"webhook": server.url, "alerts": [f"ntfy://{server.host}/SECRET"]}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


both = pytest.mark.parametrize("outlet", ["webhook", "alerts"])


def test_each_change_is_posted_in_order_with_its_symbol_and_strategy(receiver):
    written = run_files(BARS, speed=1e6, params=PERIOD, webhook=receiver.url)
    decided = (line for line in written if line["weight"] is not None)
    changes = [next(run) for _, run in groupby(decided, lambda line: line["weight"])]
    assert len(changes) > 5
    assert [{name: post[name] for name in changes[0]} for post in receiver.posts] == changes
    assert {(post["symbol"], post["strategy"]) for post in receiver.posts} == {
        ("nasdaq", "gain-loss")
    }
    assert receiver.asked_for == ("/SECRET?key=SECRET", "Basic bWU6U0VDUkVU")


def test_catching_up_sends_the_position_now_in_one_message(receiver, tmp_path):
    book = [rb.sample("nasdaq")[:1200], rb.sample("sp500")[:1200]]
    for _ in range(2):
        run_files(book, journal=tmp_path / "run.db", alerts=receiver.outlets["alerts"])
    (post,) = receiver.posts
    each = r"\w+: long 50% of the account\. Close [\d,.]+ on 2003-10-10\. "
    each += r"Stale: this bar is \d+ years old\."
    assert re.fullmatch(f"{each}\n{each}", post["message"])


def test_an_alert_names_the_level_that_was_crossed_and_the_next(receiver, tmp_path):
    options = {"params": PERIOD, "journal": tmp_path / "run.db", "stale_after": 1e12, "move": 0.05}
    for count in (9, 10):
        run_files({"COMP": BARS[:count]}, alerts=receiver.outlets["alerts"], **options)
    crossed, again = (
        rb.backtest("gain-loss", BARS[:count], engine="compiled", **PERIOD).next_bar.sentence
        for count in (9, 10)
    )
    crossed, again = (re.search(r"(below|above) [\d,.]+", x)[0] for x in (crossed, again))
    assert (
        receiver.posts[1]["message"] == f"COMP: buy. Close 2,348.20 rose {crossed}. Sells {again}."
    )


@pytest.mark.parametrize(
    ("strategy", "words"),
    [
        (Dips, r"A: sold at [\d.]+ \(stop loss\)"),
        (Cross, r"A: buy 100 \(market\)\. Then hold 100 units"),
    ],
)
def test_stops_and_plain_orders_are_told(receiver, strategy, words):
    run_files({"A": walk(0)[:60]}, strategy, speed=1e6, webhook=receiver.url)
    assert any(re.match(words, post["text"]) for post in receiver.posts)


class AboveNinety(rb.SignalStrategy):
    def entry(self):
        return F.close > 90

    def exit(self):
        return F.close < 50

    def stops(self):
        return rb.Stops(loss=0.05)


@pytest.mark.parametrize("is_refused", [False, True])
@pytest.mark.parametrize(("last", "then"), [(92, ", then buy"), (88, "")])
def test_a_stop_on_a_day_without_an_alert_is_told_with_the_next(
    receiver, tmp_path, last, then, is_refused
):
    closes = pd.Series([100, 100, 100, 89, last, last], pd.bdate_range("2024-01-01", periods=6))
    bars = pd.DataFrame({"open": closes.shift(fill_value=100), "close": closes})
    bars = bars.assign(high=bars.max(axis=1), low=bars.min(axis=1))
    options = {"journal": tmp_path / "run.db", "stale_after": 1e12, "webhook": receiver.url}
    for count in (3, 4, 5, 6) if is_refused else (3, 5, 6):
        receiver.usual = lambda count=count: 400 if count == 4 else 200
        run_files({"A": bars[:count]}, AboveNinety, **options)
    assert [post["text"] for post in receiver.posts[1:]] == [
        f"A: sold at 95.00 (stop loss) on 2024-01-04{then}. Close {last}.00 on 2024-01-05."
    ]


class Bids(bt.Strategy):
    params = (("day", 0),)

    def next(self):
        if len(self) == self.p.day:
            self.buy(self.data1, size=5, price=10, exectype=bt.Order.Limit)


@pytest.mark.parametrize("day", [11, 12])
def test_a_plain_order_is_told_once_on_or_before_its_symbols_holiday(receiver, tmp_path, day):
    options = {"journal": tmp_path / "run.db", "stale_after": 1e12, "webhook": receiver.url}
    for count in (10, 12, 12, 13):
        book = {"A": walk(0)[:count], "B": walk(1)[: min(count, 11)]}
        run_files(book, Bids, params={"day": day}, **options)
    (post,) = receiver.posts[2:]
    assert post["text"].startswith("B: buy 5 (limit at 10.00). Then hold 0 units.")


class WithTheIndex(rb.SignalStrategy):
    def signal(self):
        return F.of("index", F.returns(F.close))


@pytest.mark.parametrize(
    ("rows", "stale"), [(slice(None), []), (slice(-10), ["index"]), (slice(-10, None, -20), [])]
)
def test_an_input_is_stale_by_its_own_pace(receiver, rows, stale):
    days = pd.date_range(end=pd.Timestamp.now().normalize(), periods=100)
    source = Replay(rb.read_universe({"A": walk(0, days)}))
    inputs = {"index": walk(1, days)[rows].sort_index()}
    ending = run_live(WithTheIndex, source, print, inputs=inputs, move=None, webhook=receiver.url)
    (post,) = receiver.posts
    assert ending.stale == stale
    assert post["stale"] == post["text"].endswith("Stale input: index.") == bool(stale)


def test_an_alert_that_a_correction_causes_says_so(receiver, tmp_path):
    options = {"params": PERIOD, "journal": tmp_path / "run.db", "stale_after": 1e12}
    wrong = BARS[:10].copy()
    wrong.iloc[-1, :4] *= 0.9
    for bars in (wrong, BARS[:10]):
        run_files({"A": bars}, webhook=receiver.url, **options)
    assert re.fullmatch(r"A: buy\. Close .* Revised, after .*", receiver.posts[1]["text"])


@both
def test_faults_are_outlasted_and_retry_after_and_redirects_obeyed(receiver, capsys, outlet):
    moved = [(status, {"Location": f"/{status}"}) for status in (307, 308)]
    receiver.answers += [500, None, (429, {"Retry-After": "0.3"}), *moved]
    run_files(BARS, **{outlet: receiver.outlets[outlet]})
    assert (len(receiver.posts), receiver.asked_for[0]) == (1, "/308")
    assert receiver.times[3] - receiver.times[2] >= 0.3
    notes = capsys.readouterr().err
    assert "failed (HTTP 500). Retrying." in notes
    assert "SECRET" not in notes


@both
@pytest.mark.parametrize("refusal", [400, (302, {"Location": "/login"})])
def test_a_refused_alert_is_owed_until_the_url_is_right(cli, receiver, tmp_path, outlet, refusal):
    BARS.to_csv(tmp_path / "COMP.csv")
    flag = (
        ("--webhook", receiver.url)
        if outlet == "webhook"
        else ("--alert", *receiver.outlets[outlet])
    )
    journal = tmp_path / "run.db"
    command = "live", tmp_path / "COMP.csv", "--no-bounds", "--journal", journal, *flag
    receiver.usual = lambda: refusal
    outcome = cli(*command, "--stale-after", "never")
    assert (outcome.code, receiver.posts, "SECRET" in outcome.err) == (4, [], False)
    assert "COMP: long. Close 2,480.29" in cli("status", journal).out
    receiver.usual = lambda: 200
    for _ in range(2):
        assert (cli(*command, "--stale-after", "never").code, len(receiver.posts)) == (0, 1)
    assert read_status(journal).symbols[0].undelivered == {}
    assert not any(b"SECRET" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_receiver_that_hangs_holds_up_nothing_and_status_reads_meanwhile(receiver, tmp_path):
    free, journal = threading.Event(), tmp_path / "run.db"
    receiver.usual = lambda: 200 if free.is_set() else free.wait(30) and 503
    feed, written = rb.ReplayFeed(dataname=BARS, speed=100), []

    def write(update):
        written.append(update)
        if len(written) == len(BARS):
            wait_for(lambda: read_status(journal).symbols[0].undelivered, 1)
            free.set()

    run_live(
        "gain-loss", feed, write, params=PERIOD, journal=journal, webhook=receiver.url, move=None
    )
    assert len(receiver.posts) <= 2  # after a failure, the latest stands for the rest
    assert receiver.posts[-1]["weight"] == written[-1].weight


@both
def test_the_usual_proxy_variable_is_obeyed(receiver, monkeypatch, outlet):
    monkeypatch.setenv("http_proxy", f"http://{receiver.host}")
    monkeypatch.setenv("no_proxy", "")
    run_files(BARS, **{outlet: receiver.outlets[outlet]})
    assert receiver.asked_for[0].startswith(f"http://{receiver.host}/")  # as only a proxy is asked


def test_an_unknown_service_is_refused_without_being_quoted(cli):
    outcome = cli("live", "sample:nasdaq", "--alert", "nosuch://SECRET")
    assert (outcome.code, outcome.out, "SECRET" in outcome.err) == (2, "", False)


@pytest.mark.parametrize(
    "url", ["SECRET", "file:///SECRET", "http:///SECRET", "http://127.0.0.1:SECRET/"]
)
def test_a_bad_url_is_refused_without_being_quoted(cli, url):
    outcome = cli("live", "sample:nasdaq", "--webhook", url)
    assert (outcome.code, outcome.out) == (2, "")
    assert "must be a URL" in outcome.err
    assert "SECRET" not in outcome.err


def test_a_held_symbol_that_leaves_the_book_gets_a_last_alert(receiver, tmp_path):
    class Always(rb.SignalStrategy):
        def signal(self):
            return F.close

    options = {"journal": tmp_path / "book.db", "webhook": receiver.url}
    run_files({"A": BARS, "B": BARS}, Always, **options)
    for _ in range(2):
        run_files({"B": BARS}, Always, **options)
    last, other = receiver.posts[2:]
    assert other["text"].startswith("B: buy more, to 100% of the account (new shares). Close")
    assert last["text"] == "A: sell. It has left the book, and is no longer followed."
    assert (last["symbol"], last["weight"]) == ("A", 0)
