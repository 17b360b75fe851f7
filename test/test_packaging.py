"""Every way to install the package gives commands that run outside the checkout, with the bundled model."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support_node import drive

from fvo_ros.io.bag_writer import write_sequence

ROOT = Path(__file__).parents[1]
PIP = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation")


def run(*command, check=True, **options):
    done = subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=600, **options)
    assert not (check and done.returncode), done.stdout
    return done


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    clip, path = drive(), tmp_path_factory.mktemp("bag") / "drive"
    write_sequence(path, zip(clip.stamps[:15], clip.images, clip.truth @ clip.mount), clip.camera, clip.mount)
    return path


def install(how, folder):
    """Returns the prefix, and a function that runs a command there. The libraries are borrowed; fvo_ros is not."""
    source, prefix = folder / "src" / "fvo_ros", folder / "env"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "out", "build", "*.egg-info"))
    venv.create(prefix, symlinks=True)
    python, own = prefix / "bin" / "python", sysconfig.get_path("purelib", "posix_prefix", {"base": prefix})
    Path(own, "borrowed.pth").write_text("\n".join(p for p in sys.path if p.endswith("-packages")))
    pip, setup = (python, "-m", "pip", "install", "--ignore-installed", *PIP), "true"
    if how == "wheel":
        run(python, "-m", "pip", "wheel", *PIP, "--wheel-dir", folder, source)
        run(*pip, *folder.glob("*.whl"))
    elif how == "git":
        commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm all"
        run("sh", "-c", commit, cwd=source)
        run(*pip, f"git+{source.as_uri()}")
    elif how == "editable":
        run(*pip, "--use-pep517", "--editable", source)
    else:
        run(python, "-m", "colcon", "build", "--base-paths", "src", *how.split()[1:], cwd=folder)
        prefix, setup = folder / "install" / "fvo_ros", f". {folder}/install/local_setup.sh"
    if how in ("wheel", "git", "colcon"):
        for leftover in source, folder / "build":
            shutil.rmtree(leftover, ignore_errors=True)
    environment = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}

    def there(*command, **options):
        return run("sh", "-c", f'{setup} && exec "$@"', "-", *command, cwd=folder, env=environment, **options)

    assert there(python, "-c", "import fvo_ros; print(fvo_ros.__file__)").stdout.startswith(str(folder))
    return prefix, there


@pytest.mark.parametrize("how", ["wheel", "git", "editable", "colcon", "colcon --symlink-install"])
def test_an_installed_copy_runs(how, bag, tmp_path):
    prefix, there = install(how, tmp_path)
    commands = prefix / ("bin" if how == "editable" else "lib/fvo_ros")
    there(commands / "fvo", "run", bag, "-o", "result")
    path = np.loadtxt(tmp_path / "result" / "trajectory.txt")
    assert len(path) == 15 and path[-1, 3] == pytest.approx(drive().truth[14, 0, 3], rel=0.25)

    # This fails before the node reaches any network.
    node = there(commands / "fvo_node", "--ros-args", "--no-such-flag", check=False)
    words = "no-such-flag" if find_spec("rclpy") else f"{tmp_path}/env/bin/python cannot import rclpy"
    assert node.returncode == 1 and words in node.stdout.splitlines()[-1] and "Traceback" not in node.stdout
    if how != "editable":
        shared = (
            "ament_index/resource_index/packages/fvo_ros",
            "fvo_ros/launch/fvo.launch.py",
            "fvo_ros/config/fvo.rviz",
        )
        assert all((prefix / "share" / name).is_file() for name in shared)


def test_setup_leaves_the_libraries_that_are_there_alone():
    def needed(extras):
        return run(sys.executable, ROOT / "scripts" / "requirements.py", extras).stdout.splitlines()

    assert "safetensors" in needed("") and "numba" not in needed("") and "numba" in needed("render,test")
    assert not [line for line in needed("train,test") if line.startswith(("torch", "opencv")) or "extra" in line]


@pytest.mark.ros
@pytest.mark.skipif(not shutil.which("ros2"), reason="needs ros2 launch, which only a full ROS 2 installation has")
def test_ros2_launch_plays_a_bag_and_refuses_mistakes(bag, tmp_path):
    _, there = install("colcon", tmp_path)
    launch = "ros2", "launch", "fvo_ros", "fvo.launch.py"
    (tmp_path / "mine.yaml").write_text("/**/fvo:\n  ros__parameters:\n    window_step: 99\n")
    output = there(
        *launch, f"bag:={bag}", "params_file:=mine.yaml", "window_step:=1", "initial_pose:=[1, 0, 0, 0, 0, 0.5]"
    )
    assert "ready for images on /replay/image" in output.stdout and "Traceback" not in output.stdout
    for argument, words in (
        ("camera_hieght:=1", "unknown argument camera_hieght"),
        ("params_file:=absent.yaml", "no params_file at absent.yaml"),
        ("params_file:=mine.yaml", "window_step lies between"),
        ("bag:=absent", "there is nothing at absent"),
    ):
        output = there(*launch, argument, check=False)
        assert output.returncode and words in output.stdout
