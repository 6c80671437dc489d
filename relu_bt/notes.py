"""One-line notes for the user, on stderr.

`logging.getLogger("relu_bt").setLevel(logging.WARNING)` silences them.
"""

import logging
import sys


class _CurrentStderr(logging.Handler):
    """Looks stderr up for each note, as notebooks and progress bars replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)


_log = logging.getLogger("relu_bt")
_log.addHandler(_CurrentStderr())
_log.propagate = False
if _log.level == logging.NOTSET:
    _log.setLevel(logging.INFO)


def note(text: str) -> None:
    _log.info(text)
