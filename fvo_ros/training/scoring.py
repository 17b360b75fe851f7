"""Scores a model file on the held-out parts of recordings, through the odometry that users run."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile, islice
from typing import NamedTuple

import numpy as np

from fvo_ros.metrics import ate, distances, rms
from fvo_ros.odometry.visual_odometry import VisualOdometry
from fvo_ros.settings import Settings
from fvo_ros.training.footage import Source, unbuilt

_RECORDINGS, _FRAMES = 16, 1000  # at most so many are scored, so that a large data set's score stays quick
_CLEAR_GAIN = 0.9  # one short stretch's error varies by about this much between models that are equally good


class Score(NamedTuple):
    """Trajectory errors in metres, as the root mean square over the recordings."""

    unaligned: float
    aligned: float
    path: float  # metres, in all

    def beats(self, other: "Score") -> bool:
        return self.unaligned < _CLEAR_GAIN * other.unaligned


def _one(odometry: VisualOdometry, source: Source) -> Score:
    recording, matches = source.recording, odometry.spec.matches
    source.set_up(odometry)
    frames = dropwhile(lambda frame: frame.stamp < source.split, recording.frames(matches, odometry.settings.bit_depth))
    estimates = odometry.track_many((image, stamp) for stamp, image in islice(frames, _FRAMES))
    stamps, poses = zip(*[pose for estimate in estimates for pose in estimate.final], *odometry.finish())
    truth, found = source.truth.at(stamps)
    estimate, truth = np.array(poses)[found], truth[found]
    return Score(ate(estimate, truth), ate(estimate, truth, "sim3"), distances(truth)[-1])


def score(model: str, sources: Sequence[Source], settings: Settings) -> Score:
    odometry = unbuilt(replace(settings, model=model))
    every = -(-len(sources) // _RECORDINGS)
    unaligned, aligned, path = np.transpose([_one(odometry, source) for source in sources[::every]])
    return Score(rms(unaligned), rms(aligned), float(path.sum()))
