"""Reads the authors' checkpoints: a flat state dict beside a Hydra config.json."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import BadInput
from ..files import read_json, require_shape
from ..state_dicts import describe, fill, read_saved
from ..world_bundle import BLOCK, read_statistics
from . import spelling
from .encoders import Vit
from .export import TrainedPolicy
from .network import Sizes, WorldModel

# Width, depth and heads for each `size` of ViT.
VIT_SIZES = {"tiny": (192, 12, 3), "small": (384, 12, 6), "base": (768, 12, 12), "large": (1024, 24, 16)}
ACTION_MIX = "action_encoder.patch_embed.weight"
ACTOR_INPUT = "intent_actor.net.0.weight"
GOAL, WAYPOINT = "goal_displacement", "waypoint"
ACTOR = ({"hidden_dim?": int, "depth?": int, "feature_layout?": str}, None)
CONFIG = {
    "encoder": {
        "size": str,
        **dict.fromkeys(["image_size", "patch_size", "hidden_size?", "intermediate_size?"], int),
        **dict.fromkeys(["num_hidden_layers?", "num_attention_heads?"], int),
    },
    "predictor": dict.fromkeys(["input_dim", "num_frames", "depth", "heads", "dim_head?", "mlp_dim"], int),
    "action_encoder": {"input_dim": int},
    "projector": {"hidden_dim": int},
    "pred_proj": {"hidden_dim": int},
    "intent_actor?": ACTOR,
    "inverse_actor?": ACTOR,
    "intent_mode?": str,
}


def load_checkpoint(path: Path, statistics: Path | None) -> TrainedPolicy:
    weights = find_weights(path)
    config_path = weights.with_name("config.json")
    config, tensors = read_json(config_path, "It is saved beside the weights"), read_tensors(weights)
    advice = "It is not an INTACT config. Use the one saved with the weights"
    require_shape(config, CONFIG, config_path, advice)
    for value, known in [(config["encoder"]["size"], VIT_SIZES), (config.get("intent_mode", GOAL), (GOAL, WAYPOINT))]:
        if value not in known:
            raise BadInput(f"{config_path} has {value} where one of {', '.join(known)} should be. {advice}")
    actor = config.get("intent_actor") or config.get("inverse_actor")
    is_paper = bool(actor) and not config.get("intent_actor")
    model = build(config, actor or {"depth": 0}, tensors)
    if actor:
        layout = actor.get("feature_layout", "endpoint_delta_product" if is_paper else "four_slot")
        to_four_slots(tensors, layout, model)
    misfit = f"the tensors in {weights} do not fit its config.json. Use a pair that were saved together"
    fill(model, tensors, partial(spelling.theirs, actor_depth=model.sizes.actor_depth), misfit)
    return TrainedPolicy(
        model=model,
        cameras=["pixels"],
        image_size=config["encoder"]["image_size"],
        action=read_statistics(statistics or weights.with_name("action_stats.json"), model.sizes.block_width / BLOCK),
        source={"found": "INTACT" if actor else "LeWM or ATLAS", **describe(weights)},
        missing_action="mean" if is_paper else "raw_zero",
        waypoints=config.get("intent_mode") == WAYPOINT,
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
    """Under their current names."""
    not_weights = f"{path} is not a plain state dict; a pickled model such as *_object.ckpt is refused. Use weights*.pt"
    stored = read_saved(path, not_weights)
    if not all(isinstance(value, Tensor) for value in stored.values()):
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
