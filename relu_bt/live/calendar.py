"""What the times of a row's bars mean to the account: periods, interest, and who trades first."""

from datetime import datetime
from functools import lru_cache

import pandas as pd

from relu_bt.kernels.jit import Floats
from relu_bt.prices.timeline import moments_of
from relu_bt.times import DAY
from relu_bt.trading.account import Account
from relu_bt.trading.rules import periods_of


def period_of(wall: int, rebalance: str) -> int:
    return _period(wall // DAY, rebalance)


@lru_cache(maxsize=64)
def _period(day: int, rebalance: str) -> int:
    return int(periods_of(pd.to_datetime([day], unit="D"), rebalance)[0])


@lru_cache(maxsize=64)
def interest(account: Account, day: int, later_day: int) -> Floats:
    return account.accruals(pd.to_datetime([day, later_day], unit="D"))[:, 1:]


@lru_cache(maxsize=256)
def moments(time: datetime, zone: object, length: int) -> tuple[int, int]:
    """Of a bar's open and close. The `zone` tells equal instants apart, for the cache."""
    opens, closes = moments_of(pd.DatetimeIndex([time]), length)
    return int(opens[0]), int(closes[0])
