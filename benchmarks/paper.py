"""Trains a small `paper` decoder on the pretrained facebook/dinov2-small, and scores it in unseen buildings.

    python benchmarks/paper.py FOLDER [FLAG...]

The model is not told the speed. The baselines predict one constant motion: the training pairs' mean, or their median.
Flags go to fvo train, and the folder keeps the bags and the run, so that --minutes can split the work.
To see the result run in the node:

    scripts/isolated.sh fvo bench FOLDER/drive.mcap --live --model FOLDER/run/model.safetensors
"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr

from fvo_ros.cli.main import main
from fvo_ros.geometry import inverse, procrustes, rigid, so3_exp, so3_log
from fvo_ros.io.bag_writer import write_sequence
from fvo_ros.metrics import angles, motions
from fvo_ros.model.files import find_model
from fvo_ros.model.spec import FRAMES
from fvo_ros.preprocess import central_square
from fvo_ros.training.sequence import Sequence

ROBOT = {"seconds": 20, "fps": 5, "width": 224, "height": 224, "mount_pitch": -15}
TRAINING, SCORED = range(720), range(2000, 2100)  # seeds: each is another building
SPEEDS = 0.1, 1.2  # m/s
RECIPE = ["--config=paper", "--encoder=facebook/dinov2-small", "--dim=96", "--depth=2", "--heads=4", "--batch=2"]
RECIPE += ["--steps=4000", "--learning-rate=0.0006", "--warmup=30", "--held-out=0.01"]


def clip(seed):
    """A window from a random moment of a drive at a random speed. The images are rendered only when they are read."""
    random = np.random.default_rng(seed)
    sequence = Sequence(seed=seed, speed=random.uniform(*SPEEDS), turns_in_place=seed % 2 == 1, **ROBOT)
    start = random.integers(10, len(sequence) - FRAMES)
    return sequence.stamps[:FRAMES], islice(sequence.images(start), FRAMES), sequence.poses[start : start + FRAMES]


def write_bags(folder):
    drive = Sequence(seed=SCORED[0], **ROBOT)

    def clips():
        end = np.eye(4)
        for number, seed in enumerate(TRAINING):
            stamps, images, poses = clip(seed)
            poses = end @ inverse(poses[0]) @ poses
            end = poses[-1]
            yield from zip(100 + 10 * number + stamps, images, poses)  # no window spans the gap between two clips

    for name, shots in ("clips", clips()), ("drive", zip(100 + drive.stamps, drive.images(), drive.poses)):
        if not (folder / f"{name}.mcap").exists():
            write_sequence(folder / f"{name}.mcap", shots, drive.camera, drive.mount)


def errors(estimate, truth):
    """Degrees, and L1 centimetres."""
    return np.degrees(angles(inverse(estimate) @ truth)), 100 * np.abs(estimate - truth)[..., :3, 3].sum(-1)


@torch.no_grad()
def report(model):
    network, windows, truth = find_model(str(model)).load(), [], []
    for _, images, poses in map(clip, SCORED):
        slots = network.slot(torch.tensor(np.stack([central_square(image) for image in images])).float())
        windows.append([x[0].double().numpy() for x in network.decode(slots[None])[:4]])
        truth.extend(motions(poses))
    rotation, translation, *expected = map(np.concatenate, zip(*windows))
    truth, seen = np.array(truth), np.concatenate([motions(clip(seed)[2]) for seed in TRAINING])
    ours = errors(rigid(procrustes(rotation), translation), truth)
    mean, median = (
        errors(rigid(so3_exp(middle(so3_log(seen[:, :3, :3]), 0)), middle(seen[:, :3, 3], 0)), truth)
        for middle in (np.mean, np.median)
    )
    print(f"{len(truth)} pairs in {len(SCORED)} unseen buildings")
    for i, name in enumerate(["rotation, degrees", "translation, cm"]):
        sure, unsure = (half.mean() for half in np.array_split(ours[i][expected[i].argsort()], 2))
        print(f"{name}: {ours[i].mean():.2f} (mean motion {mean[i].mean():.2f}, median {median[i].mean():.2f})")
        print(f"  rank correlation with the expected error {spearmanr(ours[i], expected[i])[0]:.2f}", end="; ")
        print(f"the surer half errs by {sure:.2f}, the other by {unsure:.2f}")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write_bags(folder)
    status = main(["train", str(folder / "clips.mcap"), "-o", str(folder / "run"), *RECIPE, *sys.argv[2:]])
    if (model := folder / "run/model.safetensors").exists():
        report(model)
    sys.exit(status)
