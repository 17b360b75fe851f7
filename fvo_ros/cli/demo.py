"""fvo demo: a rendered drive, played through the real node and scored."""

import argparse
import logging
from pathlib import Path

from fvo_ros.cli import render
from fvo_ros.cli.bench import carry_out
from fvo_ros.cli.flags import add_flags, from_flags
from fvo_ros.settings import Settings

log = logging.getLogger(__name__)

SCENE = {"kind": "robot", "seconds": 25.0, "fps": 20.0, "speed": 0.8, "mount_forward": 0.2, "seed": 1}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "for the bag, which is reused, and the results, which the next demo replaces (default: %(default)s)"
    parser.add_argument("-o", "--output", type=Path, default=Path("out/demo"), metavar="DIR", help=about)
    add_flags(parser, Settings, only=("model", "engine"))


def run(args: argparse.Namespace) -> int:
    from fvo_ros.bench.benchmark import Benchmark
    from fvo_ros.bench.live import has_ros, play_live
    from fvo_ros.bench.replay import replay

    bag, settings = args.output.expanduser() / "demo.mcap", from_flags(args, Settings)
    benchmark = Benchmark([bag], {Path(settings.model).stem: settings}, play_live if has_ros() else replay)
    # The bag marks a folder as the demo's own. Results anywhere else are somebody's.
    folder = benchmark.claim(bag.parent, overwrite=bag.exists())
    if not bag.exists():
        log.info("rendering a wheeled robot's drive, which later demos reuse")
        render.run(argparse.Namespace(output=bag, compressed=False, overwrite=False, **SCENE))
    if has_ros():
        log.info("playing the rendered bag through the node, in real time")
    else:
        log.info("ROS 2 is not installed, so the rendered bag is replayed directly, without the node")
    status = carry_out(benchmark, folder, "demo")
    for curves in benchmark.curves.values():
        curves.save(folder / "trajectory.png", "png")
        print(f"wrote {folder / 'trajectory.png'}")
    return status
