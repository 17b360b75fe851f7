"""The 8-bit encoder, beside the float32 one."""

from itertools import islice

import cv2
import numpy as np
import pytest
from support_models import any_model

from fvo_ros.engine import hardware, onnx_int8
from fvo_ros.engine.choose import choices, compile_model
from fvo_ros.engine.trials import CAMERA
from fvo_ros.errors import SettingsError
from fvo_ros.io.sources import open_recording
from fvo_ros.model.files import find_model
from fvo_ros.settings import Settings


def engine(precision):
    return compile_model(find_model("small"), Settings(engine="onnxruntime", precision=precision))


@pytest.fixture(scope="module")
def engines():
    both = engine("int8"), engine("float32")
    assert [each.engine.precision for each in both] == ["int8", "float32"]
    return both


def motion(model, *frames):
    image, previous, camera = model.encode.inputs
    camera[...] = CAMERA
    for frame in frames:
        previous[...], image[0, ..., 0] = (
            model.encode.outputs[0],
            cv2.resize(frame, (224, 224), interpolation=cv2.INTER_AREA),
        )
        model.encode.run()
    return model.encode.outputs[2][0].copy()


@pytest.mark.parametrize(
    ("name", "gap"), [("tum_fr1_desk", 0), ("tum_fr1_desk", 1), ("tum_fr1_desk", 6), ("kitti_03", 1)]
)
def test_rounding_is_well_under_the_flows_own_error_and_leans_no_way(engines, footage, name, gap):
    images = [image for _, image in islice(open_recording(footage / name).frames(grey=True), 210)]
    pairs = [(images[first], images[first + gap]) for first in range(0, 200, 10)]
    rounded, exact = (np.array([motion(model, *pair) for pair in pairs]) for model in engines)
    in_sigmas = (rounded[:, :2] - exact[:, :2]) / np.exp(exact[:, 2:4])
    assert 0 < np.sqrt((in_sigmas**2).mean((1, 2, 3))).max() < 0.8
    assert np.abs(in_sigmas.mean((0, 2, 3))).max() < 0.1
    assert abs((rounded - exact)[:, 2:4].mean()) < 0.1


def test_a_quantisation_that_clips_falls_back_to_float32(tmp_path, monkeypatch):
    monkeypatch.setenv("FVO_CACHE", str(tmp_path))
    monkeypatch.setattr(onnx_int8, "_ROOM", 0.1)
    assert engine("int8").description.startswith("onnxruntime on CPU, float32 (onnxruntime in int8 cannot be used")


def test_without_vnni_it_runs_only_when_asked(monkeypatch):
    monkeypatch.setattr(hardware, "has_vnni", lambda: False)
    for precision, first in ("auto", "float32"), ("int8", "int8"):
        assert (
            choices(find_model("small"), Settings(engine="onnxruntime", precision=precision))[0][0].precision == first
        )


def test_it_is_refused_where_it_has_no_use(tmp_path):
    for model, name in (find_model("small"), "torch"), (any_model("croco", tmp_path), "onnxruntime"):
        with pytest.raises(SettingsError, match="int8 is for the small model on engine onnxruntime"):
            compile_model(model, Settings(engine=name, precision="int8"))
