"""Results as Markdown tables and a chart."""

import re
from pathlib import Path

from .cases import Case
from .jobs import Job, Result

Measured = tuple[Case, Result, Result | None]

_HEADER = "| Case | Speed | Peak MiB | Beside | Its speed | Ratio | Goal | Stored size |\n" + "|---" * 8 + "|"
_TIMES = "\N{MULTIPLICATION SIGN}"


def row(case: Case, ours: Result, peer: Result | None) -> str:
    cells = [case.name, _speed(case.ours, ours), f"{ours.peak_mib:.0f}" if ours.peak_mib else ""]
    if case.peer and peer:
        ratio = case.ours.records / ours.seconds / (case.peer.records / peer.seconds)
        goal = f"{case.goal}{_TIMES}" + " **missed**" * (ratio < case.goal) if case.goal else ""
        comparable = ours.stored_bytes and peer.stored_bytes and case.ours.records > 100
        size = f"{ours.stored_bytes / peer.stored_bytes:.0%}" if comparable else ""
        cells += [case.peer_name, _speed(case.peer, peer), f"{ratio:.2f}{_TIMES}", goal, size]
    return "| " + " | ".join(cells + [""] * (8 - len(cells))) + " |"


def publish(groups: dict[str, list[Measured]], page: Path) -> None:
    """Rewrites the page's tables, which lie between two markers, and its chart."""
    tables = []
    for title, results in groups.items():
        notes = [f"\n{case.name.capitalize()}: {ours.note}." for case, ours, _ in results if ours.note]
        tables.append("\n".join([f"### {title}\n", _HEADER, *(row(*result) for result in results), *notes]))
    marked = r"(?s)(?<=<!-- results -->\n).*(?=<!-- end -->)"
    page.write_text(re.sub(marked, lambda _: "\n\n".join(tables) + "\n", page.read_text()))
    page.with_suffix(".svg").write_text(_chart(groups["Formats"]))


def _speed(job: Job, result: Result) -> str:
    if result.input_bytes:
        return f"{result.input_bytes / 2**20 / result.seconds:,.0f} MiB/s"
    rate = job.records / result.seconds
    return f"{result.seconds:.2f} s" if job.records <= 100 else f"{round(rate, -3 if rate > 20_000 else 0):,.0f}/s"


def _chart(results: list[Measured]) -> str:
    fastest = max(case.ours.records / ours.seconds for case, ours, _ in results)
    shapes = []
    for place, (case, ours, peer) in enumerate(results):
        top = 12 + 38 * place
        shapes.append(f'<text x="185" y="{top + 18}" text-anchor="end">{case.name}</text>')
        for y, result, name, colour in ((top, ours, "", "#1f6feb"), (top + 15, peer, case.peer_name, "#adb5bd")):
            width = 440 * case.ours.records / result.seconds / fastest
            shapes.append(f'<rect x="195" y="{y}" width="{width:.0f}" height="13" fill="{colour}"/>')
            shapes.append(f'<text x="{200 + width:.0f}" y="{y + 11}">{_speed(case.ours, result)} {name}</text>')
    size = f'width="740" height="{20 + 38 * len(results)}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([start, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
