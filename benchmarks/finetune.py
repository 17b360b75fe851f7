"""Fine-tunes `small` on a robot whose camera is 12 cm above the floor, and scores it on other drives of that robot.

    python benchmarks/finetune.py FOLDER [FLAG...]

The height is never given. The scored drives are in buildings that training does not see. Flags go to fvo train, and
the folder keeps the bags and the run, so that --minutes can split the work.
"""

import sys
import time
from pathlib import Path

import numpy as np

from fvo_ros import VisualOdometry
from fvo_ros.cli.main import main
from fvo_ros.io.sources import open_recording
from fvo_ros.metrics import ate, distances

ROBOT = ["--camera-height=0.12", "--mount-forward=0.1", "--speed=0.3", "--turns-in-place", "--seconds=20", "--fps=15"]
TRAINING, SCORED = (1, 2, 3), (4, 5)  # seeds


def bag(folder, seed):
    path = folder / f"drive{seed}.mcap"
    if not path.exists() and main(["render", str(path), f"--seed={seed}", *ROBOT]):
        sys.exit(1)
    return str(path)


def errors(model, path):
    recording = open_recording(path)
    odometry = VisualOdometry(recording.camera, model=model, engine="torch")
    final = [pose for stamp, image in recording.frames(grey=True) for pose in odometry.track(image, stamp).final]
    stamps, poses = map(np.array, zip(*final, *odometry.finish()))
    truth = recording.ground_truth().at(stamps)[0]
    return distances(truth)[-1], ate(poses, truth), ate(poses, truth, "sim3")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    bags, model = [bag(folder, seed) for seed in TRAINING], folder / "run/model.safetensors"
    began = time.perf_counter()
    status = main(["train", "--from=small", *bags, "--camera-height=0", "-o", str(model.parent), *sys.argv[2:]])
    print(f"fvo train took {time.perf_counter() - began:.0f} s")
    if status or not model.exists():
        sys.exit(status)
    halved = True
    for seed in SCORED:
        (path, *before), (_, *after) = (errors(name, bag(folder, seed)) for name in ("small", str(model)))
        print(f"drive {seed}, {path:.1f} m: unaligned {before[0]:.2f} -> {after[0]:.2f} m", end=", ")
        print(f"aligned {before[1]:.2f} -> {after[1]:.2f} m")
        halved &= after[0] <= before[0] / 2
    sys.exit(0 if halved else "the unaligned error was not halved")
