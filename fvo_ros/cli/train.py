"""fvo train: a new model from a recipe, or one fine-tuned on recordings."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from fvo_ros.cli.common import READING, stopping
from fvo_ros.cli.flags import add_flags, from_flags, given
from fvo_ros.errors import SettingsError
from fvo_ros.io.options import ReadOptions
from fvo_ros.settings import Settings
from fvo_ros.training import require
from fvo_ros.training.recipe import PREPARING, Recipe, bundled_recipes, read_recipe

if TYPE_CHECKING:
    from fvo_ros.training.run import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recordings", nargs="*", type=Path, metavar="RECORDING", help="bags or sequences with poses")
    parser.add_argument("--from", dest="start", default="", metavar="MODEL", help="fine-tune this model")
    parser.add_argument(
        "--config",
        metavar="RECIPE",
        help=f"a YAML file, or {', '.join(bundled_recipes())} (default: finetune with recordings, else small)",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="the run's folder (default: fvo_runs/RECIPE)")
    parser.add_argument("--minutes", type=float, default=float("inf"), metavar="N", help="pause after so long")
    parser.add_argument("--checkpoint-seconds", type=float, default=60, metavar="N", help="between checkpoints")
    recordings = parser.add_argument_group("the recordings")
    add_flags(recordings, ReadOptions, only=(*READING, "ground_truth", "ground_truth_frame"))
    add_flags(recordings, Settings, only=("camera_height", *PREPARING))
    add_flags(parser.add_argument_group("the recipe (flags override it, and it overrides these defaults)"), Recipe)


def _report(outcome: "Outcome", start: str) -> None:
    step, model, before, after = outcome
    if not model:
        print(f"paused at step {step}: the same command resumes")
        return
    print(f"wrote {model}")
    if after:
        print(f"trajectory error over {after.path:.1f} m that were held out:")
        for name, score in ("before", before), ("after", after):
            if score:
                print(f"  {name:6}  {score.unaligned:.3f} m unaligned  {score.aligned:.3f} m aligned")
    if before and after:
        print(f"better: use it with model:={model}" if after.beats(before) else f"no better: keep using {start}")


def run(args: argparse.Namespace) -> int:
    require("train", "numba", "skimage", "tensorboard")
    name = args.config or ("finetune" if args.recordings else "small")
    recipe = Recipe.from_mapping(read_recipe(name) | given(args, Recipe))
    if not (args.minutes >= 0 and args.checkpoint_seconds >= 0):
        raise SettingsError("--minutes and --checkpoint-seconds take a number from 0 up")
    from fvo_ros.training.run import Plan, train

    recordings = tuple(path.expanduser() for path in args.recordings)
    settings = Settings.from_mapping({name: x for name, x in given(args, Settings).items() if name in PREPARING})
    Settings(camera_height=args.camera_height or 0.0)  # checks its range
    reading = from_flags(args, ReadOptions), settings, args.camera_height
    folder = (args.output or Path("fvo_runs") / Path(name).stem).expanduser()
    with stopping() as stop:
        plan = Plan(recipe, args.start, recordings, *reading)
        outcome = train(plan, folder, 60 * args.minutes, args.checkpoint_seconds, stop)
    if outcome:
        _report(outcome, args.start)
    return 0
