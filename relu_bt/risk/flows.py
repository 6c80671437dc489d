"""Deposits and withdrawals change an account's equity, but are not returns."""

import re
from collections.abc import Container
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from relu_bt.errors import InputError, unknown
from relu_bt.kernels.jit import Floats
from relu_bt.notes import count
from relu_bt.risk.record import floats

# A column's name, or amounts, or None to look for the column, or False not to.
Flows: TypeAlias = ArrayLike | str | Literal[False] | None

_EQUITY = ("close", "equity", "nav", "balance", "value")
_PAID_OUT = (
    r"(cash)?(withdrawals?|withdrawn|outflows?|(paid|cash|money|transfers?)out|auszahlung(en)?"
    r"|entnahmen?|retraits?|retir[oa]s?|retiradas?|prelievi|opnames?|saques?|resgates?)(amount)?"
)
_PAID_IN = (
    r"(cash)?(deposits?|deposited|contributions?|additions?|inflows?|(paid|cash|money|transfers?)in"
    r"|einzahlung(en)?|einlagen?|versements?|dépôts?|dep[oó]sitos?|versamenti|stortingen|aportes?)"
    r"(amount)?"
)
_NET = rf"(net|external)?({_PAID_IN}((and|or)?{_PAID_OUT})?|(cash)?(flows?|transfers?))"
# These move with the equity too, but by its returns.
_EARNED = (
    "pnl|pl$|profit|gain|loss|gross|return|change|income|interest|div|fee|commission|reali[sz]ed"
    "|peak|watermark|drawdown"
)


def without_flows(account: Any, flows: Flows) -> tuple[Any, str]:
    """What the equity would be had nothing been paid in or out, and a note if that differs.

    A flow is in the equity of its own bar, and earns from the next: r = (E - flow) / E before - 1.
    """
    equity = account
    if isinstance(account, pd.DataFrame):
        names = {_key(name): name for name in account.columns}
        equity = next((account[names[name]] for name in _EQUITY if name in names), account)
    if flows is False:
        return equity, ""
    columns: dict[Any, Floats] = {}
    if flows is None or isinstance(flows, str):
        chosen = _columns(account, flows)
        minus = [_key(each) for each in (flows or "").split(",") if each.strip().startswith("-")]
        columns = {name: _signed(name, _column(account, name), minus) for name in chosen}
        amounts = sum(columns.values())
        if flows is None and not _is_fund(account):
            _check_others(account, equity, columns)
        if not chosen:
            return equity, ""
        source = f" in {' and '.join(map(repr, chosen))}"
    else:
        amounts, source = _at_bars(flows, equity), ""
    written = floats(equity, "equity")
    rows, levels, paid = _funded(written, np.asarray(amounts))
    if not paid.any():
        return equity, ""
    before = np.where(levels[:-1] > 0, levels[:-1], np.nan)  # an emptied account earns nothing
    growth = np.nan_to_num((levels[1:] - paid) / before, nan=1.0)
    if flows is None:
        _check_fit(growth[paid != 0], (levels[1:] / before)[paid != 0], source)
    elif len(columns) > 1:
        for name, own in columns.items():
            _check_sign(name, growth, np.nan_to_num(_funded(written, own)[2] / before))
    index = equity.index[rows] if isinstance(equity, pd.Series) else rows
    text = (
        f"The figures are time-weighted: the deposits and withdrawals{source}, "
        f"{paid.sum():+,.2f} on {count(np.count_nonzero(paid), 'bar')}, are not counted as returns."
    )
    return pd.Series(np.cumprod(np.append(levels[0], growth)), index), text


def _key(name: object) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", str(name).lower())


def _others(account: Any) -> Any:
    """The columns of a file that `read_bars` left unread."""
    others = getattr(account, "attrs", {}).get("others")
    return others if hasattr(others, "read") else None


def _names(account: Any) -> dict[str, Any]:
    own = list(account.columns) if isinstance(account, pd.DataFrame) else []
    return {_key(each): each for each in [*getattr(_others(account), "names", ()), *own]}


def _is_fund(account: Any) -> bool:
    """Bars with highs are a fund's prices, whose flows are other people's."""
    own = account.columns if isinstance(account, pd.DataFrame) else ()
    return any(_key(name) == "high" and account[name].notna().any() for name in own)


def _columns(account: Any, name: str | None) -> list[Any]:
    known = _names(account)
    if name is not None:
        for each in name.split(","):
            if _key(each) not in known:
                raise unknown("column of flows", each, map(str, known.values()))
        return [known[_key(each)] for each in name.split(",")]
    if _is_fund(account):
        return []
    found = [each for key, each in known.items() if re.fullmatch(f"{_NET}|{_PAID_OUT}", key)]
    paid_out = [each for each in found if re.fullmatch(_PAID_OUT, _key(each))]
    if len(found) - len(paid_out) > 1 or len(paid_out) > 1:
        raise InputError(
            f"Several columns may hold deposits and withdrawals: {', '.join(map(str, found))}. "
            "Name those to add up with --flows (flows=)."
        )
    return found


def _column(account: Any, name: Any) -> Floats:
    others = _others(account)
    if others is not None and str(name) in others.names:
        column = others.read(name)
        if column.attrs["dropped"]:
            raise InputError(
                f"Column {name!r} has an amount on a row with no equity, or with the time of "
                "another row. Add it to the next row that has its own time and equity."
            )
        if name not in getattr(account, "columns", ()):
            return _at_bars(column[: account.index[-1]], account)
    return floats(account[name], "flows")


def _signed(name: object, amounts: Floats, withdrawals: Container[str] = ()) -> Floats:
    """Statements write withdrawals with either sign."""
    amounts = np.nan_to_num(amounts, posinf=np.inf, neginf=-np.inf)
    is_paid_out = _key(name) in withdrawals or re.fullmatch(_PAID_OUT, _key(name))
    return -amounts if is_paid_out and amounts.sum() > 0 else amounts


def _at_bars(flows: Any, equity: Any) -> Floats:
    """An amount for each bar. A dated one belongs to the first bar at or after it."""
    amounts = _signed("", floats(flows, "flows"))
    own, bars = getattr(flows, "index", None), getattr(equity, "index", None)
    if not (isinstance(own, pd.DatetimeIndex) and isinstance(bars, pd.DatetimeIndex)):
        if len(amounts) != len(equity):
            raise InputError(
                f"Without dates, flows needs an amount for each of the {len(equity):,} values of "
                f"the equity, not {len(amounts):,}."
            )
        return amounts
    if (own.tz is None) != (bars.tz is None):
        own, bars = own.tz_localize(None), bars.tz_localize(None)
    rows = bars.searchsorted(own)
    return np.bincount(rows, amounts, len(bars) + 1)[:-1].astype(np.float64)


def _funded(levels: Floats, amounts: Floats) -> tuple[Any, Floats, Floats]:
    """The rows from the first that has money, their equity, and the flows between them."""
    if np.isinf(amounts).any():
        raise InputError("A deposit or withdrawal must be a finite amount.")
    rows = np.flatnonzero(np.isfinite(levels) & (np.cumsum(np.nan_to_num(levels) != 0) > 0))
    paid = np.bincount(rows.searchsorted(np.arange(len(levels))), amounts, len(rows) + 1)
    return rows, levels[rows], paid[1 : len(rows)].astype(np.float64)


def _check_others(account: Any, equity: Any, known: dict[Any, Floats]) -> None:
    """Refuses a column of another name, if its amounts are those by which the equity jumps."""
    for key, name in _names(account).items():
        if name in known or key in _EQUITY or re.search(_EARNED, key):
            continue
        try:
            written, column = floats(equity, "equity"), _column(account, name)
            _, levels, paid = _funded(written, sum(known.values(), np.zeros(len(written))))
            steps = floats(pd.Series(column).ffill().fillna(0).diff(), "flows")
            own, added = (_funded(written, _signed("", x))[2] for x in (column, steps))
        except InputError:
            continue
        for sign, amounts in ("", own), ("-", -own):
            if _explains(amounts, levels, paid):
                raise InputError(
                    f"The equity jumps by the amounts in column {name!r}. If they are deposits or "
                    f"withdrawals, give --flows {','.join([*map(str, known), sign + str(name)])!r} "
                    "(flows=). If they are gains, give --no-flows (flows=False)."
                )
        if _explains(added, levels, paid) or _explains(-added, levels, paid):
            raise InputError(
                f"The equity jumps when column {name!r} does, and by as much. If that is a running "
                "total of deposits, give each bar's own in a column named Deposits. If not, give "
                "--no-flows (flows=False)."
            )


def _explains(amounts: Floats, levels: Floats, paid: Floats) -> bool:
    """Whether `amounts` are much larger than the equity's other moves, and it moves by them."""
    at, gains = (amounts != 0) & (levels[:-1] > 0), np.diff(levels) - paid
    moved = (np.abs(gains - amounts) > 0.015) & (levels[:-1] > 0)  # by more than rounded cents
    if not at.any() or moved.sum() < 3:
        return False
    # A column of gains has both signs on most bars, or is all that moves the equity on its own.
    if 2 * at.sum() > np.count_nonzero(gains) and 0.1 < np.mean(amounts[at] > 0) < 0.9:
        return False
    if np.count_nonzero(at & ~moved) > 1 + 1.5 * at.sum() * np.mean(gains == 0):
        return False
    with np.errstate(all="ignore"):
        shares, returns = amounts / levels[:-1], gains / levels[:-1]
        usual = 1.48 * np.median(np.abs(returns - shares)[moved])
        size, whole, left = (np.linalg.norm(x[at]) for x in (shares, returns, returns - shares))
    return bool(size > usual * max(4, 1.5 * at.sum() ** 0.5) and left < 0.6 * whole)


def _is_wilder(growth: Floats, other: Floats) -> bool:
    return bool(np.abs(growth - 1).sum() > 1.5 * np.nansum(np.abs(other - 1)) + 0.1)


def _check_sign(name: object, growth: Floats, shares: Floats) -> None:
    """`shares` are one column's amounts over the equity before them."""
    if shares.sum() > 0 and _is_wilder(growth[shares != 0], (growth + 2 * shares)[shares != 0]):
        raise InputError(
            f"The equity falls by the amounts in {name!r}. If they are withdrawals, "
            f"write it as -{name} in --flows (flows=)."
        )


def _check_fit(without: Floats, with_flows: Floats, source: str) -> None:
    """Taking flows out should calm the equity, not shake it."""
    if _is_wilder(without, with_flows):
        raise InputError(
            f"The amounts{source} do not show in the equity. They may be a running total, or have "
            "the wrong sign: give each bar's own, with deposits above zero. To use them as they "
            "are, name the column with --flows (flows=); to ignore it, give --no-flows (False)."
        )
