"""What is shown of a sweep's rows."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from relu_bt.errors import InputError
from relu_bt.notes import count, note
from relu_bt.report import account_view, risk_view, sweep_charts, tables
from relu_bt.report.backtest_view import assets
from relu_bt.report.blocks import Block, Cell, Facts, Page, Section, Table, Text, short
from relu_bt.risk.assessment import Assessment
from relu_bt.risk.captions import caption
from relu_bt.risk.figures import Metrics, written
from relu_bt.sweeps.grid import text_of
from relu_bt.sweeps.ranking import best_first, direction
from relu_bt.sweeps.selection import overfitting
from relu_bt.sweeps.study import Study
from relu_bt.sweeps.sweep import CerebroCheck, SweepOrigin

ROWS_SHOWN = 10
FAILURES_SHOWN = 5


def brief(rows: pd.DataFrame) -> Page:
    return _page(rows, [Section("", _findings(rows))])


def page(rows: pd.DataFrame) -> Page:
    origin = _origin(rows)
    parameters, rank = origin["parameters"], tables.annual(origin["rank"], rows)
    ranked = best_first(rows, origin["rank"])
    if not (isinstance(origin, SweepOrigin) and len(ranked)):
        drawn = sweep_charts.landscape(rows, parameters, rank, ranked, None)
        unchecked = "These rows were read back without their bars, so Cerebro has not checked them."
        warnings = [Text(unchecked, warning=True)] * (not isinstance(origin, SweepOrigin))
        return _page(rows, [Section("", [*drawn, *_findings(rows), *warnings])])
    best = int(ranked[0])
    check = CerebroCheck.of(origin.study, origin.number_of(rows, best), rows.iloc[best].to_dict())
    risk = check.result.risk
    drawn = sweep_charts.landscape(rows, parameters, rank, ranked, risk.benchmark)
    again = [verdict(check), *risk_view.summary(risk).blocks, *assets(check.result)]
    sections = [
        Section("", [*_opening(rows, rank, risk), *drawn, *_findings(rows)]),
        Section(f"The best row: {choice(rows, parameters, best)}", again),
        risk_view.growth(risk),
        Section("How this was made", [facts(origin.study), risk_view.method_facts(risk)]),
    ]
    return _page(rows, sections)


def _opening(rows: pd.DataFrame, rank: str, best: Assessment) -> list[Block]:
    other = best.benchmark
    if other is None or rank not in other.metrics or rank in other.metrics.reasons:
        return []
    lasted = rows.loc[rows["final_value"] > 0, rank]
    ahead = sum(tables.lead(rank, x, other.metrics[rank]) == direction(rank) for x in lasted)
    return [
        Text(
            f"{caption(rank).label}: {f'{ahead:,}' if ahead else 'none'} of {len(rows):,} "
            f"combinations beat {other.name}. The best has {best.metrics.written(rank)}, against "
            f"{other.metrics.written(rank)}."
        )
    ]


def _findings(rows: pd.DataFrame) -> list[Block]:
    return [*_best(rows), *_selection(rows), *_failures(rows)]


def _overfitting(rows: pd.DataFrame) -> Metrics | None:
    with suppress(InputError):  # no row is the best, or they come from a file
        return overfitting(rows)
    return None


def _selection(rows: pd.DataFrame) -> list[Block]:
    figures = _overfitting(rows)
    if figures is None or figures["tries"] < 2:
        return []
    labels = {name: caption(name).label for name in figures}
    lines: list[list[Cell | str]] = [
        [label, Cell(figures.written(name), f"overfitting.{name}")]
        for name, label in labels.items()
    ]
    notes = tables.reasons(figures, labels)
    if "deflated_sharpe" not in figures.reasons:
        notes = [
            _luck(rows, figures["deflated_sharpe"]),
            "What luck would reach comes from the spread of the rows' Sharpe ratios, not their "
            "level: rows that lie far apart raise it, even if all of them lose.",
            f"Chosen on half of the bars, the best ranks in the lower half on the rest "
            f"{figures['overfitting_probability']:.0%} of the time. Choosing blindly gives 50%.",
        ]
    return [Table("How much of the best is selection?", ["", "Value"], lines, notes, wide=True)]


def _luck(rows: pd.DataFrame, deflated_sharpe: float) -> str:
    best = rows.iloc[best_first(rows, _origin(rows)["rank"])[0]]
    if best.get("sharpe", math.nan) <= 0:
        return "The best row did not beat the target, so it has no lead that could be luck."
    finding = "more than" if deflated_sharpe >= 0.95 else "not shown to be more than"
    return (
        f"The best row's lead over the target is {finding} luck: that takes a deflated Sharpe "
        "ratio of 95%. Holding a rising market can pass this too."
    )


def document(rows: pd.DataFrame) -> dict[str, Any]:
    origin = _origin(rows)
    best = rows.iloc[best_first(rows, origin["rank"])[:1]].to_dict("records")
    return {
        **origin,
        **(study_document(origin.study) if isinstance(origin, SweepOrigin) else {}),
        "combinations": len(rows),
        "failed": int(rows["error"].notna().sum()),
        "best": best[0] if best else None,
        "overfitting": _overfitting(rows),
        "rows": rows,
    }


def study_document(study: Study) -> dict[str, Any]:
    sources = {name: bars.attrs.get("source") for name, bars in study.market.bars.items()}
    return {
        "sources": sources,
        "bars": study.stop - study.first,
        **account_view.document(study.account),
    }


def _origin(rows: pd.DataFrame) -> Mapping[str, Any]:
    origin: Mapping[str, Any] = rows.attrs["sweep"]
    for column in [*origin["parameters"], origin["rank"], *CerebroCheck.FIGURES, "error"]:
        if column not in rows:
            raise InputError(f"The report needs the sweep's column {column}.")
    return origin


def _page(rows: pd.DataFrame, sections: list[Section]) -> Page:
    origin = _origin(rows)
    title, subtitle = origin["strategy"], f"{count(len(rows), 'combination')}."
    if isinstance(origin, SweepOrigin):
        title, subtitle = heading(origin.study), f"{subtitle} {terms(origin.study)}"
    return Page("Sweep", title, subtitle, sections)


def heading(study: Study) -> str:
    names = list(study.market.bars)
    return f"{study.name} on {', '.join(names) if len(names) < 5 else f'{len(names)} assets'}"


def terms(study: Study) -> str:
    times = study.market.times[study.first : study.stop]
    return f"{tables.span(times)}. {account_view.sentence(study.account)}"


def facts(study: Study) -> Facts:
    items = {"Name": study.name} | {name: text_of(value) for name, value in study.params.items()}
    for name, values in study.grid.axes.items():
        listed = values if len(values) < 7 else [*values[:3], "...", values[-1]]
        items[name] = f"{', '.join(map(text_of, listed))} ({len(values):,} tried)"
    return Facts("Strategy", items)


def choice(rows: pd.DataFrame, parameters: list[str], position: int) -> str:
    return ", ".join(f"{name}={short(text_of(rows[name].iloc[position]))}" for name in parameters)


def verdict(check: CerebroCheck) -> Text:
    """It is also said on stderr, as a difference must not go unseen."""
    text = "Cerebro ran the best combination again, with the same orders and figures."
    if check.differences:
        text = (
            f"Cerebro ran the best combination again and differs in {', '.join(check.differences)}."
            " Rely on Cerebro, and check whether the strategy trades outside signal and weight."
        )
    note(text)
    return Text(text, warning=bool(check.differences))


def _best(rows: pd.DataFrame) -> list[Block]:
    parameters, rank = _origin(rows)["parameters"], _origin(rows)["rank"]
    ranked = best_first(rows, rank)
    names = list(
        dict.fromkeys([tables.annual(rank, rows), "final_value", "max_drawdown", "orders"])
    )
    lines: list[list[Cell | str]] = [
        [
            *(short(text_of(rows[name].iloc[i])) for name in parameters),
            *(Cell(written(rows[x].iloc[i], caption(x).unit), f"rows.{i}.{x}") for x in names),
        ]
        for i in ranked[:ROWS_SHOWN]
    ]
    notes = []
    if unranked := int(rows["error"].isna().sum()) - len(ranked):
        notes.append(f"Without a value of {rank}, as when nothing is traded: {unranked:,}.")
    if busts := int((rows["final_value"] <= 0).sum()):
        notes.append(f"Went bust, and rank last: {busts:,}.")
    header = [*parameters, *(caption(name).label for name in names)]
    return [Table("The best rows", header, lines, notes, wide=True)]


def _failures(rows: pd.DataFrame) -> list[Block]:
    """Each kind of error once, with the first combination that met it."""
    errors = rows["error"].reset_index(drop=True).dropna()
    parameters, counts = _origin(rows)["parameters"], errors.value_counts()
    firsts = errors.drop_duplicates().head(FAILURES_SHOWN)
    blocks: list[Block] = []
    for position, error in zip(firsts.index, firsts, strict=True):
        others = f" and {counts[error] - 1:,} more" * bool(counts[error] > 1)
        blocks.append(
            Text(f"Failed at {choice(rows, parameters, position)}{others}: {error}", True)
        )
    if rest := len(errors) - counts[firsts].sum():
        blocks.append(Text(f"{rest:,} more failed: see the rows' column `error`.", True))
    return blocks
