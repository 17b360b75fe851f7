"""Turns runs and trajectories into the figures of `figures`."""

from dataclasses import dataclass

import numpy as np

from fvo_ros import metrics
from fvo_ros.bench.run import Run
from fvo_ros.errors import InputError
from fvo_ros.geometry import inverse, se3_exp
from fvo_ros.io.trajectories import Trajectory

Figures = dict[str, float]
_LEAST_PATH = 0.05  # metres, under which no scale can be told


@dataclass(frozen=True)
class Matched:
    """An estimate and the truth at the moments where both are known."""

    stamps: np.ndarray
    estimate: np.ndarray
    truth: np.ndarray
    found: np.ndarray  # which of the estimate's poses these are

    @classmethod
    def of(cls, estimate: Trajectory, truth: Trajectory) -> "Matched":
        poses, found = truth.at(estimate.stamps)
        if found.sum() < 2:
            spans = [f"{t.stamps.min():.3f} to {t.stamps.max():.3f} s" if t else "no time" for t in (estimate, truth)]
            raise InputError(f"the poses cover {spans[0]} and the ground truth {spans[1]}: fewer than two meet")
        return cls(estimate.stamps[found], estimate.poses[found], poses[found], found)

    @property
    def second(self) -> int:
        """In frames."""
        return int(np.clip(round(1 / np.median(np.abs(np.diff(self.stamps)))), 1, len(self.stamps) - 1))

    @property
    def steps(self) -> np.ndarray:
        """Which steps from one matched pose to the next span no hole in the truth and no jump back in time."""
        return (np.diff(np.flatnonzero(self.found)) == 1) & (np.diff(self.stamps) > 0)

    def scale_factor(self, lost: np.ndarray) -> float | None:
        """What makes the estimate cover the true distance in one-second strides, leaving out those with a lost pose.

        Unlike the Sim(3) factor it is not shrunk by a drifting heading, and strides keep jitter out of the distance.
        """
        losses, second = np.cumsum(lost)[self.found], self.second
        sound = losses[second:] == losses[:-second]
        covered, true = (metrics.lengths(metrics.motions(p, second))[sound].sum() for p in (self.estimate, self.truth))
        return float(true / covered) if covered > 0 and true > _LEAST_PATH else None

    def axes_differ(self) -> bool:
        """Whether the paths have one shape but the cameras face different ways along it: a sign of the wrong frame."""
        ours, true = (metrics.motions(poses, self.second)[:, :3, 3] for poses in (self.estimate, self.truth))
        spread = metrics.rms(np.linalg.norm(self.truth[:, :3, 3] - self.truth[:, :3, 3].mean(0), axis=1))
        alike = spread > _LEAST_PATH and metrics.ate(self.estimate, self.truth, "sim3") < 0.3 * spread
        return bool(alike and (ours * true).sum() < 0.6 * np.linalg.norm(ours, axis=1) @ np.linalg.norm(true, axis=1))


def accuracy(matched: Matched, up: np.ndarray, twists: np.ndarray | None = None) -> Figures:
    """`up` is the yaw axis in the camera's frame. Rates come from `twists`, one a pose, or else from the poses."""
    estimate, truth, steps = matched.estimate, matched.truth, matched.steps
    figures = {
        "matched": len(truth),
        "path": float(metrics.distances(truth)[-1]),
        "ate": metrics.ate(estimate, truth, "none"),
        "ate_se3": metrics.ate(estimate, truth, "se3"),
        "ate_sim3": metrics.ate(estimate, truth, "sim3"),
    }
    figures["rpe"], figures["rpe_rotation"] = metrics.rpe(estimate, truth, matched.second)
    scale = metrics.align(estimate, truth, "sim3")[1]
    if scale > 0 and figures["path"] > _LEAST_PATH and metrics.distances(estimate)[-1] > 0:
        figures["scale_error"] = 100 * (1 / scale - 1)
    if drift := metrics.kitti_drift(estimate, truth):
        figures["drift"], figures["drift_rotation"] = drift
    if steps.any():
        true = metrics.twists(matched.stamps, truth)[steps]
        ours = (metrics.twists(matched.stamps, estimate) if twists is None else twists[matched.found][1:])[steps]
        speed = np.linalg.norm(ours[:, :3], axis=1) - np.linalg.norm(true[:, :3], axis=1)
        for name, errors in (("speed", speed), ("yaw_rate", np.degrees((ours - true)[:, 3:] @ up))):
            figures |= {f"{name}_error": metrics.rms(errors), f"{name}_bias": float(errors.mean())}
        figures["jump"] = float(
            metrics.lengths(inverse(metrics.motions(truth)) @ metrics.motions(estimate))[steps].max()
        )
    return figures


def health(run: Run) -> Figures:
    """All that needs no ground truth."""
    live, records = run.live, np.asarray(run.records)
    spans = np.diff(live.stamps).clip(0)
    unexplained = inverse(se3_exp(records["twist"][1:] * spans[:, None])) @ metrics.motions(live.poses)
    return {
        "frames": run.frames,
        "dropped": run.frames - len(live),
        "lost": float(spans[run.lost[1:]].sum()),
        "correction": float(metrics.lengths(unexplained).max(initial=0)),
        "fps": len(live) / run.seconds,
        **{f"latency_p{share}": float(np.percentile(records["latency"], share) * 1e3) for share in (50, 95, 99)},
        "memory": run.peak_memory / 1e6,
    }
