"""Replay's rate against the engine's own, and its memory on a bag ten times longer.

python benchmarks/replay.py [--frames 300] [--engine NAME]
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

from fvo_ros import Settings, VisualOdometry
from fvo_ros.bench.replay import replay
from fvo_ros.io.bag_writer import write_sequence
from fvo_ros.io.sources import open_recording
from fvo_ros.training.sequence import Sequence

ROUNDS = 5  # the best counts, since other programs can only slow a round


def write_bags(folder: Path, frames: int) -> None:
    """640x480 colour frames of a rendered drive, played forth and back to any length."""
    drive = Sequence(kind="robot", seconds=1)
    images = [cv2.cvtColor(cv2.resize(image, (640, 480)), cv2.COLOR_GRAY2RGB) for image in drive.images()]
    order = [*range(len(images)), *range(len(images) - 2, 0, -1)]
    for name, count, how in (
        ("raw.mcap", frames, {}),
        ("raw_sqlite3", frames, {"storage": "sqlite3"}),
        ("raw.bag", frames, {}),
        ("jpeg.mcap", frames, {"compressed": True}),
        ("long.mcap", 10 * frames, {"compressed": True}),
    ):
        shots = ((1 + i / 30, images[k], drive.poses[k]) for i, k in zip(range(count), itertools.cycle(order)))
        write_sequence(folder / name, shots, drive.camera.resized(640, 480), drive.mount, **how)


def rate_from_memory(bag: Path, settings: Settings) -> float:
    """The odometry alone, on frames that are already decoded and prepared."""
    recording = open_recording(bag)
    odometry = VisualOdometry(recording.camera, settings, replay=True)
    odometry.set_mount(recording.height)
    frames = [(odometry.prepare(image), stamp) for stamp, image in recording.frames(odometry.spec.matches)]
    began = time.perf_counter()
    return sum(1 for _ in odometry.track_many(frames)) / (time.perf_counter() - began)


def peak_memory(bag: Path, engine: str) -> float:
    out = bag.with_suffix(".out")
    command = [sys.executable, "-m", "fvo_ros.cli", "run", bag, "-o", out, "--engine", engine]
    subprocess.run(command, check=True, capture_output=True)
    return json.loads((out / "run.json").read_text())["health"]["memory"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--engine", default="auto")
    args = parser.parse_args()
    settings = Settings(engine=args.engine)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_bags(folder, args.frames)
        rates: dict[str, list[float]] = {}
        for _ in range(ROUNDS):  # in turns, so that a change in the machine's load falls on all alike
            rates.setdefault("from memory", []).append(rate_from_memory(folder / "raw.mcap", settings))
            for name in ("raw.mcap", "raw_sqlite3", "raw.bag", "jpeg.mcap"):
                run = replay(open_recording(folder / name), settings)
                rates.setdefault(name, []).append(run.frames / run.seconds)
        print(run.engine)
        for name, values in rates.items():
            print(f"{name:12} {max(values):7.1f} fps {max(values) / max(rates['from memory']):5.0%}")
        for name, count in (("jpeg.mcap", args.frames), ("long.mcap", 10 * args.frames)):
            print(f"{count:6} frames {peak_memory(folder / name, args.engine):7.1f} MB")


if __name__ == "__main__":
    main()
