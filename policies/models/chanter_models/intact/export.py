"""The world model as a bundle of three graphs: encode, direct and predict."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..bundle import Graph, write_bundle
from .network import BLOCK, WorldModel

HORIZON = 5
IMAGE_MEAN = (0.485, 0.456, 0.406)
IMAGE_STD = (0.229, 0.224, 0.225)


@dataclass
class TrainedPolicy:
    model: WorldModel
    cameras: list[str]
    image_size: int
    action_mean: list[float]
    action_std: list[float]
    source: dict[str, object]
    robot: dict[str, Any] | None = None
    missing_action: str = "raw_zero"
    # Aim each block at its share of the way that is left, and not at the goal itself.
    waypoints: bool = False
    # The authors' Direct gives the window's older slots the block from one step too early. Their results were
    # measured that way, so their checkpoints keep it; the first block of a plan is the same either way.
    lagged_history: bool = False


class Part(nn.Module):
    def __init__(self, policy: TrainedPolicy) -> None:
        super().__init__()
        self.policy, self.model = policy, policy.model


class Encode(Part):
    def forward(self, images: Tensor) -> Tensor:
        return self.model.encode(images[None])


class Predict(Part):
    def forward(self, latents: Tensor, blocks: Tensor) -> Tensor:
        return self.model.predict(latents, self.model.predictor.steering(self.model.embedder(blocks)))


class Direct(Part):
    def forward(self, latent: Tensor, goal: Tensor, previous: Tensor) -> Tensor:
        model, window = self.model, self.model.sizes.window
        embedded = model.embedder(previous)
        latents, steerings, plan = [latent], [model.predictor.steering(embedded)], []
        for remaining in range(HORIZON, 0, -1):
            intent = (goal - latents[-1]) / (remaining if self.policy.waypoints else 1)
            plan.append(model.actor(latents[-1], intent, embedded)[0])
            if remaining == 1:
                break
            embedded = model.embedder(plan[-1])
            steering = model.predictor.steering(embedded)
            history = steerings[:-1] if self.policy.lagged_history else steerings[1:]
            seen = torch.stack([*history, steering][-window:], dim=2)
            latents.append(model.predict(torch.stack(latents[-window:], dim=1), seen)[:, -1])
            steerings.append(steering)
        return torch.cat(plan)


def standardise(images: Tensor) -> Tensor:
    """From 0..255 with RGB last, to the model's input with RGB before rows and columns."""
    mean, std = (torch.tensor(values, device=images.device) for values in (IMAGE_MEAN, IMAGE_STD))
    return images.float().mul_(1 / (255 * std)).sub_(mean / std).movedim(-1, -3)


def export(policy: TrainedPolicy, folder: Path) -> None:
    sizes, size, random = policy.model.sizes, policy.image_size, torch.Generator().manual_seed(0)

    def noise(*shape: int) -> Tensor:
        return torch.randn(1, *shape, generator=random)

    images = standardise(torch.randint(256, (len(policy.cameras), size, size, 3), generator=random)).contiguous()
    plan_inputs = {"latent": noise(sizes.latent), "goal": noise(sizes.latent), "previous": noise(sizes.block_width)}
    window = {"latents": noise(sizes.window, sizes.latent), "blocks": noise(sizes.window, sizes.block_width)}
    graphs = {
        "encode": Graph(Encode(policy), {"images": images}, "latent"),
        "direct": Graph(Direct(policy), plan_inputs, "plan"),
        "predict": Graph(Predict(policy), window, "next"),
    }
    preprocessing = {"width": size, "height": size, "mean": IMAGE_MEAN, "std": IMAGE_STD}
    manifest: dict[str, object] = {
        "family": "intact",
        "source": policy.source,
        "cameras": [{"name": name, **preprocessing} for name in policy.cameras],
        "action": {"mean": policy.action_mean, "std": policy.action_std},
        "robot": policy.robot,
        "intact": {
            "block": BLOCK,
            "horizon": HORIZON,
            "window": sizes.window,
            "latent": sizes.latent,
            "missing_action": policy.missing_action,
        },
    }
    write_bundle(folder, manifest, graphs)
