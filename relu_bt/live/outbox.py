"""The alerts that one outlet has yet to accept, and the thread that sends them."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from relu_bt.live.news import Told
from relu_bt.notes import note

if TYPE_CHECKING:
    from relu_bt.live.outlets import Alert, Failure, Service, Webhook

MOST_WAITING = 50_000  # alerts; past this only each symbol's latest is kept
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 60.0  # seconds between attempts, which double
PATIENCE, PATIENCE_WHEN_INTERRUPTED = 5.0, 1.0  # seconds, at the end of a run
LONGEST_WAIT_ASKED = 60.0  # seconds for which the end of a run obeys a Retry-After


class Outbox:
    """Alerts go in order. After a failure, each symbol's latest stands for those before it."""

    def __init__(self, outlet: "Webhook | Service", told: Mapping[str, Told]) -> None:
        self.name, self._outlet = outlet.name, outlet
        self.asked = dict(told)  # what the reader will know of each symbol
        self._told = dict(told)  # and knows from the alerts that were accepted
        self._waiting: list[Alert] = []
        self._sending: Sequence[Alert] = ()
        self._refused: set[Alert] = set()
        self._touched: set[str] = set()
        self._changed = threading.Condition()
        self._closed, self._accepted, self._asked_until = False, 0, 0.0
        threading.Thread(target=self._work, daemon=True).start()

    def post(self, alerts: Sequence["Alert"]) -> None:
        with self._changed:
            self._waiting += alerts
            self.asked |= {alert.symbol: alert.told for alert in alerts}
            self._touched.update(alert.symbol for alert in alerts)
            if self._refused or len(self._waiting) > MOST_WAITING:
                self._keep_latest()
            self._changed.notify_all()

    def pass_over(self, known: Mapping[str, Told]) -> None:
        """For symbols that have done only what their alerts said."""
        with self._changed:
            self.asked |= known
            self._touched.update(known)

    def rows(self) -> list[tuple[str, str, float | None, str | None, str | None]]:
        """For the journal's `alerts`, of the symbols that have changed since the last call."""
        if not self._touched:
            return []
        with self._changed:
            touched, self._touched = self._touched, set()
            texts = {alert.symbol: alert.text for alert in (*self._sending, *self._waiting)}
            self._told |= {x: self.asked[x] for x in touched - texts.keys() if x in self.asked}
            known = {name: self._told.get(name) for name in touched}
        return [
            (self.name, name, told and told.stance, texts.get(name), told and told.text())
            for name, told in known.items()
        ]

    def close(self, is_interrupted: Callable[[], bool]) -> int:
        """Waits for the rest as long as they get through. Returns how many did not."""
        with self._changed:
            accepted, since = self._accepted, time.monotonic()
            while self._sending or not self._refused.issuperset(self._waiting):
                if self._accepted > accepted and not is_interrupted():
                    accepted, since = self._accepted, time.monotonic()
                asked = min(max(self._asked_until, since), since + LONGEST_WAIT_ASKED)
                until = since + PATIENCE_WHEN_INTERRUPTED if is_interrupted() else asked + PATIENCE
                if time.monotonic() > until:
                    break
                self._changed.wait(0.1)
            self._closed = True
            self._changed.notify_all()
            left = len({alert.symbol for alert in (*self._sending, *self._waiting)})
        if left:
            note(f"Alerts that did not reach the {self.name}: {left:,}.")
        return left

    def _work(self) -> None:
        pause, why = FIRST_PAUSE, None
        while alerts := self._take():
            failure = self._outlet.send(alerts)
            if failure and failure.why != why:
                note(f"The {self.name} failed ({failure.why}). Retrying.")
            why = failure and failure.why
            with self._changed:
                self._settle(alerts, failure)
                if failure is None:
                    pause = FIRST_PAUSE
                elif failure.is_refusal and not failure.pause:
                    # The other symbols' alerts, and new ones, may fare better.
                    self._changed.wait_for(self._has_untried, pause)
                else:
                    self._asked_until = time.monotonic() + failure.pause
                    self._changed.wait_for(lambda: self._closed, max(pause, failure.pause))
            pause = min(2 * pause, LONGEST_PAUSE) if failure else pause

    def _has_untried(self) -> bool:
        return self._closed or not self._refused.issuperset(self._waiting)

    def _take(self) -> Sequence["Alert"]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            if self._closed:
                return ()
            count = self._outlet.how_many(self._waiting)
            self._sending = self._waiting[:count]
            del self._waiting[:count]
            return self._sending

    def _settle(self, alerts: Sequence["Alert"], failure: "Failure | None") -> None:
        self._sending = ()
        if failure is None:
            self._told |= {alert.symbol: alert.told for alert in alerts}
            self._touched.update(alert.symbol for alert in alerts)
            self._refused.difference_update(alerts)
            self._accepted += 1
        else:
            self._waiting[:0] = alerts
            self._refused.update(alerts if failure.is_refusal else ())
            self._keep_latest()
        self._changed.notify_all()

    def _keep_latest(self) -> None:
        latest = {alert.symbol: alert for alert in self._waiting}.values()
        self._waiting = sorted(latest, key=self._refused.__contains__)
        self._refused.intersection_update(latest)
