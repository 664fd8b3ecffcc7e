"""LeRobot's processor files: statistics, relative actions, camera names and the tokenizer."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor

from ..errors import BadInput
from ..files import NUMBER, read_json, require_shape
from .policy import Scaling

# Any other step would change what the model sees or says, in a way that Chanter does not.
KNOWN_STEPS = {
    "rename_observations_processor",
    "to_batch_processor",
    "relative_actions_processor",
    "normalizer_processor",
    "pi05_prepare_state_tokenizer_processor_step",
    "tokenizer_processor",
    "device_processor",
    "unnormalizer_processor",
    "absolute_actions_processor",
}
OLD_STEP_NAMES = {"delta_actions_processor": "relative_actions_processor"}
FILE = {"steps": [{"registry_name?": (str, None), "class?": str, "config?": dict, "state_file?": str}]}
NORMALISER = {"config": {"norm_map": {"*": str}, "features?": {"*": {"shape": [int]}}, "eps?": NUMBER}}
STEP_SHAPES = {
    "normalizer_processor": NORMALISER,
    "unnormalizer_processor": NORMALISER,
    "rename_observations_processor": {"config?": {"rename_map?": {"*": str}}},
    "relative_actions_processor": {"config?": {"action_names?": (list, None), "exclude_joints?": (list, None)}},
    "tokenizer_processor": {"config?": {"tokenizer_name?": (str, None), "max_length?": int}},
}
WHOLE_FOLDER = "Copy the whole pretrained_model folder"
STATISTICS = {
    "QUANTILES": ("q01", "q99"),
    "QUANTILE10": ("q10", "q90"),
    "MIN_MAX": ("min", "max"),
    "MEAN_STD": ("mean", "std"),
    "IDENTITY": (),
}


@dataclass
class Normaliser:
    path: Path
    config: dict[str, Any]
    statistics: dict[str, Tensor]

    def scaling(self, feature: str, kind: str) -> Scaling:
        """LeRobot passes a feature without statistics through unchanged, which would move an arm wrongly."""
        mode, epsilon = self.config["norm_map"].get(kind, "IDENTITY"), self.config.get("eps", 1e-8)
        if mode not in STATISTICS:
            raise BadInput(f"{self.path}: {kind} is normalised by {mode}, and not one of {', '.join(STATISTICS)}")
        own = {key.removeprefix(f"{feature}."): value.flatten().float() for key, value in self.statistics.items()}
        for name in STATISTICS[mode]:
            if name not in own or not own[name].isfinite().all() or len(own[name]) != len(own[STATISTICS[mode][0]]):
                raise BadInput(
                    f"{self.path} has no usable {feature}.{name}, which {mode} needs. "
                    "Copy the whole pretrained_model folder, or fine-tune on a dataset that has this statistic"
                )
        bounds = (
            pair for pair in [("q01", "q99"), ("min", "max"), ("q10", "q90"), ("mean", "mean")] if set(pair) <= set(own)
        )
        seen = next(([own[low].tolist(), own[high].tolist()] for low, high in bounds), None)
        if mode == "IDENTITY":
            require_shape(self.config, {"features": {feature: dict}}, self.path, WHOLE_FOLDER)
            size = math.prod(self.config["features"][feature]["shape"])
            return Scaling([0.0] * size, [1.0] * size, 0.0, seen)
        first, second = (own[name] for name in STATISTICS[mode])
        if mode == "MEAN_STD":
            return Scaling(first.tolist(), (second + epsilon).tolist(), 0.0, seen)
        return Scaling(first.tolist(), (torch.where(first == second, epsilon, second - first) / 2).tolist(), -1.0, seen)


class Processors:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.steps: dict[str, dict[str, Any]] = {}
        for path in (folder / f"policy_{stage}processor.json" for stage in ("pre", "post")):
            for step in read_json(path, WHOLE_FOLDER, FILE)["steps"]:
                name = step.get("registry_name") or step.get("class")
                name = OLD_STEP_NAMES.get(name, name)
                if name not in KNOWN_STEPS:
                    raise BadInput(f"{path} has the step {name}, which Chanter cannot apply. Train without it")
                require_shape(step, STEP_SHAPES.get(name, dict), path, WHOLE_FOLDER)
                self.steps[name] = step

    def config(self, step: str) -> dict[str, Any]:
        return dict(self.steps.get(step, {}).get("config", {}))

    def normaliser(self, step: str) -> Normaliser:
        if not (file := self.steps.get(step, {}).get("state_file")):
            raise BadInput(
                f"{self.folder} has no statistics for its {step}, as a base model has not. Fine-tune it first"
            )
        try:
            return Normaliser(self.folder / file, self.config(step), load_file(self.folder / file))
        except (OSError, SafetensorError) as error:
            raise BadInput(f"cannot read the statistics: {error}. Copy the whole pretrained_model folder") from error

    def relative(self, size: int) -> list[bool]:
        config = self.config("relative_actions_processor")
        enabled = bool(config.get("enabled"))
        if enabled != bool(self.config("absolute_actions_processor").get("enabled")):
            raise BadInput(f"{self.folder}: only one of its two processors has relative actions on. Save it again")
        # Where the dataset did not name its columns, LeRobot excludes none, not even the gripper.
        names = [*(config.get("action_names") or []), *[""] * size][:size]
        excluded = [str(part).lower() for part in config.get("exclude_joints") or [] if part]
        return [enabled and not any(part in str(name).lower() for part in excluded) for name in names]

    def tokenizer(self, given: Path | None, vocabulary: int) -> str:
        name = self.config("tokenizer_processor").get("tokenizer_name") or "google/paligemma-3b-pt-224"
        places = [given] if given else [self.folder / name, self.folder / "tokenizer", self.folder]
        files = [place / "tokenizer.json" if place.is_dir() else place for place in places]
        path = next((file for file in files if file.is_file()), None)
        if not path:
            raise BadInput(
                f"there is no tokenizer.json in {given or self.folder}. Get the one that it was trained with ({name}), "
                "as in `hf download google/paligemma-3b-pt-224 tokenizer.json --local-dir .`, and pass --tokenizer"
            )
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing narrower.
            raise BadInput(f"{path} is not a tokenizer.json: {error}") from error
        tokenizer.no_padding()
        first, size = tokenizer.encode("Task").tokens[0], tokenizer.get_vocab_size()
        if first != "<bos>" or not 0.5 < size / vocabulary < 1.01:
            raise BadInput(
                f"{path} has {size} tokens and starts a prompt with {first!r}; this model has {vocabulary} and needs "
                f"'<bos>'. Pass the tokenizer that it was trained with ({name})"
            )
        return str(tokenizer.to_str())
