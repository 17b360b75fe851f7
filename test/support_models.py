"""Tiny weight files in other projects' layouts, with seeded random values."""

import os
import subprocess
import sys

import torch
from safetensors.torch import save_file

from fvo_ros.model.files import find_model, save_model
from fvo_ros.model.vit.paper import Paper

DIM = 64


def _pairs(shapes):
    """A weight of each shape, and its bias."""
    return {f"{name}.{leaf}": shape[:n] for name, shape in shapes.items() for leaf, n in (("weight", 4), ("bias", 1))}


def _under(prefix, entries):
    return {prefix + name: value for name, value in entries.items()}


def _attention(name):
    return {f"{name}.qkv": (3 * DIM, DIM), f"{name}.proj": (DIM, DIM)}


_LAYER = {"norm1": (DIM,), "norm2": (DIM,), "mlp.fc1": (4 * DIM, DIM), "mlp.fc2": (DIM, 4 * DIM)}
CROCO = _pairs(
    {"patch_embed.proj": (DIM, 3, 16, 16), "enc_norm": (DIM,)} | _under("enc_blocks.0.", _LAYER | _attention("attn"))
)
_MAPS = {
    f"attention.{name}": (DIM, DIM) for name in ("attention.query", "attention.key", "attention.value", "output.dense")
}
DINOV2 = {
    **_pairs({"embeddings.patch_embeddings.projection": (DIM, 3, 14, 14), "layernorm": (DIM,)}),
    **_under("embeddings.", {"cls_token": (1, 1, DIM), "mask_token": (1, DIM), "position_embeddings": (1, 1370, DIM)}),
    **_under("encoder.layer.0.", _pairs(_LAYER | _MAPS) | {f"layer_scale{i}.lambda1": (DIM,) for i in (1, 2)}),
}


def random_tensors(shapes, seed=0):
    random = torch.Generator().manual_seed(seed)
    tensors = {}
    for name, shape in shapes.items():
        noise = torch.randn(shape, generator=random)
        gain = len(shape) == 1 and not name.endswith("bias")
        tensors[name] = 1 + noise / 10 if gain else noise / (noise[0].numel() ** 0.5 if len(shape) > 1 else 10)
    return tensors


def calfvo_tensors(kind="croco", seed=0):
    encoder = _under("backbone.", CROCO) if kind == "croco" else _under("backbone.dino_model.", DINOV2)
    block = _LAYER | _attention("attn") | _attention("temporal_attn")
    block |= {"temporal_norm1": (DIM,), "temporal_fc": (DIM, DIM)}
    tables = {
        "cls_token": (1, 1, DIM),
        "pos_embed": (1, 197 if kind == "croco" else 257, DIM),
        "time_embed": (1, 2, DIM),
    }
    decoder = _pairs(_under("blocks.0.", block) | {"norm": (DIM,), "head.layers": (98, 9 * DIM)})
    tensors = random_tensors(encoder | tables | decoder, seed)
    tensors["head.layers.bias"].view(7, 14)[:, [0, 4, 8]] += 4  # near a rotation, as a trained head's output is
    return tensors


def write_calfvo(path, tensors):
    torch.save({"model_state_dict": tensors, "step": 1}, path)
    return find_model(str(path))


def write_dinov2(path):
    """As the Hub's facebook/dinov2-* repositories hold it."""
    save_file(random_tensors(DINOV2), path)
    return path


def write_paper(path):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = Paper({"kind": "dinov2", "dim": DIM, "depth": 1, "hidden": 128}, dim=32, depth=2, heads=2)
        network.head.weight.data *= 10
    network.set_translation_statistics((0, 0, 0.1), (0.1, 0.05, 0.2))
    save_model(network, path, "random, for tests")
    return find_model(str(path))


def any_model(name, folder):
    """small, or a tiny paper, croco or dinov2."""
    if name == "small":
        return find_model(name)
    if name == "paper":
        return write_paper(folder / "paper.safetensors")
    return write_calfvo(folder / f"{name}.pth", calfvo_tensors(name))


def python(*words, **environment):
    return subprocess.run(
        [sys.executable, *map(str, words)], env=os.environ | environment, capture_output=True, text=True, timeout=600
    )
