"""Made-up bars."""

import numpy as np
import pandas as pd


def random_bars(count, seed=0, freq="B", volatility=0.02, start="2020-01-01"):
    rng = np.random.default_rng(seed)
    close = 100 * np.exp(np.cumsum(rng.normal(0, volatility, count)))
    opens = np.append(100, close[:-1]) * np.exp(rng.normal(0, volatility / 3, count))
    columns = {
        "open": opens,
        "high": np.maximum(opens, close) * (1 + volatility / 4),
        "low": np.minimum(opens, close) * (1 - volatility / 4),
        "close": close,
        "volume": np.round(rng.lognormal(10, 0.5, count)),
    }
    return pd.DataFrame(columns, pd.date_range(start, periods=count, freq=freq, name="time"))


def bars_of(closes, opens=None, volume=1.0):
    closes = np.array(closes, float)
    opens = closes if opens is None else np.array(opens, float)
    high, low = np.maximum(opens, closes), np.minimum(opens, closes)
    columns = {"open": opens, "high": high, "low": low, "close": closes, "volume": volume}
    return pd.DataFrame(columns, pd.bdate_range("2024-01-01", periods=len(closes), name="time"))
