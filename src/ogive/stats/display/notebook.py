"""A table as HTML, for notebooks."""

from html import escape

from ogive.stats.display import cells
from ogive.stats.display.table import Row, Table

_BARS = 32


def html(table: Table) -> str:
    bars = any(row.bins is not None for row in table.rows)
    headers = "".join(f"<th>{escape(x)}</th>" for x in ["", *table.headers] + ["histogram"] * bars)
    return (
        '<div style="overflow-x: auto"><table style="white-space: nowrap; text-align: right">'
        f'<caption style="caption-side: top; text-align: left">{escape(table.title)}</caption>'
        f"<thead><tr>{headers}</tr></thead><tbody>{''.join(map(_row, table.rows))}</tbody>"
        f"</table>{''.join(f'<div>{escape(line)}</div>' for line in table.footer)}</div>"
    )


def _row(row: Row) -> str:
    texts = "".join(f"<td>{escape(text)}</td>" for text in row.cells)
    if row.bins is not None:
        bars = cells.sparkline(row.bins, _BARS)
        texts += f'<td style="font-family: monospace; white-space: pre">{bars}</td>'
    name = " ".join(filter(None, (row.name, row.group, row.label)))
    return f"<tr><th>{escape(name)}</th>{texts}</tr>"
