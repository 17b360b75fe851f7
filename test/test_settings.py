from pathlib import Path

import numpy as np
import pytest

from fvo_ros import Settings
from fvo_ros.errors import SettingsError


def test_whole_numbers_and_paths_are_taken_as_meant():
    assert Settings(camera_height=1, mask=Path("a/b.png")) == Settings(camera_height=1.0, mask="a/b.png")


def test_numbers_out_of_arrays_become_plain_ones():
    settings = Settings(camera_height=np.float32(0.5), scale=np.int64(2), window_step=np.uint8(3))
    assert repr(settings) == repr(Settings(camera_height=0.5, scale=2.0, window_step=3))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"camera_hieght": 1}, "did you mean camera_height"),
        ({"camera_height": -1}, "between 0 and 1000"),
        ({"camera_height": float("nan")}, "between"),
        ({"camera_height": "1.2"}, "takes a number"),
        ({"window_step": True}, "whole number"),
        ({"engine": "cuda"}, "one of auto, tensorrt"),
    ],
)
def test_a_bad_setting_is_named(values, message):
    with pytest.raises(SettingsError, match=message):
        Settings.from_mapping(values)
