"""Trains a small INTACT model on recorded episodes."""

import math
import sys
from dataclasses import asdict

import numpy as np
import torch
from torch import nn

from ..dataset import Dataset, Episode
from ..preprocessing import standardise
from ..robot import AXES, recorded_convention
from ..training import Recipe, descend, hold_out
from ..windows import Scale, Windows
from ..world_bundle import BLOCK
from .encoders import SmallCnn, Vit
from .export import TrainedPolicy, doubt
from .losses import WEIGHTS, Objective, loss_terms
from .network import Sizes, WorldModel

FEATURES = 96
FRAMES = 8
# The share of the training data on which the actor counts as sure, and the windows that tell.
SURE, SURE_WINDOWS = 0.9, 128


def small_model(recipe: Recipe, kind: str, cameras: int, has_actor: bool) -> WorldModel:
    size, block_width = recipe.image_size, BLOCK * len(AXES)
    encoder = SmallCnn(size, FEATURES) if kind == "cnn" else Vit(size, 16, FEATURES, 3, 3, 2 * FEATURES)
    sizes = Sizes(
        features=cameras * FEATURES,
        latent=64,
        projector_hidden=256,
        prediction_hidden=256,
        block_width=block_width,
        block_mixed=block_width,
        window=3,
        depth=2,
        heads=4,
        head_width=32,
        mlp_hidden=256,
        actor_hidden=256,
        actor_depth=3 if has_actor else 0,
    )
    return WorldModel(encoder, sizes)


def train(dataset: Dataset, recipe: Recipe, encoder: str, objective: Objective, has_actor: bool) -> TrainedPolicy:
    torch.manual_seed(recipe.seed)
    episodes, held_out = hold_out(dataset.episodes)
    windows = Windows(episodes, FRAMES, recipe.seed, recipe.device)
    model = small_model(recipe, encoder, len(dataset.cameras), has_actor)
    probe = nn.Linear(model.sizes.latent, len(AXES))
    both = nn.ModuleList([model, probe])
    descend(both, recipe, WEIGHTS, lambda: loss_terms(model, probe, windows.sample(recipe.batch), objective))

    trained = {"encoder": encoder, **asdict(objective), **asdict(recipe)}
    source: dict[str, object] = {
        "found": "INTACT" if has_actor else "LeWM or ATLAS",
        "trained": trained,
        "episodes": len(episodes),
    }
    if held_out:
        errors = source["held_out_joint_error_deg"] = joint_errors(model, probe, held_out, windows.poses)
        print(f"joint angles read from the latents of unseen episodes are off by {errors} degrees RMS", file=sys.stderr)
    robot = recorded_convention(dataset.rate_hz)
    return TrainedPolicy(
        dataset.cameras,
        recipe.image_size,
        windows.action_entry,
        source,
        robot,
        model=model,
        unsure_above=usual_doubt(model, windows),
    )


@torch.no_grad()
def usual_doubt(model: WorldModel, windows: Windows) -> float | None:
    if not model.actor:
        return None
    batch = windows.sample(SURE_WINDOWS)
    latents = torch.stack([model.encode(frame.cpu()) for frame in batch.images.unbind(1)], 1)
    now, previous = latents[:, :-1], model.embedder(batch.previous.cpu())
    return round(doubt(model.actor(now, latents[:, -1:] - now, previous)[1]).quantile(SURE).item(), 3)


def joint_errors(model: WorldModel, probe: nn.Module, episodes: list[Episode], poses: Scale) -> list[float]:
    with torch.no_grad():
        read = torch.cat(
            [probe(model.encode(standardise(torch.from_numpy(np.stack(one.images, 1))))) for one in episodes]
        )
    errors = (read - poses.apply(np.concatenate([one.measured for one in episodes]))).numpy() * poses.std
    return [round(math.degrees(error), 2) for error in np.sqrt((errors**2).mean(axis=0))[:-1]]
