"""Parses the command line, runs one command, and turns a fault into one line and an exit status."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from fvo_ros import __version__
from fvo_ros.errors import FvoError

# Each is a module here with add_arguments(parser) and run(args) -> int. Only the one asked for is imported.
COMMANDS = {
    "run": "write the trajectory of a bag, video or folder of images",
    "bench": "score accuracy, speed and health, and write a report",
    "play": "publish a recording's images as ROS 2 topics",
    "demo": "play a rendered bag through the node and score it",
    "build-engine": "compile a model ahead of its first run",
    "render": "write a rendered sequence with ground truth as a bag",
    "train": "train a model, or fine-tune one on your recordings",
}
FAILED, MISUSED, INTERRUPTED = 1, 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISUSED, f"{self.prog}: {message} (see {self.prog} --help)\n")


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        label = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        tqdm.write(label + record.getMessage(), sys.stderr)  # above a progress bar, not through it


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="fvo", description="Metric visual odometry from one camera.")
    parser.add_argument("--version", action="version", version=f"fvo_ros {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, about in COMMANDS.items():
        command = commands.add_parser(name, help=about, description=f"{about[0].upper()}{about[1:]}.")
        if name in words[:1]:
            module = import_module(f"fvo_ros.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(_run=module.run)
    return parser.parse_args(words)


def main(words: Sequence[str] | None = None) -> int:
    args = _parse(sys.argv[1:] if words is None else words)
    # Their faults are reported here, in one line.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    log, handler = logging.getLogger("fvo_ros"), _Log()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False  # some libraries give the root logger a handler, which would say everything twice
    try:
        return args._run(args)
    except (FvoError, OSError) as error:
        print(f"fvo {args.command}: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print(f"fvo {args.command}: interrupted", file=sys.stderr)
        return INTERRUPTED
    finally:
        log.removeHandler(handler)
        log.propagate = True
