"""DINOv2, with or without registers, from the files that `transformers` saves."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import safetensors.torch
import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor

from .bundle import Graph, write_bundle
from .errors import BadInput
from .files import NUMBER, Required, read_json
from .intact.encoders import Vit
from .preprocessing import camera_entries
from .state_dicts import fill

IMAGE_SIZE = 224
CONFIG = {
    **dict.fromkeys(["hidden_size", "patch_size", "num_hidden_layers", "num_attention_heads", "mlp_ratio"], int),
    "num_register_tokens?": int,
    "layer_norm_eps": NUMBER,
}
PARTS = {
    "attention_norm": "norm1",
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "merge": "attention.output.dense",
    "mlp_norm": "norm2",
    "up": "mlp.fc1",
    "down": "mlp.fc2",
}
SCALED_BY = {"merge": "layer_scale1.lambda1", "down": "layer_scale2.lambda1"}


@dataclass
class Dinov2:
    vit: Vit
    source: dict[str, object]


def is_hub_name(path: Path) -> bool:
    return not path.exists() and bool(re.fullmatch(r"facebook/dinov2-[\w-]+", str(path)))


def is_dinov2(path: Path) -> bool:
    config = path / "config.json"
    return is_hub_name(path) or (
        config.exists()
        and "dinov2" in read_json(config, "Copy the whole folder again", {"model_type?": str}).get("model_type", "")
    )


def load_dinov2(path: Path) -> Dinov2:
    """From a folder, or by its name on Hugging Face."""
    folder = path
    if is_hub_name(path):
        folder = Path(huggingface_hub.snapshot_download(str(path), allow_patterns=["config.json", "model.safetensors"]))
    advice = "Name a DINOv2 model of size small, base or large, such as facebook/dinov2-small"
    config, file = read_json(folder / "config.json", advice, CONFIG), folder / "model.safetensors"
    try:
        tensors = safetensors.torch.load_file(file)
    except (OSError, SafetensorError) as error:
        raise BadInput(f"cannot read {file}: {error}. {advice}") from error
    stored = Required({name: one.float() for name, one in tensors.items()}, f"{file} lacks the tensor", advice)
    width, patch, registers = config["hidden_size"], config["patch_size"], config.get("num_register_tokens", 0)
    depth, heads, hidden = config["num_hidden_layers"], config["num_attention_heads"], width * config["mlp_ratio"]
    vit = Vit(IMAGE_SIZE, patch, width, depth, heads, hidden, config["layer_norm_eps"], registers)
    fill(vit, renamed(stored, vit, IMAGE_SIZE // patch), str, f"{file} does not fit its config.json. {advice}")
    return Dinov2(vit.eval(), {"found": "DINOv2", "checkpoint": str(path) if is_hub_name(path) else path.name})


def renamed(stored: dict[str, Tensor], vit: Vit, across: int) -> dict[str, Tensor]:
    """Layer scales go into the weights before them, and the positions are resampled once."""
    leading = [stored["embeddings.cls_token"], *([stored["embeddings.register_tokens"]] if vit.leading > 1 else [])]
    first, grid = stored["embeddings.position_embeddings"].tensor_split([1], dim=1)
    grid = torch.unflatten(grid, 1, (math.isqrt(grid.shape[1]), -1)).movedim(-1, 1)
    # Only the models with registers were trained with antialiasing here.
    grid = F.interpolate(grid, (across, across), mode="bicubic", antialias=vit.leading > 1).flatten(2).movedim(1, -1)
    positions = torch.cat([F.pad(first, (0, 0, 0, vit.leading - 1)), grid], 1)
    tensors = {"class_token": torch.cat(leading, 1), "positions": positions}
    for kind in ("weight", "bias"):
        tensors[f"patches.{kind}"] = stored[f"embeddings.patch_embeddings.projection.{kind}"]
        tensors[f"norm.{kind}"] = stored[f"layernorm.{kind}"]
        for index in range(len(vit.layers)):
            for ours, theirs in PARTS.items():
                scale = stored[f"encoder.layer.{index}.{SCALED_BY[ours]}"] if ours in SCALED_BY else 1
                tensor = stored[f"encoder.layer.{index}.{theirs}.{kind}"]
                tensors[f"layers.{index}.{ours}.{kind}"] = (tensor.movedim(0, -1) * scale).movedim(-1, 0)
    return tensors


def export(model: Dinov2, folder: Path) -> None:
    """As an encoder for the novelty monitor."""
    cameras = camera_entries(["image"], IMAGE_SIZE, "bicubic")
    image = {"image": [1, 3, IMAGE_SIZE, IMAGE_SIZE]}
    graph = Graph(image, ["mean_patch"], lambda view: model.vit.with_mean_patch(view)[1:])
    write_bundle(folder, {"family": "encoder", "source": model.source, "cameras": cameras}, {"features": graph})
