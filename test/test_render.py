"""The renderer against geometry that is known in closed form, and against its own images."""

import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

from fvo_ros.camera import Camera
from fvo_ros.cli.main import main
from fvo_ros.errors import SettingsError
from fvo_ros.geometry import BODY_FROM_OPTICAL, inverse, rigid
from fvo_ros.io.sources import open_recording
from fvo_ros.metrics import angles, lengths, motions
from fvo_ros.model.spec import SIZE
from fvo_ros.training.scenes import cpu
from fvo_ros.training.scenes.dice import Dice
from fvo_ros.training.scenes.furniture import UP, distances, skinned
from fvo_ros.training.scenes.records import WALLS
from fvo_ros.training.scenes.textures import texture_bank
from fvo_ros.training.scenes.windows import window
from fvo_ros.training.scenes.world import Job, Lens, Path, Shell, World
from fvo_ros.training.sequence import Sequence

KINDS = ["robot", "car", "desk", "room"]
TEXTURES = 4


def render(job, height, width, cell=1):
    return cpu.render(job, texture_bank(TEXTURES), height, width, cell)


def pixels(height, width, cell=1):
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))) * cell + (cell - 1) / 2


def rigid_flow(camera, at, depth, motion):
    points = np.dstack([at, np.ones_like(depth)]) @ np.linalg.inv(camera.matrix).T * depth[..., None]
    seen = (points @ motion[:3, :3].T + motion[:3, 3]) @ camera.matrix.T
    return seen[..., :2] / seen[..., 2:] - at


def one_solid(is_round, velocity=(0, 0, 0), speed=0.0, **lens):
    """A solid of radius 1 m, 5 m ahead of a camera that may slide to its left. Frames are 0.1 s apart."""
    dice, times = Dice(0), (np.arange(21) - 10) * 0.025
    path = Path(rigid(np.tile(BODY_FROM_OPTICAL[:3, :3], (21, 1, 1)), np.outer(times, (0, speed, 0)) + 2 * UP), 0.025)
    solid = skinned(dice, 1, 1, 0)
    solid["half"], solid["round"], solid["velocity"] = 1, is_round, velocity
    solid["centre"] = (5, 0, 2) - 0.25 * np.array(velocity)
    world = World(path, Shell.around(dice, path, (20, 20), 30, 0), solid)
    return world.job(Lens(Camera(33, 33, 40, 40, 16, 16), **lens), np.array([10]), 4, TEXTURES)


def test_depth_of_a_box_a_ball_and_the_floor():
    box, ball = (1 / render(one_solid(is_round), 33, 33)[1][0, 2] for is_round in (False, True))
    assert box[16, 16] == box[10, 22] == pytest.approx(4)
    slope = 6 / 40  # the ray (slope, 0, 1) t meets the unit ball at (0, 0, 5)
    assert ball[16, 22] == pytest.approx((5 - np.sqrt(25 - 24 * (1 + slope**2))) / (1 + slope**2), rel=1e-5)
    assert box[32, 0] == pytest.approx(2 * 40 / 16)


def test_flow_follows_a_moving_solid():
    flow = render(one_solid(False, velocity=(0, 2, 0)), 33, 33)[1][0, :2]
    assert flow[:, 16, 16] == pytest.approx([40 * 0.2 / 4, 0], abs=1e-4)
    assert flow[:, 0, 0] == pytest.approx([0, 0], abs=1e-4)


def test_a_rolling_shutter_slants_an_upright_edge():
    def left_edge(readout):
        near = render(one_solid(False, speed=20, readout=readout), 33, 33)[1][0, 2] > 0.24
        return near[8].argmax(), near[24].argmax()

    assert np.ptp(left_edge(0)) == 0
    assert np.diff(left_edge(0.05)) == pytest.approx(40 / 4 * 20 * 0.05 * 16 / 33, abs=1)


@pytest.mark.parametrize("kind", KINDS)
def test_poses_depth_flow_and_images_agree(kind):
    sequence = Sequence(kind=kind, seconds=2, fps=10, width=161, height=99, fov=85, noise=0, seed=3)
    before, now = (image.astype(np.float32) for image in sequence.images(len(sequence) - 2))
    flow, depth = sequence.truth(-1)
    at = pixels(*depth.shape)
    assert np.abs(rigid_flow(sequence.camera, at, depth, motions(sequence.poses)[-1]) - flow).max() < 0.01

    def mismatch(shift):
        return np.abs(cv2.remap(before, (at + flow + shift).astype("f4"), None, cv2.INTER_CUBIC) - now)[12:-12, 12:-12]

    for shift in (0.3, 0), (-0.3, 0), (0, 0.3), (0, -0.3):
        assert np.sqrt(mismatch(0)).mean() < np.sqrt(mismatch(shift)).mean()


def test_training_windows_have_true_labels_and_hide_no_solid():
    windows = [window(Dice(seed), TEXTURES) for seed in range(40)]
    at, rigid_cells = pixels(SIZE // 4, SIZE // 4, 4), []
    for job, true_motions, cameras in windows:
        shot = job.shots[-1:].copy()
        shot["readout"], shot["hood"] = 0, 1e9
        images, (maps,) = render(job._replace(shots=shot), SIZE, SIZE, 4)
        assert np.isfinite(images).all() and images.min() > 0
        flow = rigid_flow(Camera(SIZE, SIZE, *cameras[-1, :4]), at, 1 / maps[2], true_motions[-1])
        rigid_cells.append((np.abs(flow - maps[:2].transpose(1, 2, 0)).max(-1) < 0.01).mean())
        assert cameras[-1, 4] == pytest.approx(shot["back"][0] * shot["step"][0])

        unsorted = job.solids.copy()
        unsorted["near"] = 0
        assert np.array_equal(render(Job(shot, unsorted, job.path), SIZE, SIZE, 4)[1][0], maps)
    assert np.median(rigid_cells) == 1 and np.mean(rigid_cells) > 0.95  # the rest lies on things that move


@pytest.mark.parametrize("seed", range(4))
def test_culling_agrees_with_casting_against_every_solid(seed):
    job = window(Dice(seed), TEXTURES).job
    shot = job.shots[-1:].copy()
    shot["readout"], shot["hood"] = 0, 1e9
    (s,), solids, pose = shot, job.solids[WALLS:], job.path[shot["knot"][0]].astype(float)
    rays = np.dstack([(pixels(56, 56, 4) - (s["cx"], s["cy"])) / (s["fx"], s["fy"]), np.ones((56, 56))]) @ pose[:, :3].T
    depth = (np.where(rays > 0, s["high"] - pose[:, 3], s["low"] - pose[:, 3]) / rays).min(-1)
    for solid in solids:
        p = (pose[:, 3] - solid["centre"] - solid["velocity"] * s["time"]) @ solid["axes"] / solid["half"]
        q = rays @ solid["axes"] / solid["half"]
        if solid["round"]:
            a, b = (q * q).sum(-1), q @ p
            gap = b * b - a * (p @ p - 1)
            enter = np.where(gap > 0, (-b - np.sqrt(np.abs(gap))) / a, -1)
        else:
            enter, leave = ((-np.sign(q) - p) / q).max(-1), ((np.sign(q) - p) / q).min(-1)
            enter[enter >= leave] = -1
        depth = np.where(enter > 0, np.minimum(depth, enter), depth)
    assert (np.abs(render(job._replace(shots=shot), SIZE, SIZE, 4)[1][0, 2] * depth - 1) > 1e-3).sum() <= 1


def test_joined_worlds_render_as_they_do_alone():
    jobs = [one_solid(True, speed=3), one_solid(False, velocity=(1, 1, 0), exposure=0.02)]
    (images, maps), alone = render(Job.joined(jobs), 33, 33), [render(job, 33, 33) for job in jobs]
    assert np.array_equal(maps, np.concatenate([each[1] for each in alone]))
    assert np.abs(images - np.concatenate([each[0] for each in alone])).mean() < 0.01  # the rays' times differ


def test_the_same_settings_give_the_same_frames():
    def frames(**changes):
        return np.stack(list(Sequence(seconds=0.2, width=64, height=48, **changes).images())).astype(float)

    assert np.array_equal(frames(), frames())
    assert np.abs(frames() - frames(seed=1)).mean() > 5
    assert (frames(noise=4) - frames(noise=0)).std() == pytest.approx(4, rel=0.05)


def test_blur_softens_a_moving_image():
    def sharpness(blur):
        image = next(Sequence(spin=True, seconds=1, width=96, height=64, noise=0, blur=blur).images(15))
        return np.abs(np.diff(image.astype(float))).mean()

    assert sharpness(True) < 0.9 * sharpness(False)


def test_a_spin_turns_once_about_the_base():
    sequence = Sequence(spin=True, seconds=8, mount_forward=0.5, mount_yaw=90, camera_height=0.3)
    assert lengths(sequence.base_poses).max() < 1e-9
    assert angles(motions(sequence.poses)).sum() == pytest.approx(2 * np.pi)
    assert pytest.approx(np.array([[0, 1, 0], [0.5, 0, 0.3]])) == sequence.poses[0][:3, 2:].T


@pytest.mark.parametrize("seed", range(3))
def test_a_long_drive_rolls_on_the_floor_and_hits_nothing(seed):
    sequence = Sequence(seconds=200, fps=10, speed=1, people=True, turns_in_place=True, mount_forward=0.2, seed=seed)
    steps = motions(sequence.base_poses)
    assert lengths(steps).sum() > 100 and np.abs(sequence.base_poses[:, 2, 3]).max() < 1e-9
    assert np.abs(steps[:, 1, 3]).max() < 0.005  # wheels do not slide
    assert ((lengths(steps) < 1e-6) & (angles(steps) > 0.03)).sum() > 50
    path = sequence.world.path
    assert sequence.world.solids["velocity"].any(1).sum() > 20
    assert (
        distances(sequence.world.solids, path.positions[::40], np.arange(0, len(path.poses), 40) * path.step).min()
        > 0.4
    )


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"kind": "desk", "spin": True}, "spin does not apply"),
        ({"kind": "room", "mount_yaw": 90}, "mount_yaw does not apply"),
        ({"kind": "room", "camera_height": 0.1}, "hit the floor"),
        ({"kind": "car", "seconds": 3000}, "over 10000 m"),
        ({"secnods": 3}, "did you mean seconds"),
    ],
)
def test_impossible_settings_are_refused(changes, words):
    with pytest.raises(SettingsError, match=words):
        Sequence(**changes)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("extreme", [{"seconds": 0.05, "fps": 1}, {"seconds": 0.05, "fps": 240}, {"speed": 1e-6}])
def test_settings_at_their_limits_render(kind, extreme):
    sequence = Sequence(**{"seconds": 0.1} | extreme, kind=kind, width=32, height=32, people=True, rolling_shutter=True)
    assert [image.shape for image in sequence.images()] == [(32, 32)] * len(sequence)
    assert np.isfinite(sequence.poses).all()


def test_the_command_writes_a_bag_with_mount_and_ground_truth(tmp_path, capsys):
    words = ["render", str(tmp_path / "bag"), "--seconds=0.3", "--width=64", "--height=48", "--mount-yaw=30"]
    assert main(words) == 0
    recording, sequence = open_recording(tmp_path / "bag"), Sequence(seconds=0.3, width=64, height=48, mount_yaw=30)
    assert np.array_equal([image for _, image in recording.frames(grey=True)], list(sequence.images()))
    assert recording.camera.matrix == pytest.approx(sequence.camera.matrix)
    assert recording.height == pytest.approx(0.5)
    assert recording.mount.base_from_camera == pytest.approx(sequence.mount)
    assert np.abs(inverse(recording.ground_truth().poses) @ sequence.poses - np.eye(4)).max() < 1e-6
    assert main(words) == 1 and "--overwrite" in capsys.readouterr().err


_ON_GPU = """
import sys, numpy as np
from numba import cuda
from fvo_ros.training.scenes import gpu
given = np.load(sys.argv[1])
lists, bank, images, maps = (cuda.to_device(given[name]) for name in ("lists", "bank", "images", "maps"))
gpu.launch(gpu.Job(given["shots"], given["solids"], given["path"]), lists, bank, images, maps, 4)
np.savez(sys.argv[1], images=images.copy_to_host(), maps=maps.copy_to_host())
"""


@pytest.mark.parametrize("simulated", [True, pytest.param(False, marks=pytest.mark.gpu)])
def test_the_gpu_kernels_match_the_cpu(simulated, tmp_path):
    job = window(Dice(1), TEXTURES).job
    job = job._replace(shots=job.shots[-2:].copy())
    for name in ("fx", "fy", "cx", "cy"):
        job.shots[name] /= 10
    images, maps = render(job, 20, 24, 4)
    lists, file = np.zeros(job.lists_shape(20, 24), np.int16), tmp_path / "job.npz"
    np.savez(file, **job._asdict(), lists=lists, bank=texture_bank(TEXTURES), images=images * 0, maps=maps * 0)
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": str(int(simulated))}
    subprocess.run([sys.executable, "-c", _ON_GPU, file], env=environment, check=True)
    assert np.load(file)["images"] == pytest.approx(images, abs=2e-3)
    assert np.load(file)["maps"] == pytest.approx(maps, abs=2e-3)
