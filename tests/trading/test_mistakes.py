"""What a newcomer writes works, or is told its cause."""

import numpy as np
import pytest

import relu_bt as rb
from relu_bt import features as F
from relu_bt.plugin.setup import Setup
from tests.market_data import random_bars

BARS = random_bars(30)


class Entering(rb.SignalStrategy):
    params = {"bars": 5}

    def entry(self):
        return F.close > F.open


@pytest.mark.parametrize("name", ["loss", "profit", "trail"])
def test_a_stop_in_units_of_price_is_refused(name):
    for stop in (2 * F.atr(14), F.low.min(10), F.close - F.bollinger(F.close, 20, 2).lower):
        with pytest.raises(rb.InputError, match=f"The stop {name} is in units of price"):
            rb.Stops(**{name: stop})
        rb.Stops(**{name: stop / F.close})
    rb.Stops(**{name: F.returns(F.close).std(20)})
    rb.Stops(**{name: F.atr(14) / F.column("settlement")})


def test_stops_need_no_method():
    class Plain(Entering):
        stops = rb.Stops(loss=0.02)

    assert Plain.rules().stops is Plain.stops


def test_stops_under_another_name_are_refused():
    class Misnamed(Entering):
        def stop(self):
            return rb.Stops(loss=0.02)

    with pytest.raises(rb.InputError, match=r"Misnamed\.stop makes rb\.Stops"):
        Misnamed.rules()


def test_a_misspelt_exit_is_refused_but_a_helper_is_not():
    class Misspelt(Entering):
        def exits(self):
            return F.close < F.open

    class Helped(Misspelt):
        def exit(self):
            return self.exits()

    with pytest.raises(rb.InputError, match=r"Nothing calls Misspelt\.exits\. Did you mean exit"):
        Misspelt.rules()
    assert Helped.rules().weight != Entering.rules().weight


def test_entries_beside_a_signal_are_refused():
    class Both(Entering):
        def signal(self):
            return F.close

    with pytest.raises(rb.InputError, match="Both has a signal, so nothing calls its entry"):
        Both.rules()


@pytest.mark.parametrize(
    ("name", "message"),
    [("exit", "calls its exit"), ("weights", "mean weight"), ("allocations", "mean allocation")],
)
def test_a_rule_that_nothing_calls_is_refused_as_a_lambda_too(name, message):
    hooks = {"signal": lambda self: F.close, name: lambda self, *signal: F.open}
    with pytest.raises(rb.InputError, match=message):
        type("Made", (rb.SignalStrategy,), hooks).rules()


def test_stops_that_are_a_bare_number_are_refused():
    class Bare(Entering):
        def stops(self):
            return 0.03

    with pytest.raises(rb.InputError, match=r"Bare\.stops must return rb\.Stops"):
        Bare.rules()


def test_a_misspelt_option_is_told_its_name():
    with pytest.raises(rb.InputError, match="Did you mean commission"):
        rb.backtest(Entering, BARS, comission=0.001)


def test_a_parameter_may_be_called_bars():
    assert Setup.of(Entering, BARS, bars=3).params == {"bars": 3}


def test_bars_given_before_the_strategy_are_named():
    with pytest.raises(rb.InputError, match="DataFrame is not a strategy"):
        rb.backtest(BARS, Entering)


def test_a_feature_can_equal_a_number():
    mondays = BARS.index.day_of_week == 0
    np.testing.assert_array_equal((F.weekday == 0).batch(BARS), mondays)
    np.testing.assert_array_equal((F.weekday != 0).batch(BARS), ~mondays)


def test_rules_that_read_the_feed_are_told_what_to_read():
    class Habit(rb.SignalStrategy):
        def signal(self):
            return self.data.close

    with pytest.raises(rb.InputError, match=r"reads self\.data, but its rules may read only"):
        Habit.rules()
