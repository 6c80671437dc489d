"""Made-up bars to time things on."""

import numpy as np
import pandas as pd


def minute_bars(count: int, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    close = 100 * np.exp(np.cumsum(rng.normal(0, 0.0005, count)))
    opens = np.append(100, close[:-1]) * np.exp(rng.normal(0, 0.0001, count))
    columns = {
        "open": opens,
        "high": np.maximum(opens, close) * 1.0002,
        "low": np.minimum(opens, close) * 0.9998,
        "close": close,
        "volume": np.round(rng.lognormal(8, 0.5, count)),
    }
    return pd.DataFrame(columns, pd.date_range("2020", periods=count, freq="min", name="time"))
