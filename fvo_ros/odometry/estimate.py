"""What the odometry returns."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import numpy as np


class State(str, Enum):
    STARTING = "starting"
    TRACKING = "tracking"
    STILL = "still"
    LOST = "lost"


class StampedPose(NamedTuple):
    stamp: float
    pose: np.ndarray


@dataclass(frozen=True)
class Estimate:
    """The camera's optical frame at one stamp. Six-vectors and 6 x 6 matrices put translation first."""

    stamp: float
    pose: np.ndarray  # 4 x 4, in the first frame's optical frame, metres
    twist: np.ndarray  # m/s and rad/s, in the camera's present frame
    pose_covariance: np.ndarray  # of e in true pose = pose @ exp(e), so in the camera's present frame too
    twist_covariance: np.ndarray
    state: State
    reason: str = ""  # why it is lost, or why the frame was dropped
    dropped: bool = False  # the stamp did not advance: all else repeats the last estimate, and no pose is owed
    final: list[StampedPose] = field(default_factory=list)  # earlier frames' poses that will not change again


@dataclass(frozen=True)
class Status:
    """What changes slowly, for diagnostics and reports."""

    engine: str  # which runs, on what, and why
    scale_source: str  # "camera height", "wheel odometry", "scale setting" or "model's guess"
    focal_length: float | None  # pixels along the input image's x; None for a model that needs none
    focal_source: str  # "calibration", "estimating", "estimated" or "not needed"
    warnings: tuple[str, ...]  # set-up faults that hold now, each with its remedy
    dropped: int  # frames whose stamp did not advance
    restarts: int  # gaps and jumps back in time
    body: float = 0.0  # share of a matching model's view that is masked as the robot's own body, given or found


@dataclass(frozen=True)
class View:
    """What the model saw in the last frame."""

    image: np.ndarray  # RGB, with the flow and its confidence drawn on it
    points: np.ndarray  # (N, 3) float32, metres in the camera's optical frame; may be empty
    body: np.ndarray | None = None  # (224, 224) bool: the part of a matching model's input that is masked, if any
