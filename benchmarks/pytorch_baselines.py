"""Our PyTorch models, doing the work that the authors' code does.

The authors run them eagerly. Tuned, they go through `torch.compile` and are replayed as CUDA graphs, which needs a GPU.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from chanter_models.cofactvla.policy import Policy
from chanter_models.cofactvla.reference import ccr_projector
from chanter_models.cofactvla.torch_ops import TorchNetwork, embed_times, guide
from chanter_models.intact.network import WorldModel
from chanter_models.intact.rollout import roll_out_plainly
from random_models import INTACT
from torch import Tensor

HORIZON = 5
PROMPT_TOKENS = 48


class Authors:
    """INTACT's planners. They encode both images for each round, and keep nothing between steps."""

    def __init__(self, model: WorldModel, device: str, cem_rounds: int = 30, is_tuned: bool = False) -> None:
        self.model, self.device, self.cem_rounds = model.to(device), device, cem_rounds
        self.images = torch.randn(2, 1, 1, 3, 224, 224, device=device)
        self.encode = torch.compile(model.encode, dynamic=False, disable=not is_tuned)
        self.roll_out = torch.compile(partial(roll_out_plainly, model), dynamic=False, disable=not is_tuned)
        self.propose = torch.compile(self.follow_actor, dynamic=False, disable=not is_tuned)

    def direct(self) -> Tensor:
        return self.propose(*map(self.encode, self.images))

    def follow_actor(self, latent: Tensor, goal: Tensor) -> Tensor:
        model, blocks = self.model, torch.zeros(1, 1, INTACT.block_width, device=self.device)
        assert model.actor
        latents = latent[:, None]
        for _ in range(HORIZON):
            block = model.actor(latents[:, -1], goal - latents[:, -1], model.embedder(blocks[:, -1]))[0]
            blocks, window = torch.cat([blocks, block[:, None]], dim=1), latents[:, -INTACT.window :]
            steering = model.predictor.steering(model.embedder(blocks[:, -window.shape[1] :]))
            latents = torch.cat([latents, model.predict(window, steering)[:, -1:]], dim=1)
        return blocks[0, 1:]

    def costs(self, plans: Tensor) -> Tensor:
        latent, goal = map(self.encode, self.images)
        return (self.roll_out(latent, plans)[-1] - goal).square().sum(-1)

    def search(self, mean: Tensor, spread: float, samples: int, rounds: int, elites: int) -> Tensor:
        std = torch.full_like(mean, spread)
        for _ in range(rounds):
            plans = mean + std * torch.randn(samples, *mean.shape, device=self.device)
            std, mean = torch.std_mean(plans[self.costs(plans).topk(elites, largest=False).indices], dim=0)
        return mean

    def guarded(self) -> Tensor:
        return self.costs(self.search(self.direct(), 0.25, 128, 3, 16)[None])

    def cem(self) -> Tensor:
        return self.search(torch.zeros(HORIZON, INTACT.block_width, device=self.device), 1.0, 300, self.cem_rounds, 30)


class OfficialVla:
    """CofactVLA in bf16. Everything is done for both branches: the vision tower, and the text padded to its limit."""

    def __init__(self, policy: Policy, device: str, is_tuned: bool = False) -> None:
        sizes, steps = policy.sizes, policy.method.num_inference_steps
        self.policy, self.device = policy, device
        weights = {name: policy.weights[name].to(device, torch.bfloat16) for name in policy.weights}
        self.network = network = TorchNetwork(sizes, weights)
        self.images = torch.rand(2, len(policy.cameras), 3, sizes.image, sizes.image, device=device)
        self.text = torch.randn(2, policy.max_tokens, sizes.width, device=device, dtype=torch.bfloat16)
        self.image_tokens = len(policy.cameras) * sizes.patches
        positions = torch.arange(self.image_tokens + policy.max_tokens, device=device)
        lengths = torch.tensor([[self.image_tokens + PROMPT_TOKENS], [self.image_tokens]], device=device)
        # Group 1 is padding, which is all of the second branch's text.
        groups = (positions >= lengths).long()
        row_groups = groups.new_zeros(2, policy.rows)
        self.prefix_rope, self.prefix_mask = network.rope(positions), network.mask(groups, groups)
        self.row_rope = network.rope(lengths + torch.arange(policy.rows, device=device))
        self.row_mask = network.mask(row_groups, row_groups, groups)
        times = embed_times(1 - torch.arange(steps, device=device) / steps, sizes.expert_width, policy.periods)
        self.modulations = [network.modulation(now[None].bfloat16()) for now in times]

        def prepare(stage: Callable[..., Any]) -> Callable[..., Any]:
            return Replayed(torch.compile(stage, dynamic=False)) if is_tuned else stage

        # CCR waits for the device, so the prefix is cut there.
        cuts = pairwise([0, *policy.method.ccr_layers, sizes.depth - 1])
        self.prefix_stages = [prepare(partial(self.layers, start, end)) for start, end in cuts]
        self.see_stage, self.step_stage = prepare(self.see), prepare(self.step)

    def chunk(self) -> Tensor:
        with torch.autocast(self.device, torch.bfloat16, cache_enabled=False):
            hidden, *caches = self.see_stage(self.images)
            for stage in self.prefix_stages:
                if stage is not self.prefix_stages[0]:
                    caches[-2:] = map(self.reduce_covariance, caches[-2:])
                hidden, *made = stage(hidden, *caches[-2:])
                caches += made
            sample = torch.randn(self.policy.rows, self.policy.sizes.columns, device=self.device)
            for modulation in self.modulations:
                sample = self.step_stage(sample, modulation, *caches)
        return sample

    def see(self, images: Tensor) -> list[Tensor]:
        hidden = torch.cat([self.network.see(images).flatten(1, 2), self.text], 1)
        return [hidden, *self.network.prefix_cache(hidden, 0, self.prefix_rope)]

    def layers(self, start: int, end: int, hidden: Tensor, *first: Tensor) -> list[Tensor]:
        caches = list(first)
        for layer in range(start, end):
            cache = caches[-2], caches[-1]
            hidden = self.network.prefix_layer(hidden, cache, layer, self.prefix_rope, self.prefix_mask)
            caches += self.network.prefix_cache(hidden, layer + 1, self.prefix_rope)
        return [hidden, *caches[2:]]

    def reduce_covariance(self, features: Tensor) -> Tensor:
        return features @ ccr_projector(features[0], features[1, : self.image_tokens], self.policy.method)

    def step(self, sample: Tensor, modulation: Tensor, *caches: Tensor) -> Tensor:
        network, method = self.network, self.policy.method
        by_layer, modulations = list(zip(caches[::2], caches[1::2], strict=True)), network.modulations(modulation)
        both = network.velocity(sample.expand(2, -1, -1), by_layer, modulations, self.row_rope, self.row_mask).float()
        return sample - guide(both[0], both[1], method.opg_scale) / method.num_inference_steps


class Replayed:
    """A function of tensors as a CUDA graph. Its results are overwritten by its next call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.graph = function, torch.cuda.CUDAGraph()
        self.inputs: list[Tensor] | None = None

    def __call__(self, *inputs: Tensor) -> Any:
        if self.inputs is None:
            # These two are written at each call, so they must not be what the caller still needs.
            self.inputs = [tensor.clone() for tensor in inputs[:2]] + list(inputs[2:])
            self.function(*self.inputs)
            with torch.cuda.graph(self.graph):
                self.results = self.function(*self.inputs)
        for own, given in zip(self.inputs, inputs, strict=True):
            if own is not given:
                own.copy_(given)
        self.graph.replay()
        return self.results


@torch.inference_mode()
def median_ms(plan: Callable[[], Tensor], repeat: int) -> float:
    """On a GPU, the first run is not timed."""

    def once() -> float:
        began = time.perf_counter()
        plan().cpu()
        return 1000 * (time.perf_counter() - began)

    if torch.cuda.is_available():
        once()
    return float(np.median([once() for _ in range(repeat)]))
