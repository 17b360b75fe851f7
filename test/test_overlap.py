"""Replay matches the next frame on a second thread, and must give just what `track` gives."""

import itertools
import threading

import numpy as np
import pytest
from support_odometry import drive, odometry_for, with_body

from fvo_ros import State, VisualOdometry
from fvo_ros.errors import InputError
from fvo_ros.odometry import pair_tracker
from fvo_ros.odometry.ring import Ring

OVERLAPPED = {"engine": "onnxruntime", "threads": 2, "replay": True}


def assert_same(replayed, tracked):
    for ours, theirs in zip(replayed, tracked, strict=True):
        assert (ours.state, ours.dropped, len(ours.final)) == (theirs.state, theirs.dropped, len(theirs.final))
        np.testing.assert_array_equal(ours.pose, theirs.pose)
        np.testing.assert_array_equal(ours.twist_covariance, theirs.twist_covariance)


@pytest.mark.parametrize("calibrated", [True, False])
def test_the_poses_are_the_same_whatever_befalls_the_frames(calibrated):
    d = drive()
    images, stamps = d.images.copy(), d.stamps.copy()
    images[15], images[25], images[35] = 0, images[24], np.random.default_rng(0).integers(0, 256, images[0].shape)
    stamps[45] = stamps[44]
    stamps[60:] += 3
    replaying, live = (VisualOdometry(d.camera if calibrated else None, **OVERLAPPED) for _ in range(2))
    assert_same(replaying.track_many(zip(images, stamps)), map(live.track, images, stamps))


def test_they_are_the_same_while_a_body_is_being_found():
    d, replaying, live = drive(), *(odometry_for(drive(), **OVERLAPPED) for _ in range(2))
    images = with_body(d.images[:30], np.s_[:, :70])
    assert_same(replaying.track_many(zip(images, d.stamps)), map(live.track, images, d.stamps))
    assert replaying.status().body > 0.2


def test_they_are_the_same_when_geometry_fails_on_a_frame_that_is_no_key(monkeypatch):
    d, correct = drive(speed=0.1, seconds=2), pair_tracker.correct

    def failing(*arguments, rough):
        if rough and next(calls) % 5 == 4:
            raise np.linalg.LinAlgError
        return correct(*arguments, rough)

    monkeypatch.setattr(pair_tracker, "correct", failing)
    calls = itertools.count()
    replayed = list(odometry_for(d, **OVERLAPPED).track_many(zip(d.images, d.stamps)))
    calls = itertools.count()
    assert_same(replayed, map(odometry_for(d, **OVERLAPPED).track, d.images, d.stamps))
    assert {State.LOST, State.TRACKING} <= {estimate.state for estimate in replayed}


@pytest.mark.parametrize("threads", [1, 2])
def test_each_frame_is_matched_once_and_one_thread_means_one(threads, monkeypatch):
    d, encode, early = drive(), Ring.encode, []

    def watched(*arguments):
        early.append(threading.current_thread() is not threading.main_thread())
        return encode(*arguments)

    monkeypatch.setattr(Ring, "encode", watched)
    list(odometry_for(d, **OVERLAPPED | {"threads": threads}).track_many(zip(d.images[:30], d.stamps)))
    assert early == [False] * 2 + [threads > 1] * 28


def test_a_bad_image_costs_no_earlier_frame_its_pose():
    d, stamps = drive(), []
    with pytest.raises(InputError):
        for estimate in odometry_for(d, **OVERLAPPED).track_many(zip([*d.images[:5], None], d.stamps)):
            stamps.append(estimate.stamp)
    assert stamps == list(d.stamps[:5])
