"""fvo render: a rendered sequence as a bag."""

import argparse
from pathlib import Path

from fvo_ros.cli.flags import add_flags, from_flags
from fvo_ros.training import require
from fvo_ros.training.shoot import Shoot

_START = 1000.0  # a stamp of zero means "no time" to ROS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", type=Path, help="a rosbag2 folder, one .mcap file, or a ROS 1 .bag")
    add_flags(parser, Shoot)
    parser.add_argument("--compressed", action="store_true", help="write CompressedImage messages")
    parser.add_argument("--overwrite", action="store_true", help="replace a bag that is already there")


def run(args: argparse.Namespace) -> int:
    shoot = from_flags(args, Shoot)
    require("render", "numba", "skimage")
    import numpy as np
    from tqdm import tqdm

    from fvo_ros.io.bag_writer import write_sequence
    from fvo_ros.training.sequence import Sequence

    sequence = Sequence(shoot)
    images = tqdm(sequence.images(), total=len(sequence), unit="frame", leave=False, disable=None)
    shots = zip(_START + sequence.stamps, images, sequence.poses)
    mount = sequence.mount if shoot.wheeled else None
    write_sequence(args.output, shots, sequence.camera, mount, compressed=args.compressed, overwrite=args.overwrite)
    metres = np.linalg.norm(np.diff(sequence.poses[:, :3, 3], axis=0), axis=1).sum()
    print(f"wrote {args.output}: {len(sequence)} frames over {metres:.1f} m")
    return 0
