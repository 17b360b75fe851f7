"""fvo run and fvo bench, as users call them."""

import json
import os
import signal
import subprocess
import sys
from html.parser import HTMLParser
from threading import Event

import numpy as np
import pytest
from evo.core import metrics as evo_metrics
from evo.tools import file_interface
from rosbags.highlevel import AnyReader
from support_bench import CAMERA, COUNT, IMAGES, MOUNT, POSES, SHOTS, STAMPS, write_folder, write_robot_bag

from fvo_ros import Settings, VisualOdometry
from fvo_ros.bench.outputs import RUN_FILES
from fvo_ros.bench.replay import replay
from fvo_ros.cli.main import COMMANDS, main
from fvo_ros.geometry import inverse
from fvo_ros.io import compose
from fvo_ros.io.ahead import read_ahead
from fvo_ros.io.bag_writer import CAMERA_FRAME, write_sequence
from fvo_ros.io.messages import to_matrix
from fvo_ros.io.sources import open_recording
from fvo_ros.io.trajectories import Trajectory, write_tum

FVO = [sys.executable, "-m", "fvo_ros.cli"]


def fvo(*words):
    return main([str(word) for word in words])


def poses_in(path):
    return np.array(file_interface.read_tum_trajectory_file(path).poses_se3)


def results_in(folder):
    return json.loads((folder / "results.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("input") / "frames")


@pytest.fixture(scope="module")
def ran(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    assert fvo("run", folder, "-o", out) == 0
    return out


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_loads_nothing_heavy(command):
    words = [sys.executable, "-X", "importtime", *FVO[1:], *command.split(), "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "usage: fvo" in done.stdout
    assert not loaded & {"numpy", "torch", "cv2", "rclpy", "matplotlib", "onnxruntime"}


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("", 2, "required: COMMAND"),
        ("run", 2, "required: INPUT"),
        ("run {} --modle small", 2, "unrecognized arguments: --modle"),
        ("run {} --engine quick", 2, "invalid choice"),
        ("run {} --window-step 9", 1, "window_step lies between 1 and 7"),
        ("run {} --model nowhere.safetensors", 1, "nowhere.safetensors"),
        ("run nowhere", 1, "there is nothing at nowhere"),
        ("run broken.mp4", 1, "cannot be read as a video"),
        ("run {} -o broken.mp4/out", 1, "not a folder that can be written"),
        ("bench {} --max eta=1", 1, "there is no figure 'eta'"),
        ("bench nowhere", 1, "there is nothing at nowhere"),
        ("play {} --publish-as 3d", 1, "not a ROS topic's name"),
    ],
)
def test_a_fault_is_one_line_and_leaves_nothing(folder, tmp_path, words, status, cause):
    (tmp_path / "broken.mp4").write_bytes(b"no video" * 99)
    done = subprocess.run([*FVO, *words.format(folder).split()], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (status, "", 1), done.stderr
    assert cause in done.stderr
    assert os.listdir(tmp_path) == ["broken.mp4"]  # noqa: PTH208


def test_run_writes_what_the_python_interface_gives(ran):
    odometry = VisualOdometry(CAMERA, camera_height=0.5)
    estimates = [odometry.track(image, stamp) for stamp, image in zip(STAMPS, IMAGES)]
    final = [pose.pose for estimate in estimates for pose in estimate.final] + [p.pose for p in odometry.finish()]
    assert {path.name for path in ran.iterdir()} == set(RUN_FILES)
    np.testing.assert_allclose(poses_in(ran / "live.txt"), [estimate.pose for estimate in estimates], atol=1e-4)
    np.testing.assert_allclose(poses_in(ran / "trajectory.txt"), final, atol=1e-4)
    np.testing.assert_array_equal(np.loadtxt(ran / "trajectory.txt")[:, 0], STAMPS)
    assert np.linalg.norm(final[-1][:3, 3]) > 0.01
    assert json.loads((ran / "run.json").read_text())["versions"]["numpy"] == np.__version__


@pytest.mark.parametrize(("name", "storage"), [("a", "mcap"), ("a", "sqlite3"), ("a.bag", "mcap")])
def test_every_container_gives_the_png_folders_trajectory(ran, tmp_path, name, storage):
    write_sequence(tmp_path / name, SHOTS, CAMERA, MOUNT, storage)
    assert fvo("run", tmp_path / name, "-o", tmp_path / "out") == 0
    for file in ("trajectory.txt", "live.txt"):
        assert (tmp_path / "out" / file).read_text() == (ran / file).read_text()


def test_saved_settings_repeat_a_run(folder, ran, tmp_path):
    assert fvo("run", folder, "-o", tmp_path / "a", "--scale", 2, "--fps", 10) == 0
    assert fvo("run", folder, "-o", tmp_path / "b", "--settings", tmp_path / "a" / "settings.yaml") == 0
    first, second, plain = ((path / "live.txt").read_text() for path in (tmp_path / "a", tmp_path / "b", ran))
    assert first == second != plain


def test_results_are_not_overwritten_unasked(folder, tmp_path, capsys):
    for name in ("live.txt", "notes.txt"):
        (tmp_path / name).write_text("mine")
    assert fvo("run", folder, "-o", tmp_path) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "live.txt").read_text() == "mine"
    assert fvo("run", folder, "-o", tmp_path, "--overwrite") == 0
    assert (len(poses_in(tmp_path / "live.txt")), (tmp_path / "notes.txt").read_text()) == (COUNT, "mine")


def test_the_output_bag_holds_the_bases_odometry(tmp_path):
    write_sequence(tmp_path / "a.mcap", SHOTS, CAMERA, MOUNT)
    assert fvo("run", tmp_path / "a.mcap", "-o", tmp_path) == 0
    topics = {}
    with AnyReader([tmp_path / "odometry.mcap"]) as reader:
        for one, _, data in reader.messages():
            topics.setdefault(one.topic, []).append(reader.deserialize(data, one.msgtype))
    wanted = MOUNT @ poses_in(tmp_path / "live.txt") @ inverse(MOUNT)
    for poses in (
        [message.pose.pose for message in topics["/fvo/odom"]],
        [message.transforms[0].transform for message in topics["/tf"]],
        [pose.pose for pose in topics["/fvo/path"][-1].poses],
    ):
        np.testing.assert_allclose([to_matrix(pose) for pose in poses], wanted, atol=1e-6)
    assert topics["/fvo/odom"][0].child_frame_id == "base_link"


def test_a_repeated_stamp_owes_no_pose(tmp_path, capsys):
    bag = write_robot_bag(tmp_path / "a.mcap", stamps=np.r_[STAMPS[:5], STAMPS[4:-1]])
    assert fvo("run", bag, "-o", tmp_path) == 0
    assert len(poses_in(tmp_path / "live.txt")) == len(poses_in(tmp_path / "trajectory.txt")) == COUNT - 1
    assert "stamps do not advance" in capsys.readouterr().err


def test_a_cut_bag_gives_the_poses_before_the_cut(ran, tmp_path, capsys):
    write_sequence(bag := tmp_path / "a.mcap", SHOTS, CAMERA, MOUNT)
    os.truncate(bag, bag.stat().st_size * 6 // 10)
    assert fvo("run", bag, "-o", tmp_path) == 0
    np.testing.assert_allclose(poses_in(tmp_path / "live.txt"), poses_in(ran / "live.txt")[:7], atol=1e-6)
    assert "cut short" in capsys.readouterr().err


def test_a_fault_on_the_way_keeps_the_poses_before_it(tmp_path, capsys):
    shots = [(stamp, image if index < 9 else image[:60], pose) for index, (stamp, image, pose) in enumerate(SHOTS)]
    write_sequence(tmp_path / "a.mcap", shots, CAMERA)
    assert fvo("run", tmp_path / "a.mcap", "-o", tmp_path) == 1
    assert len(poses_in(tmp_path / "trajectory.txt")) == 9
    assert "stopped early: the calibration is for 160x120" in capsys.readouterr().err


def test_ctrl_c_keeps_what_was_computed(tmp_path):
    # A frame that is a pipe tells when the reader has got that far.
    (tmp_path / "rgb.txt").write_text("".join(f"{i / 20} {'pipe' if i == 40 else 'frame0.png'}\n" for i in range(5000)))
    os.mkfifo(write_folder(tmp_path) / "pipe")
    process = subprocess.Popen([*FVO, "run", tmp_path, "-o", tmp_path / "out"], stderr=subprocess.PIPE, text=True)
    with (tmp_path / "pipe").open("wb"):
        process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=120)[1].endswith("fvo run: interrupted\n")
    assert process.returncode == 130
    assert (
        8 <= len(poses_in(tmp_path / "out" / "trajectory.txt")) == len(poses_in(tmp_path / "out" / "live.txt")) < 5000
    )


def test_reading_runs_ahead_but_not_far():
    made, full = [], Event()

    def items():
        for number in range(1, 100):
            made.append(number)
            if number == 5:
                full.set()
            yield number

    ahead = read_ahead(items(), 4)
    assert next(ahead) == 1
    assert full.wait(60)
    ahead.close()
    assert made == [1, 2, 3, 4, 5]


def test_a_named_wheel_topic_gives_the_scale(tmp_path):
    def wheels(_, stamp):
        yield "/camera/camera_info", compose.camera_info(stamp, CAMERA_FRAME, CAMERA)
        yield "/odom", compose.odometry(stamp, "odom", "base_link", np.eye(4), np.array([3.0, 0, 0, 0, 0, 0]))

    bag = write_robot_bag(tmp_path / "a.mcap", wheels)
    assert fvo("run", bag, "-o", tmp_path / "with", "--wheel-topic", "/odom") == 0
    assert json.loads((tmp_path / "with" / "run.json").read_text())["setup"]["scale_source"] == "wheel odometry"
    assert replay(open_recording(bag), Settings()).scale_source == "camera height"


def test_bench_scores_as_evo_does_from_its_files_and_survives_a_bad_input(folder, tmp_path, capsys):
    bare, out = write_robot_bag(tmp_path / "bare.mcap"), tmp_path / "out"
    assert fvo("bench", folder, tmp_path / "missing", bare, folder, "-o", out) == 1
    scored, missing, unscored, again = results_in(out)["results"]
    truth = file_interface.read_tum_trajectory_file(out / "frames" / "reference.txt")
    for poses, name in (("live", "live.txt"), ("final", "trajectory.txt")):
        estimate, metric = file_interface.read_tum_trajectory_file(out / "frames" / name), evo_metrics.APE()
        estimate.align_origin(truth)
        metric.process_data((truth, estimate))
        assert scored["accuracy"][poses]["ate"] == pytest.approx(metric.get_all_statistics()["rmse"], rel=1e-5)
    assert "nothing at" in missing["fault"]
    assert (unscored["accuracy"], unscored["health"]["frames"], again["input"]) == ({}, COUNT, "frames-2")
    (mean,) = results_in(out)["geometric_means"]
    assert mean["accuracy"]["live"]["ate"] == pytest.approx(scored["accuracy"]["live"]["ate"])
    assert mean["health"]["fps"] == pytest.approx(
        np.cbrt(np.prod([r["health"]["fps"] for r in (scored, unscored, again)]))
    )
    printed = capsys.readouterr()
    assert "geometric mean" in printed.out
    assert printed.err.splitlines()[-1].startswith("fvo bench: missing: there is nothing")


def test_the_fitted_scale_gives_the_true_distance(folder, tmp_path):
    assert fvo("bench", folder, "-o", tmp_path / "a") == 0
    fitted = results_in(tmp_path / "a")["results"][0]["fitted_scale"]
    assert fvo("bench", folder, "-o", tmp_path / "b", "--scale", fitted) == 0
    (result,) = results_in(tmp_path / "b")["results"]
    walked = np.linalg.norm(poses_in(tmp_path / "b" / "frames" / "live.txt")[-1, :3, 3])
    assert (walked, result["fitted_scale"]) == pytest.approx(
        (np.linalg.norm((POSES[-1] - POSES[0])[:3, 3]), fitted), rel=0.02
    )


def test_variants_and_other_systems_side_by_side(folder, tmp_path):
    write_tum(tmp_path / "frames.txt", Trajectory(STAMPS, inverse(POSES[0]) @ POSES))
    words = ["--window-step", 1, "--window-step", 2, "--compare", f"perfect={tmp_path}/{{input}}.txt"]
    assert fvo("bench", folder, "-o", tmp_path / "out", *words) == 0
    one, two, other = results_in(tmp_path / "out")["results"]
    assert [one["label"], two["label"], other["label"]] == ["small step 1", "small step 2", "perfect"]
    assert two["settings"]["window_step"] == 2
    assert other["accuracy"]["file"]["ate"] == pytest.approx(0, abs=1e-6)
    assert (tmp_path / "out" / "frames" / "small-step-2" / "live.txt").exists()


@pytest.mark.parametrize(
    ("limits", "status", "said"),
    [
        ("--max ate=100 --max final.ate_sim3=100 --min frames=12", 0, ""),
        ("--max ate=1e-6 --min frames=13", 3, "frames is 12, under 13"),
        ("--max drift=5", 3, "drift was not measured"),
    ],
)
def test_thresholds_set_the_exit_status(folder, tmp_path, capsys, limits, status, said):
    assert fvo("bench", folder, "-o", tmp_path, *limits.split()) == status
    assert said in capsys.readouterr().err


def test_names_stay_text_in_a_report_that_needs_nothing_else(tmp_path):
    name, topic = "_<img src=x onerror=alert(1)> $\\x$ \u8d70", "/<script>alert(1)</script>"

    def truth(index, stamp):
        return [("/ground_truth", compose.odometry(stamp, "map", CAMERA_FRAME, POSES[index]))]

    bag = write_robot_bag(tmp_path / f"{name}.mcap", truth, topic)
    write_tum(tmp_path / name, Trajectory(STAMPS, POSES))
    assert fvo("bench", bag, tmp_path / "<b>", "-o", tmp_path, "--compare", f"<i>$\\x$={tmp_path}/{{input}}") == 1
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed((tmp_path / "report.html").read_text())
    assert {name, topic} <= set(texts)
    assert not {"script", "link", "i"} & {tag for tag, _ in tags}
    assert [attributes["src"][:18] for _, attributes in tags if "src" in attributes] == ["data:image/svg+xml"]
