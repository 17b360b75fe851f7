"""Published CroCo, DUSt3R and DINOv2 weights as an `Encoder`."""

import math
import re
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fvo_ros.errors import ModelError
from fvo_ros.model.hub import download
from fvo_ros.model.spec import SIZE
from fvo_ros.model.vit.checkpoint import Checkpoint, filled
from fvo_ros.model.vit.encoder import HEAD, PATCH, Encoder

Pixels = tuple[tuple[float, ...], tuple[float, ...]]  # mean and deviation of R, G and B, from 0 to 1
Converted = tuple[dict[str, Any], dict[str, Tensor]]  # an Encoder's arguments and state

IMAGENET: Pixels = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_DUST3R: Pixels = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
_NORMS = {"attention_norm": "norm1", "mlp_norm": "norm2"}
_MLP = {"up": "mlp.fc1", "down": "mlp.fc2"}
_GATED_MLP = {"up": "mlp.weights_in", "down": "mlp.weights_out"}


def _stem(file: Checkpoint, kind: str, patch: str, norm: str, pixels: Pixels) -> dict[str, Tensor]:
    """The patch convolution becomes a linear map of channels-last pixels."""
    kernel = file.take(f"{patch}.weight", (-1, 3, PATCH[kind], PATCH[kind]))
    if len(kernel) % HEAD:
        raise ValueError(f"its width of {len(kernel)} is no multiple of {HEAD}")
    return file.renamed({"norm": norm}) | {
        "patch.weight": kernel.permute(0, 2, 3, 1).flatten(1),
        "patch.bias": file.take(f"{patch}.bias"),
        "pixel_mean": torch.tensor(pixels[0]),
        "pixel_std": torch.tensor(pixels[1]),
    }


def _sizes(kind: str, depth: int, state: dict[str, Tensor]) -> dict[str, Any]:
    dim, hidden = state["layers.0.down.weight"].shape
    return {"kind": kind, "dim": dim, "depth": depth, "hidden": hidden}


def read_croco(file: Checkpoint, root: str, pixels: Pixels) -> Converted:
    state = _stem(file, "croco", f"{root}patch_embed.proj", f"{root}enc_norm", pixels)
    depth = file.count(f"{root}enc_blocks.")
    for i in range(depth):
        names = _NORMS | _MLP | {"qkv": "attn.qkv", "out": "attn.proj"}
        state |= file.renamed(names, f"layers.{i}.", f"{root}enc_blocks.{i}.")
    return _sizes("croco", depth, state), state


def _dinov2_layer(file: Checkpoint, ours: str, theirs: str, gated: bool) -> dict[str, Tensor]:
    """With query, key and value stacked, and each layer scale multiplied into the map before it."""
    if file.has(f"{theirs}attention.q_proj"):  # the names depend on the version of transformers that saved them
        *inputs, out = (f"attention.{letter}_proj" for letter in "qkvo")
    else:
        inputs, out = [f"attention.attention.{part}" for part in ("query", "key", "value")], "attention.output.dense"
    state = file.renamed(_NORMS | (_GATED_MLP if gated else _MLP) | {"out": out}, ours, theirs)
    weights, biases = zip(*(file.pair(theirs + name) for name in inputs))
    state |= {f"{ours}qkv.weight": torch.cat(weights), f"{ours}qkv.bias": torch.cat(biases)}
    for number, name in (1, f"{ours}out"), (2, f"{ours}down"):
        scale = file.take(f"{theirs}layer_scale{number}.lambda1", state[f"{name}.bias"].shape)
        state |= {
            f"{name}.weight": state[f"{name}.weight"] * scale[:, None],
            f"{name}.bias": state[f"{name}.bias"] * scale,
        }
    return state


def read_dinov2(file: Checkpoint, root: str, pixels: Pixels) -> Converted:
    tables = f"{root}embeddings."
    state = _stem(file, "dinov2", f"{tables}patch_embeddings.projection", f"{root}layernorm", pixels)
    depth, gated = file.count(f"{root}encoder.layer."), file.has(f"{root}encoder.layer.0.mlp.weights_in")
    for i in range(depth):
        state |= _dinov2_layer(file, f"layers.{i}.", f"{root}encoder.layer.{i}.", gated)
    config = _sizes("dinov2", depth, state)

    file.take(f"{tables}mask_token")  # only pretraining uses it
    dim, side = config["dim"], SIZE // PATCH["dinov2"]
    places = file.take(f"{tables}position_embeddings", (1, -1, dim))[0]
    prefix = [file.take(f"{tables}cls_token", (1, 1, dim))[0] + places[:1]]
    if file.has(f"{tables}register_tokens"):
        prefix.append(file.take(f"{tables}register_tokens", (1, -1, dim))[0])
    grid = places[1:].T.reshape(1, dim, math.isqrt(len(places) - 1), -1)
    # Only the releases with registers were trained with antialiasing.
    grid = F.interpolate(grid, (side, side), mode="bicubic", antialias=len(prefix) > 1)
    state |= {"prefix": torch.cat(prefix), "place": grid[0].flatten(1).T.contiguous()}
    return config | {"gated": gated, "registers": len(state["prefix"]) - 1}, state


def load_encoder(source: str) -> Encoder:
    """From a Hub name such as facebook/dinov2-small, a weights file, or a folder that holds model.safetensors."""
    path = Path(source).expanduser()
    if path.is_dir():
        path /= "model.safetensors"
    elif not path.exists() and re.fullmatch(r"\w[\w.-]*/[\w-]+", source):
        path = download(source, "model.safetensors")
    if not path.is_file():
        raise ModelError(f"no encoder at {path}: give a DINOv2, DUSt3R or CroCo file, or a name on the Hub")
    # These files hold decoders and heads too, so tensors may be left over.
    with Checkpoint.open(path, "a DINOv2, DUSt3R or CroCo v2 file") as file:
        if file.has("enc_pos_embed"):
            raise ValueError("it is a first CroCo, without rotary positions")
        if file.has("enc_blocks."):
            return filled(Encoder, *read_croco(file, "", _DUST3R if file.has("downstream_head") else IMAGENET))
        return filled(Encoder, *read_dinov2(file, "dinov2." if file.has("dinov2.") else "", IMAGENET))
