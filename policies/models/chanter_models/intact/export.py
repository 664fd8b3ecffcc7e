"""The world model as a bundle of graphs."""

import copy
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from ..bundle import Graph, write_bundle
from ..preprocessing import camera_entries
from ..windows import BLOCK
from ..world_bundle import Trained, rollout_graph
from .layers import Projector
from .network import WorldModel
from .rollout import roll_out, roll_out_plainly


@dataclass(kw_only=True)
class TrainedPolicy(Trained):
    model: WorldModel = field(repr=False)
    missing_action: str = "raw_zero"
    # Aim each block at its share of the way that is left, and not at the goal itself.
    waypoints: bool = False
    # The authors' Direct gives the window's older slots the block from one step too early. Their results were
    # measured that way, so their checkpoints keep it; the first block of a plan is the same either way.
    lagged_history: bool = False
    # The doubt above which the `verify` planner searches, if the training data is known.
    unsure_above: float | None = None


def doubt(log_std: Tensor) -> Tensor:
    """The geometric mean of the actor's standard deviations, which measures its entropy."""
    return log_std.mean(-1).exp()


def direct(policy: TrainedPolicy, model: WorldModel, latent: Tensor, goal: Tensor, previous: Tensor) -> list[Tensor]:
    """The actor's plan, and its doubt about the first block."""
    assert model.actor
    window, embedded = model.sizes.window, model.embedder(previous)
    latents, steerings, answers = [latent], [model.predictor.steering(embedded)], []
    for remaining in range(policy.horizon, 0, -1):
        intent = goal - latents[-1]
        answers.append(model.actor(latents[-1], intent / remaining if policy.waypoints else intent, embedded))
        if remaining == 1:
            break
        embedded = model.embedder(answers[-1][0])
        steering = model.predictor.steering(embedded)
        history = steerings[:-1] if policy.lagged_history else steerings[1:]
        seen = torch.stack([*history, steering][-window:], dim=1)
        latents.append(model.predict(torch.stack(latents[-window:], dim=1), seen)[:, -1])
        steerings.append(steering)
    return [torch.cat([mean for mean, _ in answers]), doubt(answers[0][1])]


def folded_copy(model: WorldModel) -> WorldModel:
    folded = copy.deepcopy(model)
    for part in folded.modules():
        if isinstance(part, Projector) and isinstance(part.norm, nn.BatchNorm1d):
            part.up, part.norm = nn.utils.fuse_linear_bn_eval(part.up, part.norm), nn.Identity()
    folded.predictor.join_steering()
    return folded


def export(policy: TrainedPolicy, folder: Path) -> None:
    plain, sizes, image = policy.model.eval(), policy.model.sizes, [3, policy.image_size, policy.image_size]
    model, latent = folded_copy(plain), [1, sizes.latent]
    graphs = {
        "encode": Graph(
            {"images": [len(policy.cameras), *image]}, ["latent"], lambda views: [model.encode(views[None])]
        ),
        "features": Graph({"image": [1, *image]}, ["mean_patch"], lambda view: model.encoder.with_mean_patch(view)[1:]),
        "predict": Graph(
            {"latents": [1, sizes.window, sizes.latent], "blocks": [1, sizes.window, sizes.block_width]},
            ["next"],
            lambda latents, blocks: [model.predict(latents, model.predictor.steering(model.embedder(blocks)))],
        ),
        "rollout": rollout_graph(
            sizes.latent, policy.horizon, sizes.block_width, partial(roll_out, model), partial(roll_out_plainly, plain)
        ),
    }
    if model.actor:
        inputs = {"latent": latent, "goal": latent, "previous": [1, sizes.block_width]}
        graphs["direct"] = Graph(inputs, ["plan", "doubt"], partial(direct, policy, model))
    layout = {"block": BLOCK, "window": sizes.window, "latent": sizes.latent, "missing_action": policy.missing_action}
    if policy.unsure_above:
        layout["unsure_above"] = policy.unsure_above
    write_bundle(folder, policy.manifest("intact", camera_entries(policy.cameras, policy.image_size), **layout), graphs)
