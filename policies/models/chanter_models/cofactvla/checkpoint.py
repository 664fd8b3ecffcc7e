"""Reads a LeRobot pi0.5 or CofactVLA `pretrained_model` folder."""

import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ..errors import BadInput
from ..files import read_json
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


def load_checkpoint(folder: Path, tokenizer: Path | None, cameras: list[str] | None, old_padding: bool) -> Policy:
    try:
        policy = read(folder, tokenizer, cameras, old_padding)
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise BadInput(f"{folder}: its JSON files are not as LeRobot saves them ({error!r}). Save it again") from error
    method = policy.method
    ccr = f"CCR at layers {list(method.ccr_layers)}" if method.use_ccr else "no CCR"
    detail = f": OPG at scale {method.opg_scale:g}, {ccr}" if method.opg_scale > 1 else ""
    print(f"found {method.name}{detail}; cameras {', '.join(policy.cameras)}", file=sys.stderr)
    return policy


def read(folder: Path, tokenizer: Path | None, cameras: list[str] | None, old_padding: bool) -> Policy:
    path = folder / "config.json"
    config = read_json(path, "Name a pretrained_model folder")
    if config["type"] != "pi05":
        raise BadInput(f"{path} describes a {config['type']} policy. Of LeRobot's policies, only pi05 can be exported")
    for feature in ("use_visual_memory", "use_proprioceptive_memory", "use_peft"):
        if config.get(feature):
            raise BadInput(f"{path} has {feature} on, which Chanter does not run. Save a policy without it")
    if "use_relative_actions" not in config and not old_padding:
        print(f"{path} is older than LeRobot 0.5.1. If 0.4.3 trained it, pass --padding 0.4.3", file=sys.stderr)

    weights, processors = StoredWeights(folder / "model.safetensors"), Processors(folder)
    sizes, inputs = weights.sizes, processors.normaliser("normalizer_processor")
    if list(config.get("image_resolution", [sizes.image] * 2)) != [sizes.image] * 2:
        raise BadInput(f"{path} has images of {config['image_resolution']}, and the weights take {sizes.image} square")
    if inputs.config["norm_map"].get("VISUAL", "IDENTITY") != "IDENTITY":
        raise BadInput(f"{folder} normalises its images by statistics, which pi0.5 does not. Train with IDENTITY")
    state = inputs.scaling("observation.state", "STATE")
    action = processors.normaliser("unnormalizer_processor").scaling("action", "ACTION")
    size, relative = config["output_features"]["action"]["shape"][0], processors.relative(len(action.origin))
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
        periods=(config.get("min_period", PERIODS[0]), config.get("max_period", PERIODS[1])),
        # LeRobot 0.4.3 filled the margins with -1 before it scaled images to -1..1, and padded the state first.
        image_margin=-3.0 if old_padding else -1.0,
        prompt_states=config.get("max_state_dim", 32) if old_padding else 0,
    )


def read_method(config: dict[str, Any], path: Path, depth: int) -> Method:
    stated = dict(config)
    for old, new in ALIASES.items():
        if old in config and stated.setdefault(new, config[old]) != config[old]:
            raise BadInput(f"{path} has {old} = {config[old]} but {new} = {config[new]}. Keep the one it trained with")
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
    if not keys or set(chosen or []) - set(names.values()):
        raise BadInput(f"the checkpoint has the cameras {list(names.values())}, not {chosen or 'any'}")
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
