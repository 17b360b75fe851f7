"""The ring, batching and window_step, with a tiny model whose slots are frames."""

from contextlib import nullcontext
from itertools import islice

import numpy as np
import pytest
import support_models
from support_odometry import drive, follow, noisy

from fvo_ros import State, VisualOdometry
from fvo_ros.errors import InputError, SettingsError
from fvo_ros.odometry import visual_odometry


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return {
        "model": support_models.write_paper(tmp_path_factory.mktemp("paper") / "p.safetensors").path,
        "engine": "torch",
    }


@pytest.mark.parametrize("window_step", [1, 3])
def test_batched_replay_gives_the_poses_of_single_frames(settings, window_step, monkeypatch):
    d = drive()
    images, stamps = d.images[:45].copy(), d.stamps[:45] + np.repeat([0, 5], [30, 15])
    images[12], stamps[20] = 0, stamps[19]
    single, final = follow(VisualOdometry(window_step=window_step, **settings), images, stamps)
    monkeypatch.setattr(visual_odometry, "replay_batch", lambda *_: 4)  # as on a GPU
    odometry = VisualOdometry(replay=True, window_step=window_step, **settings)
    batched = list(odometry.track_many(zip(images, stamps)))
    assert [e.state for e in batched] == [e.state for e in single]
    assert np.allclose([e.pose for e in batched], [e.pose for e in single], atol=1e-4)
    assert np.allclose(
        [pose for e in batched for _, pose in e.final] + [p for _, p in odometry.finish()], final, atol=1e-4
    )


@pytest.mark.parametrize("leaves", ["early", "at a bad frame", "never, with wheels"])
def test_a_batch_that_is_under_way_is_not_lost(settings, leaves, monkeypatch):
    d = drive()
    frames = list(zip(d.images[:20], d.stamps))
    single = follow(VisualOdometry(**settings), d.images[:20], d.stamps)[0]
    monkeypatch.setattr(visual_odometry, "replay_batch", lambda *_: 4)
    odometry, got = VisualOdometry(replay=True, **settings), []

    def fed():
        for number, frame in enumerate(frames[:12]):
            if leaves == "never, with wheels":
                odometry.add_wheel_speed(-100 + number, 0)
            yield frame
        if leaves == "at a bad frame":
            yield np.zeros(3), 1.0

    with pytest.raises(InputError) if leaves == "at a bad frame" else nullcontext():
        got.extend(islice(odometry.track_many(fed()), 5 if leaves == "early" else None))
    assert np.allclose([e.pose for e in got], [e.pose for e in single[: 5 if leaves == "early" else 12]], atol=1e-4)
    assert np.allclose([odometry.track(*frame).pose for frame in frames[12:]], [e.pose for e in single[12:]], atol=1e-4)


def test_between_windows_the_twist_is_kept_and_its_covariance_grows(settings):
    d = drive()
    window, next_one, last = follow(VisualOdometry(window_step=3, **settings), d.images[:10], d.stamps)[0][7:]
    assert np.allclose(window.twist, last.twist) and not np.allclose(window.pose, last.pose)
    assert np.trace(window.twist_covariance) < np.trace(next_one.twist_covariance) < np.trace(last.twist_covariance)


def test_a_still_camera_stays_put_whatever_the_model_would_say(settings):
    d = drive()
    estimates, final = follow(VisualOdometry(**settings), noisy(np.repeat(d.images[:1], 20, 0)), d.stamps)
    assert estimates[-1].state == State.STILL and np.allclose(final, np.eye(4))


def test_a_camera_height_is_refused(settings):
    with pytest.raises(SettingsError, match="paper model cannot use camera_height"):
        VisualOdometry(camera_height=1, **settings)
