"""Standing still, whatever passes by, and setting off again. By the real model on a rendered drive."""

import numpy as np
import pytest
from support_odometry import drive, follow, miss, noisy, odometry_for, with_body

from fvo_ros import State
from fvo_ros.geometry import inverse
from fvo_ros.metrics import angles, lengths


def stop_and_go(at, frames):
    """The drive's frame numbers, with a stop."""
    return np.r_[:at, [at] * frames, at + 1 : at + 21]


def test_standing_still_does_not_drift():
    d = drive()
    estimates, final = follow(odometry_for(d), noisy(np.repeat(d.images[:1], 120, 0)), np.arange(120) / 2)
    assert estimates[-1].state == State.STILL and not estimates[-1].twist.any()
    assert lengths(final).max() < 0.001 and np.degrees(angles(final)).max() < 0.05


@pytest.mark.parametrize("driven", [0, 20])
@pytest.mark.parametrize("width", [70, 165])
def test_a_passer_by_does_not_move_a_parked_robot(driven, width):
    d, frames = drive(), stop_and_go(driven, 50)
    images, odometry = d.images[frames], odometry_for(d)
    for i, image in enumerate(images[driven + 3 : driven + 50]):
        columns = np.arange(width) - width + 10 * i
        seen = (columns >= 0) & (columns < 256)
        image[:, columns[seen]] = d.images[60, ::-1, :width][:, seen]
    estimates, final = follow(odometry, noisy(images), np.arange(len(frames)) / 15)
    assert {estimate.state for estimate in estimates[driven + 1 : driven + 50]} == {State.STILL}
    assert (final[driven + 1 : driven + 50] == final[driven + 1]).all()
    assert miss(inverse(final[-21]) @ final[-1], inverse(d.poses[driven]) @ d.poses[driven + 20]) < 0.1
    assert odometry.status().body == 0


def test_someone_who_stood_there_at_the_stop_may_walk_off():
    d, frames = drive(), stop_and_go(20, 30)[:50]
    images = d.images[frames]
    for i, image in enumerate(images[25:]):
        image[:, : 128 - i] = d.images[20, :, i:128]
    estimates, _ = follow(odometry_for(d), noisy(images), np.arange(50) / 15)
    assert {estimate.state for estimate in estimates[21:]} == {State.STILL}


@pytest.mark.parametrize("seconds", [1, 8])
@pytest.mark.parametrize("part", [np.s_[:, :80], np.s_[:70]])
def test_a_load_that_comes_aboard_does_not_keep_the_robot_still(seconds, part):
    d, frames = drive(), stop_and_go(20, 20)
    images = d.images[frames]
    images[23:] = with_body(images[23:], part)
    images[26:] = images[26:] * 0.6
    stamps = np.cumsum(np.where(frames == 20, seconds / 20, 1 / 15))
    estimates, _ = follow(odometry_for(d), noisy(images, 4), stamps)
    assert {estimate.state for estimate in estimates[40:]} == {State.TRACKING}


def test_a_world_that_stays_unmatched_around_an_unmasked_body_is_lost_in_the_end():
    d = drive()
    images = np.random.default_rng(0).integers(0, 256, d.images[:40].shape, np.uint8)
    images[:5] = d.images[0]
    estimates, _ = follow(odometry_for(d), noisy(with_body(images, np.s_[:, :70])), np.arange(40) / 4)
    assert {estimate.state for estimate in estimates[27:]} == {State.LOST}


def test_a_box_that_the_robot_pushes_off_holds_it_still_for_ten_seconds_at_most():
    d = drive()
    images = d.images[np.r_[:20, [20] * 5, 21:60]]
    images[20:, 100:, 30:-30] = d.images[20, 100:, 30:-30]
    stamps = np.cumsum(np.where(np.arange(64) < 25, 1 / 15, 0.4))
    estimates, _ = follow(odometry_for(d), noisy(images), stamps)
    assert {estimate.state for estimate in estimates[52:]} == {State.TRACKING}
