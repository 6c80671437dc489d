"""What must hold of any set-up, across the interfaces.

Each takes a set-up that can be backtested, and a folder. An interface may refuse it with an
InputError; that is all that it may raise.
"""

import io
import json
from contextlib import redirect_stdout
from unittest.mock import patch

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import relu_bt as rb
from relu_bt.cli.app import main
from relu_bt.live import sources
from relu_bt.live.sources import Lines, Replay
from relu_bt.live.status import read_status
from relu_bt.plugin import catalog
from relu_bt.report.document import to_json
from relu_bt.report.orders_view import NextOrders
from relu_bt.report.terminal import show
from relu_bt.sweeps import workers
from relu_bt.sweeps.dispatch import Dispatch
from relu_bt.trading.stress.coming import ComingBars, Limits
from tests.crossing.dice import Dice
from tests.crossing.markets import ADJUSTED, PRICES
from tests.live.runs import lines_of, text_of
from tests.trading.stress.cases import random_paths

GRID = {"period": [3, 9, 5]}
RATES = ("cash_rate", "borrow_rate", "short_rate")
MEASURES = ("benchmark", "annual_target")
STRATEGY_FILE = """
from tests.crossing.setups import crossing

class Mine(crossing({}).strategy):
    pass
"""


class Inapplicable(Exception):
    """The manual promises nothing of this set-up."""


def only_if(condition):
    if not condition:
        raise Inapplicable


def assert_same_run(one, other):
    # Stops of several assets within one bar have no order.
    fills = (x.fills.sort_values(["time", "asset"], ignore_index=True) for x in (one, other))
    assert_frame_equal(*fills, rtol=1e-9, atol=1e-9)
    assert one.equity.index.equals(other.equity.index)
    assert_allclose(one.equity, other.equity, rtol=1e-10)


# The engines.


def engines_agree(case, folder):
    only_if(not case.is_plain)
    reference, compiled = case.backtest(engine="cerebro"), case.backtest()
    assert reference.rejected_orders == 0
    assert_same_run(reference, compiled)
    assert_allclose(compiled.metrics["interest"], reference.metrics["interest"], 1e-9, 1e-9)


def the_books_balance(case, folder):
    result = case.backtest()
    gained = result.profits.to_numpy().sum() + result.metrics["interest"]
    assert gained == pytest.approx(result.final_value - result.account.cash, abs=1e-4)
    assert result.trades["profit"].sum() == pytest.approx(result.profits.to_numpy().sum(), abs=1e-4)
    for name, fills in result.fills.groupby("asset"):
        assert fills["size"].sum() == pytest.approx(result.positions[name].iloc[-1], abs=1e-6)


def own_cerebro_agrees(case, folder):
    case = case.without("order_fee", "unit_fee", "start", "end", "resample", *RATES, *MEASURES)
    result = case.backtest()
    stock = _value_in(bt.Cerebro(stdstats=False), case, result.account)
    assert _value_in(rb.Cerebro(stdstats=False), case, result.account) == stock
    # Such a Cerebro knows neither sessions nor halts, and a delisting only after a week.
    market = result.market
    only_if(not (market.timeline.moments or market.without_open or market.delisted.any()))
    only_if(result.bust_at is None and len(market.times) - market.last_rows.min() < 3)
    only_if("leverage" not in case.options and "shares" not in case.options)
    # It has no first measured close, so it takes an entry from before its first rebalancing.
    only_if("rebalance" not in case.options or result.rules.entries is None)
    assert stock == pytest.approx(result.final_value, rel=1e-9)
    stepwise = _value_in(bt.Cerebro(stdstats=False, runonce=False), case, result.account)
    assert stepwise == pytest.approx(stock, rel=1e-12)


def _value_in(cerebro, case, account):
    for name, bars in case.assets.items():
        cerebro.adddata(rb.BarsFeed(dataname=bars, inputs=case.options.get("inputs")), name=name)
    cerebro.broker.setcash(account.cash)
    cerebro.broker.setcommission(account.commission, leverage=account.leverage)
    cerebro.broker.set_slippage_perc(account.slippage, slip_open=True, slip_out=True)
    cerebro.broker.set_coc(account.fill == "close")
    if "sizer" in case.options:
        cerebro.addsizer(bt.sizers.PercentSizer, **case.options["sizer"][1])
    cerebro.addstrategy(case.strategy, **_params(case))
    cerebro.run()
    return cerebro.broker.getvalue()


def _params(case):
    return {x: y for x, y in case.options.items() if x in catalog.parameters(case.strategy)}


def the_command_agrees(case, folder):
    """On the same bars as files."""

    def saved(name, table):
        table.to_parquet(path := folder / f"{name}.parquet")
        return str(path)

    case = case.without(*(x for x, y in case.options.items() if isinstance(y, pd.Series)))
    (file := folder / "mine.py").write_text(STRATEGY_FILE.format(case.seed))
    flags = [*(saved(*asset) for asset in case.assets.items()), f"--strategy={file}:Mine"]
    for name, value in case.options.items():
        if name == "inputs":
            flags += [f"--input={x}={saved(x, bars)}" for x, bars in value.items()]
        elif name == "shares":
            flags += [f"--share={asset}={share}" for asset, share in value.items()]
        elif name == "sizer":
            flags.append(f"--sizer={value[0]},percents={value[1]['percents']}")
        elif name == "after":
            flags.append(f"--set=after={value}")
        else:
            value = saved(name, value) if name == "benchmark" else value
            flags.append(f"--{name.replace('_', '-')}={value}")
    result = case.backtest()
    with redirect_stdout(io.StringIO()) as text, pytest.raises(SystemExit) as stop:
        main(["backtest", *flags, "--json"])
    assert not stop.value.code
    found = json.loads(text.getvalue())
    assert found["final_value"] == pytest.approx(result.final_value, rel=1e-10)
    assert found["benchmark"]["final_value"] == pytest.approx(result.benchmark["final_value"])


# What must not matter.


def later_prices_change_nothing(case, folder):
    case = _as_read(case)
    result, dice = case.backtest(), Dice(case.seed, 3)
    market = result.market
    row = dice.between(result.run.first, len(result.run.equity))
    known = _bars_up_to(market, row)
    assets = {x: _shaken(bars, known.get(x, 0), dice) for x, bars in case.assets.items()}
    latest = max(case.assets[x].index[count - 1] for x, count in known.items() if count)
    since = latest + max(pd.Timedelta("1D"), (market.times[1:] - market.times[:-1]).min())
    inputs = case.options.get("inputs", {}).items()
    inputs = {x: _shaken(bars, bars.index.searchsorted(since), dice) for x, bars in inputs}
    shaken = case.on(assets, inputs=inputs or None).backtest()
    _assert_same_until(market.times[row], result, shaken)


def cutting_off_changes_nothing(case, folder):
    only_if(ADJUSTED not in case.assets["A"])  # a later dividend rescales the past
    case = case.without("end", "benchmark")
    result = case.backtest()
    market = result.market
    row = Dice(case.seed, 4).between(len(market.times) * 3 // 4, len(market.times))
    known = _bars_up_to(market, row)
    cut = case.on({x: case.assets[x][:count] for x, count in known.items() if count}).backtest()
    # Only later bars tell a delisting from a holiday, and that a holiday has ended a period.
    gone = market.delisted & (market.last_rows <= row)
    only_if(_names(market, gone) == _names(cut.market, cut.market.delisted))
    only_if("rebalance" not in case.options or cut.equity.index[0] == result.equity.index[0])
    _assert_same_until(cut.equity.index[-2:][0], result, cut)


def an_end_is_a_file_that_ends_there(case, folder):
    result = case.without("shares").backtest()
    only_if("end" in case.options)
    known = _bars_up_to(result.market, len(result.market.times))
    cut = case.without("end", "shares").on(
        {x: case.assets[x][:count] for x, count in known.items()}
    )
    assert_same_run(result, cut.backtest())


def _as_read(case):
    """With its dividends worked in, once and for all."""
    read = {name: rb.read_bars(bars, extra=["mood"]).copy() for name, bars in case.assets.items()}
    for bars in read.values():
        bars.attrs.pop("adjustment", None)
    return case.on(read)


def _names(market, chosen):
    return {name for name, is_chosen in zip(market.bars, chosen, strict=True) if is_chosen}


def _bars_up_to(market, row):
    counts = (int(rows.searchsorted(row, "right")) for rows in market.timeline.rows)
    return dict(zip(market.bars, counts, strict=True))


def _shaken(bars, kept, dice):
    factors = np.exp(dice.rng.normal(0, 0.03, len(bars))) ** (np.arange(len(bars)) >= kept)
    return bars.mul(factors, axis=0)


def _assert_same_until(time, one, other):
    assert one.equity[:time].equals(other.equity[:time])
    assert_frame_equal(*(x.fills[x.fills["time"] <= time] for x in (one, other)), check_exact=True)


def the_order_of_assets_does_not_matter(case, folder):
    only_if(len(case.assets) > 1 and not case.is_plain)
    # A time without a zone is read in that of the first asset.
    if len({str(bars.index.tz) for bars in case.assets.values()}) > 1:
        by_day = (*RATES, "rebalance") if case.parts[0] not in ("weekdays", "every day") else ()
        case = case.without("start", "end", "after", *by_day)
    # Ties in a rank go by the assets' order.
    has_ties = case.parts[1].startswith(("calendar", "model"))
    only_if(not (has_ties and case.parts[2] in ("ranked", "best two")))
    # Orders of one moment are made in the assets' order, each on what the last has left.
    free = {"commission": 0, "leverage": 4 * case.options.get("leverage", 1)}
    free["band"] = case.options.get("band", 1e-9)  # or a sum's last digit may count as a change
    case = case.without("slippage", "order_fee", "unit_fee").on(case.assets, **free)
    result, turned = case.backtest(), case.on(dict(reversed(case.assets.items()))).backtest()
    assert_allclose(turned.equity, result.equity, rtol=1e-9)
    assert_allclose(turned.book.sleeves["asked"][::-1], result.book.sleeves["asked"], atol=1e-9)


def the_unit_of_money_does_not_matter(case, folder):
    unit = Dice(case.seed, 5).pick(2.0**-12, 2.0**9)
    assets = {
        name: bars.assign(**{x: bars[x] * unit for x in (*PRICES, ADJUSTED) if x in bars})
        for name, bars in case.assets.items()
    }
    money = {x: y * unit for x, y in case.options.items() if x in ("cash", "order_fee", "unit_fee")}
    result, scaled = case.backtest(), case.on(assets, **money).backtest()
    assert_allclose(scaled.equity / unit, result.equity, rtol=1e-12)
    assert list(scaled.fills["time"]) == list(result.fills["time"])


# Sweeps.


def a_sweeps_rows_are_backtests(case, folder):
    rows = case.call(rb.sweep, GRID, workers=1)
    start = case.backtest(period=max(GRID["period"])).equity.index[0]
    for row in rows.to_dict("records"):
        assert row["error"] is None
        metrics = case.backtest(period=row["period"], start=start).metrics
        for name in row.keys() - {"period", "error"}:
            assert row[name] == pytest.approx(metrics[name], rel=1e-9, nan_ok=True), name


def a_sweep_is_the_same_on_workers(case, folder):
    with patch.multiple(workers, WORTH_SHARING=0, WORTH_STARTING=0):
        shared = case.call(rb.sweep, GRID, workers=2)
    assert_frame_equal(shared, case.call(rb.sweep, GRID, workers=1), check_exact=True)


def a_sweep_is_the_same_resumed(case, folder):
    options = {"workers": 1, "out": folder / "rows.csv"}
    with patch.object(Dispatch, "save"):
        whole = case.call(rb.sweep, GRID, **options)
    partial = folder / "rows.csv.partial"
    partial.write_bytes(partial.read_bytes()[:-9])
    assert_frame_equal(case.call(rb.sweep, GRID, **options), whole, check_exact=True)


def a_walk_forwards_windows_are_backtests(case, folder):
    options = {"train": 45, "test": 25, "rank": "total_return", "workers": 1}
    case = _as_read(case)  # or an end would undo the later dividends, and so change a unit
    walk = case.call(rb.walk_forward, GRID, **options)
    listings = walk.in_sample.market
    delistings = listings.times[listings.last_rows[listings.delisted]]
    for window in walk.windows.itertuples():
        span = {"start": window.train_start, "end": window.train_end}
        if case.is_plain or pd.isna(window.period) or "shares" in case.options:
            continue
        trained = case.without("benchmark").backtest(period=window.period, **span)
        # Cut there, an asset that is about to come back may look delisted, and the reverse.
        lasts = trained.market.times[trained.market.last_rows]
        if (lasts == window.train_end).all() and window.train_end not in delistings:
            gained = trained.metrics["total_return"]
            if not ("rebalance" in case.options and "fill" in case.options):
                assert window.in_sample == pytest.approx(gained, abs=1e-10)
    if not case.is_plain:
        fixed = case.call(rb.walk_forward, {"period": [5]}, **options).out_of_sample
        assert_same_run(fixed, case.backtest(period=5, start=fixed.equity.index[0]))


# Live runs.


def a_live_run_on_files_is_the_backtest(case, folder):
    def run(assets, inputs, **options):
        rb.run_live(case.strategy, Replay(rb.read_universe(assets)), id, inputs=inputs, **options)

    _check_live(case, folder, run)


def a_live_run_on_lines_is_the_backtest(case, folder):
    case, dice = _as_read(case), Dice(case.seed, 8)
    # In winter, London's offset does not tell its sessions from days of UTC.
    zones = {str(bars.index.tz) for bars in case.options.get("inputs", {}).values()}
    streams_inputs = dice.chance(0.5) and "Europe/London" not in zones
    # Lines have only offsets, so zones come from the history. It also sets the assets' order.
    history = {name: rb.read_bars(bars[:1]) for name, bars in case.assets.items()}
    starts = {bars.index[0].tz_localize(None).date() for bars in history.values()}
    only_if(len(starts) == 1 or not any(bars.index.tz for bars in history.values()))
    if len(starts) > 1:
        history, by_start = {}, sorted(case.assets.items(), key=lambda x: x[1].index[0])
        case = case if "shares" in case.options else case.on(dict(by_start))

    def run(assets, inputs, **options):
        end = max(bars.index[-1] for bars in assets.values())
        streamed = {x: bars[:end] for x, bars in (inputs or {}).items() if streams_inputs}
        lines = [
            (time, line | {"symbol": name})
            for name, bars in (streamed | assets).items()
            for time, line in zip(bars.index, lines_of(bars), strict=True)
        ]
        lines = [line for _, line in sorted(lines, key=lambda pair: pair[0])]
        source = Lines(io.StringIO(text_of(_with_forming_bars(lines, dice))), history)
        with patch.object(sources, "MESSAGES_WAITING", dice.pick(0, 100)):  # 0: one by one
            rb.run_live(case.strategy, source, id, inputs=None if streamed else inputs, **options)

    _check_live(case, folder, run)


def _with_forming_bars(lines, dice):
    for line in lines:
        if dice.chance(0.1):
            yield line | {"close": 1.03 * line["close"], "closed": False}
        yield line


def a_live_run_looks_ahead_as_the_backtest_does(case, folder):
    only_if(not case.is_plain)
    name = next(iter(case.assets))
    case = case.without("start", "end", "shares", *MEASURES, *RATES).on({name: case.assets[name]})
    result, params, updates = case.backtest(move=0.03), _params(case), []
    only_if(result.next_bar and result.bust_at is None)
    bars, inputs = rb.read_bars(case.assets[name]), case.options.get("inputs")
    only_if(not inputs or "stays at its last value" in result.next_bar.assumed)
    feed, terms = rb.ReplayFeed(dataname=bars[-3:], history=bars[:-3]), case.without(*params)
    rb.run_live(case.strategy, feed, updates.append, params=params, move=0.03, **terms.options)
    assert updates[-1].outlook["sentence"] == result.next_bar.sentence


def _check_live(case, folder, run):
    """Stopped twice, and resumed from its journal."""
    case = case.without("start", "end", *MEASURES, *(RATES if case.is_plain else ()))
    result, dice, params = case.backtest(), Dice(case.seed, 6), _params(case)
    market, inputs = result.market, case.options.get("inputs")
    terms = case.without("inputs", *params).options
    options = {"params": params, "journal": folder / "run.db", "move": None, **terms}
    rows = len(market.times)
    for row in sorted(dice.between(rows * 3 // 5, rows) for _ in range(dice.between(0, 3))):
        known = _bars_up_to(market, row)
        run({x: case.assets[x][:count] for x, count in known.items() if count}, inputs, **options)
    run(case.assets, inputs, **options)
    # Live, a symbol is delisted only 14 days and 3 bars behind, and never for a plain strategy.
    behind = market.times[-1] - market.times[market.last_rows]
    far = (behind > pd.Timedelta("15D")) & (len(market.times) - market.last_rows > 4)
    only_if((market.delisted == (far & (not case.is_plain))).all() and result.bust_at is None)
    only_if(all(len(case.assets[name]) == len(bars) for name, bars in market.bars.items()))
    only_if(len(result.fills))  # live, interest runs from the end of the first period
    status = read_status(folder / "run.db")
    assert status.value == pytest.approx(result.final_value, rel=1e-12)
    held = {each.symbol: each.units for each in status.symbols}
    assert held == pytest.approx(dict(result.positions.iloc[-1]), rel=1e-12)
    _render(status, folder)


# Looking ahead.


def the_next_orders_are_made(case, folder):
    name = next(iter(case.assets))
    case = case.without("shares", *MEASURES).on({name: case.assets[name]})
    result, table = case.backtest(), case.call(rb.next_orders, move=0.04)
    _render(NextOrders("strategy", name, table), folder)
    for (low, high), orders in table.groupby(["low", "high"]):
        if (
            high < low * 1.00001
            or not orders["proved"].all()
            or not (orders["kind"].isin(["", "market", "close"])).all()
        ):
            continue
        for close in (0.9 * low + 0.1 * high, 0.2 * low + 0.8 * high):
            made = _orders_after(case, result, {name: close / table.attrs["close"] - 1})
            (order,) = orders.itertuples()
            size = made.get(name, 0.0)
            assert {1: "buy", -1: "sell", 0: ""}[np.sign(size)] == order.side
            assert order.least_size * (1 - 1e-6) <= abs(size) <= order.most_size * (1 + 1e-6)


def the_next_positions_are_taken(case, folder):
    case = case.without(*MEASURES)
    result = case.backtest(move=0.04)
    only_if(len(result.market.bars) > 1 and not case.is_plain and "rebalance" not in case.options)
    if result.next_bar is None:
        raise rb.InputError(result.next_bar_reason)
    only_if(all(len(case.assets[x]) == len(bars) for x, bars in result.market.bars.items()))
    for name, order in result.next_bar.orders.iterrows():
        last = result.market.bars[name]["close"].iloc[-1]
        low, high = max(order["low"] / last - 1, -0.04), min(order["high"] / last - 1, 0.04)
        # A stop is no order of the next close, and the others' costs may turn a small one round.
        is_simple = not any(word in order["action"] for word in ("(", "more", "some"))
        if pd.notna(order["side"]) and low + 1e-5 < high and is_simple:
            size = _orders_after(case, result, {name: (low + high) / 2}).get(name, 0.0)
            assert {1: "buy", -1: "sell", 0: ""}[np.sign(size)] == order["side"], name


def _orders_after(case, result, moves):
    """The units that are ordered at the next close, which a bar that stays there then fills."""
    market = result.market.with_every_column()
    # A value that is missing now is taken to come back as it last was.
    only_if(not any(x["mood"].isna().iloc[-1] for x in market.inputs.values()))
    coming = ComingBars(market, 2)
    only_if(coming.has_bar.all())
    path = np.array([[[moves.get(name, 0.0), 0.0]] for name in coming.names])
    later = _continued(case, result, coming.after(path).bars)
    at_close = result.account.fill == "close"
    # backtrader stamps a plain strategy's fill with its order's close, too.
    row = coming.today + 2 - at_close
    only_if(not len(later.shortfalls[later.shortfalls["time"] > result.equity.index[-1]]))
    fills = later.fills[later.fills["time"] == later.market.times[row]]
    fills = fills[fills["reason"].isin(["signal", "rebalance", "time stop", "margin call"])]
    return fills.groupby("asset")["size"].sum()


def _continued(case, result, assets):
    """The backtest on longer bars, while inputs and rates stay as they are."""
    today = result.equity.index[-1].tz_localize(None)
    rates = {
        name: pd.concat([known := x[:today], pd.Series(known.iloc[-1], [pd.Timestamp("2030")])])
        for name, x in case.options.items()
        if name in RATES and isinstance(x, pd.Series)
    }
    more = {"inputs": result.market.inputs or None, **rates}
    return case.without("end").on(assets, **more).backtest()


def no_path_loses_more_than_is_proved(case, folder):
    case, dice = case.without(*MEASURES), Dice(case.seed, 7)
    horizon, gap, wick = dice.pick(1, 2, 4), dice.pick(0, 0, 0.02), dice.pick(0, 0, 0.01)
    shape = {"move": 0.03, "horizon": horizon, "gap": gap, "wick": wick}
    result, found = (
        case.backtest(),
        case.call(rb.stress, **shape, budget=3 if case.is_plain else 99),
    )
    replayed = _loss_on(case, result, _with_path(result, found))
    assert replayed == pytest.approx(found.attained, abs=1e-12)
    if found.proved is not None:
        assert found.attained <= found.proved
        coming = ComingBars(result.market, horizon)
        for each in random_paths(dice.rng, *Limits.of(coming, 0.03, gap, wick).ends, 6):
            assert _loss_on(case, result, coming.after(each).bars) <= found.proved


def a_replay_is_a_backtest(case, folder):
    case = case.without(*MEASURES)
    result = case.backtest()
    days = (str(time.date()) for time in result.market.times[[-25, -15]])
    found = case.call(rb.stress, replay=":".join(days))
    assert _loss_on(case, result, _with_path(result, found)) == pytest.approx(found.attained, 1e-9)


def _with_path(result, found):
    market = result.market if result.rules else result.market.with_every_column()
    path = found.path if isinstance(found.path, dict) else dict.fromkeys(market.bars, found.path)
    return {name: pd.concat([bars, path.get(name)]) for name, bars in market.bars.items()}


def _loss_on(case, result, assets):
    equity = _continued(case, result, assets).equity
    return 1 - equity.iloc[-1] / equity[result.equity.index[-1]]


# Showing.


def a_backtest_is_shown(case, folder):
    result = case.backtest()
    _render(result, folder)
    if result.next_bar:
        _render(result.next_bar, folder)


def a_sweep_is_shown(case, folder):
    _render(case.call(rb.sweep, GRID, workers=1), folder)
    _render(case.call(rb.walk_forward, GRID, train=45, test=25, workers=1), folder)


def a_stress_test_is_shown(case, folder):
    _render(case.call(rb.stress, move=0.03, horizon=2, budget=3), folder)


def _render(result, folder):
    """No result that was given may be refused here."""
    try:
        json.loads(to_json(result))
        with redirect_stdout(io.StringIO()) as text:
            show(result)
        rb.write_report(result, folder / "page.html")
    except rb.InputError as refusal:
        raise AssertionError(refusal) from refusal
    assert " nan" not in text.getvalue()
