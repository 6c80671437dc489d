"""Following one market's candles on an exchange.

ccxt does not say which candle is final, and may reconnect a socket without a word, which leaves
a stale last update. So a candle counts as closed only when a REST page holds a later one. The
socket gives the forming bar, and the moment at which to ask.
"""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import tenacity

from relu_bt.live import exchange
from relu_bt.notes import note
from relu_bt.prices.live_bar import EPOCH, Bar
from relu_bt.prices.sequence import GAP
from relu_bt.progress import progress

NEWEST_ROWS = 10
SAFE_PAGE, LARGEST_PAGE = 100, 1000
ASKS = 5  # before a stretch without candles is believed
PAUSE = 0.1  # seconds, at least, before asking the same again
WIDENINGS = 4  # of the search for warm-up bars, in a market that skips candles


class Candles:
    """Until it is cancelled, sends bars, whether they are a history, and whether more are due."""

    def __init__(
        self,
        connection: exchange.Connection,
        symbol: str,
        poll: float,
        send: Callable[[list[Bar], bool, bool], None],
    ) -> None:
        self._connection, self._client, self._symbol = connection, connection.client, symbol
        self._poll, self._send = poll, send
        self._step: int = self._client.parse_timeframe(connection.timeframe) * 1_000_000
        most = SAFE_PAGE
        if symbol in self._client.markets:
            most = self._client.feature_value(symbol, "fetchOHLCV", "limit") or SAFE_PAGE
        # A window of time may hold one candle more than was asked for.
        self._page_size = min(most, LARGEST_PAGE) - 1
        self._forming = 0  # the stamp of the candle after the last closed one
        self._oldest = 0  # the stamp before which the exchange refuses to look
        self._stale = asyncio.Event()
        self._streamed = False

    async def follow(self, after: int | None, history: int) -> None:
        """From the bar after the stamp `after`, or else from `history` closed bars ago."""
        after = await (self._warm_up(history) if after is None else self._catch_up(after))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_up(after))
            if self._connection.has_socket:
                tasks.create_task(self._listen())

    async def _warm_up(self, wanted: int) -> int:
        while not (newest := await self._newest()):
            self._send([], False, False)  # the other markets need not wait for this one
            await asyncio.sleep(self._poll)
        bars: deque[Bar] = deque(maxlen=wanted)
        span, until = (wanted + 1) * self._step, newest[-1].stamp
        for _ in range(WIDENINGS):
            found = len(bars)
            bars.clear()
            with progress("Fetching history", wanted) as advance:
                async for closed in self._closed(max(0, until - span), newest[:-1], until):
                    advance(min(len(closed), wanted - len(bars)))
                    bars.extend(closed)
            if len(bars) in (wanted, found):
                break
            span *= 4
        self._send(list(bars), True, True)
        self._go_live(newest[-1])
        return bars[-1].stamp if bars else until - self._step

    async def _keep_up(self, after: int) -> None:
        while True:
            self._streamed = False
            await asyncio.sleep(PAUSE)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._poll):
                    await self._stale.wait()
            if self._stale.is_set() or not self._streamed:
                self._stale.clear()
                after = await self._catch_up(after)

    async def _catch_up(self, after: int) -> int:
        """Sends every bar later than `after`. Returns the stamp of the last closed one."""
        newest = await self._newest()
        if newest and newest[-1].stamp > after:
            # A hole before the forming bar can wait: its candle may yet appear.
            until = newest[max(0, len(newest) - 2)].stamp
            async for closed in self._closed(after, newest[:-1], until):
                self._send(closed, False, closed[-1].stamp < until)
                after = closed[-1].stamp
            self._go_live(newest[-1])
        else:
            self._send([], False, False)
        return after

    def _go_live(self, forming: Bar) -> None:
        self._forming = forming.stamp
        self._send([forming._replace(closed=False)], False, False)

    async def _closed(
        self, after: int, page: list[Bar], until: int, asks: int = ASKS
    ) -> AsyncIterator[list[Bar]]:
        """The bars of `page` later than `after`, with what it lacks before `until` asked for."""
        run: list[Bar] = []
        for position, bar in enumerate(page):
            if bar.stamp <= after:
                continue
            if self._is_gap(after, bar.stamp):
                if run:
                    yield run
                    run = []
                # A hole between two rows of one page is a market without trades, as a rule.
                async for found in self._between(after, bar.stamp, 1 if position else asks):
                    yield found
            run.append(bar)
            after = bar.stamp
        if run:
            yield run
        async for found in self._between(after, until, asks):
            yield found

    async def _between(self, after: int, until: int, asks: int) -> AsyncIterator[list[Bar]]:
        """Pages through the bars strictly between two stamps."""
        empty, after = 0, max(after, self._oldest)
        while self._is_gap(after, until):
            limit = min(self._page_size, math.ceil((until - after) / self._step))
            # Not the next candle's own time: bybit rounds that up, past a week's Monday.
            rows = await self._page(after // 1000 + 1, limit)
            if page := [bar for bar in rows if after < bar.stamp < until]:
                async for found in self._closed(after, page, page[-1].stamp, asks):
                    yield found
                after, empty = page[-1].stamp, 0
            elif (empty := empty + 1) < asks:
                await asyncio.sleep(PAUSE * 2 ** (empty - 1))
            elif rows and rows[-1].stamp >= until:
                return  # it has nothing older: kraken keeps 720 candles
            else:
                # coinbase and okx serve a window of time, so an empty page is not the end.
                after, empty = after + (limit - 1) * self._step, 0

    def _is_gap(self, earlier: int, later: int) -> bool:
        return later - earlier > GAP * self._step

    async def _newest(self) -> list[Bar]:
        """The exchange's latest candles say what time it is there; our own clock may be wrong."""
        lead = self._client.lead
        bars = await self._page(None, NEWEST_ROWS) or await self._page(None, self._page_size)
        if (self._client.lead - lead) * 1e6 > 2 * self._step:  # it was asked by a slow clock
            bars = await self._page(None, NEWEST_ROWS)
        if bars and self._connection.depth:
            self._oldest = bars[-1].stamp - self._connection.depth * self._step
        return bars

    async def _page(self, since: int | None, limit: int) -> list[Bar]:
        async def request() -> list[Bar]:
            timeframe = self._connection.timeframe
            return _bars(await self._client.fetch_ohlcv(self._symbol, timeframe, since, limit))

        return await self._connection.ask(request)

    async def _listen(self) -> None:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(exchange.may_heal),
            wait=exchange.BACKOFF,
            before_sleep=self._on_socket_fault,
        )
        try:
            while True:
                bars: list[Bar] = await retrying(self._watch)
                for bar in bars:
                    if bar.stamp == self._forming:
                        self._streamed = True
                        self._send([bar._replace(closed=False)], False, False)
                    elif bar.stamp > self._forming:
                        self._stale.set()
        except Exception as error:
            if self._connection.has_socket:
                self._connection.has_socket = False
                note(f"Polling {self._client.id}, without a websocket ({exchange.reason(error)}).")

    async def _watch(self) -> list[Bar]:
        bars = _bars(await self._client.watch_ohlcv(self._symbol, self._connection.timeframe))
        if self._connection.socket_down:
            self._connection.socket_down = False
            note(f"The websocket to {self._client.id} is back.")
        return bars

    def _on_socket_fault(self, state: tenacity.RetryCallState) -> None:
        if state.attempt_number == 1:
            self._stale.set()
        if not self._connection.socket_down:
            self._connection.socket_down = True
            note(f"The websocket to {self._client.id} is down. Polling until it is back.")


def _bars(rows: list[list[Any]]) -> list[Bar]:
    """Rows may repeat, in which case the later one holds, and may lack a price."""
    bars = {}
    for time, *prices in rows:
        numbers = [float(x) if x is not None and math.isfinite(x) else None for x in prices]
        open, high, low, close, volume = numbers[:5]
        if time is not None and close is not None:
            bars[time] = Bar.at(
                EPOCH + timedelta(milliseconds=time), open, high, low, close, volume
            )
    return sorted(bars.values())
