"""Draws docs/performance.svg from the first table in docs/performance.md."""

from html import escape
from itertools import dropwhile, takewhile
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
LEFT, TOP, ROW, UNIT, WIDTH = 220, 44, 26, 100, 700


def ratios(page: str) -> list[tuple[str, float]]:
    """Each kind of work, with the peer's wall time over oneplan's."""
    lines = dropwhile(lambda line: not line.startswith("|"), page.splitlines())
    table = list(takewhile(lambda line: line.startswith("|"), lines))
    rows = [line.split("|")[1:] for line in table[2:]]
    return [(work.strip(), float(peer) / float(ours)) for work, ours, peer, *_ in rows]


def bar(index: int, work: str, ratio: float) -> str:
    top, length = TOP + index * ROW, round(ratio * UNIT)
    colour = "#2a6fb0" if ratio >= 1 else "#b5542a"
    return (
        f'<text x="{LEFT - 8}" y="{top + 14}" text-anchor="end">{escape(work)}</text>'
        f'<rect x="{LEFT}" y="{top}" width="{length}" height="18" fill="{colour}"/>'
        f'<text x="{LEFT + max(length, UNIT) + 6}" y="{top + 14}">{ratio:.1f}x</text>'
    )


def chart(bars: list[tuple[str, float]]) -> str:
    bottom = TOP + len(bars) * ROW
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}">',
        "<style>text { font: 13px sans-serif }</style>",
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="24">Speed over the peer, by wall time</text>',
        *(bar(index, work, ratio) for index, (work, ratio) in enumerate(bars)),
        f'<path d="M{LEFT + UNIT} {TOP - 6}V{bottom}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{LEFT + UNIT}" y="{bottom + 16}" text-anchor="middle">the peer</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    (DOCS / "performance.svg").write_text(chart(ratios(page)), encoding="utf-8")
