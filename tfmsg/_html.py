"""Text and tables as HTML, for notebooks. Every name from a file passes through `html_text`."""

import html
from collections.abc import Sequence

from tfmsg._wording import visible

MOST_ROWS = 20
_LONGEST_CELL = 400
_LEFT = 'style="text-align: left"'


def html_text(value: object) -> str:
    """Return a value as escaped HTML, shortened if it is long."""
    text = visible(str(value))
    if len(text) > _LONGEST_CELL:
        text = text[:_LONGEST_CELL] + " ..."
    # Jupyter would render the text between two dollar signs as a formula.
    return html.escape(text).replace("$", "<span>$</span>")


def html_table(titles: Sequence[str], rows: Sequence[Sequence[object]], total: int) -> str:
    """Return an HTML table of the first rows, which says how many of `total` are left out."""
    if not rows:
        return ""
    lines = ["".join(f"<th {_LEFT}>{title}</th>" for title in titles)]
    for row in rows[:MOST_ROWS]:
        lines.append("".join(f"<td {_LEFT}><code>{html_text(cell)}</code></td>" for cell in row))
    if total > MOST_ROWS:
        lines.append(f'<td {_LEFT} colspan="{len(titles)}">and {total - MOST_ROWS:,} more</td>')
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
