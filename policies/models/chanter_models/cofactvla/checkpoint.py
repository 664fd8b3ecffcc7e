"""Reads a LeRobot pi0.5 or CofactVLA `pretrained_model` folder."""

import math
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ..errors import BadInput
from ..files import NUMBER, read_json, require_shape
from ..robot import convention_of
from .policy import PERIODS, Method, Policy
from .processors import Normaliser, Processors
from .weights import StoredWeights

ALIASES = {
    "causal_scale": "opg_scale",
    "use_cdsr": "use_ccr",
    "cdsr_layers": "ccr_layers",
    "cdsr_beta": "ccr_beta",
    "cdsr_dv": "ccr_top_k",
    "cdsr_eps": "ccr_eps",
    "cdsr_eval_only": "ccr_eval_only",
    "cdsr_reference_model_path": "ccr_reference_model_path",
}
IMAGES = "observation.images."
CONFIG = {
    "input_features": {"*": {"type": str}},
    "output_features": {"action": {"shape": [int]}},
    "chunk_size": int,
    "image_resolution?": [int],
    **{f"{name}?": int for name in ("tokenizer_max_length", "max_state_dim")},
    **{f"{name}?": NUMBER for name in ("min_period", "max_period")},
}
METHOD = {
    **{f"{name}?": NUMBER for name in ("opg_scale", "ccr_beta", "ccr_eps")},
    **{f"{name}?": int for name in ("ccr_top_k", "num_inference_steps")},
    "ccr_layers?": [int],
    "ccr_reference_model_path?": (str, None),
}
AS_SAVED = "Use the file as LeRobot saved it"


def load_checkpoint(folder: Path, tokenizer: Path | None, cameras: list[str] | None, padding: str | None) -> Policy:
    """`padding` names a release of LeRobot that pads as the one that trained it did."""
    policy = read(folder, tokenizer, cameras, padding)
    method = policy.method
    ccr = f"CCR at layers {list(method.ccr_layers)}" if method.use_ccr else "no CCR"
    detail = f": OPG at scale {method.opg_scale:g}, {ccr}" if method.opg_scale > 1 else ""
    print(f"found {method.name}{detail}; cameras {', '.join(policy.cameras)}", file=sys.stderr)
    return policy


def read(folder: Path, tokenizer: Path | None, cameras: list[str] | None, padding: str | None) -> Policy:
    path = folder / "config.json"
    config = read_json(path, "Name a pretrained_model folder", {"type": str})
    if config["type"] != "pi05":
        raise BadInput(f"{path} describes a {config['type']} policy. Of LeRobot's policies, only pi05 can be exported")
    for feature in ("use_visual_memory", "use_proprioceptive_memory", "use_peft"):
        if config.get(feature):
            raise BadInput(f"{path} has {feature} on, which Chanter does not run. Save a policy without it")
    require_shape(config, CONFIG, path, AS_SAVED)
    periods = (config.get("min_period", PERIODS[0]), config.get("max_period", PERIODS[1]))
    if min(config["chunk_size"], *periods) <= 0:
        raise BadInput(
            f"{path} has chunk_size {config['chunk_size']} and periods {periods}, which must be above 0. {AS_SAVED}"
        )
    old_padding = has_old_padding(config, path, padding)

    weights, processors = StoredWeights(folder / "model.safetensors"), Processors(folder)
    sizes, inputs = weights.sizes, processors.normaliser("normalizer_processor")
    if list(config.get("image_resolution", [sizes.image] * 2)) != [sizes.image] * 2:
        raise BadInput(f"{path} has images of {config['image_resolution']}, and the weights take {sizes.image} square")
    if inputs.config["norm_map"].get("VISUAL", "IDENTITY") != "IDENTITY":
        raise BadInput(f"{folder} normalises its images by statistics, which pi0.5 does not. Train with IDENTITY")
    state = inputs.scaling("observation.state", "STATE")
    action = processors.normaliser("unnormalizer_processor").scaling("action", "ACTION")
    size, relative = math.prod(config["output_features"]["action"]["shape"]), processors.relative(len(action.origin))
    if size != len(action.origin) or size > sizes.columns or (any(relative) and len(state.origin) < size):
        raise BadInput(
            f"{folder}: actions have {size} numbers, but the statistics have {len(action.origin)} for them and "
            f"{len(state.origin)} for the state. Copy the processor files of the same training run"
        )
    method = read_method(config, path, sizes.depth)
    return Policy(
        sizes=sizes,
        weights=weights,
        method=method,
        cameras=views(config, processors, inputs, cameras),
        tokenizer=processors.tokenizer(tokenizer, sizes.vocabulary),
        max_tokens=processors.config("tokenizer_processor").get("max_length", config.get("tokenizer_max_length", 200)),
        rows=config["chunk_size"],
        state=state,
        action=action,
        relative=relative,
        source={"found": method.name, "checkpoint": folder.resolve().name},
        robot=convention_of(config.get("action_feature_names")),
        periods=periods,
        image_margin=-3.0 if old_padding else -1.0,
        prompt_states=config.get("max_state_dim", 32) if old_padding else 0,
    )


def has_old_padding(config: dict[str, Any], path: Path, stated: str | None) -> bool:
    """LeRobot up to 0.4.4 filled an image's margins with -1 before it scaled the image to -1..1, and padded the state
    before it wrote the prompt. A config does not name its release, but 0.4.3 and 0.5.1 each added a field."""
    if stated:
        return stated == "0.4.3"
    if "use_relative_actions" in config:
        return False
    if "freeze_vision_encoder" not in config:
        print(f"{path} is from LeRobot 0.4.2 or earlier, so the bundle pads as those releases did", file=sys.stderr)
        return True
    raise BadInput(
        f"{path} is from LeRobot 0.4.3, 0.4.4 or 0.5.0. They pad images and the state differently, and the checkpoint "
        "does not show which of them trained it. Run `pip show lerobot` where it was trained. Then pass "
        "--padding 0.4.3 for 0.4.3 or 0.4.4, or --padding 0.5.0 for 0.5.0"
    )


def read_method(config: dict[str, Any], path: Path, depth: int) -> Method:
    stated = dict(config)
    for old, new in ALIASES.items():
        if old in config and stated.setdefault(new, config[old]) != config[old]:
            raise BadInput(f"{path} has {old} = {config[old]} but {new} = {config[new]}. Keep the one it trained with")
    require_shape(stated, METHOD, path, AS_SAVED)
    if not stated.get("ccr_eval_only", True) or (stated.get("ccr_reference_model_path") or "").strip():
        raise BadInput(f"{path} asks for CCR in training or from another model, which the official code refuses too")
    method = Method(**{field.name: stated[field.name] for field in fields(Method) if field.name in stated})
    if not stated.keys() & ALIASES.values():
        method = replace(method, opg_scale=1.0)
    if "ccr_layers" not in stated:
        # The paper's 15 and 16, of 18.
        method = replace(method, ccr_layers=(max(depth - 3, 0), max(depth - 2, 0)))
    rules = {
        "opg_scale must be 1 or more": method.opg_scale >= 1,
        "use_ccr must be true or false": isinstance(method.use_ccr, bool),
        f"ccr_layers must be among 0 to {depth - 1}": method.ccr_layers and set(method.ccr_layers) <= set(range(depth)),
        "num_inference_steps must be 100 at most": method.num_inference_steps <= 100,
        "ccr_beta must be from 0 to 1": 0 <= method.ccr_beta <= 1,
        "ccr_top_k, ccr_eps and num_inference_steps must be above 0": (
            min(method.ccr_top_k, method.ccr_eps, method.num_inference_steps) > 0
        ),
    }
    if broken := [rule for rule, holds in rules.items() if not holds]:
        raise BadInput(f"{path}: {broken[0]}, and it has {method}")
    return replace(method, ccr_layers=tuple(sorted(set(method.ccr_layers))))


def views(config: dict[str, Any], processors: Processors, inputs: Normaliser, chosen: list[str] | None) -> list[str]:
    """In the model's order, under the dataset's names. A view that the dataset lacked was masked, so is left out."""
    renamed = {
        new: old for old, new in processors.config("rename_observations_processor").get("rename_map", {}).items()
    }
    keys = [
        key for key, kind in config["input_features"].items() if kind["type"] == "VISUAL" and "empty_camera" not in key
    ]
    names = {key: renamed.get(key, key).removeprefix(IMAGES) for key in keys}
    if not keys:
        raise BadInput(f"the checkpoint's input_features name no camera. {AS_SAVED}")
    if set(chosen or []) - set(names.values()):
        raise BadInput(f"the checkpoint has the cameras {list(names.values())}, not {chosen}. Choose among them")
    if chosen:
        return [name for name in names.values() if name in chosen]
    measured = {statistic.rpartition(".")[0] for statistic in inputs.statistics}
    if measured & names.keys():
        return [name for key, name in names.items() if key in measured or key in renamed]
    if 0 < len(renamed.keys() & names.keys()) < len(names):
        raise BadInput(
            f"training renamed only some of the cameras {list(names.values())}, and the checkpoint does not show "
            "whether the dataset had the others. Name those that it had with --cameras"
        )
    return list(names.values())
