"""fvo run: a recording in, trajectories out."""

import argparse
from pathlib import Path

from fvo_ros.cli.common import INPUT_HELP, READING, add_run_arguments, chosen, stopping
from fvo_ros.errors import InputError
from fvo_ros.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help=INPUT_HELP)
    add_run_arguments(parser, (*READING, "wheel_topic"))


def run(args: argparse.Namespace) -> int:
    values, options = chosen(args)
    settings = Settings.from_mapping(values)

    from fvo_ros.bench.outputs import RUN_FILES, output_folder, save_run
    from fvo_ros.bench.replay import replay
    from fvo_ros.bench.results import Result
    from fvo_ros.io.sources import open_recording
    from fvo_ros.metrics import distances

    folder = output_folder(args.output, RUN_FILES, args.overwrite)
    recording = open_recording(args.input, options)
    with stopping() as stop:
        done = replay(recording, settings, stop)
        result = Result(recording.name, settings.model, str(args.input))
        result.describe(done, recording)
        save_run(folder, done, recording, vars(result))
    print(
        f"{len(done.live)} poses over {distances((done.final or done.live).poses)[-1]:.2f} m "
        f"(scale from: {done.scale_source}), lost for {result.health['lost']:.1f} s, "
        f"at {result.health['fps']:.1f} frames a second\nwrote {folder / 'trajectory.txt'}, and more beside it"
    )
    if stop.is_set():
        raise KeyboardInterrupt
    if done.fault:
        raise InputError(f"stopped early: {done.fault}")
    return 0
