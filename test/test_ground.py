"""The way down and the camera's height: from exact motions and depths, and by the real model on unusual mounts."""

import numpy as np
import pytest
from support_odometry import drive, follow, miss, odometry_for

from fvo_ros import Camera
from fvo_ros.geometry import inverse, rigid, so3_exp
from fvo_ros.metrics import angles, motions
from fvo_ros.odometry.ground import Ground, find_ground
from fvo_ros.odometry.scene import Scene
from fvo_ros.odometry.sighting import Reading
from fvo_ros.odometry.vertical import Vertical

CAMERA = Camera(224, 224, 160, 213, 111.5, 111.5)
RAYS, EVERYWHERE = Scene.unknown(0.01).rays(CAMERA), np.ones(784, bool)
LEVEL = np.eye(3)[[1, 0, 2]], np.full(2, 1e-5)


def scene_of(inverse_depths):
    maps, known = np.zeros((28, 28, 16), np.float32), Scene.unknown(0.01)
    maps[..., 0], maps[..., 2] = inverse_depths.reshape(28, 28), (0.02 * inverse_depths.reshape(28, 28)) ** 2
    return Scene(known.values, known.modes, maps)


def room(height, down=(0, 1, 0), wall=3.0):
    return np.maximum(down @ RAYS / height, 1 / wall)


def driven(watch, mount, turn, keys=20):
    """A level vehicle's motions, as a camera that is turned by `mount` sees them."""
    mount, motion = rigid(mount, (0, 0, 0.1)), rigid(so3_exp(np.array([0, turn, 0])), (0.05 * turn, 0, 0.1))
    for _ in range(keys):
        watch(inverse(mount) @ motion @ mount)


@pytest.mark.parametrize("seed", range(20))
def test_any_upright_mount_gives_its_way_down_and_its_height(seed):
    random, vertical = np.random.default_rng(seed), Vertical()
    yaw, pitch, height = random.uniform((-np.pi, -np.pi / 2, 0.1), (np.pi, 0.1, 0.6))
    mount = so3_exp(np.array([0, yaw, 0])) @ so3_exp(np.array([pitch, 0, 0]))
    driven(vertical.watch, mount, random.choice([-0.04, 0.04]))
    assert vertical.axes()[0][0] == pytest.approx(mount[1], abs=0.002)
    scene = scene_of(room(height, mount[1]) * random.normal(1, 0.01, 784))
    log, sigma = find_ground(scene, EVERYWHERE, CAMERA, *vertical.axes())
    assert np.exp(log) == pytest.approx(height, rel=0.01) and sigma < 0.05


def test_a_sideways_camera_waits_for_a_turn_and_one_that_looks_ahead_does_not():
    ahead, aside = Vertical(), Vertical()
    driven(ahead.watch, np.eye(3), 0)
    driven(aside.watch, so3_exp(np.array([0, np.pi / 2, 0])), 0)
    assert ahead.axes()[0][0] == pytest.approx([0, 1, 0]) and aside.axes() is None


@pytest.mark.parametrize("pitch", [-1.0, -0.5])
def test_a_floor_that_fills_the_view_stands_in_for_that_turn_and_a_wall_does_not(pitch):
    aside, mount = Vertical(), so3_exp(np.array([0, np.pi / 2, 0])) @ so3_exp(np.array([pitch, 0, 0]))
    driven(aside.watch, mount, 0)
    floor = scene_of(room(0.4, mount[1], wall=100)).normal(CAMERA)
    assert aside.axes(floor)[0][0] == pytest.approx(mount[1], abs=0.002)
    assert aside.axes(mount[0]) is None and scene_of(room(0.4)).normal(CAMERA) is None


@pytest.mark.parametrize("lean", [(0.02, 0), (0, 0.02), (-0.02, -0.01)])
def test_the_plane_mends_a_way_down_that_is_unsure(lean):
    scene = scene_of(room(0.3, (lean[0], 1, lean[1])))
    log, _ = find_ground(scene, EVERYWHERE, CAMERA, LEVEL[0], np.full(2, 0.05**2))
    assert np.exp(log) == pytest.approx(0.3, rel=0.02)


def test_a_wall_is_no_ground_and_a_table_loses_to_the_floor_beside_it():
    assert find_ground(scene_of(np.ones(784)), EVERYWHERE, CAMERA, *LEVEL) is None
    assert find_ground(Scene.unknown(0.01), EVERYWHERE, CAMERA, *LEVEL) is None
    table = scene_of(np.where(RAYS[0] < 0.1, room(0.2), room(0.5)))
    assert np.exp(find_ground(table, EVERYWHERE, CAMERA, *LEVEL)[0]) == pytest.approx(0.5, rel=0.01)


def test_a_table_that_fills_the_view_is_not_taken_for_the_floor_that_was_there():
    ground, unsure = Ground(), Reading(0.3, 0.2)
    driven(lambda motion: ground.watch(motion, 0), np.eye(3), 0)
    reading = ground.improved(unsure, scene_of(room(0.5)), EVERYWHERE, CAMERA, 1.0)
    assert reading.log_metres == pytest.approx(np.log(2), abs=0.01) and reading.error < 0.05
    assert ground.improved(unsure, scene_of(room(0.25)), EVERYWHERE, CAMERA, 1.0) is None


def test_a_fairly_sure_decoder_is_checked_against_the_floor_only_if_the_camera_does_not_look_ahead():
    ahead, back, too_long = Ground(), Ground(), Reading(np.log(1.05), 0.025)
    driven(lambda motion: ahead.watch(motion, 0), np.eye(3), 0)
    driven(lambda motion: back.watch(motion, 0), so3_exp(np.array([0, np.pi, 0])), 0)
    seen = scene_of(room(0.5)), EVERYWHERE, CAMERA, 0.5
    assert ahead.improved(too_long, *seen) is None
    assert back.improved(too_long, *seen).log_metres == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("pitch", [15, -60, -75])
def test_a_tilted_camera_keeps_its_calibration_and_its_scale(pitch):
    d = drive(mount_pitch=pitch)
    odometry = odometry_for(d)
    estimates, final = follow(odometry, d.images, d.stamps)
    assert odometry.status().focal_source == "calibration" and not any(e.reason for e in estimates[15:])
    assert miss(inverse(final[15]) @ final[-1], inverse(d.poses[15]) @ d.poses[-1]) < 0.06


@pytest.mark.parametrize("yaw", [90, 180])
def test_a_camera_that_sees_only_floor_may_look_aside_or_back(yaw):
    d = drive(mount_yaw=yaw, mount_pitch=-50, seconds=3)
    estimates, final = follow(odometry_for(d), d.images, d.stamps)
    slips = inverse(motions(np.array([e.pose for e in estimates]))) @ motions(d.poses)
    assert np.degrees(angles(slips)).max() < 0.8 and not any(e.reason for e in estimates[15:])
    assert miss(final[-1], d.poses[-1]) < 0.04


def test_a_camera_that_looks_straight_down_keeps_its_calibration_and_is_warned():
    d = drive(mount_pitch=-90)
    odometry = odometry_for(d)
    estimates, final = follow(odometry, d.images, d.stamps)
    assert odometry.status().focal_source == "calibration" and all("straight down" in e.reason for e in estimates[15:])
    assert miss(final[-1], d.poses[-1]) < 0.25
