import io
import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import relu_bt as rb
from relu_bt.cli.app import app
from relu_bt.errors import InputError

INDEX = rb.sample("sp500").close["2008":"2008"]
INDEX.attrs = {}
PAID = pd.Series(np.where(np.arange(len(INDEX)) % 42 == 41, 25_000.0, 0), INDEX.index)
EXPECTED = rb.risk.equity_summary(INDEX)


def equity_of(paid, capital=50_000):
    """An account that buys the index at each close with what is paid in."""
    return (capital / INDEX.iloc[0] + (paid / INDEX).cumsum()) * INDEX


def statement(paid=PAID, **columns):
    columns = columns or {"Deposits": paid.replace(0, np.nan)}
    return pd.DataFrame({"Equity": equity_of(paid), **columns}).rename_axis("Date")


def assert_time_weighted(metrics):
    for name in "total_return", "max_drawdown", "sortino", "annual_return":
        assert metrics[name] == pytest.approx(EXPECTED[name], rel=1e-9)


def run(frame, *flags):
    result = CliRunner().invoke(app, ["risk", "-", "--json", *flags], input=frame.to_csv())
    assert result.exit_code == 0, result.exception
    return json.loads(result.stdout)["metrics"]


@pytest.mark.parametrize("flags", [[], ["--equity"]])
def test_the_command_finds_the_deposits(flags):
    assert run(statement(), *flags)["total_return"] == pytest.approx(-0.376, abs=5e-4)


def test_the_command_takes_a_column_or_none():
    assert_time_weighted(run(statement(Mine=PAID), "--flows", "mine"))
    equity = equity_of(PAID)
    assert run(statement(), "--no-flows")["total_return"] == pytest.approx(
        equity.iloc[-1] / 5e4 - 1
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_withdrawals_have_either_sign(sign):
    taken = PAID.shift(5, fill_value=0) / 2
    frame = statement(PAID - taken, Deposits=PAID, Withdrawals=sign * taken)
    assert_time_weighted(rb.risk.equity_summary(frame))
    assert_time_weighted(rb.risk.assess(rb.read_bars(io.StringIO(frame.to_csv()))).metrics)


def test_flows_may_be_dated_or_one_for_each_bar():
    equity = equity_of(PAID)
    earlier = PAID[PAID > 0].shift(-1, freq="h")
    for flows in PAID.to_numpy(), earlier:
        assert_time_weighted(rb.risk.equity_summary(equity, flows=flows))
    result = rb.risk.assess(equity, "equity", flows=earlier, benchmark=INDEX)
    assert result.metrics["downside_beta"] == pytest.approx(1)
    assert "deposits and withdrawals, +150,000.00 on 6 bars" in result.notes[0]


@pytest.mark.parametrize(
    ("equity", "flows", "total"),
    [
        ([0, 100, 110, 0, 0, 50, 55], [0, 100, 0, -110, 0, 50, 0], 0.21),  # emptied, not bust
        ([100, np.nan, 310], [100, 200, 0], 0.1),
        ([100, 50, 150, 300], [0, 50, 0, 0], -1),  # bust, though refilled that day
    ],
)
def test_accounts_that_are_empty_or_unvalued_for_a_time(equity, flows, total):
    assert rb.risk.equity_summary(equity, flows=flows)["total_return"] == pytest.approx(total)


def test_a_funds_flows_are_not_the_holders():
    bars = rb.sample("sp500")["2008":"2008"].assign(flows=PAID)
    assert_time_weighted(rb.risk.assess(bars).metrics)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (statement(Deposits=PAID.cumsum()), {}, "running total"),
        (statement(Flow=-PAID), {}, "wrong sign"),
        (statement(Flow=PAID, Deposits=PAID), {}, "Several columns.*--flows"),
        (statement(), {"flows": "paid"}, "Unknown column of flows 'paid'.*deposits"),
        (statement(), {"flows": [1, 2]}, "an amount for each of the 253"),
        (statement(), {"flows": PAID, "kind": "returns"}, "Returns have no flows"),
        (statement().assign(Equity=lambda s: s.Equity.where(PAID == 0)), {}, "row with no equity"),
    ],
)
def test_refusals(frame, options, message):
    with pytest.raises(InputError, match=message):
        rb.risk.assess(rb.read_bars(frame), **options)


@pytest.mark.parametrize(
    ("names", "flags"),
    [
        (("Einzahlungen", "Auszahlungen"), []),
        (("Dépôts", "Retraits"), []),
        (("Transfers In", "Transfers Out"), []),
        (("Deposit Amount", "Withdrawal Amount"), []),
        (("Mine", "Taken"), ["--flows", "Mine,-Taken"]),
    ],
)
def test_other_names_for_deposits_and_withdrawals(names, flags):
    taken = PAID.shift(5, fill_value=0) / 2
    frame = statement(PAID - taken, **dict(zip(names, (PAID, taken), strict=True)))
    frame = frame.rename(columns={"Equity": "Ending Balance"})
    assert_time_weighted(run(frame.assign(**{"Beginning Balance": 1.0}), *flags))


def test_named_withdrawals_are_not_added_to_the_deposits():
    taken = PAID.shift(5, fill_value=0) / 2
    with pytest.raises(InputError, match="write it as -Taken"):
        rb.risk.equity_summary(statement(PAID - taken, Mine=PAID, Taken=taken), flows="Mine,Taken")


TAKEN = PAID.shift(5, fill_value=0) / 2


@pytest.mark.parametrize(
    ("frame", "named"),
    [
        (statement(Funding=PAID), "funding"),
        (statement(-PAID / 8, Rent=PAID / 8), "-rent"),
        (statement(PAID - TAKEN, Moved=PAID - TAKEN), "moved"),
        (statement(PAID - TAKEN, Deposits=PAID, Taken=TAKEN), "deposits,-taken"),
    ],
)
def test_a_column_of_any_name_that_explains_the_jumps_is_named(frame, named, cli, tmp_path):
    frame.to_csv(file := tmp_path / "account.csv")
    stopped = cli("risk", file)
    assert stopped.code == 2
    assert f"--flows {named!r}" in stopped.err
    assert_time_weighted(run(frame, "--flows", named))
    assert run(frame, "--no-flows")["total_return"] == pytest.approx(
        frame.Equity.iloc[-1] / 5e4 - 1
    )


def test_a_running_total_of_deposits_is_named():
    with pytest.raises(InputError, match=r"'Invested' does.*running total"):
        rb.risk.equity_summary(statement(Invested=5e4 + PAID.cumsum()))


def test_columns_that_explain_the_equity_but_are_no_deposits_pass():
    equity = equity_of(0 * PAID).round(2)
    result = equity.diff()
    columns = {"Ergebnis": result, "Brutto": result + 3, "Top": equity.cummax(), "Note": "a"}
    columns |= {"Opening": equity.shift(), "Held": equity - 900, "Best": result.clip(lower=0)}
    columns["Large"] = result.where(result.abs() > 2 * result.std(), 0)
    frame = statement(0 * PAID, **columns, Traded=PAID, Under=equity - equity.cummax())
    assert_time_weighted(rb.risk.equity_summary(frame))
