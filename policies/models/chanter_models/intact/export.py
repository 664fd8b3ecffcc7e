"""The world model as a bundle of graphs."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bundle import Graph, write_bundle
from ..fused import in_f32
from ..preprocessing import camera_entries
from ..world_bundle import BLOCK, Trained, rollout_graph
from .folded import FoldedActor, FoldedEncoder, FoldedPredictor
from .network import LOG_STD_RANGE, WorldModel
from .rollout import roll_out, roll_out_by_windows, roll_out_plainly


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
    count = log_std.shape[-1]
    # As a product, the mean is one launch on a GPU and not three.
    return (log_std @ torch.full([count, 1], 1 / count, device=log_std.device)).squeeze(-1).exp()


def window_of(policy: TrainedPolicy, latents: list[Tensor], embedded: list[Tensor]) -> tuple[Tensor, Tensor]:
    """What Direct shows the predictor. `embedded` has the block before each latent, and that after the last."""
    history = embedded[:-2] if policy.lagged_history else embedded[1:-1]
    size = policy.model.sizes.window
    return torch.stack(latents[-size:], dim=1), torch.stack([*history, embedded[-1]][-size:], dim=1)


def target_of(policy: TrainedPolicy, latent: Tensor, goal: Tensor, step: int) -> Tensor:
    return latent + (goal - latent) / (policy.horizon - step) if policy.waypoints else goal


def direct(policy: TrainedPolicy, actor: FoldedActor, latent: Tensor, goal: Tensor, previous: Tensor) -> list[Tensor]:
    """The actor's plan, and its doubt about the first block. The graph leaves out the unread last latent."""
    latents, embedded, features = [latent], [actor.predictor.embed(previous)], []
    for step in range(policy.horizon):
        features.append(actor.features(latents[-1], target_of(policy, latents[-1], goal, step), embedded[-1]))
        embedded.append(actor.embed_block(features[-1]))
        latents.append(actor.predictor(*window_of(policy, latents, embedded))[:, -1])
    log_std = in_f32(F.linear(features[0], actor.log_std)).clamp(*LOG_STD_RANGE)
    return [F.linear(torch.cat(features), actor.mean), doubt(log_std)]


def direct_plainly(policy: TrainedPolicy, latent: Tensor, goal: Tensor, previous: Tensor) -> list[Tensor]:
    """The same from the model's own layers, to check it by."""
    model = policy.model
    assert model.actor
    latents, embedded, answers = [latent], [model.embedder(previous)], []
    for step in range(policy.horizon):
        answers.append(model.actor(latents[-1], target_of(policy, latents[-1], goal, step) - latents[-1], embedded[-1]))
        embedded.append(model.embedder(answers[-1][0]))
        window, blocks = window_of(policy, latents, embedded)
        latents.append(model.predict(window, model.predictor.steering(blocks))[:, -1])
    return [torch.cat([mean for mean, _ in answers]), doubt(answers[0][1])]


def export(policy: TrainedPolicy, folder: Path, precision: str = "f32") -> None:
    model, sizes, image = policy.model.eval(), policy.model.sizes, [3, policy.image_size, policy.image_size]
    encoder, predictor, latent = FoldedEncoder(model), FoldedPredictor(model), [1, sizes.latent]
    graphs = {
        "encode": Graph(
            {"images": [len(policy.cameras), *image]},
            ["latent"],
            lambda views: [encoder(views)],
            lambda views: [model.encode(views[None])],
        ),
        "features": Graph({"image": [1, *image]}, ["mean_patch"], lambda view: model.encoder.with_mean_patch(view)[1:]),
        "predict": Graph(
            {"latents": [1, sizes.window, sizes.latent], "blocks": [1, sizes.window, sizes.block_width]},
            ["next"],
            lambda latents, blocks: [predictor(latents, predictor.embed(blocks))],
            lambda latents, blocks: [model.predict(latents, model.predictor.steering(model.embedder(blocks)))],
        ),
        "rollout": rollout_graph(
            sizes.latent,
            policy.horizon,
            sizes.block_width,
            # Only a GPU runs bf16.
            partial(roll_out_by_windows if precision == "bf16" else roll_out, predictor),
            partial(roll_out_plainly, model),
        ),
    }
    if model.actor:
        graphs["direct"] = Graph(
            {"latent": latent, "goal": latent, "previous": [1, sizes.block_width]},
            ["plan", "doubt"],
            partial(direct, policy, FoldedActor(model.actor, predictor)),
            partial(direct_plainly, policy),
            checked_on={"latent": "encode.latent"},
        )
    layout = {"block": BLOCK, "window": sizes.window, "latent": sizes.latent, "missing_action": policy.missing_action}
    if policy.unsure_above:
        layout["unsure_above"] = policy.unsure_above
    manifest = policy.manifest("intact", camera_entries(policy.cameras, policy.image_size), **layout)
    write_bundle(folder, manifest, graphs, precision)
