"""Each order of the paper account is told once: before it fills, if it can be known by then."""

import io
import json
from functools import partial
from unittest.mock import patch

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.clock import wall_stamps
from relu_bt.features.coming_times import coming_stamps
from relu_bt.live.outlets import Webhook
from relu_bt.live.sources import Lines, Replay
from relu_bt.trading.rules import periods_of
from tests.crossing.dice import Dice
from tests.crossing.markets import ADJUSTED
from tests.crossing.promises import MEASURES, RATES, _bars_up_to, _params, only_if
from tests.crossing.setups import crossing
from tests.live.runs import lines_of, query, text_of
from tests.live.test_journal import BARS, restored
from tests.trading.stress.cases import strategy

UNFORESEEABLE = ("stop loss", "trailing stop", "profit target", "delisted")
ALWAYS = F.close * 0 + 1
HOLD = strategy(ALWAYS)
START = 12  # rows of history


class OneByOne(Lines):
    """So that a symbol is decided before the others' bars have come."""

    has_news = False

    def new_sequencer(self):
        sequencer = super().new_sequencer()
        sequencer.checks_clock = False  # or the bar after a long gap waits for the next
        return sequencer


def posts_of(strategy, source, **options):
    posts = []
    with patch.object(Webhook, "send", lambda _, x: posts.append(json.loads(x[0].json))):
        rb.run_live(strategy, source, id, webhook="http://127.0.0.1", move=None, **options)
    return posts


def every_order_is_told_once(case, folder, way):
    case = case.without("start", "end", *MEASURES, *(RATES if case.is_plain else ()))
    if way == "lines":
        case = case.on(
            {x: y.drop(columns=ADJUSTED, errors="ignore") for x, y in case.assets.items()}
        )
    result, dice, params = case.backtest(), Dice(case.seed, 8), _params(case)
    market, count = result.market, len(result.market.times)
    only_if(result.bust_at is None and len(market.bars) == len(case.assets))
    only_if(all(len(case.assets[name]) == len(bars) for name, bars in market.bars.items()))
    # A delisting that is seen late changes the past, which the backtest cannot show.
    stops = [row for row in range(80, count) if _sees_delistings(case, market, row)]
    only_if(count - 1 in stops)
    only_if(way != "lines" or not (market.delisted.any() or market.first_rows.max() >= START))
    options = {"params": params, "journal": folder / "run.db", **case.without(*params).options}
    rows = sorted(dice.pick(*stops) for _ in range(6 if way == "catching up" else 2))
    posts = []
    for row in (*rows, count - 1):
        source = _source(case, market, row, way)
        posts += posts_of(case.strategy, source, **options)
    assert posts_of(case.strategy, _source(case, market, row, way), **options) == []

    # A later dividend rescales the prices and units that were told, and so the fees.
    is_rescaled = any(ADJUSTED in bars for bars in case.assets.values())
    near, late = partial(pytest.approx, rel=0.1 if is_rescaled else 1e-9), []
    for name in case.assets:
        own = [post for post in posts if post["symbol"] == name]
        fills = result.fills[result.fills["asset"] == name]
        check = _check_plain if case.is_plain else _check_signals
        late += check(own, fills, market, near) if own else []
        assert own or fills.empty
    if way != "catching up" and result.account.fill == "open":
        assert not [fill for fill in late if _was_foreseeable(case, market, fill)]
    return posts


def _sees_delistings(case, market, row):
    last = np.array([rows[rows <= row].max(initial=-1) for rows in market.timeline.rows])
    behind = market.times[row] - market.times[last]
    is_far = (last >= 0) & (behind > pd.Timedelta("15D")) & (row - last > 4)
    is_gone = market.delisted & (market.last_rows <= row)
    return (last >= 0).all() and (is_gone == (is_far & (not case.is_plain))).all()


def _source(case, market, row, way):
    assets = _up_to(case, market, row)
    if way != "lines":
        return Replay(rb.read_universe(assets), speed=1e9 * (way == "files"))
    history = _up_to(case, market, START)
    lines = [
        (place, line | {"symbol": name})
        for (name, bars), rows in zip(assets.items(), market.timeline.rows, strict=True)
        for place, line in zip(rows, lines_of(bars), strict=False)
        if place > START
    ]
    text = text_of(line for _, line in sorted(lines, key=lambda pair: pair[0]))
    return OneByOne(io.StringIO(text), {x: rb.read_bars(bars) for x, bars in history.items()})


def _up_to(case, market, row):
    return {x: case.assets[x][:count] for x, count in _bars_up_to(market, row).items() if count}


def _row(market, name, time):
    rows = market.timeline.rows[list(market.bars).index(name)]
    return rows[market.bars[name].index.get_loc(pd.Timestamp(time))]


def _trades(post):
    return sorted(post["trades"], key=lambda trade: trade["state"] != "called off")


def _check_signals(posts, fills, market, near):
    """Returns the fills that were told only afterwards."""
    name, told = posts[0]["symbol"], []
    for post in posts:
        for trade in _trades(post):
            if trade["state"] == "called off":
                assert told.pop()["state"] == "placed"
            else:
                told.append(trade | {"row": _row(market, name, trade["time"] or post["time"])})
    rows = market.times.get_indexer(fills["time"])
    fills = fills.assign(row=rows)[rows >= _row(market, name, posts[0]["time"])]
    if len(told) == len(fills) + 1:
        assert told.pop()["state"] == "placed"  # for an open that is yet to come
    late = []
    for trade, fill in zip(told, fills.itertuples(), strict=True):
        if trade["state"] == "placed":
            assert trade["row"] < fill.row
        else:
            assert (trade["row"], trade["price"]) == (fill.row, near(fill.price))
            late += [fill] * (fill.reason not in UNFORESEEABLE)
    return late[1:] if late and late[0].row == _row(market, name, posts[0]["time"]) else late


def _check_plain(posts, fills, market, near):
    """A reader who follows the alerts makes the same fills, and is left with no stray order."""
    told, resting = [], []
    for trade in (trade for post in posts for trade in _trades(post)):
        size, kind = trade["size"] * (1 if trade["side"] == "buy" else -1), trade["kind"]
        orders = told if kind == "market" else resting
        if trade["state"] == "placed":
            orders.append((size, kind))
        elif trade["state"] == "filled":
            told.append((size, kind))
            resting = [x for x in resting if x != (near(size), kind)]
        else:
            del orders[-1 - orders[::-1].index((near(size), kind))]
    first = _row(market, posts[0]["symbol"], posts[0]["time"])
    rows, sizes = market.times.get_indexer(fills["time"]), [size for size, _ in told]
    # With fills at the close, a backtest dates a market order's by the close that made it.
    options = [near(list(fills["size"][rows >= first - back])) for back in (0, 1)]
    assert sizes in options or (told[-1][1] == "market" and sizes[:-1] in options)
    assert len(resting) <= 2
    return []


def _without_open(market):
    return [
        row for x, absent in market.without_open.items() for row in market.timeline.rows[x][absent]
    ]


def _was_foreseeable(case, market, fill):
    """Whether it is also made where all open at their last close, on a day that was expected."""
    if np.isnan(market.opens[fill.row - 1 : fill.row + 1]).any() and len(market.bars) > 1:
        return False  # who will trade, and who first, is not known
    if any(fill.row - 1 <= row <= fill.row for row in _without_open(market)):
        return False
    if period := case.options.get("rebalance"):
        walls = wall_stamps(market.times)
        times = np.append(coming_stamps(walls[: fill.row], last_only=True), walls[fill.row])
        if len(set(periods_of(pd.DatetimeIndex(times.view("M8[us]")), period))) > 1:
            return False
    assets = {name: bars.copy() for name, bars in _up_to(case, market, fill.row).items()}
    for name, before in _up_to(case, market, fill.row - 1).items():
        prices = before.columns.intersection(["open", "high", "low", "close"])
        assets[name].loc[assets[name].index[len(before) :], prices] = before["close"].iloc[-1]
    fills = case.on(assets).backtest().fills
    return ((fills["time"] == fill.time) & (fills["asset"] == fill.asset)).any()


@pytest.mark.parametrize(
    ("seed", "way", "shown"),
    [
        (0, "files", ("rebalancing", "filled")),
        (10, "files", ("new shares", "placed")),
        (38, "catching up", ("delisted", "filled")),
        (29, "files", ("stop", "called off")),
        (34, "lines", ("time stop", "placed")),
        (52, "lines", ("rebalancing", "placed")),
        (57, "lines", ("rest of an order", "placed")),
    ],
)
def test_seeded_set_ups(seed, way, shown, tmp_path):
    posts = every_order_is_told_once(crossing(seed), tmp_path, way)
    assert shown in {(x["kind"], x["state"]) for post in posts for x in post["trades"]}


# A daily job, run twice on each day.


def daily(strategy, book, days, journal, **options):
    """The words of each day's alerts, up to the close."""
    said, params = [], {x: options.pop(x) for x in ("rebalance", "lot") if x in options}
    options["params"] = params
    for day in days:
        tables = rb.read_universe({name: bars[:day] for name, bars in book.items()})
        first, again = (
            posts_of(strategy, Replay(tables), journal=journal, **options) for _ in "12"
        )
        assert again == []
        said.append([post["text"].split(". Close")[0] for post in first])
    return said


def drifting(days):
    """From 100, A falls and B rises."""
    paths = {"A": np.geomspace(100, 70, len(days)), "B": np.geomspace(100, 140, len(days))}
    return {x: pd.DataFrame({"open": y, "close": y}, days).round(2) for x, y in paths.items()}


WEEKDAYS = pd.bdate_range("2024-01-01", "2024-06-14")
REBALANCING = [
    "A: buy more, to 50% of the account (rebalancing)",
    "B: sell some, to 50% of the account (rebalancing)",
]


def test_a_rebalancing_is_told_on_the_evening_before(tmp_path):
    days = "2024-02-28", "2024-02-29", "2024-03-01"
    said = daily(HOLD, drifting(WEEKDAYS), days, tmp_path / "run.db", rebalance="M")
    assert said == [[f"{x}: long 50% of the account" for x in "AB"], REBALANCING, []]


@pytest.mark.parametrize(
    ("fill", "row", "date"), [("open", 0, ""), ("close", -1, " on 2024-03-28")]
)
def test_a_rebalancing_that_a_holiday_hid_is_told_when_it_has_filled(tmp_path, fill, row, date):
    book = drifting(WEEKDAYS.drop("2024-03-29"))
    days = "2024-03-27", "2024-03-28", "2024-04-01", "2024-04-02"
    a, b = (x["close"].iloc[x.index.get_loc("2024-04-01") + row] for x in book.values())
    said = daily(HOLD, book, days, tmp_path / "run.db", rebalance="M", fill=fill)
    filled = [
        f"A: bought more at {a:.2f} (rebalancing){date}, to 50% of the account",
        f"B: sold some at {b:.2f} (rebalancing){date}, to 50% of the account",
    ]
    assert said[1:] == [[], filled, []]


def test_a_rebalancing_that_an_extra_session_delays_is_not_told_again(tmp_path):
    book = drifting(WEEKDAYS.union(pd.to_datetime(["2024-03-30"])))
    days = "2024-03-28", "2024-03-29", "2024-03-30", "2024-04-01"
    said = daily(HOLD, book, days, tmp_path / "run.db", rebalance="M")
    assert said[1:] == [REBALANCING, [], []]


def test_a_delisting_that_is_seen_late_is_told_with_the_new_shares(tmp_path):
    book = drifting(WEEKDAYS)
    book["A"] = book["A"][:"2024-03-01"]
    days = "2024-03-01", "2024-03-15", "2024-03-18", "2024-03-19"
    a, b = book["A"]["close"].iloc[-1], book["B"]["open"]["2024-03-04"]
    told = [
        f"A: sold at {a:.2f} (delisted)",
        f"B: bought more at {b:.2f} (new shares) on 2024-03-04, to 100% of the account",
    ]
    assert daily(HOLD, book, days, tmp_path / "run.db")[1:] == [[], told, []]


def test_a_margin_call_is_told_before_it_is_met(tmp_path):
    closes = pd.Series([100.0, 100, 100, 90, 70, 55, 55, 55], WEEKDAYS[:8])
    book, kind = {"A": pd.DataFrame({"open": closes, "close": closes})}, strategy(ALWAYS * 2)
    said = daily(kind, book, WEEKDAYS[4:8], tmp_path / "run.db", leverage=2)
    assert said[1:] == [["A: sell some, to 200% of the account (margin call)"], [], []]


class Bracket(bt.Strategy):
    def next(self):
        if len(self) == 2:
            self.buy_bracket(size=10, price=99, stopprice=95, limitprice=105)


def test_a_plain_strategys_alerts_say_what_filled_and_what_rests(tmp_path):
    closes = pd.Series([100.0, 100, 100, 98, 100, 107, 107], WEEKDAYS[:7])
    bars = pd.DataFrame({"open": closes.shift(fill_value=100), "close": closes})
    book = {"A": bars.assign(high=bars.max(axis=1), low=bars.min(axis=1))}
    exits = "sell 10 (stop at 95.00); sell 10 (limit at 105.00)"
    cancelled = "called off: sell 10 (stop at 95.00)"
    assert daily(Bracket, book, WEEKDAYS[1:7], tmp_path / "run.db") == [
        [f"A: buy 10 (limit at 99.00); {exits}. Then hold 0 units"],
        [],
        ["A: bought 10 at 99.00 (limit). Then hold 10 units"],
        [],
        [f"A: sold 10 at 105.00 (profit target); {cancelled}. Then hold 0 units"],
        [],
    ]
    (first,) = posts_of(Bracket, Replay(rb.read_universe({"A": book["A"][:5]})))
    assert first["text"].startswith(
        f"A: hold 10 units. Close 100.00 on 2024-01-05. Resting: {exits}."
    )


def test_status_gives_units_and_parts_of_the_account(cli, tmp_path):
    book = drifting(WEEKDAYS[:44])
    daily(HOLD, book, ["2024-02-29"], tmp_path / "run.db", rebalance="M", lot=1)
    result = rb.backtest(HOLD, book, engine="compiled", rebalance="M", lot=1)
    shown = " ".join(cli("status", tmp_path / "run.db").out.split())
    for (name, units), order in zip(result.positions.iloc[-1].items(), REBALANCING, strict=True):
        part = units * book[name]["close"].iloc[-1] / result.final_value
        assert f"{name} {units:.0f} long {100 * part:.3g}%" in shown
        assert order in shown


def test_a_journal_of_format_2_tells_nothing_old_and_goes_on(tmp_path):
    book, journal = drifting(WEEKDAYS), tmp_path / "run.db"
    daily(HOLD, book, ["2024-02-01"], journal, rebalance="M")
    query(journal, "ALTER TABLE alerts DROP COLUMN orders")
    query(journal, "PRAGMA user_version = 2")
    said = daily(HOLD, book, ["2024-02-01", "2024-02-29"], journal, rebalance="M")
    assert said == [[], REBALANCING]


def test_a_journal_of_format_1_posts_only_the_next_change(tmp_path):
    journal, posts = restored(tmp_path, 1), []
    query(journal, "UPDATE run SET posted_weight = 1")
    query(journal, "DELETE FROM undelivered WHERE outlet = 'webhook'")
    for count in (6, 7):
        source = Lines(io.StringIO(text_of(lines_of(BARS[:count]))))
        posts += posts_of("gain-loss", source, params={"period": 3}, journal=journal)
    assert [(post["time"], post["weight"]) for post in posts] == [("1999-01-12T00:00:00", 0)]
