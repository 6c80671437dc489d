"""The cases: Python expressions and commands. Their other names are those of `Inputs`."""

FEATURES = """
F.open + F.high - F.low * F.close / F.volume; F.true_range; F.column("funding")
F.relu(r) + F.leaky_relu(r) + F.clip(r, 0, 1) + F.minimum(r, 0) + F.maximum(r, 0)
F.exp(r) + F.log(F.close) + F.sqrt(F.close); F.returns() + F.log_returns()
F.tanh(r) + F.sigmoid(r); F.softplus(r) + F.gelu(r) + F.silu(r); F.hour + F.weekday + F.month
F.where((r > 0) & ~(r > 0.01), r, F.missing).hold(); F.bars_since(r > 0.01)
F.cross_above(r, 0) | F.cross_below(r, 0); r.lag(5) + r.diff(5); r.sum(20) + r.mean(50)
r.wma(20); r.max(20) + r.min(20); r.std(20) + r.var(50) + r.zscore(9); r.smooth(0.1, 9)
r.ema(20) + r.wilder(20); r.cumsum() + r.cummax() + r.cummin(); F.corr(r, F.volume, 20)
F.beta(r, F.volume, 20); F.rsi(); F.adx(); F.mfi(); F.atr(); F.stochastic()[1]; F.macd()[2]
F.bollinger()[0]; F.drawdown(); F.ulcer_index(); F.downside_deviation(r); F.sortino(r)
F.omega(r); F.resampled("W", F.close.ema(10)); F.from_backtrader(bt.ind.KAMA); model.forecast
rb.risk.bound_features(signal, move=0.01)[0]
"""
INDICATORS = "ReLU LeakyReLU Excess PositiveReturns Downside DownsideDeviation Sortino Omega"
METRICS = """
annual_downside_deviation annual_downside_potential annual_return annual_sharpe annual_sortino
annual_upside_potential annual_upside_risk annual_volatility calmar downside_deviation
downside_potential expected_shortfall kappa lower_partial_moment max_drawdown mean_return omega
sharpe sortino total_return ulcer_index upside_potential upside_potential_ratio upside_risk
value_at_risk volatility summary worst_drawdowns confidence_intervals backtest_var
"""
STRATEGIES = "gain-loss downside-target volume-breakout rsi-dip channel-breakout"
SHOWN = (
    "result minute_result book_result ragged_result assessment rows many_rows walk stressed ahead"
)

CALLS = """
rb.sample("nasdaq"); rb.read_bars(csv); rb.read_bars(messy_csv); rb.read_bars(parquet)
rb.read_bars(zoned_csv); rb.read_bars(xlsx); rb.read_bars(json); rb.read_bars(bars)
rb.read_returns(returns_csv); rb.read_rates(rates_csv); rb.read_universe(folder)
rb.read_universe(long_csv); rb.read_universe(wide_csv); rb.read_universe(book)

rb.relu(returns); rb.relu_derivative(returns); list(map(rb.ReLUStream().update, returns))
F.of("other", signal).batch(bars, inputs={"other": other}); signal.stream().prime(bars)
list(map(F.Stream(signal, F.rsi()).update, records))
list(map(F.resampled("W", signal).stream().update, records[::5]))
rb.backtest(allocating(F.normalized(F.rank(r) * F.across(r).mean())), book, engine="compiled")

rb.risk.equity_summary(bars.close); rb.risk.bars_per_year(bars.index); rb.risk.assess(bars)
rb.risk.assess(bars, benchmark=other); rb.risk.summary(returns, annual_target=rates)
rb.risk.downside_beta(returns, other_returns); rb.risk.downside_capture(returns, other_returns)
rb.risk.upside_capture(returns, other_returns)

rb.backtest("gain-loss", bars); rb.backtest(Cross, bars)
rb.backtest(Cross, few, resample=["1w"], analyzers=["SQN"])
rb.backtest(Cross, bars, start="2024-01-01")
rb.backtest("gain-loss", bars, engine="compiled", benchmark=other, cash_rate=rates)
rb.backtest("model", bars, model=model, engine="compiled")
rb.backtest("certified", few, model=model, engine="compiled")
rb.backtest("gain-loss", book); rb.backtest("gain-loss", book, engine="compiled")
rb.backtest("leaders", book); rb.backtest("leaders", book, engine="compiled")
rb.backtest("channel-breakout", book, engine="compiled"); rb.backtest(Cross, book)
rb.backtest("gain-loss", zoned_book, engine="compiled"); rb.backtest("leaders", ragged_book)
rb.backtest("gain-loss", ragged_book, engine="compiled"); rb.backtest(Cross, ragged_book)
rb.backtest("gain-loss", minutes, engine="compiled", rebalance="D", cash_rate=0.02)
cerebro(rb.BarsFeed(dataname=bars), rb.Cerebro, Cross).run()
cerebro(bt.feeds.PandasData(dataname=bars), rb.Cerebro, Cross).run()
cerebro(rb.BarsFeed(dataname=few), bt.Cerebro, GainLoss).run()
cerebro(rb.BarsFeed(dataname=bars), rb.Cerebro, Cross, rb.DownsideRisk).run()
indicate(rb.FeatureIndicator, bars, feature=signal); indicate(rb.Bounds, bars, feature=signal)
result.trades, result.fills, result.positions, result.profits; result.next_bar.sentence
book_result.trades, book_result.fills, book_result.positions, book_result.profits
book_result.next_bar.orders; ranked_result.next_bar.orders

rb.next_orders(Cross, bars); rb.next_orders(Busy, few); rb.next_orders("rsi-dip", bars)
cerebro(rb.BarsFeed(dataname=bars), rb.Cerebro, Cross).next_orders()
rb.stress("gain-loss", bars); rb.stress("channel-breakout", bars, gap=0.01)
rb.stress("gain-loss", bars, limit=0.04); rb.stress("gain-loss", bars, replay="2008-09:2008-12")
rb.stress("model", bars, model=model); rb.stress(Cross, few)
rb.stress("gain-loss", small_book)
rb.stress("leaders", small_book, top=2); stressed.bootstrap; stressed.grid

rb.sweep("gain-loss", bars, grid, workers=1); rb.sweep("gain-loss", usual, wide_grid, workers=1)
rb.sweep("gain-loss", usual, wide_grid, workers=1, out=scratch + ".csv")
rb.sweep("leaders", book, {"top": range(2, 12)}, workers=1); rb.overfitting(many_rows)
rb.sweep(Cross, bars, {"fast": [5, 10, 15]}, workers=1)
rb.walk_forward("gain-loss", bars, grid, workers=1); rb.walk_forward("model", few, workers=1)
rb.walk_forward("gain-loss", bars, {"period": [10, 20]}, train=500, test=100, workers=1)
rb.walk_forward("leaders", book, {"top": range(2, 12)}, workers=1)
rb.walk_forward(Cross, few, {"fast": [5, 10, 15]}, workers=1)

rb.train(few); rb.train(few, target="downside"); rb.Network(*layers); net(points)
rb.Network.from_sklearn(fitted); rb.Network.from_torch(module); rb.Network.load(onnx)
net.save(scratch + ".onnx")

rb.risk.bound(net, *box); rb.risk.is_above(net, *box); rb.risk.layer_ranges(net, *box)
rb.risk.bound(model, *boxes, tolerance=None)
rb.risk.LegendreRelu(optimizer=rb.risk.Minimax()).optimized_polynomial(centres, 1.0)
rb.risk.LegendreRelu(optimizer=rb.risk.AdamConfig()).optimized_polynomial(centres, 1.0)
rb.risk.bound_prices(signal, bars, move=rb.risk.usual_move(), horizon=3)
rb.risk.bound_prices(model.forecast, bars, horizon=3); rb.risk.flip_prices(F.rsi() - 50, bars)
rb.risk.outlook(signal, bars); ahead.curve(); ahead.fan(5); rb.risk.bound_history(signal, bars)
rb.risk.Watch(signal).prime(bars); [(watch.update(x), watch.next_bar()) for x in records[::50]]

rb.run_live("gain-loss", rb.ReplayFeed(dataname=few), print, move=None)
rb.run_live("gain-loss", rb.LinesFeed(dataname=lines), print, journal=scratch)
rb.run_live("gain-loss", rb.ReplayFeed(dataname=few[-1:], history=few[:-1]), print)
rb.run_live(Cross, rb.ReplayFeed(dataname=few), print)
rb.run_live("gain-loss", stream_of(book_lines), print, move=None)
rb.run_live("leaders", stream_of(book_lines), print, params={"period": 20}, move=None)
catch_up(rb.ExchangeFeed, exchange)

rb.write_report([result, other_result], scratch + ".html"); result._repr_html_()
"""

COMMANDS = """
--help; risk {csv}; risk {csv} --benchmark {other_csv} --report {scratch}.html
backtest {csv}; backtest {csv} --json; backtest {csv} --report {scratch}.html
backtest {csv} --strategy {script}:Cross; backtest {few_csv} --model {model_onnx}
backtest {folder} --strategy leaders --engine compiled
orders {csv}; orders {csv} --strategy {script}:Cross; bounds {csv} --strategy gain-loss
bounds {csv} --model {model_onnx} --report {scratch}.html
stress {csv}; stress {csv} --report {scratch}.html
sweep {csv} --grid period=10:109 --workers 1
sweep {csv} --grid period=10:109 --workers 1 --walk-forward
train {few_csv} --out {scratch}.onnx
import {onnx} --features {script} --trained-until never --timeframe any --out {scratch}.onnx
live {fewest_csv} --journal {scratch} --stale-after never
live {csv} --journal {journal} --stale-after never; status {journal}
live {folder} --journal {book_journal} --stale-after never; status {book_journal}
"""

# Names that do no work of their own: the cases return, raise or subclass them.
UNTIMED = """
rb.features rb.InputError rb.BacktestResult rb.WalkForwardResult rb.Stops rb.SignalStrategy
rb.ModelStrategy F.Feature rb.risk.LegendreHandler rb.risk.OpHandler rb.risk.Assessment
rb.risk.Intervals rb.risk.Metrics rb.risk.VarBacktest rb.risk.Bound rb.risk.LayerRange
rb.risk.Verdict rb.risk.PriceBound rb.risk.Outlook rb.risk.NextBar
"""


def _each(table: str) -> list[str]:
    return [case for line in table.splitlines() for case in line.split("; ") if case]


CASES = [
    *(f"({feature}).batch(bars)" for feature in _each(FEATURES)),
    *(f"indicate(rb.{name}, bars)" for name in INDICATORS.split()),
    *(f"rb.risk.{name}(returns)" for name in METRICS.split()),
    *(f'rb.backtest("{name}", few)' for name in STRATEGIES.split()),
    *(f'rb.backtest("{name}", bars, engine="compiled")' for name in STRATEGIES.split()),
    *_each(CALLS),
    *(f'rb.write_report({name}, scratch + ".html")' for name in SHOWN.split()),
    *(f"relu-bt {command}" for command in _each(COMMANDS)),
]
