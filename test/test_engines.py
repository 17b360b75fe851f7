"""Choosing, checking and caching engines, with real ONNX Runtime and real half-precision arithmetic."""

import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from support_models import any_model, calfvo_tensors, python, write_calfvo

from fvo_ros.cli.main import main
from fvo_ros.engine import cache, check, hardware, pytorch
from fvo_ros.engine.base import OutOfMemory, Unfit
from fvo_ros.engine.build import Builder, reference
from fvo_ros.engine.choose import choices, compile_model, replay_batch
from fvo_ros.engine.trials import trial_clips
from fvo_ros.errors import EngineError, ModelError, SettingsError
from fvo_ros.geometry import so3_exp
from fvo_ros.model.block import Attention, over_few
from fvo_ros.model.files import find_model
from fvo_ros.model.spec import WindowEstimate
from fvo_ros.preprocess import central_square
from fvo_ros.settings import Settings

HALF = Settings(engine="torch", precision="float16")
ONNX = Settings(engine="onnxruntime")
gpu = pytest.mark.gpu
no_gpu = pytest.mark.skipif(not hardware.why_no_gpu(), reason="is about machines without a GPU")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("FVO_CACHE", str(tmp_path / "cache"))
    caplog.set_level("INFO", "fvo_ros")
    return tmp_path / "cache"


@pytest.fixture
def model(tmp_path):
    return any_model("croco", tmp_path)


def builds(caplog):
    return caplog.text.count("building and checking")


def require(engine):
    if engine == "tensorrt" and not hardware.tensorrt_packages():
        pytest.skip("torch-tensorrt is not installed")


@pytest.mark.parametrize(
    ("fault", "converter", "settings", "order", "why"),
    [
        ("no driver", True, {}, "onnxruntime:32", "no driver"),
        ("", True, {}, "tensorrt:16 fused:16 torch:16 tensorrt:32 torch:32 onnxruntime:32", "the fastest"),
        ("", False, {}, "fused:16 torch:16 torch:32 onnxruntime:32", "torch-tensorrt is not installed"),
        ("", True, {"model": "small"}, "tensorrt:32 torch:32 onnxruntime:8 onnxruntime:32", "the fastest"),
        ("no driver", True, {"model": "small"}, "onnxruntime:8 onnxruntime:32", "no driver"),
        ("no driver", True, {"model": "small", "precision": "float32"}, "onnxruntime:32", "no driver"),
        ("no driver", True, {"model": "small", "engine": "torch"}, "torch:32", "as asked"),
        ("", True, {"precision": "float32"}, "tensorrt:32 torch:32 onnxruntime:32", "the fastest"),
        ("", True, {"engine": "tensorrt"}, "tensorrt:16 tensorrt:32", "as asked"),
        ("", True, {"engine": "onnxruntime"}, "onnxruntime:32", "as asked"),
        ("no driver", False, {"engine": "torch"}, "torch:32", "as asked"),
    ],
)
def test_the_order_of_choices(fault, converter, settings, order, why, model, monkeypatch):
    monkeypatch.setattr(hardware, "why_no_gpu", lambda: fault)
    monkeypatch.setattr(hardware, "has_vnni", lambda: True)
    monkeypatch.setattr(hardware, "has_triton", lambda: True)
    monkeypatch.setattr(hardware, "tensorrt_packages", lambda: ("torch-tensorrt 2", "tensorrt") if converter else None)
    tried, reason = choices(find_model("small") if "model" in settings else model, Settings(**settings))
    assert " ".join(f"{'fused' if x.fused else x.name}:{x.precision.lstrip('afilnot')}" for x in tried) == order
    assert reason.startswith(why)


@no_gpu
def test_a_named_engine_that_cannot_run_is_an_error(model, capsys):
    assert main(["build-engine", "--engine", "tensorrt"]) == 1
    assert re.fullmatch(
        r"fvo build-engine: engine tensorrt needs an NVIDIA GPU, and .*: use engine auto\n", capsys.readouterr().err
    )
    assert replay_batch(model, Settings()) == 1


@no_gpu
def test_auto_passes_over_gpu_engines_that_fail_and_says_so(model, monkeypatch):
    monkeypatch.setattr(hardware, "why_no_gpu", lambda: "")  # PyTorch itself then refuses
    assert compile_model(model, Settings()).description.startswith("onnxruntime on CPU, float32 (")
    with pytest.raises(EngineError, match="torch in float32 cannot be used"):
        compile_model(model, Settings(engine="torch"))


def test_float16_is_refused_where_it_has_no_use(model):
    with pytest.raises(SettingsError, match="small model needs float32"):
        compile_model(find_model("small"), HALF)
    with pytest.raises(SettingsError, match="not onnxruntime"):
        compile_model(model, replace(HALF, engine="onnxruntime"))


@no_gpu
def test_build_engine_leaves_a_cache_that_starts_without_torch(model, capsys):
    assert main(["build-engine", "--model", str(model.path)]) == 0
    printed = capsys.readouterr()
    assert re.search(r"engine +onnxruntime on CPU, float32 \(.+\)\nposes +match", printed.out)
    assert re.search(r"on this CPU expect about [\d.]+ frames a second", printed.err)
    code = f"""import sys, numpy, fvo_ros
odometry = fvo_ros.VisualOdometry(model={str(model.path)!r})
odometry.track(numpy.zeros((48, 64), 'uint8'), 0.0)
print('torch' in sys.modules)"""
    assert python("-c", code).stdout == "False\n"


def test_a_truncated_graph_is_rebuilt_and_only_then(model, folder, caplog):
    clip = trial_clips(model.spec)[0]
    before = check.estimate(compile_model(model, ONNX), clip)
    compile_model(model, ONNX)
    assert builds(caplog) == 1
    os.truncate(max(folder.glob("*/decode/*"), key=os.path.getsize), 100)
    after = check.estimate(compile_model(model, ONNX), clip)
    assert builds(caplog) == 2
    assert "stale or damaged" in caplog.text
    np.testing.assert_array_equal(after.translation, before.translation)


def test_the_cache_is_keyed_on_weights_batch_and_versions(model, folder, caplog, monkeypatch):
    compile_model(model, HALF)
    moved = find_model(str(model.path.rename(model.path.with_name("moved.pth"))))
    compile_model(moved, HALF)
    assert builds(caplog) == 1
    manifest = next(folder.glob("*/manifest.json"))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"key": {}}))
    compile_model(moved, HALF)
    compile_model(moved, HALF, batch=2)
    compile_model(write_calfvo(moved.path, calfvo_tensors(seed=1)), HALF)
    monkeypatch.setattr(pytorch.TorchEngine, "versions", lambda _: {"torch": "newer"})
    compile_model(moved, HALF)
    assert builds(caplog) == 5


def test_two_starts_at_once_build_once(model, caplog):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: compile_model(model, HALF), range(2))
    assert builds(caplog) == 1
    assert first.agreement == second.agreement


def test_a_failed_build_leaves_no_entry(model, folder):
    os.truncate(model.path, 5000)
    with pytest.raises(ModelError, match="cut short"):
        compile_model(model, ONNX)
    assert [path for path in folder.iterdir() if path.is_dir()] == []


def test_an_unusable_cache_names_the_remedy(model, folder):
    folder.write_text("a file")
    with pytest.raises(EngineError, match="set FVO_CACHE"):
        compile_model(model, ONNX)


def _store(name, size=10, days_ago=0):
    with cache.entry(name, {}) as entry, entry.replacing() as partial:
        (partial / "data").write_bytes(bytes(size))
    os.utime(entry.folder.with_suffix(".lock"), (time.time() - days_ago * 86400,) * 2)


def test_idle_and_surplus_entries_go_and_other_files_stay(folder, monkeypatch):
    def names():
        return sorted({path.name.split("-")[0] for path in folder.iterdir()})

    _store("older", 6000, days_ago=2)
    _store("newer", 6000, days_ago=1)
    _store("idle", days_ago=31)
    (folder / "users-notes.lock").touch()
    os.utime(folder / "users-notes.lock", (0, 0))
    _store("a")
    assert names() == ["a", "newer", "older", "users"]
    monkeypatch.setattr(cache, "MAX_BYTES", 10000)
    _store("b")
    assert names() == ["a", "b", "newer", "users"]


def test_a_large_files_digest_is_remembered_yet_sees_one_changed_byte(tmp_path, folder, monkeypatch):
    monkeypatch.setattr(cache, "LARGE_FILE", 100)
    path = tmp_path / "weights"
    path.write_bytes(bytes(1000))
    os.utime(path, (1, 1))
    first = cache.digest(path)
    assert cache.digest(path) == first == next(folder.glob("digest-*/sha256")).read_text()
    path.write_bytes(bytes(500) + b"x" + bytes(499))
    assert cache.digest(path) != first


def test_differences_have_their_stated_units():
    still = WindowEstimate(
        np.tile(np.eye(3), (1, 7, 1, 1)), np.tile([0, 0, 2.0], (1, 7, 1)), np.ones((1, 7)), np.ones((1, 7))
    )
    turn = so3_exp(np.radians([0, 0.3, 0]))
    moved = WindowEstimate(5 * turn @ still.rotation, still.translation * 1.02, still[2], still[3] * 0.9)
    assert check.difference([still, moved], [still, still]) == pytest.approx((0.3, 0.02, 0.1))
    broken = still._replace(rotation=still.rotation * np.nan)
    assert not check.difference([broken], [still]).within(check.TOLERANCE["rounded"])


def test_an_engine_with_wrong_poses_is_refused(model):
    class Mirroring(pytorch.TorchEngine):
        name = "mirroring"

        def write(self, buffer, array):
            super().write(buffer, array[:, ::-1] if array.ndim == 3 else array)

    with pytest.raises(Unfit, match="its poses are off"):
        Builder(model, 1, 0).on(Mirroring("float32", 0, gpu=False))


def test_half_precision_leaves_norms_and_head_in_float32(model):
    network = model.load(half=True)
    halved = {name for name, weight in network.named_parameters() if weight.dtype == torch.float16}
    in_layers = {name for name, _ in network.named_parameters() if re.match(r"blocks|encoder\.layers", name)}
    assert halved == {name for name in in_layers if "norm" not in name}


@pytest.mark.parametrize("engine", ["torch", pytest.param("tensorrt", marks=gpu)])
def test_overflow_in_float16_falls_back_to_float32_and_is_remembered(engine, tmp_path, caplog):
    require(engine)
    tensors = calfvo_tensors()
    tensors["blocks.0.mlp.fc1.weight"] *= 3e4  # the weights fit in float16; their sums do not
    tensors["blocks.0.mlp.fc2.weight"] /= 3e4
    model, counts = write_calfvo(tmp_path / "large.pth", tensors), []
    for _ in range(2):
        compiled = compile_model(model, replace(HALF, engine=engine))
        assert compiled.engine.precision == "float32"
        assert f"{engine} in float16 cannot be used: its poses are" in compiled.description
        counts.append(builds(caplog))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("engine", ["torch", pytest.param("tensorrt", marks=gpu)])
@pytest.mark.parametrize("name", ["croco", "dinov2", "paper"])
def test_float16_agrees_with_float32_on_footage_black_and_white(name, engine, footage, tmp_path):
    require(engine)
    model, video = any_model(name, tmp_path), cv2.VideoCapture(str(footage / "tum_fr1_desk/video.mp4"))
    clips = [[central_square(video.read()[1][..., ::-1]) for _ in range(8)], *trial_clips(model.spec)[1:]]
    half, full = compile_model(model, replace(HALF, engine=engine)), reference(model)
    assert half.engine.precision == "float16"
    difference = check.difference(*([check.estimate(compiled, clip) for clip in clips] for compiled in (half, full)))
    assert difference.degrees > 0
    assert difference.within(check.TOLERANCE["rounded"])


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("croco", "onnxruntime"),
        ("paper", "onnxruntime"),
        ("dinov2", "torch"),
        pytest.param("croco", "tensorrt", marks=gpu),
    ],
)
def test_the_rows_of_a_batch_are_independent(name, engine, tmp_path):
    require(engine)
    model = any_model(name, tmp_path)
    batched, network = compile_model(model, Settings(engine=engine, precision="float32"), batch=3), model.load()
    random = np.random.default_rng(0)
    for graph, direct in (batched.encode, network.slot), (batched.decode, lambda x: network.decode(x).translation):
        given = random.uniform(0, 255 if graph is batched.encode else 1, graph.inputs[0].shape).astype(np.float32)
        batched.engine.write(graph.inputs[0], given)
        graph.run()
        with torch.no_grad():
            alone = torch.cat([direct(torch.from_numpy(row[None])) for row in given])
        np.testing.assert_allclose(batched.engine.read(graph.outputs[1]), alone, atol=1e-4)


def test_tf32_is_off_while_kernels_are_chosen_and_the_hosts_choice_returns():
    torch.set_float32_matmul_precision("high")
    try:
        with pytorch.without_tf32():
            assert (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32) == (False, False)
        assert (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32) == (True, True)
    finally:
        torch.set_float32_matmul_precision("highest")


@gpu
@pytest.mark.parametrize("engine", ["torch", "tensorrt"])
def test_small_runs_on_the_gpu_and_from_its_cache(engine, caplog):
    require(engine)
    model = find_model("small")
    compile_model(model, Settings(engine=engine))
    compiled, clip = compile_model(model, Settings(engine=engine)), trial_clips(model.spec)[0]
    assert builds(caplog) == 1
    assert compiled.decode.inputs[0].is_cuda
    difference = check.difference([check.estimate(compiled, clip)], [check.estimate(reference(model), clip)])
    assert difference.within(check.TOLERANCE["exact"])


@gpu
@pytest.mark.parametrize("name", ["croco", "dinov2", "paper"])
def test_fused_layers_pass_the_check_and_start_from_the_cache(name, tmp_path, caplog):
    model = any_model(name, tmp_path)
    for _ in range(2):
        assert compile_model(model, HALF, batch=2).description.endswith("float16, fused (as asked)")
    assert builds(caplog) == 1


def test_attention_as_plain_sums_equals_pytorchs():
    torch.manual_seed(0)
    attention, x = Attention(32, 4), 3 * torch.randn(2, 8, 5, 32)
    assert torch.allclose(attention.out(over_few(attention.qkv(x), 4)), attention(x), atol=1e-5)


@gpu
def test_too_little_gpu_memory_is_named(model):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        with pytest.raises(OutOfMemory, match="close other programs"):
            compile_model(model, Settings(engine="torch"), batch=64)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
