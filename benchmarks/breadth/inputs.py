"""What the cases work on. Making it is not timed, and files are kept in the working folder."""

import importlib
import re
import subprocess
import sys
import uuid
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

import relu_bt as rb

BARS, ASSETS, BOOK_BARS = 5_000, 20, 500
QUIETLY = "--stale-after never --no-bounds"
MINUTES = {"freq": "min", "tz": "America/New_York", "name": "time"}
SCRIPT = "benchmarks.breadth.strategies"


def daily_bars(count: int, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    close = 100 * np.exp(np.cumsum(rng.normal(0, 0.008, count)))
    opens = np.append(100, close[:-1]) * np.exp(rng.normal(0, 0.002, count))
    high, low = np.maximum(opens, close) * 1.003, np.minimum(opens, close) * 0.997
    columns = {"open": opens, "high": high, "low": low, "close": close}
    columns |= {"volume": rng.lognormal(12, 0.5, count).round(), "funding": rng.random(count)}
    days = np.busday_offset("2024-12-31", np.arange(1 - count, 1))
    return pd.DataFrame(columns, pd.DatetimeIndex(days, name="time")).round(4)


def command(line: str) -> None:
    from relu_bt.cli.app import app

    if code := app(line.split(), standalone_mode=False):
        raise RuntimeError(f"exit code {code}")


def elsewhere(line: str) -> None:
    """So that this process has loaded nothing before its first call."""
    subprocess.run(
        [sys.executable, "-m", "relu_bt", *line.split()], check=True, capture_output=True
    )


def indicate(indicator, bars, **params):
    from benchmarks.breadth.strategies import bt, cerebro

    class Shows(bt.Strategy):
        def __init__(self):
            indicator(self.data, **params)

    cerebro(rb.BarsFeed(dataname=bars), rb.Cerebro, Shows).run()


def catch_up(kind, exchange):
    """Fetches a history through ccxt. The local server's time is counted too."""
    feed = kind(dataname="binance:BTC/USDT", url=exchange.url, history=exchange.now)
    feed.source.connection.client.enableRateLimit = False
    rb.run_live("gain-loss", feed, lambda update: feed.interrupt(), move=None)


def write_each(book: dict[str, pd.DataFrame], folder: Path) -> None:
    folder.mkdir()
    for name, bars in book.items():
        bars.to_csv(folder / f"{name}.csv")


def write_json(bars: pd.DataFrame, path: Path, lines: bool = False) -> None:
    bars.reset_index().to_json(path, orient="records", date_format="iso", lines=lines)


def in_zones(book: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    zones = ["Asia/Tokyo", "Europe/London", "America/New_York"]
    return {x: bars.tz_localize(zones[i % 3]) for i, (x, bars) in enumerate(book.items())}


def ragged(bars: pd.DataFrame, n: int) -> pd.DataFrame:
    """With its own listing and holiday, and mostly a delisting."""
    return bars.drop(bars.index[100 + n % 20])[n % 50 : -1 - n % 3 * 30]


def interleaved(book: dict[str, pd.DataFrame], rows: int) -> pd.DataFrame:
    table = pd.concat({name: bars[-rows:] for name, bars in book.items()}, names=["symbol"])
    return table.sort_index(level="time", sort_remaining=False)


def fitted(x):
    from sklearn.neural_network import MLPRegressor

    return MLPRegressor(hidden_layer_sizes=(32, 32 * x.scale)).partial_fit(x.points, x.points[:, 0])


def module(x):
    from torch import nn

    return nn.Sequential(nn.Linear(3, 32 * x.scale), nn.ReLU(), nn.Linear(32 * x.scale, 1)).eval()


def exchange(x):
    from tests.live.fake_exchange import FakeExchange, candles

    return FakeExchange(candles(len(x.few) + 2), now=len(x.few))


def watch(x):
    made = rb.risk.Watch(x.signal)
    made.prime(x.usual)
    return made


def compiled(strategy: str, bars):
    return rb.backtest(strategy, bars, engine="compiled")


normal = np.random.default_rng(0).normal

KEPT = {
    "rb": lambda x: rb,
    "F": lambda x: rb.features,
    "bt": lambda x: importlib.import_module("backtrader"),
    **{
        name: lambda x, name=name: getattr(importlib.import_module(SCRIPT), name)
        for name in ("Cross", "Busy", "allocating", "cerebro")
    },
    "GainLoss": lambda x: importlib.import_module("relu_bt_strategies.gain_loss").GainLoss,
    "script": lambda x: Path(__file__).with_name("strategies.py"),
    "indicate": lambda x: indicate,
    "stream_of": lambda x: importlib.import_module("relu_bt.live.sources").Lines,
    "catch_up": lambda x: catch_up,
    "r": lambda x: x.F.returns(x.F.close),
    "signal": lambda x: x.F.relu(x.r).mean(50) - x.F.relu(-x.r).mean(50),
    "usual": lambda x: daily_bars(BARS),
    "bars": lambda x: daily_bars(BARS * x.scale),
    "few": lambda x: daily_bars(BARS * x.scale // 10),  # where Python works on every bar
    "fewest": lambda x: daily_bars(BARS * x.scale // 50),  # and proves each by itself
    "small_book": lambda x: dict(list(x.book.items())[: ASSETS * x.scale // 4]),
    "other": lambda x: daily_bars(BARS * x.scale, seed=1),
    "book": lambda x: {f"A{n}": daily_bars(BOOK_BARS, n) for n in range(ASSETS * x.scale)},
    "zoned_book": lambda x: in_zones(x.book),
    "ragged_book": lambda x: {y: ragged(z, n) for n, (y, z) in enumerate(x.book.items())},
    "minutes": lambda x: x.bars.set_axis(pd.date_range("2024", periods=len(x.bars), **MINUTES)),
    "records": lambda x: x.bars.reset_index().to_dict("records"),
    "returns": lambda x: x.bars.close.pct_change().dropna(),
    "other_returns": lambda x: x.other.close.pct_change().dropna(),
    "rates": lambda x: x.bars.funding / 20,
    "grid": lambda x: {"period": range(10, 110)},
    "wide_grid": lambda x: {"period": range(10, 60), "loss_aversion": 1 + x.centres[::25] / 9},
    "layers": lambda x: (
        [normal(size=(m, n)) / n**0.5 for n, m in pairwise((3, 32, 32 * x.scale, 1))],
        [normal(size=m) / 3 for m in (32, 32 * x.scale, 1)],
    ),
    "net": lambda x: rb.Network(*x.layers),
    "model": lambda x: rb.Network.load(x.model_onnx),
    "points": lambda x: normal(size=(BARS, 3)),
    "box": lambda x: ([-1] * 3, [1] * 3),
    "boxes": lambda x: np.sort(normal(0, 0.01, (2, 10 * x.scale, 11)), axis=0),
    "centres": lambda x: np.linspace(-1, 1, 100 * x.scale),
    "fitted": fitted,
    "module": module,
    "exchange": exchange,
    "watch": watch,
}
# Made anew for each call, as they remember what they have worked out.
FRESH = {
    "scratch": lambda x: uuid.uuid4().hex,
    "result": lambda x: compiled("gain-loss", x.bars),
    "other_result": lambda x: compiled("rsi-dip", x.bars),
    "book_result": lambda x: compiled("gain-loss", x.book),
    "ranked_result": lambda x: compiled("leaders", x.book),
    "assessment": lambda x: rb.risk.assess(x.bars, benchmark=x.other),
    "rows": lambda x: rb.sweep("gain-loss", x.bars, x.grid, workers=1),
    "many_rows": lambda x: rb.sweep("gain-loss", x.usual, x.wide_grid, workers=1),
    "ragged_result": lambda x: compiled("gain-loss", x.ragged_book),
    "minute_result": lambda x: compiled("downside-target", x.minutes),
    "walk": lambda x: rb.walk_forward("gain-loss", x.bars, x.grid, workers=1),
    "stressed": lambda x: rb.stress("gain-loss", x.bars),
    "ahead": lambda x: rb.risk.outlook(x.signal, x.bars),
}
FILES = {
    "csv": lambda x, path: x.bars.to_csv(path),
    "few_csv": lambda x, path: x.few.to_csv(path),
    "fewest_csv": lambda x, path: x.fewest.to_csv(path),
    "other_csv": lambda x, path: x.other.to_csv(path),
    "messy_csv": lambda x, path: x.bars[::-1].to_csv(
        path, sep=";", decimal=",", date_format="%d.%m.%Y"
    ),
    "zoned_csv": lambda x, path: x.minutes.to_csv(path),
    "book_lines": lambda x, path: write_json(interleaved(x.book, 60), path, lines=True),
    "parquet": lambda x, path: x.bars.to_parquet(path),
    "xlsx": lambda x, path: x.few.to_excel(path),
    "json": lambda x, path: write_json(x.bars, path),
    "lines": lambda x, path: write_json(x.fewest, path, lines=True),
    "returns_csv": lambda x, path: x.returns.rename("returns").to_csv(path),
    "rates_csv": lambda x, path: (100 * x.rates).rename("rate").to_csv(path),
    "folder": lambda x, path: write_each(x.book, path),
    "long_csv": lambda x, path: pd.concat(x.book, names=["symbol"]).to_csv(path),
    "wide_csv": lambda x, path: pd.concat(x.book, axis=1).xs("close", axis=1, level=1).to_csv(path),
    "onnx": lambda x, path: x.net.save(path),
    "model_onnx": lambda x, path: elsewhere(f"train {x.early_csv} --out {path}"),
    "early_csv": lambda x, path: daily_bars(BARS * 10)[:1000].to_csv(path),
    "journal": lambda x, path: elsewhere(f"live {x.csv} --journal {path} {QUIETLY}"),
    "book_journal": lambda x, path: elsewhere(f"live {x.folder} --journal {path} {QUIETLY}"),
}


class Inputs:
    """`scale` times the usual bars, assets, combinations or neurons."""

    def __init__(self, scale: int) -> None:
        self.scale = scale

    def __getattr__(self, name: str):
        if name in FRESH:
            return FRESH[name](self)
        if name in FILES:
            path = Path(f"{self.scale}_{name}.{name.split('_')[-1]}")
            if not path.exists():
                FILES[name](self, path)
            return path
        return vars(self).setdefault(name, KEPT[name](self))

    def ready(self, case: str) -> Callable[[], object]:
        if case.startswith("relu-bt "):
            line = re.sub(r"\{(\w+)\}", lambda name: str(getattr(self, name[1])), case)
            return partial(command, line.removeprefix("relu-bt "))
        names = set(re.findall(r"(?<![.\"\w])\w+\b(?!=)", case)) & {*KEPT, *FRESH, *FILES}
        return partial(eval, compile(case, "case", "eval"), {x: getattr(self, x) for x in names})
