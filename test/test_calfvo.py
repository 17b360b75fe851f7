"""The released checkpoints' network against golden vectors from the authors' code, and faults in such files."""

import json
import os
import pickle
import runpy
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from support_models import calfvo_tensors, write_calfvo

from fvo_ros import VisualOdometry
from fvo_ros.errors import ModelError
from fvo_ros.geometry import inverse, procrustes, rigid, so3_log
from fvo_ros.model.files import find_model, save_model
from fvo_ros.preprocess import central_square

FULL = pytest.mark.skipif(not os.environ.get("FVO_FULL_SIZE"), reason="takes minutes and 6 GB: set FVO_FULL_SIZE=1")
TINY = ["croco_tiny", "dinov2_tiny"]


@pytest.fixture(scope="module")
def stand_in(goldens):
    return runpy.run_path(str(goldens / "weights.py"))


@pytest.fixture
def golden(request, goldens, stand_in, tmp_path):
    """A checkpoint of stand-in weights, and the arrays that the authors' code made with it."""
    keys = json.loads((goldens / f"calfvo_{request.param}.keys.json").read_text())
    tensors = {key: torch.from_numpy(stand_in["fill"](key, keys[key]["shape"])) for key in sorted(keys)}
    arrays = np.load(goldens / f"calfvo_{request.param}.golden.npz")
    total = 0
    for tensor in tensors.values():
        total = zlib.crc32(tensor.numpy(), total)
    assert (total, zlib.crc32(stand_in["frames"](8))) == (arrays["weights_crc32"], arrays["frames_crc32"])
    model = write_calfvo(tmp_path / "golden.pth", tensors)
    del tensors
    yield model, arrays
    model.path.unlink()


def error(got, want):
    assert np.shape(got) == want.shape
    return np.abs(np.asarray(got) - want).max() / np.abs(want).max()


def pixels(frames):
    return torch.from_numpy(np.stack([central_square(frame) for frame in frames])).float()


def poses(rotation, translation):
    return rigid(procrustes(rotation.double().numpy()), translation.numpy())


@pytest.mark.parametrize(
    "golden", [*TINY, *(pytest.param(x, marks=FULL, id=f"{x}_full") for x in ("croco", "dinov2"))], indirect=True
)
@torch.no_grad()
def test_every_array_of_one_window(golden, stand_in):
    model, want = golden
    network, seen = model.load(), {}
    watched = {"encoder": network.encoder, "block0": network.blocks[0], "decoder": network.norm, "raw": network.head}
    for name, module in watched.items():
        module.register_forward_hook(lambda _module, _inputs, output, name=name: seen.update({name: output}))
    images = pixels(stand_in["frames"](8))
    window = network.decode(network.slot(images)[None])

    raw = seen["raw"].reshape(7, 14)
    tokens = {"encoder": seen["encoder"], "block0": seen["block0"][0, :, 1:], "decoder": seen["decoder"][0, :, 1:]}
    got = {
        "first_frame": network.encoder.normalise(images[0]).permute(2, 0, 1),
        **{f"{name}_tokens": x[:, want["patch_index"]][..., want["channel_index"]] for name, x in tokens.items()},
        **{f"{name}_camera": seen[name][0, 0, 0] for name in ("block0", "decoder")},
        "raw": raw,
        "log_variances": torch.stack([window.rotation_error[0], window.translation_error[0] / 0.5], 1).log(),
        "relative_poses": poses(window.rotation[0], raw[:, 9:12]),
        "metric_poses": poses(window.rotation[0], window.translation[0]),
    }
    assert set(got) == {name for name in want if not name.startswith("overlap") and not name.endswith(("32", "index"))}
    errors = {name: error(array, want[name]) for name, array in got.items()}
    print(f"largest error {max(errors.values()):.1e}")
    assert all(value <= 1e-5 for value in errors.values()), errors


@pytest.mark.parametrize("golden", TINY, indirect=True)
@torch.no_grad()
def test_batched_windows_from_frames_encoded_once(golden, stand_in):
    model, want = golden
    network = model.load()
    slots = network.slot(pixels(stand_in["frames"](20)))
    for overlap in "overlap7", "overlap5":
        window = network.decode(slots[torch.from_numpy(want[f"{overlap}_windows"])])
        assert error(poses(window.rotation, window.translation), want[f"{overlap}_metric_poses"]) <= 1e-5
        weights = torch.stack([1 / window.rotation_error, 0.5 / window.translation_error], -1)
        assert error(weights, want[f"{overlap}_weights"]) <= 1e-5


@pytest.mark.parametrize(("overlap", "step", "batch"), [("overlap7", 1, 1), ("overlap5", 3, 1), ("overlap5", 3, 3)])
@pytest.mark.parametrize("golden", TINY, indirect=True)
def test_the_odometry_gives_the_authors_trajectory(golden, stand_in, overlap, step, batch, monkeypatch):
    monkeypatch.setattr("fvo_ros.odometry.visual_odometry.replay_batch", lambda *_: batch)  # as on a GPU
    model, want = golden
    theirs, windows = want[f"{overlap}_trajectory"], want[f"{overlap}_windows"]
    odometry = VisualOdometry(model=str(model.path), engine="torch", precision="float32", window_step=step, replay=True)
    frames = [(frame, i / 10) for i, frame in enumerate(stand_in["frames"](len(theirs)))]
    final = [pose for estimate in odometry.track_many(frames) for pose in estimate.final] + odometry.finish()
    ours, theirs = (inverse(x[:-1]) @ x[1:] for x in (np.array([pose for _, pose in final]), theirs))

    for pair in range(len(theirs)):
        seen = want[f"{overlap}_metric_poses"][windows[:, :-1] == pair].astype(float)
        spread, apart = (
            np.linalg.norm(so3_log(theirs[pair, :3, :3].T @ x[..., :3, :3]), axis=-1).max() for x in (seen, ours[pair])
        )
        # Their chordal mean balances sin(angle) where ours balances the angle, which is at most angle^3 / 6 more.
        assert apart <= spread**3 / 6 + 1e-5
        assert error(ours[pair, :3, 3], theirs[pair, :3, 3]) <= 1e-4


def test_preprocessing_is_exact_and_procrustes_mends_reflections(goldens, stand_in):
    parts = np.load(goldens / "parts.golden.npz")
    sizes = [name for name in parts if name.startswith("resized_")]
    assert len(sizes) == 7
    for name in sizes:
        frame = stand_in["frames"](1, *map(int, name.removeprefix("resized_").split("x")))[0]
        np.testing.assert_array_equal(central_square(frame), parts[name])
    assert error(procrustes(parts["procrustes_in"].astype(float)), parts["procrustes_out"]) <= 1e-5


def test_grey_is_copied_to_three_channels():
    grey = np.random.default_rng(0).integers(0, 256, (90, 121), np.uint8)
    np.testing.assert_array_equal(central_square(grey), central_square(np.dstack([grey] * 3)))


@torch.no_grad()
def raw(model):
    network = model.load()
    images = torch.rand(8, 224, 224, 3, generator=torch.Generator().manual_seed(0)) * 255
    return network.raw(network.slot(images)[None])


def _newer_transformers(name):
    for old, new in ("attention.query", "q"), ("attention.key", "k"), ("attention.value", "v"), ("output.dense", "o"):
        name = name.replace(f"attention.{old}", f"attention.{new}_proj")
    return name


SAVED_AS = {
    "compiled": lambda tensors, path: write_calfvo(path, {f"_orig_mod.{k}": v for k, v in tensors.items()}),
    "newer transformers": lambda tensors, path: write_calfvo(
        path, {_newer_transformers(k): v for k, v in tensors.items()}
    ),
    "bare": torch.save,
    "with optimiser": lambda tensors, path: torch.save(
        {"model_state_dict": tensors, "best_val": 0.1, "optimizer_state_dict": {"state": {0: torch.ones(2)}}}, path
    ),
    "ours": lambda tensors, path: save_model(write_calfvo(path.with_stem("x"), tensors).load(), path, "converted"),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_other_ways_of_saving_give_the_same_network(how, tmp_path):
    tensors = calfvo_tensors("dinov2")
    SAVED_AS[how](tensors, tmp_path / "other.pth")
    other, plain = find_model(str(tmp_path / "other.pth")), write_calfvo(tmp_path / "plain.pth", tensors)
    torch.testing.assert_close(raw(other), raw(plain))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"blocks.0.temporal_fc.bias": None}, "the key blocks.0.temporal_fc.bias is missing"),
        ({"backbone.enc_norm.weight": None}, "the key backbone.enc_norm.weight is missing"),
        ({"blocks.0.extra": torch.ones(1)}, "the key blocks.0.extra is unknown"),
        ({"time_embed": torch.ones(1, 8, 64)}, r"time_embed has shape \(1, 8, 64\)"),
        ({"head.layers.weight": torch.ones(98, 64)}, "size mismatch for head.weight"),
        ({"norm.bias": torch.full((64,), torch.nan)}, "norm.bias is not finite"),
    ],
)
def test_a_wrong_tensor_is_named(change, words, tmp_path):
    tensors = {name: tensor for name, tensor in (calfvo_tensors() | change).items() if tensor is not None}
    with pytest.raises(ModelError, match=f"not a CalfVO checkpoint .*{words}.*: give the file as it was released"):
        write_calfvo(tmp_path / "wrong.pth", tensors).load()


@pytest.mark.parametrize("share", [0, 0.0001, 0.5, 0.9999])
def test_a_truncated_file_is_refused(share, tmp_path):
    path = write_calfvo(tmp_path / "cut.pth", calfvo_tensors()).path
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(ModelError, match="cut short: delete it, and download"):
        find_model(str(path)).load()


@pytest.mark.parametrize(
    "text", ["<!DOCTYPE html><html>Not found</html>", "version https://git-lfs.github.com/spec/v1\n"]
)
def test_a_page_saved_in_place_of_the_file_is_refused(text, tmp_path):
    (tmp_path / "page.pth").write_text(text)
    with pytest.raises(ModelError, match="corrupt"):
        find_model(str(tmp_path / "page.pth")).load()


def test_the_old_format_loads_or_is_named(tmp_path):
    tensors, path = calfvo_tensors(), tmp_path / "old.pth"
    torch.save(tensors, path, _use_new_zipfile_serialization=False)
    try:
        torch.load(path, weights_only=True)
    except pickle.UnpicklingError:  # newer releases of PyTorch refuse it
        with pytest.raises(ModelError, match="old format"):
            find_model(str(path)).load()
    else:
        torch.testing.assert_close(raw(find_model(str(path))), raw(write_calfvo(tmp_path / "plain.pth", tensors)))


def test_python_objects_in_a_file_are_not_made(tmp_path):
    torch.save({"model_state_dict": calfvo_tensors(), "folder": Path("runs")}, tmp_path / "objects.pth")
    with pytest.raises(ModelError, match=r"holds a Python object \(pathlib"):
        find_model(str(tmp_path / "objects.pth")).load()
