"""The robot's own body in the view, given as a mask or found, by the real model on rendered drives."""

import cv2
import numpy as np
import pytest
from support_odometry import drive, follow, miss, noisy, odometry_for, with_body

from fvo_ros import State
from fvo_ros.errors import InputError

PARTS = {"left": np.s_[:, :70], "right": np.s_[:, -60:], "roof": np.s_[:40], "bumper": np.s_[-20:]}


def outline(part):
    """In the model's input."""
    mask = np.zeros(drive().images.shape[1:], np.uint8)
    mask[part] = 1
    return cv2.resize(mask, (224, 224), interpolation=cv2.INTER_NEAREST) > 0


def mask_file(folder, part):
    mask = np.full(drive().images.shape[1:], 255, np.uint8)
    mask[part] = 0
    cv2.imwrite(str(folder / "mask.png"), mask)
    return folder / "mask.png"


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_a_body_is_found_and_does_not_hold_the_robot_back(part):
    d, odometry, true = drive(), odometry_for(drive()), outline(part)
    estimates, final = follow(odometry, noisy(with_body(d.images, part)), d.stamps)
    assert miss(final[-1], d.poses[-1]) < 0.06
    found = odometry.view().body
    assert found[true].mean() > 0.8 and found[~true].mean() < 0.1
    assert odometry.status().body == found.mean()
    assert not any("on its own" in estimate.reason for estimate in estimates[15:])


def test_a_given_mask_and_a_found_body_add_up(tmp_path):
    d, odometry = drive(), odometry_for(drive(), mask=mask_file(tmp_path, PARTS["left"]))
    images = with_body(with_body(d.images, PARTS["left"]), PARTS["roof"])
    odometry.track(images[0], d.stamps[0] - 1)
    assert odometry.view().body[outline(PARTS["left"])].all() and not odometry.view().body[:, 100:].any()
    assert miss(follow(odometry_for(d, mask=tmp_path / "mask.png"), images, d.stamps)[1][-1], d.poses[-1]) < 0.06
    list(odometry.track_many(zip(images, d.stamps)))
    assert odometry.view().body[outline(PARTS["left"]) | outline(PARTS["roof"])].mean() > 0.9


def test_a_mask_that_leaves_only_slivers_is_refused(tmp_path):
    odometry = odometry_for(drive(), mask=mask_file(tmp_path, np.s_[:, np.arange(256) % 16 < 8]))
    with pytest.raises(InputError, match="too little"):
        odometry.track(drive().images[0], 0)


@pytest.mark.parametrize("changes", [{}, {"speed": 0.1, "seconds": 2}])
def test_no_body_is_found_where_there_is_none(changes):
    d = drive(**changes)
    odometry = odometry_for(d)
    assert [odometry.status().body for _ in odometry.track_many(zip(d.images, d.stamps))] == [0] * len(d.stamps)


def test_a_body_is_remembered_through_a_long_stop_and_forgotten_once_it_is_gone():
    d, odometry, stamps = drive(), odometry_for(drive()), iter(np.arange(1000) / 15)
    images = with_body(d.images, PARTS["left"])
    list(odometry.track_many(zip(images[:30], stamps)))
    share, parked = odometry.status().body, np.repeat(images[29:30], 60, 0)
    for i, image in enumerate(parked):
        image[:, 70 + 3 * i : 150 + 3 * i] = d.images[60, ::-1, :80][:, : 186 - 3 * i]
    assert {estimate.state for estimate in odometry.track_many(zip(noisy(parked), stamps))} == {State.STILL}
    list(odometry.track_many(zip(images[30:33], stamps)))
    assert share > 0.25 and odometry.status().body == pytest.approx(share, abs=0.03)
    list(odometry.track_many(zip(d.images[33:], stamps)))
    assert odometry.status().body == 0
