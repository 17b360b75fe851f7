"""The paper's model, the pretrained encoders under it, and our own model files."""

import argparse
import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support_models import CROCO, DIM, DINOV2, random_tensors, write_dinov2, write_paper

from fvo_ros.errors import ModelError, OutputError, SettingsError
from fvo_ros.model.files import find_model, save_model
from fvo_ros.model.vit.paper import Paper
from fvo_ros.model.vit.pretrained import load_encoder
from fvo_ros.training.paper_start import finish_paper, start_paper

IMAGES = torch.rand(8, 224, 224, 3, generator=torch.Generator().manual_seed(0)) * 255


@pytest.fixture
def paper(tmp_path):
    return write_paper(tmp_path / "paper.safetensors")


def test_the_default_size_is_the_papers():
    with torch.device("meta"):
        network = Paper({"kind": "croco", "dim": 1024, "depth": 24, "hidden": 4096})
    sizes = [sum(p.numel() for p in network.parameters() if p.requires_grad == trained) for trained in (False, True)]
    assert [round(size, -8) for size in sizes] == [300e6, 200e6]
    assert network.head.weight.shape == (14, 1024)


@torch.no_grad()
def test_pair_i_is_read_from_the_camera_embedding_of_frame_i_plus_one(paper):
    network = paper.load()
    slots = network.slot(IMAGES)[None]
    network.blocks = network.blocks[:1]  # with one block, no other frame can see a camera embedding
    before = network.raw(slots)
    network.camera[3, 0, 0] += 1
    assert (network.raw(slots) != before).any(-1)[0].tolist() == [i == 2 for i in range(7)]


def test_positions_are_sinusoids_of_frame_row_and_column(paper):
    network = paper.load()
    fall = 1e4 ** -(np.arange(16) / 16)
    np.testing.assert_allclose(network.time[5, 0], np.r_[np.sin(5 * fall), np.cos(5 * fall)], atol=1e-6)
    row, column = 2 * fall[::2], 7 * fall[::2]
    wanted = np.r_[np.sin(row), np.cos(row), np.sin(column), np.cos(column)]
    np.testing.assert_allclose(network.space[2 * 16 + 7], wanted, atol=1e-6)


@torch.no_grad()
def test_translation_statistics_travel_in_the_file(paper):
    network = paper.load()
    slots = network.slot(IMAGES)[None]
    raw, window = network.raw(slots), network.decode(slots)
    torch.testing.assert_close(
        window.translation, raw[..., 9:12] * torch.tensor([0.1, 0.05, 0.2]) + torch.tensor([0, 0, 0.1])
    )
    torch.testing.assert_close(window.translation_error, raw[..., 13].exp() * 0.35)


def test_only_the_decoder_learns_and_cached_half_slots_serve(tmp_path):
    network = Paper.on(load_encoder(str(write_dinov2(tmp_path / "model.safetensors").parent)), 32, 2, 2)
    window = network.decode(network.slot(IMAGES).half()[None])
    sum(part.square().sum() for part in window[:4]).backward()
    for name, weight in network.named_parameters():
        assert (weight.grad is None) == name.startswith("encoder."), name


@pytest.mark.parametrize(("head", "mean"), [("downstream_head1.proj.weight", 0.5), ("prediction_head.weight", 0.485)])
def test_dust3r_and_croco_files_bring_their_own_pixel_statistics(head, mean, tmp_path):
    tensors = random_tensors(CROCO | {head: (2, 2), "dec_norm.weight": (2,)})
    torch.save({"model": tensors, "args": argparse.Namespace(model="text")}, tmp_path / "encoder.pth")
    encoder = load_encoder(str(tmp_path / "encoder.pth"))
    assert encoder.pixel_mean[0] == pytest.approx(mean)
    assert encoder(IMAGES[:1]).shape == (1, 196, DIM)


def test_the_first_croco_is_refused(tmp_path):
    torch.save({"model": random_tensors(CROCO | {"enc_pos_embed": (196, DIM)})}, tmp_path / "first.pth")
    with pytest.raises(ModelError, match="without rotary positions"):
        load_encoder(str(tmp_path / "first.pth"))


@pytest.mark.parametrize("variant", [{}, {"use_swiglu_ffn": True}, {"num_register_tokens": 4}], ids=str)
@torch.no_grad()
def test_dinov2_variants_agree_with_transformers(variant, tmp_path):
    library = pytest.importorskip("transformers")
    name = "Dinov2WithRegisters" if "num_register_tokens" in variant else "Dinov2"
    sizes = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 518, "patch_size": 14}
    theirs = getattr(library, f"{name}Model")(getattr(library, f"{name}Config")(**sizes, **variant)).eval()
    theirs.load_state_dict(random_tensors({key: tensor.shape for key, tensor in theirs.state_dict().items()}))
    theirs.save_pretrained(tmp_path)
    ours = load_encoder(str(tmp_path))
    wanted = theirs(ours.normalise(IMAGES[:2]).permute(0, 3, 1, 2)).last_hidden_state[:, -256:]
    torch.testing.assert_close(ours(IMAGES[:2]), wanted, atol=1e-4, rtol=0)


def test_bad_encoders_and_sizes_are_named(tmp_path):
    with pytest.raises(ModelError, match="no encoder at"):
        load_encoder(str(tmp_path / "absent.pth"))
    tensors = random_tensors(DINOV2)
    del tensors["layernorm.bias"]
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match=r"layernorm\.bias is missing"):
        load_encoder(str(tmp_path))
    with pytest.raises(SettingsError, match="divisible"):
        Paper({"kind": "croco", "dim": 64, "depth": 1, "hidden": 64}, dim=36, heads=8)


def _rewrite(model, header=None, **changes):
    tensors = {name: x.clone() for name, x in (load_file(model.path) | changes).items() if x is not None}
    whole = {"format": 1, "architecture": "paper", "config": model.config} | (header or {})
    save_file(tensors, model.path, {"fvo_ros": json.dumps(whole)})


FAULTS = {
    "cut short": lambda model: model.path.write_bytes(model.path.read_bytes()[:-9]),
    "no model file at": lambda model: model.path.unlink(),
    "does not describe an fvo_ros model": lambda model: write_dinov2(model.path),
    "format 2: update fvo_ros": lambda model: _rewrite(model, {"format": 2}),
    "unexpected keyword argument 'width'": lambda model: _rewrite(model, {"config": {"width": 3}}),
    "Missing key.*camera": lambda model: _rewrite(model, camera=None),
    "not finite": lambda model: _rewrite(model, translation_std=torch.full((3,), torch.inf)),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_faulty_model_file_gets_one_line(words, paper):
    FAULTS[words](paper)
    with pytest.raises(ModelError, match=words) as caught:
        find_model(str(paper.path)).load()
    assert "\n" not in str(caught.value)


def test_paper_by_name_never_runs_on_random_weights():
    with pytest.raises(ModelError, match="without weights"):
        find_model("paper")


def test_a_model_that_cannot_be_saved_says_so(paper, tmp_path):
    with pytest.raises(OutputError, match="cannot write"):
        save_model(paper.load(), tmp_path / "absent" / "model.safetensors", "")


@pytest.mark.parametrize(("channels", "dim", "heads"), [(128, 64, 2), (128, 128, 4)])
def test_a_new_decoder_starts_out_seeing_how_the_image_moved(channels, dim, heads):
    torch.manual_seed(0)
    network = Paper({"kind": "croco", "dim": channels, "depth": 1, "hidden": 8}, dim, 2, heads)
    side, mix = network.encoder.side, torch.randn(48, channels) / 7  # real features span few directions, too

    def windows(count):
        worlds, steps = torch.randn(count, 1, 32, 32, 48) @ mix, torch.randint(-1, 2, (count, 8, 2))
        corners = (8 + steps.cumsum(1)).tolist()
        slots = [[w[0, y : y + side, x : x + side].flatten(0, 1) for y, x in at] for w, at in zip(worlds, corners)]
        return torch.stack([torch.stack(frames) for frames in slots]), steps[:, 1:].flatten(0, 1).float()

    seen = []
    network.head.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0].flatten(0, 1)))
    with torch.no_grad():
        start_paper(network, np.tile(np.eye(4), (10, 1, 1)), windows(8)[0])
        finish_paper(network)
        slots, steps = windows(60)
        network.decode(slots)
    # What the head is given foretells the steps of new worlds by one linear map. From random weights it does not.
    features = torch.nn.functional.pad(seen[0], (0, 1), value=1.0).double()
    fitted = torch.linalg.pinv(features[:350], rtol=1e-3) @ steps[:350].double()
    assert (features[350:] @ fitted - steps[350:]).std() < 0.35 * steps.std()
