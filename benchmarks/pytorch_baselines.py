"""Our PyTorch models, run eagerly and doing the work that the authors' code does."""

import time
from collections.abc import Callable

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

    def __init__(self, model: WorldModel, device: str, cem_rounds: int = 30) -> None:
        self.model, self.device, self.cem_rounds = model.to(device), device, cem_rounds
        self.images = torch.randn(2, 1, 1, 3, 224, 224, device=device)

    def direct(self) -> Tensor:
        model, blocks = self.model, torch.zeros(1, 1, INTACT.block_width, device=self.device)
        assert model.actor
        latents, goal = model.encode(self.images[0])[:, None], model.encode(self.images[1])
        for _ in range(HORIZON):
            block = model.actor(latents[:, -1], goal - latents[:, -1], model.embedder(blocks[:, -1]))[0]
            blocks, window = torch.cat([blocks, block[:, None]], dim=1), latents[:, -INTACT.window :]
            steering = model.predictor.steering(model.embedder(blocks[:, -window.shape[1] :]))
            latents = torch.cat([latents, model.predict(window, steering)[:, -1:]], dim=1)
        return blocks[0, 1:]

    def costs(self, plans: Tensor) -> Tensor:
        latent, goal = map(self.model.encode, self.images)
        return (roll_out_plainly(self.model, latent, plans)[-1] - goal).square().sum(-1)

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

    def __init__(self, policy: Policy, device: str) -> None:
        sizes, self.policy, self.device = policy.sizes, policy, device
        weights = {name: policy.weights[name].to(device, torch.bfloat16) for name in policy.weights}
        self.network = TorchNetwork(sizes, weights)
        self.images = torch.rand(2, len(policy.cameras), 3, sizes.image, sizes.image, device=device)
        self.text = torch.randn(2, policy.max_tokens, sizes.width, device=device, dtype=torch.bfloat16)
        # Group 1 is padding, which is all of the second branch's text.
        self.image_tokens = len(policy.cameras) * sizes.patches
        self.positions = torch.arange(self.image_tokens + policy.max_tokens, device=device)
        self.lengths = torch.tensor([[self.image_tokens + PROMPT_TOKENS], [self.image_tokens]], device=device)
        self.groups = (self.positions >= self.lengths).long()

    def chunk(self) -> Tensor:
        with torch.autocast(self.device, torch.bfloat16):
            return self.denoise(self.prefix())

    def prefix(self) -> list[tuple[Tensor, Tensor]]:
        network, method, caches = self.network, self.policy.method, []
        hidden = torch.cat([network.see(self.images).flatten(1, 2), self.text], 1)
        rope, mask = network.rope(self.positions), network.mask(self.groups, self.groups)
        for layer in range(network.sizes.depth):
            keys, values = network.prefix_cache(hidden, layer, rope)
            if layer in method.ccr_layers:
                keys, values = (x @ ccr_projector(x[0], x[1, : self.image_tokens], method) for x in (keys, values))
            caches.append((keys, values))
            if layer < network.sizes.depth - 1:
                hidden = network.prefix_layer(hidden, caches[-1], layer, rope, mask)
        return caches

    def denoise(self, caches: list[tuple[Tensor, Tensor]]) -> Tensor:
        network, policy, steps = self.network, self.policy, self.policy.method.num_inference_steps
        row_groups = self.groups.new_zeros(2, policy.rows)
        rope = network.rope(self.lengths + torch.arange(policy.rows, device=self.device))
        mask = network.mask(row_groups, row_groups, self.groups)
        sample = torch.randn(policy.rows, policy.sizes.columns, device=self.device)
        for step in range(steps):
            times = embed_times(sample.new_full([1], 1 - step / steps), policy.sizes.expert_width, policy.periods)
            modulations = network.modulations(network.modulation(times))
            factual, textless = network.velocity(sample.expand(2, -1, -1), caches, modulations, rope, mask)
            sample = sample - guide(factual.float(), textless.float(), policy.method.opg_scale) / steps
        return sample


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
