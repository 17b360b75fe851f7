"""The report: one HTML file that needs nothing else, and runs no script."""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from fvo_ros.bench.outputs import versions
from fvo_ros.bench.plots import Curves
from fvo_ros.bench.results import MEAN, Result, Table, scale_advice, tables

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>fvo_ros benchmark</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2rem 0 .4rem; font-size: 1.2rem } h2, p, dd { overflow-wrap: anywhere }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .7rem; text-align: right; border-bottom: 1px solid #dde2e8; white-space: nowrap }
th { vertical-align: top } th small { display: block; font-weight: 400; color: #566170 }
.words { text-align: left } .mean { font-weight: 600; background: #f2f5f8 } img { width: 100% }
.fault, .warning { padding: .4rem .7rem; border-left: 4px solid #b3261e; background: #fbeceb }
.warning { border-color: #b7791f; background: #fdf6e7 } summary { cursor: pointer; color: #566170 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1rem } dt { color: #566170 } dd { margin: 0 }
</style>
<h1>fvo_ros benchmark</h1>
<p><b>Live</b> poses go out with each frame, and are what a robot gets. <b>Final</b> poses have had every window
that sees them, up to seven frames later. All are poses of the camera.</p>"""


def _tag(name: str, text: object, kind: str = "") -> str:
    return f'<{name} class="{kind}">{escape(str(text))}</{name}>'


def _details(summary: str, entries: Iterable[tuple[str, Any]]) -> str:
    items = "".join(_tag("dt", name) + _tag("dd", value) for name, value in entries if value not in ("", None))
    return f"<details>{_tag('summary', summary)}<dl>{items}</dl></details>"


def _table(table: Table) -> Iterator[str]:
    yield _tag("h2", table.title) + '<div class="scroll"><table><tr>'
    yield from (_tag("th", name, "words") for name in table.names)
    yield from (f'<th title="{escape(f.about)}">{escape(f.label)}{_tag("small", f.unit)}</th>' for f in table.figures)
    for row in table.rows:
        yield '<tr class="mean">' if row[0] == MEAN else "<tr>"
        yield from (_tag("td", cell, "words" if i < len(table.names) else "") for i, cell in enumerate(row))
    yield "</table></div>"
    yield _details("What the columns mean", ((f"{f.label} {f.unit}", f.about) for f in table.figures))


def _input(name: str, results: Sequence[Result], curves: Curves | None) -> Iterator[str]:
    yield _tag("h2", name)
    for result in results:
        yield from (_tag("p", f"{result.label}: {warning}", "warning") for warning in result.warnings)
        if advice := scale_advice(result):
            yield _tag("p", f"{result.label}: {advice}")
    if curves:
        curves.save(picture := io.BytesIO(), "svg")
        source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
        yield f'<img alt="Trajectory, error, speed, confidence and latency" src="{source}">'
    for result in results:
        entries = [("path", result.path), *result.setup.items(), *result.settings.items()]
        yield _details(f"Set-up of {result.label}", ((key.replace("_", " "), value) for key, value in entries))


def write_report(path: Path, results: Sequence[Result], curves: Mapping[str, Curves]) -> None:
    parts = [_HEAD, *(_tag("p", f"{r.input}, {r.label}: {r.fault}", "fault") for r in results if r.fault)]
    for table in tables(results):
        parts += _table(table)
    for name in dict.fromkeys(result.input for result in results):
        parts += _input(name, [result for result in results if result.input == name], curves.get(name))
    parts += [_tag("h2", "This machine"), _details("Versions", versions().items()), "</html>\n"]
    path.write_text("\n".join(parts), "utf-8", errors="replace")
