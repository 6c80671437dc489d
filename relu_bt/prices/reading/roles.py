"""Which column is the time, which the close, and which rows belong to the symbol asked for."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from relu_bt.errors import InputError, unknown
from relu_bt.prices.reading import vocabulary as words
from relu_bt.prices.reading.options import Options, chosen_columns
from relu_bt.prices.reading.table import RawTable, Roles, as_text, mask, quoted
from relu_bt.prices.reading.vocabulary import key, names_of, role_of

_PAST_MIDNIGHT = r".*([1-9]\d?:|:0?[1-9]).*"


def assign(table: RawTable, options: Options, wanted: str) -> tuple[RawTable, Roles]:
    """One symbol's table, and the column of each role. `wanted` is "close" or "returns"."""
    table, symbol = with_symbols_apart(table), options.get("symbol")
    if symbols := symbols_in_header(table):
        others = set(symbols) - {_pick(table, symbols, symbol)}
        table = table.only([i for i, each in enumerate(table.symbols) if each not in others])
    table, roles = of_all_symbols(table, options, wanted)
    # NSE gives a symbol and a series, and Databento a publisher: --symbol takes one of each.
    columns = symbol_columns(table, roles, options) + _ranked(table, {}, "venue")
    found = {i: symbols_in(table, i) for i in columns}
    known = [each for choices in found.values() for each in choices]
    asked = [symbol] if symbol in known else (symbol or "").split(",")
    asked = [_pick(table, known, each) for each in asked if each and known]
    for i in (i for i in found if len(found[i]) > 1):
        choices = symbols_in(table, i)
        choice = _pick(table, choices, next((s for s in asked if s in choices), None), symbol)
        table = table.where(mask(pc.equal(as_text(table.columns[i], words.NO_SYMBOL), choice)))
    return table, roles


def of_all_symbols(table: RawTable, options: Options, wanted: str) -> tuple[RawTable, Roles]:
    roles, chosen = time_roles(table, options), chosen_columns(options)
    for role in words.ENGLISH:
        is_open = role not in (*chosen, "time", "clock", "symbol", "venue")
        if is_open and (found := _named(table, roles, role)):
            roles[role] = found[0]
    is_headed = any(name for i, name in enumerate(table.names) if i != roles["time"])
    if wanted not in roles and not is_headed:
        roles = _by_position(table, roles, wanted) | roles
    if wanted not in roles:
        roles[wanted] = _unnamed_values(table, roles, options.get("symbol"), wanted)
    return without_repeated_headers(table, roles["time"]), roles


def time_roles(table: RawTable, options: Options) -> Roles:
    """The columns that the user chose, the time, and the time of day if it stands apart."""
    if not len(table.lines):
        raise table.error("there are no rows.")
    chosen = chosen_columns(options)
    roles = {role: _column(table, name) for role, name in chosen.items() if name}
    named = _ranked(table, roles, "time")
    dated = (i for i in named + _free(table, roles) if _holds_dates(table, i))
    time = roles.get("time") if "time" in chosen else next(dated, named[0] if named else None)
    if time is None:
        raise table.error(f"found no column of dates. {_how_to(table, 'time')}")
    roles["time"] = time
    clocks = [i for i in _ranked(table, roles, "clock") if table.has(i, r"\d\d?:\d\d.*|\d{1,6}")]
    unnamed = [i for i in _free(table, roles) if i == time + 1 and not table.names[i]]
    clocks += [i for i in unnamed if table.has(i, r"\d\d?:\d\d.*")]
    if clocks and "clock" not in chosen and not table.has(time, _PAST_MIDNIGHT):
        roles["clock"] = clocks[0]
    return roles


def _holds_dates(table: RawTable, column: int) -> bool:
    if pa.types.is_timestamp(table.columns[column].type):
        return True
    could = role_of(table.names[column]) not in ("volume", "symbol")
    is_dated = could and any(map(words.is_date, table.head(column)[:3]))
    return is_dated and not table.has(column, words.ROUNDED_EPOCH)


def _column(table: RawTable, name: str) -> int:
    numbers = [str(i + 1) for i in range(len(table.names))]
    for names in [known.casefold() for known in table.names], numbers:
        if name.casefold() in names:
            return names.index(name.casefold())
    raise InputError(f"Unknown column {name!r} of {table.source}. {_listed(table)}")


def _free(table: RawTable, roles: Roles) -> list[int]:
    return [i for i in range(len(table.columns)) if i not in roles.values()]


def _ranked(table: RawTable, roles: Roles, role: str) -> list[int]:
    ranks, keys = names_of(role), {i: key(table.names[i]) for i in _free(table, roles)}
    return sorted((i for i in keys if keys[i] in ranks), key=lambda i: ranks.index(keys[i]))


def _named(table: RawTable, roles: Roles, role: str) -> list[int]:
    found = _ranked(table, roles, role)
    if role == "volume" and not found:  # for BTC/USDT, "Volume BTC" and not "Volume USDT"
        pairs = [key(f"volume{p}") for i in _ranked(table, {}, "symbol") for p in table.head(i)[:1]]
        named = (i for i in _free(table, roles) if len(key(table.names[i])) > len("volume"))
        return [i for i in named if any(pair.startswith(key(table.names[i])) for pair in pairs)]
    if len(found) > 1 and role == "volume":  # MetaTrader's <VOL> is 0 beside a count of ticks
        return [i for i in found if table.has(i, r".*[1-9].*")] or found
    twins = [table.columns[i] for i in found if key(table.names[i]) == key(table.names[found[0]])]
    if len(twins) > 1 and not twins[0].equals(twins[1]):
        raise table.error(f"two columns could be the {role}. {_how_to(table, role)}")
    return found


def numeric(table: RawTable, roles: Roles) -> list[int]:
    """The columns without a role that hold numbers."""
    return [i for i in _free(table, roles) if table.has(i, words.NUMBER)]


def _by_position(table: RawTable, roles: Roles, wanted: str) -> Roles:
    values = [i for i in numeric(table, roles) if i > roles["time"]]
    for times, count, layout in words.HEADERLESS:
        if count == len(values) and table.has(roles["time"], times):
            return dict(zip(layout.split(), values, strict=False))
    raise table.error(
        f"there is no header, and no known layout has {len(values)} columns of numbers. "
        f"Number them with --columns, such as time=1,{wanted}=2."
    )


def _unnamed_values(table: RawTable, roles: Roles, symbol: str | None, wanted: str) -> int:
    """A series under a name of its own, such as FRED's DCOILWTICO."""
    has_bars = roles.keys() & {"open", "high", "low"}
    if wanted == "close" and "adjusted" in roles:
        return roles.pop("adjusted")
    if wanted == "returns" and has_bars:
        raise table.error("this holds prices, not returns. Leave out --returns.")
    others = [i for i in numeric(table, roles) if table.names[i] or i > roles["time"]]
    if symbol and symbol.casefold() in (table.names[i].casefold() for i in others):
        return _column(table, symbol)
    if wanted == "returns":
        others += [roles[role] for role in ("close", "adjusted") if role in roles]
    elif "returns" in roles and not others:
        raise table.error(f"{table.label(roles['returns'])} {words.RETURNS_NOT_PRICES}")
    if len(others) != 1 or has_bars:
        raise table.error(f"cannot tell which column is the {wanted}. {_how_to(table, wanted)}")
    return others[0]


def _how_to(table: RawTable, role: str) -> str:
    return f"Give its name or number with --columns {role}=NAME. {_listed(table)}"


def _listed(table: RawTable) -> str:
    names = (quoted(name) if name else str(i) for i, name in enumerate(table.names, 1))
    return f"The columns are {', '.join(names)}."


def _pick(table: RawTable, symbols: list[str], symbol: str | None, also: str | None = None) -> str:
    """`symbol` as the table spells it. `also` is what the user has chosen in another column."""
    if symbol is None and len(symbols) > 1:
        first, *others = sorted(symbols)[:10]
        raise table.error(
            f"there are {len(symbols)} symbols ({', '.join(map(quoted, [first, *others]))}). "
            f"Choose with --symbol, such as --symbol {f'{also},' * bool(also)}{first}."
        )
    matches = [known for known in symbols if known.casefold() == (symbol or known).casefold()]
    if not matches:
        raise unknown(f"symbol in {table.source}", symbol, symbols)
    return symbol if symbol in matches else matches[0]


def pick_sheet(sheets: dict[str, RawTable], options: Options) -> RawTable:
    first, *others = sheets.values()
    return sheets[_pick(first, list(sheets), options.get("symbol"))] if others else first


def with_symbols_apart(table: RawTable) -> RawTable:
    """Names such as "VIX Close", "AAPL.Open" and "Close_MSFT" hold a symbol."""
    if table.symbols or "close" in map(role_of, table.names):
        return table
    symbols, names = zip(*map(words.symbol_and_name, table.names or [""]), strict=True)
    has_close = "close" in map(role_of, names)
    return replace(table, names=list(names), symbols=list(symbols)) if has_close else table


def symbols_in_header(table: RawTable) -> list[str]:
    """Those of a two-level header that has several closes, each under its symbol."""
    pairs = zip(table.names, table.symbols, strict=False)
    # The first column of yfinance's header holds the titles of its levels.
    closes = [(n, s) for n, s in pairs if role_of(n) in ("close", "adjusted") and s]
    closes = [(name, symbol) for name, symbol in closes if role_of(symbol) != "symbol"]
    symbols = list(dict.fromkeys(symbol for _, symbol in closes))
    return symbols if len(symbols) == 1 or len(dict(closes)) < len(closes) else []


def symbol_columns(table: RawTable, roles: Roles, options: Options) -> list[int]:
    if "symbol" in chosen_columns(options):
        return [roles["symbol"]] if "symbol" in roles else []
    found = _ranked(table, roles, "symbol")  # a company keeps its PERMNO when its ticker changes
    return [i for i in found if key(table.names[i]) == "permno"] or found


def symbols_in(table: RawTable, column: int) -> list[str]:
    symbols = as_text(table.columns[column].unique(), words.NO_SYMBOL)
    return list(symbols.unique().drop_null().to_pylist())


def without_repeated_headers(table: RawTable, time: int) -> RawTable:
    """Downloads that were joined end to end keep their headers."""
    cells = table.columns[time]
    if cells.type != pa.string() or not table.names[time]:
        return table
    repeats = mask(pc.equal(cells, table.names[time]))
    return table.where(~repeats) if repeats.any() else table
