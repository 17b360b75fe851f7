import os
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Third-party sequences and golden vectors, which cannot be part of this repository. See docs/development.md.
DATA = Path(os.environ.get("FVO_TEST_DATA", ROOT.parent / "shared"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("ros"):
        if not find_spec("rclpy"):
            pytest.skip("ROS 2 is not installed")
        if not os.environ.get("FVO_ISOLATED"):
            pytest.skip("ROS tests run only under scripts/isolated.sh, as make test does")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")


def _data(name):
    if not (DATA / name).is_dir():
        pytest.skip(f"no {name} folder in {DATA}: set FVO_TEST_DATA")
    return DATA / name


@pytest.fixture(scope="session")
def footage():
    return _data("footage")


@pytest.fixture(scope="session")
def goldens():
    return _data("calfvo")
