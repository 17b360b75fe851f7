"""The network in the checkpoints that the paper's authors released as CalfVO."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fvo_ros.model.spec import FRAMES, PAIRS
from fvo_ros.model.vit.checkpoint import Checkpoint, filled
from fvo_ros.model.vit.network import VitNetwork
from fvo_ros.model.vit.pretrained import IMAGENET, read_croco, read_dinov2

# The files hold none of these.
_HEADS = 4
_CROCO_PIXELS = (0.34721234, 0.36705238, 0.36066107), (0.30737526, 0.31515116, 0.32020183)
_TRANSLATION_MEAN, _TRANSLATION_STD = (0, 0, 0.01), (0.2, 0.1, 0.2)

_BLOCK_NAMES = {
    "time_norm": "temporal_norm1",
    "time.qkv": "temporal_attn.qkv",
    "space_norm": "norm1",
    "space.qkv": "attn.qkv",
    "space.out": "attn.proj",
    "mlp_norm": "norm2",
    "mlp.0": "mlp.fc1",
    "mlp.2": "mlp.fc2",
}


class CalfVO(VitNetwork):
    """One camera token a window, and one linear map from it and the eight pooled frames to all seven pairs."""

    architecture = "calfvo"

    def __init__(self, encoder: dict[str, Any], depth: int) -> None:
        dim = encoder["dim"]
        super().__init__(encoder, dim, depth, _HEADS, shared_camera=True)
        self.config = {"encoder": encoder, "depth": depth}
        self.camera = nn.Parameter(torch.zeros(1, dim))
        self.space = nn.Parameter(torch.zeros(self.encoder.side**2, dim))
        self.time = nn.Parameter(torch.zeros(FRAMES, 1, dim))
        self.head = nn.Linear((1 + FRAMES) * dim, PAIRS * 14)

    def slot(self, image: Tensor) -> Tensor:
        return self.encoder(image) + self.space

    def raw(self, slots: Tensor) -> Tensor:
        x = torch.cat([self.camera.expand(len(slots), FRAMES, -1, -1), slots + self.time], 2)
        for block in self.blocks:
            x = block(x)
        x = self.norm(x)
        summary = torch.cat([x[:, :1, 0], x[:, :, 1:].mean(2)], 1)
        return self.head(summary.flatten(1)).unflatten(1, (PAIRS, 14))


def _merged(file: Checkpoint, first: str, second: str, name: str) -> dict[str, Tensor]:
    """Two linear maps in a row as one."""
    (inner, inner_bias), (outer, outer_bias) = ([x.double() for x in file.pair(key)] for key in (first, second))
    return {f"{name}.weight": (outer @ inner).float(), f"{name}.bias": (outer @ inner_bias + outer_bias).float()}


def load_calfvo(path: Path) -> CalfVO:
    """Sizes come from the tensors. Every tensor must be there, and no other."""
    with Checkpoint.open(path, "a CalfVO checkpoint") as file:
        if file.has("backbone.dino_model."):
            config, encoder = read_dinov2(file, "backbone.dino_model.", IMAGENET)
        else:
            config, encoder = read_croco(file, "backbone.", _CROCO_PIXELS)
        state = {f"encoder.{name}": tensor for name, tensor in encoder.items()}
        dim, depth = config["dim"], file.count("blocks.")
        for i in range(depth):
            block = f"blocks.{i}."
            state |= file.renamed(_BLOCK_NAMES, block, block)
            state |= _merged(file, block + "temporal_attn.proj", block + "temporal_fc", block + "time.out")
        places = file.take("pos_embed", (1, -1, dim))[0]
        state |= file.renamed({"norm": "norm", "head": "head.layers"}) | {
            "camera": file.take("cls_token", (1, 1, dim))[0] + places[:1],
            "space": places[1:],
            "time": file.take("time_embed", (1, 2, dim))[0].repeat_interleave(FRAMES // 2, 0)[:, None],
            "translation_mean": torch.tensor(_TRANSLATION_MEAN),
            "translation_std": torch.tensor(_TRANSLATION_STD),
        }
        file.require_all_taken()
        return filled(CalfVO, {"encoder": config, "depth": depth}, state)
