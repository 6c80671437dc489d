"""A result as tables in the terminal."""

import rich.table
import rich.text
from rich import box
from rich.console import Console

from relu_bt.notes import printable
from relu_bt.report.blocks import Block, Facts, Page, Table, Text
from relu_bt.report.views import view_of


def show(result: object) -> None:
    page, console = view_of(result).brief(result), Console()
    with console.capture() as captured:  # on a closed pipe, rich itself would exit with 1
        _print_page(console, page)
    print(captured.get(), end="")


def _print_page(console: Console, page: Page) -> None:
    console.print(plain(f"{page.kind}: {page.title}", "bold"))
    console.print(plain(page.subtitle, "dim"))
    for section in page.sections:
        if section.title:
            console.print()
            console.print(plain(section.title, "bold"))
        for position, block in enumerate(section.blocks):
            if position or not section.title:
                console.print()
            _print(console, block)


def plain(text: str, style: str = "") -> rich.text.Text:
    """Text in which neither markup nor a control character takes effect."""
    return rich.text.Text(printable(text), style)


def _print(console: Console, block: Block) -> None:
    if isinstance(block, Text):
        console.print(plain(block.text, "yellow" if block.warning else ""))
    if isinstance(block, Table | Facts) and block.title:
        console.print(plain(block.title, "bold"))
    if isinstance(block, Facts):
        grid = rich.table.Table.grid(padding=(0, 3))
        grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for name, text in block.items.items():
            grid.add_row(plain(name), plain(text))
        console.print(grid)
    if isinstance(block, Table):
        if block.rows:
            console.print(_table(block))
        for text in block.notes:
            console.print(plain(text, "dim"))


def _table(block: Table) -> rich.table.Table:
    table = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(block.header):
        table.add_column(plain(title), justify="right" if position else "left", overflow="fold")
    indent = "  " * any(len(row) == 1 for row in block.rows)
    for label, *cells in block.cells:
        first = plain(indent + label.text) if cells else plain(label.text, "bold")
        table.add_row(first, *(plain(cell.text) for cell in cells))
    return table
