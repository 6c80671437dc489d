"""What a backtest, a sweep and a walk-forward test all start from: their common options, read."""

from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from typing import Any, Literal, Self

from relu_bt.defaults import COMMISSION
from relu_bt.errors import InputError, by_name, unknown
from relu_bt.plugin import catalog
from relu_bt.plugin.cerebro import first_decision, run_cerebro
from relu_bt.plugin.model_strategy import ModelStrategy, loaded
from relu_bt.plugin.script import Script
from relu_bt.plugin.strategy import SignalStrategy
from relu_bt.prices.market import Market
from relu_bt.risk.terms import Terms
from relu_bt.trading.account import Account
from relu_bt.trading.benchmark import read_benchmark
from relu_bt.trading.book import Run
from relu_bt.trading.compiled import run_compiled
from relu_bt.trading.result import BacktestResult, result_of
from relu_bt.trading.rules import Rules

Engine = Literal["cerebro", "compiled"]

ACCOUNT = tuple(each.name for each in fields(Account))
TERMS = ("target", "annual_target", "bars_per_year")
# A strategy's parameter of one of these names goes in `params`. Over any other option, it wins.
RESERVED = ("cash", "commission", "slippage", "start", "end", *TERMS)
DATA = ("start", "end", "benchmark", "inputs")
ON_WEIGHTS = {"rebalance": "rebalance", "lot": "round to a lot", "band": "keep in a band"}
OPTIONS = (*ACCOUNT, *Script._fields, *TERMS, *DATA)


def account_and_script(name: str, kind: Any, options: dict[str, Any]) -> tuple[Account, Script]:
    costs = {option: value for option, value in options.items() if option not in Script._fields}
    script = Script.of(
        **{option: options[option] for option in Script._fields if option in options}
    )
    if issubclass(kind, SignalStrategy):
        script.refuse_for_signals(name)
    if script.commission_scheme:
        if costs.get("commission", 0) not in (0, COMMISSION) or costs.get("unit_fee"):
            raise InputError("A commission_scheme takes the place of commission and unit_fee.")
        costs["commission"] = 0.0
    return Account(**costs), script


@dataclass(frozen=True, eq=False)
class Setup:
    name: str
    kind: Any
    params: dict[str, Any]
    market: Market
    start: int | None  # the row from which to measure; None for the end of the warm-up
    account: Account
    terms: Terms
    benchmark: Market | None
    script: Script
    # Where a run with shares ends. Cut again, it would lose a last row that some asset lacks.
    is_cut: bool = field(default=False, kw_only=True)

    @classmethod
    def of(cls, strategy: str | type, bars: Any, /, **options: Any) -> Self:
        """From the arguments of `backtest`."""
        kind, name = catalog.find_strategy(strategy), catalog.name_of(strategy)
        params, own = by_name("params", options.pop("params", None)), catalog.parameters(kind)

        def take(*names: str) -> dict[str, Any]:
            ours = (x for x in names if x in options and (x in RESERVED or x not in own))
            return {name: options.pop(name) for name in list(ours)}

        account, script = account_and_script(name, kind, take(*ACCOUNT, *Script._fields))
        terms = Terms.checked(**take(*TERMS))
        given = take(*DATA)
        for option in (x for x in ON_WEIGHTS if x in options | params and x not in own):
            raise InputError(
                f"{name} is not a SignalStrategy, so it has no weights to {ON_WEIGHTS[option]}."
            )
        for option in options.keys() - own.keys():
            for meant in get_close_matches(option, OPTIONS, 1, 0.8):
                raise InputError(f"{name} takes no {option}. Did you mean {meant}?")
        params |= options
        catalog.check_params(kind, params)
        end = given.get("end")
        market = Market.of(bars).until(end).with_inputs(given.get("inputs"), end)
        market.require_positive_prices()
        start = None if given.get("start") is None else market.first_from(given["start"])
        other = given.get("benchmark")
        benchmark = None if other is None else read_benchmark(other, market)
        return cls(name, kind, params, market, start, account, terms, benchmark, script)

    @property
    def has_rules(self) -> bool:
        return issubclass(self.kind, SignalStrategy)

    def rules(self, params: dict[str, Any]) -> Rules:
        rules: Rules = self.kind.rules(**params)
        return rules

    def span(self, params: dict[str, Any]) -> tuple[int, int]:
        """The row of the first close at which the strategy decides, and the row after its last."""
        if self.has_rules:
            return self.span_of(self.rules(params))
        first = self.start
        if first is None:
            first = first_decision(self.kind, params, self.market, self.script)
        return first, len(self.market.times)

    def span_of(self, rules: Rules) -> tuple[int, int]:
        rules.require(self.name, self.market)
        first, stop = rules.span(self.name, self.market, self.start)
        return first, len(self.market.times) if self.is_cut else stop

    def backtest(self, engine: Engine = "cerebro", move: float | None = None) -> BacktestResult:
        if engine not in ("cerebro", "compiled"):
            raise unknown("engine", engine, ("cerebro", "compiled"))
        market, first, rules, params = self.market, self.start, None, self.params
        if issubclass(self.kind, ModelStrategy):  # Cerebro builds the rules again
            params = params | {"model": loaded(params.get("model", self.kind.params.model))}
        if self.has_rules:
            rules = self.rules(params)
            market = market.with_columns(rules.features)
            first, stop = replace(self, market=market).span_of(rules)
            market = market.rows(0, stop)
            if rules.stops:
                market.note_copied_opens()
        elif engine == "compiled":
            raise InputError(f"{self.name} is not a SignalStrategy, so only Cerebro can run it.")
        if engine == "compiled" and self.script.analyzers:
            raise InputError("Analyzers run in Cerebro, and not in the compiled engine.")
        market.require(self.name, 2)
        if rules and engine == "compiled":
            run = run_compiled(self.name, rules, market, self.account, first or 0)
        else:
            given = self.name, self.kind, params, market, self.account, first, self.script
            run = run_cerebro(*given)
        return replace(self, market=market).result(run, rules, move)

    def result(self, run: Run, rules: Rules | None, move: float | None = None) -> BacktestResult:
        params = catalog.parameters(self.kind) | self.params
        measures = self.account, self.terms, self.benchmark
        return result_of(self.name, params, rules, run, self.market, *measures, move)
