"""How long a server asks to be left alone."""

import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

LONGEST = 3600.0  # seconds


def retry_after(headers: Mapping[str, str]) -> float:
    """In seconds, from a number of them or from a date. 0 if it does not say."""
    asked = next((text for key, text in headers.items() if key.lower() == "retry-after"), "")
    try:
        if asked.replace(".", "", 1).isdecimal():
            return min(float(asked), LONGEST)
        return min(max(parsedate_to_datetime(asked).timestamp() - time.time(), 0.0), LONGEST)
    except (ValueError, OverflowError):
        return 0.0
