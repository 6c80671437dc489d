"""An account between two bars, and what an engine reports of a run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from relu_bt.errors import InputError
from relu_bt.kernels import book
from relu_bt.kernels.book import FILL, LEDGER, SLEEVE, Record, Records
from relu_bt.kernels.jit import Floats
from relu_bt.trading.account import NUMBERS, Account
from relu_bt.trading.rules import PRICE_STOPS, Rules, shares_of

SAME_WEIGHT = 1e-13  # a weight that moves no more than this has only been rounded another way
DEPOSIT = np.dtype([("bar", int), ("scale", float)])  # from then on: all the money, over `equity`
REJECTION = np.dtype([("bar", int), ("asset", int), ("size", float), ("reason", object)])


@dataclass(frozen=True, eq=False)
class Book:
    """The kernels change its records in place. Their fields are listed in `kernels.book`."""

    assets: Sequence[str]
    sleeves: Records  # one for each asset
    ledgers: Records  # only one

    @classmethod
    def of(cls, assets: Sequence[str], account: Account, rules: Rules) -> Self:
        """In cash, and yet to see a close."""
        new = cls(assets, np.zeros(len(assets), SLEEVE), np.zeros(1, LEDGER))
        ledger = new.ledger
        for name in (*NUMBERS, "maintenance"):
            ledger[name] = getattr(account, name)
        ledger["value"], ledger["at_close"] = account.cash, account.fill == "close"
        ledger["scale"] = new.sleeves["scale"] = 1.0
        new.sleeves["stopped"] = rules.entries is not None  # an entry of earlier bars is past
        for name in PRICE_STOPS:
            new.sleeves[name] = math.inf
        new.follow(rules)
        return new

    @property
    def ledger(self) -> Record:
        return self.ledgers[0]

    @property
    def last_prices(self) -> Floats:
        """At which the ledger's value was last worked out."""
        return self.sleeves["mark" if self.ledger["state"] == book.BUST_AT_OPEN else "close"].copy()

    def follow(self, rules: Rules) -> None:
        """Trades by these rules from now on."""
        ledger, stops = self.ledger, rules.stops
        ledger["lot"], ledger["allocates"] = rules.lot, rules.allocates
        ledger["band"] = rules.band + SAME_WEIGHT
        ledger["rebalances"], ledger["has_stops"] = bool(rules.rebalance), stops is not None
        ledger["has_entries"] = rules.entries is not None
        ledger["most_closes"] = (stops and stops.bars) or math.inf
        self.sleeves["share"] = 1 if rules.shares is None else shares_of(self.assets, rules.shares)

    def copy(self) -> Self:
        return replace(self, sleeves=self.sleeves.copy(), ledgers=self.ledgers.copy())

    def new_log(self, rows: int = 1) -> Records:
        """With room for the fills of so many rows, at the least."""
        return np.empty(book.MOST_LOGGED * len(self.assets) * rows, FILL)

    def take(self, log: Records) -> Records:
        """The lines written since the last call. The next kernel call writes over them."""
        ledger = self.ledger
        count, ledger["logged"] = ledger["logged"], 0
        return log[:count]

    @property
    def has_fault(self) -> bool:
        return bool(self.ledger["state"] > book.BUST)

    def fault(self, time: object) -> InputError:
        """The strategy's mistake that ended the run at `time`."""
        state, asset, most = (self.ledger[name] for name in ("state", "culprit", "leverage"))
        sleeve, of = self.sleeves[asset], f" of {self.assets[asset]}" * (len(self.assets) > 1)
        if state == book.WEIGHT_TOO_LARGE:
            return InputError(
                f"The weight{of} on {time} is {sleeve['asked']:.6g}. Weights run from -{most:g} to "
                f"{most:g}, the account's leverage; F.clip keeps them there."
            )
        if state == book.ALLOCATION_TOO_LARGE:
            total = np.abs(self.sleeves["asked"]).sum()
            return InputError(
                f"The allocation on {time} adds up to {total:.6g} times the account, which is past "
                f"its leverage of {most:g}. F.normalized makes weights add up to 1."
            )
        name = next(name for name in PRICE_STOPS if not sleeve[name] > 0)
        return InputError(
            f"The stop {name}{of} is {sleeve[name]:.6g} for the entry on {time}. A stop is a "
            "fraction of the price above 0; F.maximum keeps it there."
        )


@dataclass(frozen=True, eq=False)
class Run:
    equity: Floats  # at each close from the market's first, up to where the account went bust
    log: Records  # of fills, and of what could not be filled
    first: int  # the row from which it is measured
    last_prices: Floats  # at which the last equity is valued
    interest: float = 0.0
    rejections: Records = field(default_factory=lambda: np.empty(0, REJECTION))
    multipliers: Floats | None = None  # of each asset, if some are futures
    book: Book | None = None  # a SignalStrategy's, after the last close
    analyses: dict[str, Any] = field(default_factory=dict)  # of backtrader's analyzers, by name
    script: dict[str, str] = field(default_factory=dict)  # its sizer and the like, in words
    deposits: Records = field(default_factory=lambda: np.empty(0, DEPOSIT))

    def placed(self, rows: NDArray[np.intp], assets: Sequence[int], count: int) -> Self:
        """For a market of `count` assets, in which its own have these numbers, but for `equity`."""
        log, rejections = self.log.copy(), self.rejections.copy()
        for events in (log, rejections):
            events["bar"], events["asset"] = rows[events["bar"]], np.take(assets, events["asset"])
        prices, multipliers = np.zeros(count), np.ones(count)
        prices[assets], multipliers[assets] = self.last_prices, self.multiplier
        deposits = self.deposits.copy()
        deposits["bar"] = rows[deposits["bar"]]
        return replace(
            self,
            log=log,
            first=int(rows[self.first]),
            last_prices=prices,
            rejections=rejections,
            multipliers=multipliers,
            deposits=deposits,
        )

    @property
    def worth(self) -> Floats:
        """`equity`, with the cash that a plain strategy has added or taken out."""
        if not len(self.deposits):
            return self.equity
        made = self.deposits["bar"].searchsorted(np.arange(len(self.equity)), "right")
        return np.asarray(self.equity * np.append(1.0, self.deposits["scale"])[made])

    @property
    def multiplier(self) -> Floats:
        return np.ones(len(self.last_prices)) if self.multipliers is None else self.multipliers

    @cached_property
    def fills(self) -> Records:
        return self.log[self.log["reason"] < book.SHORTFALLS]

    @property
    def shortfalls(self) -> Records:
        return self.log[self.log["reason"] >= book.SHORTFALLS]
