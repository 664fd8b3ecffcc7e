"""What Chanter's planners need of any world model: its part of a manifest, and how candidates are scored."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .bundle import Graph
from .errors import BadInput
from .files import NUMBER, read_json
from .fused import in_f32
from .onnx_graph import Dimensions

# The actions in one step of a world model.
BLOCK = 5
# From one latent and candidate, block, number, to the latents after each block.
RollOut = Callable[[Tensor, Tensor], list[Tensor]]


@dataclass
class Trained:
    cameras: list[str]
    image_size: int
    # The mean and std of each number in an action and, if the training data is known, its low and high.
    action: dict[str, list[float]]
    source: dict[str, object]
    robot: dict[str, Any] | None = None
    horizon: int = 5

    def manifest(self, family: str, cameras: object, **layout: object) -> dict[str, object]:
        shared = {"source": self.source, "cameras": cameras, "action": self.action, "robot": self.robot}
        return {"family": family, **shared, family: {"horizon": self.horizon, **layout}}


def rollout_graph(latent: int, horizon: int, block_width: int, fast: RollOut, plain: RollOut) -> Graph:
    def scored(roll_out: RollOut) -> Callable[[Tensor, Tensor, Tensor], list[Tensor]]:
        def distances(start: Tensor, goal: Tensor, candidates: Tensor) -> list[Tensor]:
            # In bf16, many plans would tie.
            reached = in_f32(torch.stack(roll_out(start, candidates), 1))
            return [(reached - goal).square().sum(-1)]

        return distances

    inputs: dict[str, Dimensions] = {
        "latent": [1, latent],
        "goal": [1, latent],
        "candidates": ["samples", horizon, block_width],
    }
    return Graph(inputs, ["distances"], scored(fast), scored(plain))


def read_statistics(path: Path, action_size: float) -> dict[str, list[float]]:
    advice = 'Checkpoints lack these: save the training actions\' {"mean": [...], "std": [...]} and pass --action-stats'
    statistics = read_json(path, advice, {"mean": [NUMBER], "std": [NUMBER]})
    mean, std = ([float(value) for value in statistics[key]] for key in ("mean", "std"))
    if not len(mean) == len(std) == action_size:
        raise BadInput(
            f"{path} has {len(mean)} means and {len(std)} deviations, but actions have {action_size:g} numbers"
        )
    if not all(map(math.isfinite, mean + std)) or min(std) <= 0:
        raise BadInput(f"{path} needs finite numbers, and deviations above zero. It has {std}")
    return {"mean": mean, "std": std}
