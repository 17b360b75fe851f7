"""fvo bench: accuracy, speed and health, as a table, JSON and a report."""

import argparse
import sys
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fvo_ros.bench.thresholds import Threshold, breaches
from fvo_ros.cli.common import INPUT_HELP, add_run_arguments, chosen, stopping
from fvo_ros.cli.main import FAILED
from fvo_ros.errors import SettingsError
from fvo_ros.settings import Settings

if TYPE_CHECKING:
    from fvo_ros.bench.benchmark import Benchmark

BREACHED = 3
_COMPARED = ("model", "engine", "precision", "window_step")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help=INPUT_HELP)
    parser.add_argument("--live", action="store_true", help="play at recorded speed through the real node, over DDS")
    parser.add_argument(
        "--compare",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="another system's trajectory, to score alongside; {input} stands for each input's name",
    )
    parser.add_argument("--compare-frame", default="", metavar="FRAME", help="as --ground-truth-frame, for those files")
    for bound, side, example in (("max", "over", "ate=0.2 or final.drift=3"), ("min", "under", "fps=30")):
        about = f"exit with {BREACHED} if a figure is {side} this, as in {example}"
        parser.add_argument(f"--{bound}", action="append", default=[], metavar="FIGURE=LIMIT", help=about)
    add_run_arguments(parser, reading=(), repeatable=_COMPARED)


def _variants(values: dict[str, Any]) -> list[tuple[str, Settings]]:
    """Every combination of the repeated flags, labelled by the model and by what else differs."""
    lists = {name: list(dict.fromkeys(values[name])) for name in _COMPARED if isinstance(values.get(name), list)}
    variants = []
    for picks in product(*lists.values()):
        settings = Settings.from_mapping(values | dict(zip(lists, picks)))
        varied = [
            f"{pick}" if isinstance(pick, str) else f"step {pick}"
            for name, pick in zip(lists, picks)
            if name != "model" and len(lists[name]) > 1
        ]
        variants.append((" ".join([Path(settings.model).stem, *varied]), settings))
    return variants


def _other(text: str) -> tuple[str, str]:
    name, _, file = text.partition("=")
    return (name, file) if file and not Path(text).exists() else (Path(text).stem.replace("{input}", "other"), text)


def carry_out(benchmark: "Benchmark", folder: Path, command: str) -> int:
    """Run, print the tables and the faults, and give the exit status."""
    from fvo_ros.bench.results import as_text, scale_advice, tables

    with stopping() as stop:
        benchmark.run(folder, stop)
    if shown := tables(benchmark.results):
        print("", *(f"{as_text(table)}\n" for table in shown), sep="\n")
        for result in benchmark.results:
            if advice := scale_advice(result):
                print(f"{result.input}, {result.label}: {advice}")
        print(f"wrote {folder / 'report.html'}, and more beside it", flush=True)
    if stop.is_set():
        raise KeyboardInterrupt
    faults = dict.fromkeys(f"{result.input}: {result.fault}" for result in benchmark.results if result.fault)
    for fault in faults:
        print(f"fvo {command}: {fault}", file=sys.stderr)
    return FAILED if faults else 0


def run(args: argparse.Namespace) -> int:
    thresholds = [
        Threshold.parse(text, upper) for texts, upper in ((args.max, True), (args.min, False)) for text in texts
    ]
    values, options = chosen(args)
    if len(args.inputs) > 1 and not all("{input}" in text for text in args.compare):
        raise SettingsError("with several inputs, --compare needs {input} in its path, for each input's own file")
    variants, others = _variants(values), [_other(text) for text in args.compare]

    from fvo_ros.bench.benchmark import Benchmark, distinct
    from fvo_ros.bench.live import play_live
    from fvo_ros.bench.replay import replay

    labels = distinct([label for label, _ in (*variants, *others)])
    benchmark = Benchmark(
        args.inputs,
        {label: settings for label, (_, settings) in zip(labels, variants)},
        play_live if args.live else replay,
        options,
        {label: file for label, (_, file) in zip(labels[len(variants) :], others)},
        args.compare_frame,
    )
    status = carry_out(benchmark, benchmark.claim(args.output, args.overwrite), "bench")
    for breach in breaches(benchmark.results, thresholds):
        print(f"fvo bench: {breach}", file=sys.stderr)
        status = status or BREACHED
    return status
