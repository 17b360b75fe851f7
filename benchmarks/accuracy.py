"""Accuracy beyond what `fvo bench` reports: lost frames, no calibration, covariances, and rendered drives.

python benchmarks/accuracy.py dropped|uncalibrated|covariance RECORDING...
python benchmarks/accuracy.py rendered [NAME...]
"""

import argparse
from collections import defaultdict
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.stats import chi2

from fvo_ros import State, VisualOdometry
from fvo_ros.geometry import adjoint, inverse, se3_log
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.sources import open_recording
from fvo_ros.metrics import align, ate, distances, position_errors
from fvo_ros.odometry.mount import Mount

ROBOT = {"kind": "robot", "seconds": 12, "fps": 30, "seed": 20}
LONG = {**ROBOT, "seconds": 165, "fps": 15, "speed": 1, "people": True, "plain_walls": True, "turns_in_place": True}
RENDERED = {
    "100m": LONG,
    "100m-crowded": {**LONG, "seconds": 162, "mount_forward": 0.2, "seed": 17},
    "slow": {**ROBOT, "speed": 0.1},
    "fast": {**ROBOT, "speed": 2},
    "low": {**ROBOT, "camera_height": 0.1, "speed": 0.3},
    "tall": {**ROBOT, "camera_height": 1.5},
    "narrow": {**ROBOT, "fov": 45},
    "wide": {**ROBOT, "fov": 110},
    "5hz": {**ROBOT, "fps": 5},
    "60hz": {**ROBOT, "fps": 60, "seconds": 6},
    "backwards": {**ROBOT, "mount_yaw": 180},
    "sideways": {**ROBOT, "mount_yaw": 90},
    "up-15": {**ROBOT, "mount_pitch": 15},
    "down-30": {**ROBOT, "mount_pitch": -30},
    "down-60": {**ROBOT, "mount_pitch": -60},
    "down-90": {**ROBOT, "mount_pitch": -90},
    "backwards-down-50": {**ROBOT, "mount_yaw": 180, "mount_pitch": -50},
    "sideways-down-50": {**ROBOT, "mount_yaw": 90, "mount_pitch": -50},
    "rolled-15": {**ROBOT, "mount_roll": 15},
    "rolled-40": {**ROBOT, "mount_roll": 40},
    "highway": {"kind": "car", "seconds": 20, "fps": 10, "speed": 25, "seed": 20},
}


def track(frames, camera, height, rotation=0):
    odometry = VisualOdometry(camera, camera_height=height, image_rotation=rotation)
    estimates = list(odometry.track_many(frames))
    final = [pose for estimate in estimates for _, pose in estimate.final] + [pose for _, pose in odometry.finish()]
    return estimates, np.array(final), odometry.status()


def replay(path, calibrated=True, start=0, dropped=0.0, draw=0):
    recording = open_recording(Path(path), ReadOptions())
    random, frames = np.random.default_rng(start + draw), islice(recording.frames(grey=True), start, None)
    frames = ((image, stamp) for stamp, image in frames if random.random() >= dropped)
    estimates, final, status = track(frames, recording.camera if calibrated else None, recording.height)
    truth, found = recording.ground_truth().at(np.array([estimate.stamp for estimate in estimates]))
    assert found.all(), "every frame needs ground truth"
    return recording, estimates, final, truth, status


def errors(poses, truth):
    return ate(poses, truth, "none"), ate(poses, truth, "sim3")


def dropped(paths):
    """Unaligned / aligned error with every frame, and with 30% dropped at random.

    One run's error depends much on its first second, so both are run from six first frames, with three draws for each.
    """
    for path in paths:
        runs = []
        for start in range(0, 120, 20):
            thinned = [errors(*replay(path, start=start, dropped=0.3, draw=draw)[2:4]) for draw in range(3)]
            runs.append([errors(*replay(path, start=start)[2:4]), np.mean(thinned, 0)])
            print(Path(path).name, f"from {start}", *("{:.3f} / {:.3f} m".format(*x) for x in runs[-1]), sep=" | ")
        whole, thinned = np.mean(runs, 0)
        means = ("{:.3f} / {:.3f} m".format(*x) for x in (whole, thinned))
        print("mean", *means, "{:+.0%} / {:+.0%}".format(*(thinned / whole - 1)), sep=" | ", flush=True)


def uncalibrated(paths):
    for path in paths:
        recording, _, final, truth, status = replay(path, calibrated=False)
        focal = f"focal length {status.focal_length / recording.camera.fx - 1:+.1%}, {status.focal_source}"
        print(recording.name, focal, "{:.3f} / {:.3f} m".format(*errors(final, truth)), sep=" | ", flush=True)


def second_errors(estimates, truth):
    """Squared Mahalanobis errors of the live motion over each second, by the sum of its twists' covariances."""
    stamps, poses = np.array([e.stamp for e in estimates]), np.array([e.pose for e in estimates])
    steps = np.array([e.twist_covariance for e in estimates]) * np.diff(stamps, prepend=stamps[0])[:, None, None] ** 2
    for start, end in enumerate(np.searchsorted(stamps, stamps + 1)):
        if end < len(stamps):
            carry = adjoint(inverse(poses[end]) @ poses[start + 1 : end + 1])
            covariance = (carry @ steps[start + 1 : end + 1] @ carry.transpose(0, 2, 1)).sum(0)
            error = se3_log(inverse(poses[end]) @ poses[start] @ inverse(truth[start]) @ truth[end])
            yield error @ np.linalg.solve(covariance, error)


def covariance(paths):
    """The share inside the 95% bound: as published, and with a factor fitted on the other data sets alone.

    The factor is the least with which the bound holds on each of them. For comparison, another pools their frames.
    """
    sets, bound = defaultdict(list), chi2.ppf(0.95, 6)
    for path in paths:
        recording, estimates, _, truth, _ = replay(path)
        sets[recording.name.split("_")[0]] += second_errors(estimates, truth)
        alarms = sum(bool(estimate.reason) for estimate in estimates)
        print(f"{recording.name}: {alarms} of {len(estimates)} frames lost or doubted", flush=True)
    inside = {}
    for name, squares in sets.items():
        others = [xs for other, xs in sets.items() if other != name] or [squares]
        limits = bound, max(np.quantile(xs, 0.95) for xs in others), np.quantile(np.concatenate(others), 0.95)
        inside[name] = np.less.outer(squares, limits)
        print(f"{name} alone needs a factor of {np.quantile(squares, 0.95) / bound:.2f}")
    for name, rows in (inside | {"all": np.concatenate(list(inside.values()))}).items():
        print("{} | published {:.1%} | left out {:.1%} | left out, pooled {:.1%}".format(name, *rows.mean(0)))


def rendered(names):
    """The live pose's last and largest error as shares of the distance, with the height given."""
    from fvo_ros.training.sequence import Sequence

    for name in names or RENDERED:
        sequence = Sequence(**RENDERED[name])
        frames, rotation = zip(sequence.images(), sequence.stamps), Mount(sequence.mount).rotation
        estimates, _, _ = track(frames, sequence.camera, sequence.camera_height, rotation)
        live, length = np.array([estimate.pose for estimate in estimates]), distances(sequence.poses)[-1]
        off, lost = (
            position_errors(live, sequence.poses, "none") / length,
            sum(e.state == State.LOST for e in estimates),
        )
        scale = 1 / align(live, sequence.poses, "sim3")[1]
        print(
            f"{name} | {length:.1f} m | end {off[-1]:.1%} | worst {off.max():.1%} | scale {scale:.2f} | {lost} lost",
            flush=True,
        )


if __name__ == "__main__":
    trials = {trial.__name__: trial for trial in (dropped, uncalibrated, covariance, rendered)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("inputs", nargs="*")
    args = parser.parse_args()
    trials[args.trial](args.inputs)
