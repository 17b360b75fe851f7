"""What the commands that read recordings share."""

import argparse
import os
import signal
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Any

from fvo_ros.cli.flags import add_flags, given
from fvo_ros.io.options import ReadOptions
from fvo_ros.settings import Settings

READING = ("topic", "camera", "fps", "times", "base_frame", "camera_axes")
INPUT_HELP = "a bag, a video, a folder of images, or a data set's sequence"


def add_run_arguments(
    parser: argparse.ArgumentParser, reading: Collection[str], repeatable: Collection[str] = ()
) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="where results go (default: fvo_results/DATE)")
    parser.add_argument("--overwrite", action="store_true", help="replace the results that are there")
    parser.add_argument(
        "--settings",
        type=Path,
        metavar="FILE",
        help="a run's settings.yaml or the node's parameters; flags override it",
    )
    add_flags(parser.add_argument_group("the recording"), ReadOptions, only=reading)
    add_flags(parser.add_argument_group("the odometry"), Settings, repeatable=repeatable)


def chosen(args: argparse.Namespace) -> tuple[dict[str, Any], ReadOptions]:
    """The odometry's settings by name, and the reader's options, from the flags over the settings file."""
    settings: dict[str, Any] = {}
    options: dict[str, Any] = {}
    if args.settings:
        from fvo_ros.cli.settings_file import read_settings

        settings, options = read_settings(args.settings.expanduser())
    return settings | given(args, Settings), ReadOptions.from_mapping(options | given(args, ReadOptions))


@contextmanager
def stopping() -> Iterator[Event]:
    """The first Ctrl-C or SIGTERM sets the event, so that the work can be kept. The second stops at once."""
    stop, first = Event(), 0.0

    def on_signal(*_: object) -> None:
        nonlocal first
        if not first:
            first = time.monotonic()
            stop.set()
            os.write(2, b"\nstopping; another Ctrl-C gives up what is not saved\n")
        elif time.monotonic() - first > 0.5:  # launchers pass on a signal that has also come directly
            raise KeyboardInterrupt

    before = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
