"""A benchmark's results, and their tables."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from statistics import geometric_mean
from typing import Any, NamedTuple

from fvo_ros.bench.figures import HEALTH, MOTION, POSITION, Figure
from fvo_ros.bench.run import Run
from fvo_ros.bench.scores import Figures, health
from fvo_ros.io.recording import Recording

MEAN = "geometric mean"
_AVERAGED = {figure.key for figure in (*POSITION, *MOTION, *HEALTH) if figure.averaged}


@dataclass
class Result:
    """One variant, or another system's file, on one input. Its fields are the JSON's."""

    input: str
    label: str
    path: str = ""
    ours: bool = True
    accuracy: dict[str, Figures] = field(default_factory=dict)  # by kind of poses: live, final or file
    health: Figures = field(default_factory=dict)
    fitted_scale: float | None = None  # the `scale` setting that would have given the true distance
    setup: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    fault: str = ""

    def describe(self, run: Run, recording: Recording) -> None:
        self.health, self.warnings, self.fault = health(run), run.warnings, run.fault
        self.settings = asdict(run.settings) | asdict(recording.options)
        self.setup = {
            "kind": recording.kind,
            "images": recording.source,
            "engine": run.engine,
            "scale_source": run.scale_source,
            "camera_height": run.settings.camera_height or recording.height,
            "camera": recording.camera and asdict(recording.camera),
        }


def _means(figures: Sequence[Figures]) -> Figures:
    shared = [key for key in figures[0] if key in _AVERAGED and all(one.get(key, 0) > 0 for one in figures)]
    return {key: geometric_mean([one[key] for one in figures]) for key in shared}


def geometric_means(results: Sequence[Result]) -> list[Result]:
    """One for each label, over the inputs that every label got through, so that the means compare."""
    failed = {result.input for result in results if result.fault}
    means = []
    for label in dict.fromkeys(result.label for result in results):
        whole = [result for result in results if result.label == label and result.input not in failed]
        mean, scored = Result(MEAN, label), [result.accuracy for result in whole if result.accuracy]
        if len(scored) > 1:
            mean.accuracy = {poses: _means([accuracy[poses] for accuracy in scored]) for poses in scored[0]}
        if len(whole) > 1:
            mean.ours, mean.health = whole[0].ours, _means([result.health for result in whole])
            means.append(mean)
    return means


class Table(NamedTuple):
    title: str
    names: list[str]  # of the columns of words, which come first
    figures: list[Figure]
    rows: list[list[str]]


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    decimals = 0 if isinstance(value, int) else sum(abs(value) < limit for limit in (100, 10, 1, 0.01))
    return f"{value:.{decimals}f}" if value else "0"


def tables(results: Sequence[Result]) -> list[Table]:
    names = ["input", "run"] if len({result.label for result in results}) > 1 else ["input"]
    every = [([r.input, r.label][: len(names)], r) for r in (*results, *geometric_means(results))]
    scored = [([*words, poses], figures) for words, r in every for poses, figures in r.accuracy.items()]
    timed = [(words, r.health) for words, r in every if r.health]
    made = []
    for title, heads, declared, rows in (
        ("Position", [*names, "poses"], POSITION, scored),
        ("Motion", [*names, "poses"], MOTION, scored),
        ("Speed and health", names, HEALTH, timed),
    ):
        if shown := [figure for figure in declared if any(figure.key in figures for _, figures in rows)]:
            cells = [[*words, *(_number(figures.get(figure.key)) for figure in shown)] for words, figures in rows]
            made.append(Table(title, heads, shown, cells))
    return made


def as_text(table: Table) -> str:
    words = len(table.names)
    heads = [[*table.names, *(f.label for f in table.figures)], [""] * words + [f.unit for f in table.figures]]
    widths = [max(map(len, column)) for column in zip(*heads, *table.rows)]
    lines = [
        "  ".join(
            cell.ljust(width) if i < words else cell.rjust(width) for i, (cell, width) in enumerate(zip(row, widths))
        )
        for row in (*heads, *table.rows)
    ]
    return "\n".join([table.title, *(line.rstrip() for line in lines)])


def scale_advice(result: Result) -> str:
    if not result.fitted_scale:
        return ""
    return f"setting scale to {result.fitted_scale:.3f} would have given the true distance"
