"""A reader who has followed the alerts is led right, also when the past is worked out anew."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.live.sources import Replay
from tests.live.runs import run_files
from tests.live.test_book import walk
from tests.live.test_every_order import WEEKDAYS, posts_of
from tests.trading.stress.cases import strategy


class Above(rb.SignalStrategy):
    params = {"period": 2, "shorts": False}

    def signal(self):
        return F.close - F.close.mean(self.p.period)

    def weight(self, signal):
        return F.where(signal > 0, 1, -1 if self.p.shorts else 0)


def bars_of(*closes):
    closes = pd.Series(closes, WEEKDAYS[: len(closes)], float)
    return pd.DataFrame({"open": closes.shift(fill_value=closes.iloc[0]), "close": closes})


@pytest.fixture
def job(tmp_path):
    def run(kind, bars, **params):
        source = Replay(rb.read_universe({"A": bars}))
        return posts_of(kind, source, params=params, journal=tmp_path / "run.db")

    return run


def words(posts):
    return [post["text"].split(". Close")[0] for post in posts]


def test_a_sale_that_a_wrong_close_caused_is_called_off(job):
    job(Above, bars_of(100, 101, 102, 103))
    assert words(job(Above, bars_of(100, 101, 102, 103, 95))) == ["A: sell"]
    corrected = job(Above, bars_of(100, 101, 102, 103, 104))
    assert words(corrected) == ["A: called off: sell. Stay long 100% of the account"]


def test_once_that_sale_has_been_made_the_alert_buys_back(job):
    job(Above, bars_of(100, 101, 102, 103))
    job(Above, bars_of(100, 101, 102, 103, 95))
    assert words(job(Above, bars_of(100, 101, 102, 103, 104, 105))) == ["A: buy"]


def test_a_turn_that_was_made_on_a_wrong_close_is_undone_from_the_readers_side(job):
    kind = strategy(F.where(F.close > 101, 1, F.where(F.close < 99, -1, 0)))
    job(kind, bars_of(98, 98, 97))
    assert words(job(kind, bars_of(98, 98, 97, 102))) == ["A: turn long"]
    assert words(job(kind, bars_of(98, 98, 97, 98.5, 100))) == ["A: sell"]


def test_a_purchase_that_a_correction_moves_is_not_told_again(job):
    kind = strategy(F.close > 100)
    for count in (3, 4, 5, 6):
        job(kind, bars_of(98, 98, 98, 101, 102, 103)[:count])
    assert job(kind, bars_of(98, 98, 98, 99, 102, 103, 104)) == []


def test_a_stop_that_a_corrected_low_has_reached_is_told_as_filled(job):
    kind, bars = strategy(F.close > 100, stops=rb.Stops(loss=0.05)), bars_of(99, 101, 102, 103, 104)
    bars = bars.assign(high=bars.max(axis=1), low=bars.min(axis=1))
    job(kind, bars)
    bars.loc[bars.index[-1], "low"] = 90
    assert words(job(kind, bars)) == ["A: sold at 95.95 (stop loss)"]


@pytest.mark.parametrize("seed", range(12))
def test_new_parameters_tell_of_no_trade_that_the_reader_cannot_make(job, seed):
    dice, bars, shorts = np.random.default_rng(seed), walk(seed), bool(seed % 2)
    day, period = 20, 2
    side, unmade = job(Above, bars[:day], period=period, shorts=shorts)[0]["target"], None
    for _ in range(8):
        is_later = bool(dice.integers(2))
        day, period = day + is_later, 2 + (period - 2 + int(dice.integers(1, 6))) % 6
        unmade = None if is_later else unmade
        for post in job(Above, bars[:day], period=period, shorts=shorts):
            states = {trade["state"]: trade for trade in post["trades"]}
            if fill := states.get("filled"):  # only of the new bar, and from the reader's side
                assert (is_later, fill["time"]) == (True, post["time"])
                earlier = Above.rules(period=period, shorts=shorts).weight.batch(bars[:day])
                assert earlier.iloc[-3] == side
                side = earlier.iloc[-2]
            if "called off" in states and unmade is not None:
                side = unmade
            if "placed" in states:
                assert (states["placed"]["side"] == "buy") == (post["target"] > side)
                assert post["target"] != side
            unmade, side = side if "placed" in states else None, post["target"]
        assert side == Above.rules(period=period, shorts=shorts).weight.batch(bars[:day]).iloc[-1]


def test_a_first_alert_says_that_the_position_is_yet_to_be_left(job):
    assert words(job(Above, bars_of(100, 101, 102, 95))) == ["A: in cash from the next open (sell)"]


def test_stops_are_said_to_move_only_until_the_entry_has_filled(tmp_path):
    kind, said = strategy(F.close > 100, stops=rb.Stops(loss=0.05)), []
    for closes in ([99, 99, 101], [99, 99, 101, 102]):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("relu_bt.live.outlets.Webhook.send", lambda _, x: said.append(x[0].text))
            run_files({"A": bars_of(*closes)}, kind, webhook="http://127.0.0.1", move=0.03)
    assert all("Stop loss at 95.95" in text for text in said)
    assert ["move with the real one" in text for text in said] == [True, False]


class HoldsTen(bt.Strategy):
    def nextstart(self):
        self.buy(size=10)


@pytest.mark.parametrize(("ratio", "told"), [(4, "Split 4 for 1"), (0.1, "0.1 for 1"), (1.02, "")])
def test_a_plain_strategys_reader_hears_of_a_split_but_not_of_a_dividend(job, ratio, told):
    bars = walk(0)
    job(HoldsTen, bars[:20])
    bars[["open", "high", "low", "close"]] /= ratio
    posts = job(HoldsTen, bars[:21])
    assert words(posts) == ["A: hold 10 units"] * bool(told)
    assert all(told in post["text"] for post in posts)
    assert job(HoldsTen, bars[:22]) == []
