"""A result as one HTML file that needs nothing else."""

from functools import cache
from importlib.metadata import version
from importlib.resources import files
from os import PathLike

import jinja2

from relu_bt.files import REPORT, replacing
from relu_bt.report.blocks import Chart, Page
from relu_bt.report.closed_hours import closed_hours
from relu_bt.report.views import view_of

SCRIPTS = ("time_scales.js", "time_axis.js", "arrows.js", "page.js")
FEW_BARS = 100  # up to which ticks stand at bars, the last among them


def page_of(result: object) -> Page:
    return result if isinstance(result, Page) else view_of(result).page(result)


def write_report(result: object, path: str | PathLike[str]) -> None:
    """Writes the page of a result, of a list or dict of results, or a `Page` of your own.

    It replaces only an earlier report, and a failure leaves that as it was.
    """
    with replacing(path, REPORT) as scratch:
        scratch.write_text(render(page_of(result)), encoding="utf-8", errors="replace")


def render(page: Page) -> str:
    charts = [x for section in page.sections for x in section.blocks if isinstance(x, Chart)]
    bars = [times for chart in charts for times in chart.bars]
    scripts = []
    if charts:
        scripts = [_text("plotly", "package_data/plotly.min.js")]
        scripts += [_text(__package__, name) for name in SCRIPTS]
    return template("page.html").render(
        page=page,
        styles=_text(__package__, "page.css"),
        scripts=scripts,
        timetable={
            "closed": closed_hours(bars),
            "few": 0 < max(map(len, bars), default=0) <= FEW_BARS,
        },
        version=version("relu-bt"),
    )


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    return environment.get_template(name)


def _text(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")
