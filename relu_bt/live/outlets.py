"""The ways in which an alert leaves: a JSON webhook, and whatever apprise speaks.

A URL may hold a secret, so no message quotes it or an error that might.
"""

import logging
from collections.abc import Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

import requests
from requests.adapters import HTTPAdapter

from relu_bt.errors import InputError, needs_extra
from relu_bt.live.news import Told
from relu_bt.live.retry_after import retry_after

TIMEOUT = 10.0  # seconds, for one request
MOST_REDIRECTS = 5
LONGEST_MESSAGE = 1_500  # characters; Discord takes 2,000

_answers: ContextVar[list[requests.Response]] = ContextVar("answers")


class Alert(NamedTuple):
    symbol: str
    told: Told  # what its reader then knows
    text: str
    json: str


class Failure(NamedTuple):
    why: str
    is_refusal: bool = False  # the same request will fail again
    pause: float = 0.0  # seconds that the server asked for


class Webhook:
    name = "webhook"

    def __init__(self, url: str) -> None:
        try:
            if not url.lower().startswith(("http://", "https://")):
                raise ValueError
            requests.Request("POST", url).prepare()
        except ValueError:
            raise InputError("The webhook must be a URL such as https://host/path.") from None
        self._url = url

    def how_many(self, alerts: Sequence[Alert]) -> int:
        return 1

    def send(self, alerts: Sequence[Alert]) -> Failure | None:
        headers = {"Content-Type": "application/json", "User-Agent": "relu-bt"}
        options: dict[str, Any] = {"timeout": TIMEOUT, "allow_redirects": False}
        try:
            with requests.Session() as session:
                body = alerts[0].json.encode()
                answer = session.post(self._url, body, headers=headers, **options)
                # After any other redirect, the request would go on without its body.
                for _ in range(MOST_REDIRECTS):
                    if answer.status_code in (307, 308) and answer.next:
                        answer = session.send(answer.next, **options)
        except (OSError, ValueError) as error:
            return Failure(type(error).__name__)
        return _failure(answer)


class Service:
    """Slack, Discord, Telegram, ntfy, mail and the rest, by apprise's URL for each."""

    def __init__(self, url: str, number: int) -> None:
        with needs_extra("live"):
            import apprise

        self.name = f"alert URL {number}"
        logging.getLogger("apprise").propagate = False  # its warnings quote the URL
        self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
        self._plain = apprise.NotifyFormat.TEXT
        if not self._apprise.add(url):
            raise InputError(
                f"The {self.name} is none that apprise knows, such as ntfy://TOPIC or a Slack "
                "webhook's. For JSON to any https address, use --webhook."
            )
        _overhear_requests()

    def how_many(self, alerts: Sequence[Alert]) -> int:
        """As many as fit in one message."""
        length = 0
        for count, alert in enumerate(alerts):
            length += len(alert.text) + 1
            if count and length > LONGEST_MESSAGE:
                return count
        return len(alerts)

    def send(self, alerts: Sequence[Alert]) -> Failure | None:
        answers: list[requests.Response] = []
        _answers.set(answers)
        text = "\n".join(alert.text for alert in alerts)
        accepted = self._apprise.notify(text, body_format=self._plain)
        lost = [x for x in answers if x.status_code in (301, 302, 303) and x.request.body]
        if accepted and not lost:
            return None
        return next(filter(None, map(_failure, lost + answers[-1:])), Failure("no answer"))


def _failure(answer: requests.Response) -> Failure | None:
    status = answer.status_code
    if status < 300:
        return None
    passes = status >= 500 or status in (408, 429)
    return Failure(f"HTTP {status}", not passes, retry_after(answer.headers))


@cache
def _overhear_requests() -> None:
    """apprise says only whether it succeeded. The status and Retry-After are in the answers."""
    build = HTTPAdapter.build_response

    def build_and_keep(*arguments: Any) -> requests.Response:
        answer = build(*arguments)
        _answers.get([]).append(answer)  # only what is sending an alert has a list
        return answer

    HTTPAdapter.build_response = build_and_keep  # type: ignore[method-assign, assignment]
