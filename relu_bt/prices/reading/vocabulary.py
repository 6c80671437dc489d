"""What vendors call things. To support another vendor or language, add its words here."""

import re
import unicodedata
from functools import cache, lru_cache

ACCOUNTS = "ending balance, ending value, total equity, equity, balance, net liquidation, "
ACCOUNTS += "account value, portfolio value"  # these never split
# For each role, the names of its column, best first. Case, accents and punctuation do not count.
ENGLISH = {
    "time": "datetime, unix, date, timestamp, open time, gmt time, local time, time, trade date, "
    "observation date, dtyyyymmdd, mtimestamp, traddt, ts event, snapped at, dlycaldt, caldt, "
    "datpre, data pregao, day, dia, month, year, ts, t",
    "clock": "time, time of day, hour",
    "open": "open, open price, opening price, opening, px open, opnpric, openprc, dlyopen, "
    "preabe, o",
    "high": "high, high price, px high, hghpric, askhi, dlyhigh, premax, max, h",
    "low": "low, low price, px low, lwpric, bidlo, dlylow, premin, min, l",
    "close": "close, close/last, close price, closing price, closing, clspric, last, last price, "
    f"px last, settle, price, prc, dlyprc, dlyclose, preult, nav, {ACCOUNTS}, c",
    "adjusted": "adj close, adjusted close, close adj, adj close price, adjusted",
    "factor": "adj factor, cfacpr, dlycumfacpr, cum adj factor",
    "split": "stock splits, split, splits, split factor, split ratio, split coefficient, "
    "adjustment factor",
    "volume": "volume, vol, tick vol, tick volume, real volume, total traded quantity, tottrdqty, "
    "ttl trd qnty, ttltradgvol, shares traded, no of shares, px volume, volume from, "
    "total volume, dlyvol, quatot, v",
    "up": "up, up volume",  # TradeStation's two halves of the volume
    "down": "down, down volume",
    "symbol": "permno, symbol, ticker, tckrsymb, codneg, ts code, instrument, pair, series",
    "venue": "publisher id",
    "returns": "returns, return, daily return, daily returns, ret, dlyret, pct change",
}
SCALES = ("adjusted", "factor", "split")  # the roles that adjust prices
APPLIED_SPLITS = "stocksplits"  # Yahoo's prices include those in this column
SIGNED = ("prc", "dlyprc", "askhi", "bidlo")  # CRSP negates a quote that stands in for a trade
IN_BILLIONTHS = "rtype"  # Databento's files have this column, and may have prices times 1e9
IN_PERCENT = b"This file was created"  # so begins each file of Ken French's library
NO_RETURN = (-99.99, -999)  # and so it marks a missing value
UTC = r"(?i)(gmt|utc)(?!\s*[-+])"  # in the name of a column of times
RETURNS_NOT_PRICES = "holds returns, not prices. `relu-bt risk --returns` reads returns."

# As Investing.com and Stooq translate them. A bar separates the names of one role.
TRANSLATED_ROLES = ("time", "open", "high", "low", "close", "volume", "clock")
TRANSLATED = {
    "ar": "تاريخ, افتتاح, أعلى|عالي, أدنى|منخفض, اخر سعر, الحجم",
    "zh": "日期|时间, 开盘|开盘价|開市|開盤, 高|最高|最高价, 低|最低|最低价, "
    "收盘|收盘价|收市|收盤, 交易量|成交量, 时间",
    "nl": "datum, open, hoog, laag, slot|laatste, volume, tijd",
    "fr": "date, ouv|ouverture, plus haut|haut, plus bas|bas, clôture|dernier, volume, heure",
    "de": "datum, eröffn|eröffnung|erster, hoch, tief, schluss|schlusskurs|zuletzt|kurs, "
    "volumen|stücke, uhrzeit|zeit",
    "id": "tanggal, pembukaan, tertinggi, terendah, terakhir",
    "it": "data, apertura, massimo, minimo, chiusura|ultimo, volume, ora",
    "ja": "日付|日付け, 始値, 高値, 安値, 終値, 出来高",
    "ko": "날짜, 시가|오픈, 고가, 저가, 종가|현재가, 거래량",
    "pl": "data, otwarcie, najwyższy, najniższy, zamknięcie|ostatnio, wolumen|wol, czas",
    "pt": "data, abertura, máxima|alta, mínima|baixa, fechamento|último, volume, hora",
    "ru": "дата, откр, макс, мин, цена, объём, время",
    "es": "fecha, apertura, máximo, mínimo, cierre|último, volumen, hora",
    "sv": "datum, öppen|öppning, högst|högsta, lägst|lägsta, senaste, volym",
    "tr": "tarih, açılış, yüksek, düşük, şimdi|kapanış, hac|hacim, saat",  # noqa: RUF001
    "vi": "ngày, mở, cao, thấp, lần cuối, kl",
}

# Files with no header: the shape of their times, how many columns follow, and the roles of those.
HEADERLESS = (
    (r".*", 1, "close"),
    (r".*", 4, "open high low close"),
    (r".*", 5, "open high low close volume"),  # MetaTrader 4, HistData
    (r"\d{4}\.\d\d\..*", 7, "open high low close volume"),  # MetaTrader 5
    (r"\d{4}[./].*|[\d.]{8,}", 6, "open high low close volume"),  # MetaTrader 5, Kraken, TongDaXin
    (r"[\d.]{9,}", 7, "open high low close - volume"),  # Kraken's API
    (r".*", 11, "open high low close volume"),  # Binance
)

_BLANKS = "|.|-|--|\N{EN DASH}|\N{EM DASH}|null|none|nan|nat|na|n/a|#n/a|<na>|n.a.|nd|#nv|\\n"
_CASES = (str, str.upper, str.title)
MISSING = frozenset({case(word) for word in _BLANKS.split("|") for case in _CASES} | {"NaN", "NaT"})
NO_SYMBOL = MISSING - {"NA", "NAN", "ND"}  # which are tickers

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
YEAR_AND_MONTH = r"(18|19|20)\d\d(0[1-9]|1[0-2])"
_NUMERIC_DATE = re.compile(
    r"(?i)([a-z]{3,9},? )?\d{1,4}[-/.年년 ] ?\d\d?[-/.月월 ] ?\d{1,4}(\D.*)?|\d{4}[-/]\d\d"
    rf"|{YEAR_AND_MONTH}|(18|19|20)\d{{6}}([- T]*\d[\d:]{{3}}.*)?|-?\d{{9,19}}([.,]\d+)?"
)
_WORDY_DATE = re.compile(rf"(\d+ )?{_MONTH} \d.*")
_WEEKDAY = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
ROUNDED_EPOCH = re.compile(r"\d([.,]\d{1,7})?E\+\d\d")  # a spreadsheet's 1.51692E+12
NUMBER = re.compile(r"(?i)([a-z]{0,3}[^\w\s;,|]| )*[.,]?\d[-+\d.,'\s]*(e[-+]?\d+)?[a-z]{0,3}\W?")


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A name reduced to its letters: "4. Close (USD)" and "<CLOSE>" are both "close"."""
    bare = re.sub(r"^\s*\d[ab]?\. |\(.*\)|\[.*\]", "", name[:200])
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", bare.casefold())))


@cache
def names_of(role: str) -> tuple[str, ...]:
    names = ENGLISH[role].split(",")
    for language in TRANSLATED.values():
        words = dict(zip(TRANSLATED_ROLES, language.split(","), strict=False))
        names += words[role].split("|") if role in words else []
    return tuple(dict.fromkeys(map(key, names)))


@lru_cache(maxsize=4096)
def role_of(name: str) -> str | None:
    return next((role for role in ENGLISH if key(name) in names_of(role)), None)


@lru_cache(maxsize=4096)
def is_foreign(name: str) -> bool:
    return bool(role := role_of(name)) and key(name) not in map(key, ENGLISH[role or ""].split(","))


def known_names(cells: list[str]) -> int:
    """How many different names of times and prices are among `cells`."""
    return len({key(cell) for cell in cells if role_of(cell) not in (None, "symbol", "up", "down")})


def symbol_and_name(header: str) -> tuple[str, str]:
    price = r"(?P<name>(adj\w*[ ._])?close|adjusted|open|high|low|volume)"
    for form in rf"(?P<symbol>.+?)[ ._:]+{price}", rf"{price}[ ._:]+(?P<symbol>.+)":
        if not role_of(header) and (found := re.fullmatch(form, header[:200], re.IGNORECASE)):
            return found["symbol"], found["name"]
    return "", header


def is_date(cell: str) -> bool:
    """Whether it looks like one. The deciles "dec1" and "dec10" do not."""
    if len(cell) > 60 or _NUMERIC_DATE.fullmatch(cell):
        return len(cell) <= 60
    is_wordy = re.search(r"[^\W\d]{3}.*\d", cell) and not re.fullmatch(r"[^\W\d]+\d\d?", cell)
    return bool(is_wordy and _WORDY_DATE.fullmatch(date_words(cell)))


def date_words(day: str) -> str:
    """The numbers and the month, in English: "Mon, 2nd of März '24" is "2 mar 24"."""
    return " ".join(filter(None, map(_in_english, re.findall(r"\d+|[^\W\d]+", day))))


@lru_cache(maxsize=4096)
def _in_english(word: str) -> str:
    if word.isdigit() or re.match(_MONTH, word.lower()):
        return word if word.isdigit() else word[:3].lower()
    if len(word) < 3 or _WEEKDAY.fullmatch(word := key(word)):
        return ""
    months = {month for name, month in _month_names() if name.startswith(word)}
    return _MONTH[1:-1].split("|")[months.pop() - 1] if len(months) == 1 else "?"


@cache
def _month_names() -> set[tuple[str, int]]:
    from babel import Locale

    forms = [form for code in TRANSLATED for form in Locale(code).months.values()]
    names = [form[width] for form in forms for width in ("wide", "abbreviated")]
    return {(key(name), month) for each in names for month, name in each.items()}
