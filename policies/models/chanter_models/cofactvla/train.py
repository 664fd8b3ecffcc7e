"""Trains a small CofactVLA, or its plain twin, from nothing on recorded episodes."""

import sys
from dataclasses import asdict

import numpy as np
import torch
from torch import nn

from ..dataset import Dataset, Episode
from ..errors import BadInput
from ..robot import recorded_convention
from ..training import Recipe, Reporter, hold_out
from .learner import Learner
from .muon import Muon
from .policy import Method, Policy
from .samples import RELATIVE, Samples
from .sizes import Sizes

ROWS = 16
MAX_TOKENS = 200
# The last two layers that have an attention of their own, as 15 and 16 are of the paper's 18.
CCR_LAYERS = (1, 2)
MATRIX_RATE, OTHER_RATE, DECAY = 0.01, 3e-3, 0.03
WARM_UP, COOL_DOWN = 0.01, 0.6


def small_sizes(image_size: int, vocabulary: int) -> Sizes:
    return Sizes(
        image=image_size,
        patch=16,
        vision_width=64,
        vision_hidden=192,
        vision_depth=2,
        vision_heads=2,
        vocabulary=vocabulary,
        width=64,
        hidden=128,
        depth=4,
        heads=2,
        head_width=32,
        expert_width=48,
        expert_hidden=96,
        columns=8,
    )


def train(dataset: Dataset, recipe: Recipe, guided: bool) -> Policy:
    """With the same seed, the guided model and the plain one start from the same weights and see the same batches."""
    torch.manual_seed(recipe.seed)
    random, method = np.random.default_rng(recipe.seed), Method(2.0 if guided else 1.0, ccr_layers=CCR_LAYERS)
    demonstrations = worth_imitating(dataset.episodes)
    episodes, held_out = hold_out(demonstrations)
    samples = Samples(demonstrations, ROWS, recipe.image_size)
    sizes = small_sizes(recipe.image_size, samples.tokenizer.get_vocab_size())
    learner = Learner(sizes, samples.draw(episodes, 1024, random, "cpu"), len(samples.instructions)).to(recipe.device)

    named = zip(learner.names, learner.tensors, strict=True)
    matrices = [tensor for name, tensor in named if tensor.dim() > 1 and is_hidden(name)]
    others = [tensor for tensor in learner.parameters() if all(tensor is not matrix for matrix in matrices)]
    muon, adam = Muon(matrices), torch.optim.Adam(others, betas=(0.9, 0.95), fused=True)
    reporter = Reporter(recipe.steps)
    for step in range(recipe.steps):
        terms = learner.losses(samples.draw(episodes, recipe.batch, random, recipe.device), method.opg_scale)
        learner.zero_grad()
        torch.autograd.backward(torch.stack(list(terms.values())).sum())
        nn.utils.clip_grad_norm_(learner.parameters(), 1.0, foreach=True)
        progress = (step + 0.5) / recipe.steps
        rate = min(progress / WARM_UP, 1, (1 - progress) / COOL_DOWN)
        adam.param_groups[0]["lr"] = OTHER_RATE * rate
        adam.step()
        muon.step(MATRIX_RATE * rate, DECAY)
        reporter.report(step + 1, terms)

    source: dict[str, object] = {"found": method.name, "trained": asdict(recipe), "episodes": len(episodes)}
    with torch.no_grad():
        if held_out:
            terms = learner.losses(samples.draw(held_out, 1024, random, recipe.device), method.opg_scale)
            source["held_out_losses"] = {name: round(term.item(), 4) for name, term in terms.items()}
        weights = {name: tensor.detach() for name, tensor in learner.cpu().weights().items()}
    return Policy(
        sizes=sizes,
        weights=weights,
        method=method,
        cameras=dataset.cameras,
        tokenizer=samples.tokenizer.to_str(),
        max_tokens=MAX_TOKENS,
        rows=ROWS,
        state=samples.state,
        action=samples.action,
        relative=RELATIVE,
        source=source,
        robot=recorded_convention(dataset.rate_hz) | {"action": "absolute"},
    )


def worth_imitating(episodes: list[Episode]) -> list[Episode]:
    kept = [episode for episode in episodes if not episode.failed]
    if not kept:
        raise BadInput(f"all {len(episodes)} episodes are failures, and this model imitates. Record some successes")
    if len(kept) < len(episodes):
        print(f"leaving out {len(episodes) - len(kept)} episodes that failed their task", file=sys.stderr)
    return kept


def is_hidden(name: str) -> bool:
    """Muon suits the matrices between layers, and not embeddings, outputs or gains."""
    return not any(part in name for part in ("embed_tokens", "position", "action_", "time_", ".dense"))
