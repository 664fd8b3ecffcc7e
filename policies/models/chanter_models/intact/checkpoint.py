"""Reads the authors' checkpoints: a flat state dict beside a Hydra config.json."""

import hashlib
import math
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import BadInput
from ..files import read_json
from . import spelling
from .encoders import Vit
from .export import TrainedPolicy
from .network import BLOCK, Sizes, WorldModel

# Width, depth and heads for each `size` of ViT.
VIT_SIZES = {"tiny": (192, 12, 3), "small": (384, 12, 6), "base": (768, 12, 12), "large": (1024, 24, 16)}
ACTION_MIX = "action_encoder.patch_embed.weight"
ACTOR_INPUT = "intent_actor.net.0.weight"


def load_checkpoint(path: Path, statistics: Path | None) -> TrainedPolicy:
    weights = find_weights(path)
    config_path = weights.with_name("config.json")
    config, tensors = read_json(config_path, "It is saved beside the weights"), read_tensors(weights)
    try:
        actor = config.get("intent_actor") or config.get("inverse_actor")
        if not actor:
            raise BadInput(
                f"{config_path} has no actor, as in LeWM and ATLAS, and Direct needs one. Use an INTACT checkpoint"
            )
        is_paper = not config.get("intent_actor")
        model = build(config, actor, tensors)
        to_four_slots(
            tensors, actor.get("feature_layout", "endpoint_delta_product" if is_paper else "four_slot"), model
        )
        waypoints = {"goal_displacement": False, "waypoint": True}[config.get("intent_mode", "goal_displacement")]
    except (KeyError, TypeError, AttributeError) as error:
        raise BadInput(
            f"{config_path} is not an INTACT config: {error!r}. Use the one saved with the weights"
        ) from error
    fill(model, tensors, weights)

    mean, std = read_statistics(statistics or weights.with_name("action_stats.json"), model.sizes.block_width)
    with weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return TrainedPolicy(
        model,
        cameras=["pixels"],
        image_size=config["encoder"]["image_size"],
        action_mean=mean,
        action_std=std,
        source={"checkpoint": weights.name, "sha256": digest},
        missing_action="mean" if is_paper else "raw_zero",
        waypoints=waypoints,
        lagged_history=True,
    )


def find_weights(path: Path) -> Path:
    if not path.exists():
        raise BadInput(f"there is no {path}. Name a checkpoint's folder or its weights file")
    found = sorted(path.glob("*.pt")) or sorted(path.glob("*.ckpt")) if path.is_dir() else [path]
    if len(found) != 1:
        names = ", ".join(file.name for file in found) or "no .pt file"
        raise BadInput(f"{path} holds {names}. Name the one weights file to export")
    return found[0]


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Under their current names. Pickled objects, which could run code, are never loaded."""
    not_weights = f"{path} is not a plain state dict; a pickled model such as *_object.ckpt is refused. Use weights*.pt"
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, OSError) as error:
        raise BadInput(not_weights) from error
    if not isinstance(stored, dict) or not all(isinstance(value, Tensor) for value in stored.values()):
        raise BadInput(not_weights)
    tensors: dict[str, Tensor] = {}
    for name, tensor in stored.items():
        if tensors.setdefault(spelling.current(name), tensor) is not tensor:
            raise BadInput(f"{path} has {spelling.current(name)} twice, under two spellings. Remove one")
    if ACTION_MIX in tensors:
        # Their convolution of width one is a linear layer.
        tensors[ACTION_MIX] = tensors[ACTION_MIX].squeeze(-1)
    return tensors


def build(config: dict[str, Any], actor: dict[str, Any], tensors: dict[str, Tensor]) -> WorldModel:
    vit, predictor = config["encoder"], config["predictor"]
    width, depth, heads = VIT_SIZES[vit["size"]]
    width = vit.get("hidden_size", width)
    encoder = Vit(
        vit["image_size"],
        vit["patch_size"],
        width,
        vit.get("num_hidden_layers", depth),
        vit.get("num_attention_heads", heads),
        vit.get("intermediate_size", 4 * width),
    )
    block_width = config["action_encoder"]["input_dim"]
    sizes = Sizes(
        features=width,
        latent=predictor["input_dim"],
        projector_hidden=config["projector"]["hidden_dim"],
        prediction_hidden=config["pred_proj"]["hidden_dim"],
        block_width=block_width,
        # Its default changed between releases, and configs leave it out.
        block_mixed=len(tensors[ACTION_MIX]) if ACTION_MIX in tensors else block_width,
        window=predictor["num_frames"],
        depth=predictor["depth"],
        heads=predictor["heads"],
        head_width=predictor.get("dim_head", 64),
        mlp_hidden=predictor["mlp_dim"],
        actor_hidden=actor.get("hidden_dim", 1024),
        actor_depth=actor.get("depth", 3),
    )
    return WorldModel(encoder, sizes, residual=config.get("predict_residual", False))


def to_four_slots(tensors: dict[str, Tensor], layout: str, model: WorldModel) -> None:
    """The five-slot layouts feed zeros to their third slot, so its weights can go."""
    if layout not in ("four_slot", "five_slot", "delta_condition_product"):
        raise BadInput(
            f"the actor's feature_layout is {layout}, which is not INTACT's. Use a goal-displacement checkpoint"
        )
    if layout != "four_slot" and ACTOR_INPUT in tensors:
        weight, slot = tensors[ACTOR_INPUT], model.sizes.latent
        tensors[ACTOR_INPUT] = torch.cat([weight[:, : 2 * slot], weight[:, 3 * slot :]], dim=1)


def fill(model: WorldModel, tensors: dict[str, Tensor], path: Path) -> None:
    ours = model.state_dict()
    wanted = {spelling.theirs(name, model.sizes.actor_depth): name for name in ours}
    problems = {
        "missing": [name for name in wanted if name not in tensors],
        "unexpected": [name for name in tensors if name not in wanted],
        "of the wrong shape": [
            f"{name} {list(tensor.shape)}, not {list(ours[wanted[name]].shape)}"
            for name, tensor in tensors.items()
            if name in wanted and tensor.shape != ours[wanted[name]].shape
        ],
    }
    report = [
        f"\n  {len(names)} {kind}: {'; '.join(names[:5])}{'; ...' if len(names) > 5 else ''}"
        for kind, names in problems.items()
        if names
    ]
    if report:
        raise BadInput(
            f"the tensors in {path} do not fit its config.json. Use a pair that were saved together{''.join(report)}"
        )
    model.load_state_dict({name: tensors[theirs] for theirs, name in wanted.items()})


def read_statistics(path: Path, block_width: int) -> tuple[list[float], list[float]]:
    advice = 'Checkpoints lack these: save the training actions\' {"mean": [...], "std": [...]} and pass --action-stats'
    statistics = read_json(path, advice)
    try:
        mean, std = ([float(value) for value in statistics[key]] for key in ("mean", "std"))
    except (KeyError, TypeError, ValueError) as error:
        raise BadInput(f"{path} lacks a list of numbers: {error}. {advice}") from error
    if not len(mean) * BLOCK == len(std) * BLOCK == block_width:
        raise BadInput(
            f"{path} has {len(mean)} means and {len(std)} deviations, but actions have {block_width / BLOCK:g} numbers"
        )
    if not all(map(math.isfinite, mean + std)) or min(std) <= 0:
        raise BadInput(f"{path} needs finite numbers, and deviations above zero. It has {std}")
    return mean, std
