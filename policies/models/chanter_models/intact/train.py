"""Trains a small INTACT model on recorded episodes."""

import math
import sys
from dataclasses import asdict

import numpy as np
import torch
from PIL import Image
from torch import nn

from ..episodes import Dataset, Episode
from ..robot import AXES, recorded_convention
from ..training import Recipe, Reporter, hold_out
from .encoders import Vit, small_cnn
from .export import TrainedPolicy, standardise
from .losses import WEIGHTS, loss_terms
from .network import BLOCK, Sizes, WorldModel
from .windows import Scale, Windows

LEARNING_RATE = 2e-3
WEIGHT_DECAY = 1e-3
WARM_UP = 0.02
FEATURES = 96


def shrink(image: Image.Image, size: int) -> Image.Image:
    return image.resize((size, size), Image.Resampling.BILINEAR)


def small_model(recipe: Recipe, kind: str, cameras: int) -> WorldModel:
    size, block_width = recipe.image_size, BLOCK * len(AXES)
    encoder = small_cnn(size, FEATURES) if kind == "cnn" else Vit(size, 16, FEATURES, 3, 3, 2 * FEATURES)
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
        actor_depth=3,
    )
    return WorldModel(encoder, sizes)


def train(dataset: Dataset, recipe: Recipe, encoder: str) -> TrainedPolicy:
    torch.manual_seed(recipe.seed)
    episodes, held_out = hold_out(dataset.episodes)
    windows = Windows(episodes, recipe.seed, recipe.device)
    model = small_model(recipe, encoder, len(dataset.cameras))
    probe = nn.Linear(model.sizes.latent, len(AXES))
    both = nn.ModuleList([model, probe]).to(recipe.device)
    optimiser = torch.optim.AdamW(both.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: rate_at((step + 0.5) / recipe.steps))

    reporter = Reporter(recipe.steps)
    for step in range(1, recipe.steps + 1):
        terms = loss_terms(model, probe, windows.sample(recipe.batch))
        optimiser.zero_grad()
        torch.autograd.backward(torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum())
        nn.utils.clip_grad_norm_(both.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        reporter.report(step, terms)

    both.cpu().eval()
    source: dict[str, object] = {"trained": {"encoder": encoder, **asdict(recipe)}, "episodes": len(episodes)}
    if held_out:
        errors = source["held_out_joint_error_deg"] = joint_errors(model, probe, held_out, windows.poses)
        print(f"joint angles read from the latents of unseen episodes are off by {errors} degrees RMS", file=sys.stderr)
    mean, std = windows.actions.mean.tolist(), windows.actions.std.tolist()
    return TrainedPolicy(
        model, dataset.cameras, recipe.image_size, mean, std, source, recorded_convention(dataset.rate_hz)
    )


def rate_at(progress: float) -> float:
    return min(progress / WARM_UP, (1 + math.cos(math.pi * progress)) / 2)


def joint_errors(model: WorldModel, probe: nn.Module, episodes: list[Episode], poses: Scale) -> list[float]:
    with torch.no_grad():
        read = torch.cat(
            [probe(model.encode(standardise(torch.from_numpy(np.stack(one.images, 1))))) for one in episodes]
        )
    errors = (read - poses.apply(np.concatenate([one.measured for one in episodes]))).numpy() * poses.std
    return [round(math.degrees(error), 2) for error in np.sqrt((errors**2).mean(axis=0))[:-1]]
