"""The figures that a benchmark reports, declared once for the table, the report and thresholds."""

from typing import NamedTuple


class Figure(NamedTuple):
    key: str
    label: str
    unit: str
    about: str
    averaged: bool = True  # a geometric mean suits it: it is positive, and compares by ratio


POSITION = (
    Figure("ate", "ATE", "m", "RMS position error with only the first poses matched: what a robot gets"),
    Figure("ate_se3", "SE(3)", "m", "the same after the best rotation and shift"),
    Figure("ate_sim3", "Sim(3)", "m", "the same after the best rotation, shift and scale"),
    Figure("scale_error", "scale", "%", "how much too large the trajectory is, by the Sim(3) fit", False),
    Figure("drift", "drift", "%", "KITTI's translation error, over stretches of 100 to 800 m"),
    Figure("drift_rotation", "drift", "deg/100m", "KITTI's rotation error, over the same stretches"),
    Figure("path", "path", "m", "the true path's length", False),
)
MOTION = (
    Figure("rpe", "RPE", "m", "RMS error of the translation over one second"),
    Figure("rpe_rotation", "RPE", "deg", "RMS error of the rotation over one second"),
    Figure("speed_error", "speed", "m/s", "RMS error of the camera's speed"),
    Figure("speed_bias", "bias", "m/s", "mean error of the camera's speed", False),
    Figure("yaw_rate_error", "yaw rate", "deg/s", "RMS error of the yaw rate"),
    Figure("yaw_rate_bias", "bias", "deg/s", "mean error of the yaw rate", False),
    Figure("jump", "jump", "m", "the largest error of one step from a pose to the next"),
)
HEALTH = (
    Figure("frames", "frames", "", "frames in the recording", False),
    Figure("dropped", "dropped", "", "frames that gave no pose", False),
    Figure("lost", "lost", "s", "time in the lost state", False),
    Figure("correction", "correction", "m", "the largest step of the live pose that its twist does not account for"),
    Figure("fps", "rate", "fps", "poses a second of wall time, reading included"),
    Figure("latency_p50", "latency", "p50 ms", "median time from an image to its pose"),
    Figure("latency_p95", "latency", "p95 ms", "95th percentile of that time"),
    Figure("latency_p99", "latency", "p99 ms", "99th percentile of that time"),
    Figure("memory", "memory", "MB", "peak resident memory of the process that ran the odometry"),
)
