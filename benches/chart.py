"""Draws docs/images/performance.svg from the tables of docs/performance.md that have ratios."""

import html
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).parent.parent / "docs"
WIDTH, ROW_HEIGHT, TOP = 950, 19, 46
LABEL_END, PARITY, DECADE = 300, 550, 100


class Row(NamedTuple):
    label: str
    ratio: float
    target: float | None


def figure(cell: str) -> float:
    """The number that a cell such as `**1,910** (1,800-2,000)` starts with."""
    return float(cell.split()[0].strip("*").replace(",", ""))


def rows(page: str) -> Iterator[Row]:
    for table in page.split("\n\n"):
        if table.startswith("| Workload | Peer | Ratio | Target |"):
            for line in table.splitlines()[2:]:
                name, peer, ratio, target = (cell.strip() for cell in line.split("|")[1:5])
                label = f"{name} · {peer}".replace("`", "")
                yield Row(label, figure(ratio), figure(target) if target else None)


def place(ratio: float) -> int:
    return round(PARITY + DECADE * math.log10(ratio))


def text(x: int, y: int, anchor: str, words: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'


def box(x: int, y: int, width: int, height: int, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>'


def draw(rows: list[Row]) -> Iterator[str]:
    height = TOP + ROW_HEIGHT * len(rows) + 8
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="12" fill="#1c2333">'
    )
    yield box(0, 0, WIDTH, height, "#fff")
    legend = "Tindra's speed over the peer's. A tick is the target; red misses it, grey has none."
    yield text(WIDTH // 2, 16, "middle", legend)
    for ratio in [0.1, 1, 10, 100, 1000]:
        yield text(place(ratio), TOP - 8, "middle", f"{ratio:,}")
        yield box(place(ratio), TOP - 4, 1, height - TOP, "#d5d9e2")
    for index, row in enumerate(rows):
        y, (left, right) = TOP + ROW_HEIGHT * index, sorted([PARITY, place(row.ratio)])
        colour = "#8a93a6"
        if row.target:
            colour = "#2f7d5b" if row.ratio >= row.target else "#c8372d"
        yield text(LABEL_END, y + 12, "end", row.label)
        yield box(left, y + 2, max(right - left, 2), 12, colour)
        if row.target:
            yield box(place(row.target), y, 1, 16, "#1c2333")
        yield text(max(right, place(row.target or 1)) + 7, y + 12, "start", f"{row.ratio:,g}")
    yield "</svg>\n"


if __name__ == "__main__":
    chart = draw(list(rows((DOCS / "performance.md").read_text(encoding="utf-8"))))
    (DOCS / "images/performance.svg").write_text("\n".join(chart), encoding="utf-8")
