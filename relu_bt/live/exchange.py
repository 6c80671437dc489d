"""A ccxt client for public candles: making one, and retrying the requests that can heal."""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import tenacity

from relu_bt.errors import InputError, needs_extra, unknown
from relu_bt.live.retry_after import retry_after
from relu_bt.notes import note, printable

with needs_extra("live"):
    import ccxt.async_support as ccxt
    import ccxt.pro

T = TypeVar("T")

BACKOFF = tenacity.wait_exponential(0.25, max=60) + tenacity.wait_random(0, 0.1)
ATTEMPTS = 7  # for a fault that may never heal
LONGEST_REASON = 200
# ccxt files these statuses under "not available", though they are no outage.
BANNED = re.compile(r"\S+ [A-Z]+ \S+ (403|451) ")
MISDIRECTED = re.compile(r"\S+ [A-Z]+ \S+ (400|404|405|410) ")
ORIGIN = re.compile(r"^(http|ws)s?://[^/]*")
DEPTHS = {"gate": 9_900, "gateeu": 9_900}  # candles back from now, short of where they refuse
# From 6h up their sockets send Hong Kong's candles, and their REST pages those of UTC.
HONG_KONG, HONG_KONG_SECONDS = ("okx", "okxus", "myokx", "bitget"), 6 * 3600


class Connection:
    """A client that has not connected yet. `url` takes the place of the exchange's hosts."""

    def __init__(
        self,
        name: str,
        symbols: Sequence[str],
        timeframe: str,
        url: str | None,
        on_fault: Callable[[], None],
    ) -> None:
        self.client = client = _make_client(name, symbols, timeframe, url)
        self.timeframe, self.depth = timeframe, DEPTHS.get(name)
        shifted = name in HONG_KONG and client.parse_timeframe(timeframe) >= HONG_KONG_SECONDS
        self.has_socket = bool(client.has.get("watchOHLCV")) and not shifted
        self.was_healthy = self.socket_down = False
        self._on_fault, self._failing = on_fault, 0  # requests that are being retried

    async def ask(self, request: Callable[[], Awaitable[T]]) -> T:
        """Retries with backoff: for ever, once the run has been healthy."""
        client, failed = self.client, False

        def is_worth_retrying(error: BaseException) -> bool:
            if self.was_healthy:  # in an outage, servers and what stands before them say anything
                return isinstance(error, Exception) and not isinstance(error, ccxt.BadSymbol)
            return may_heal(error)

        def report(state: tenacity.RetryCallState) -> None:
            nonlocal failed
            if not self._failing:
                self._on_fault()
                note(f"A request to {client.id} failed ({reason(_error(state))}). Retrying.")
            self._failing += not failed
            failed = True

        def is_hopeless(state: tenacity.RetryCallState) -> bool:
            outage = client.markets and is_outage(_error(state))
            return state.attempt_number >= ATTEMPTS and not (self.was_healthy or outage)

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(is_worth_retrying),
            stop=is_hopeless,
            wait=lambda state: max(BACKOFF(state), retry_after(client.last_response_headers or {})),
            before_sleep=report,
            reraise=True,
        )
        try:
            answer: T = await retrying(request)
        except Exception as error:
            verdict = f"failed {ATTEMPTS} times" if may_heal(error) else "refuses the request"
            raise InputError(f"{client.id} {verdict} ({reason(error)}).") from error
        finally:
            self._failing -= failed
        if failed and not self._failing:
            note(f"{client.id} answers again.")
        return answer


def _make_client(name: str, symbols: Sequence[str], timeframe: str, url: str | None) -> Any:
    if name not in ccxt.exchanges:
        raise unknown("exchange", name, ccxt.exchanges)
    kind: Any = getattr(ccxt.pro if name in ccxt.pro.exchanges else ccxt, name)

    class Client(kind):  # type: ignore[misc]
        """Some clients ask for candles by the time of day, so it keeps the exchange's time."""

        lead = 0.0  # seconds by which the exchange's clock is ahead of ours

        def milliseconds(self) -> int:
            return int((time.time() + self.lead) * 1000)

        def seconds(self) -> int:
            return self.milliseconds() // 1000

        async def fetch(self, *request: Any, **named: Any) -> Any:
            # ccxt would read an HTML page with status 200 as a page without candles.
            answer = await super().fetch(*request, **named)
            if not isinstance(answer, dict | list):
                raise ccxt.BadResponse("the answer is not JSON")
            headers = {
                key.lower(): text for key, text in (self.last_response_headers or {}).items()
            }
            with suppress(KeyError, ValueError, OverflowError):
                sent = parsedate_to_datetime(headers["date"]).timestamp()
                # Never back: a cached answer has an old date, and a fast clock does no harm.
                self.lead = max(sent - time.time(), 0.0)
            return answer

    client = Client({"aiohttp_trust_env": True})  # the usual proxy variables
    if not client.has.get("fetchOHLCV"):
        raise InputError(f"ccxt has no candles for {name}.")
    if timeframe not in (client.timeframes or ()):
        raise unknown(f"{name} timeframe", timeframe, client.timeframes or ())
    markets = client.options.get("fetchMarkets")
    kinds = markets.get("types", ()) if isinstance(markets, dict) else ()
    if "spot" in kinds and not any(":" in symbol for symbol in symbols):
        # Derivatives are slow to list, and banned in more places.
        markets["types"] = {x: x == "spot" for x in kinds} if isinstance(kinds, dict) else ["spot"]
    if url is not None:
        if not url.startswith(("http://", "https://")):
            raise InputError("The exchange's URL must start with http:// or https://.")
        client.urls = _redirected(client.urls, url.rstrip("/"))
    return client


def _redirected(urls: Any, url: str) -> Any:
    if isinstance(urls, dict):
        return {key: _redirected(each, url) for key, each in urls.items()}
    if isinstance(urls, list):
        return [_redirected(each, url) for each in urls]
    if not isinstance(urls, str):
        return urls
    # ccxt knows binance's spot socket by the "/stream" in its address.
    origins = {"http": url, "ws": f"ws{url.removeprefix('http')}/stream"}
    return ORIGIN.sub(lambda origin: origins[origin[1]], urls)


def reason(error: BaseException | None) -> str:
    """One short, printable line: an exchange's message may be a whole page."""
    text = f"{type(error).__name__}: {error}"[:LONGEST_REASON]
    return printable(text).rstrip(" .:")


def may_heal(error: BaseException) -> bool:
    """Not only ccxt's own errors: it raises anything at all on JSON of an unexpected shape."""
    if is_outage(error):
        return True
    named = isinstance(error, ccxt.ExchangeError) or BANNED.match(str(error))
    return isinstance(error, Exception) and not named


def is_outage(error: BaseException | None) -> bool:
    """A bare ExchangeError is ccxt's word for "unknown". Bybit's 403 is a limit that lifts."""
    text = str(error)
    if BANNED.match(text):
        return text.startswith("bybit ") and " 403 " in text
    failed = isinstance(error, ccxt.OperationFailed) and not MISDIRECTED.match(text)
    return failed or type(error) is ccxt.ExchangeError


def _error(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None
