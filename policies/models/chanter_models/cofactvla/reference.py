"""Whole chunks from PyTorch in f32, which Chanter must reproduce whenever it loads the bundle."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .policy import Method, Policy
from .torch_ops import TorchNetwork, embed_times, guide

# What the chunk with two branches is guided by if the checkpoint has no guidance of its own.
PAPER_SCALE = Method().opg_scale

Caches = list[tuple[Tensor, Tensor]]


def reference_chunks(policy: Policy, tokens: list[int]) -> dict[str, Tensor]:
    """One observation, and its normalised actions from one branch (`plain`) and under OPG and CCR (`guided`)."""
    random, sizes = torch.Generator().manual_seed(0), policy.sizes
    # Smooth, as a camera's view is.
    coarse = torch.rand(len(policy.cameras), 3, 8, 8, generator=random) * 2 - 1
    images = F.interpolate(coarse, (sizes.image, sizes.image), mode="bilinear")
    noise = torch.randn(policy.rows, sizes.columns, generator=random)

    network = TorchNetwork(sizes, policy.weights)
    sights = network.see(images).flatten(0, 1)
    text = policy.weights["prefix.embed_tokens.weight"][tokens] * math.sqrt(sizes.width)
    plain, guided = run_prefix(network, [torch.cat([sights, text]), sights], policy.method)
    return {
        "images": images,
        "tokens": torch.tensor(tokens).float(),
        "noise": noise,
        # The novelty monitor runs only the vision tower.
        "mean_tokens": torch.unflatten(sights, 0, (len(images), -1)).mean(1),
        "plain": denoise(network, policy, [plain], noise),
        "guided": denoise(network, policy, guided, noise),
    }


def run_prefix(network: TorchNetwork, branches: list[Tensor], method: Method) -> tuple[Caches, list[Caches]]:
    """The keys and values of the first branch without CCR, and those of both branches with it."""
    plain = Branch(network, branches[0])
    factual, textless = plain, Branch(network, branches[1])
    for layer in range(network.sizes.depth):
        for branch in {plain, factual, textless}:
            branch.advance_to(layer)
        if layer in method.ccr_layers:
            # Up to the first layer with CCR, the two runs of the first branch are one.
            factual = factual.copy()
            projectors = [
                ccr_projector(*pair, method) for pair in zip(factual.caches[-1], textless.caches[-1], strict=True)
            ]
            for branch in (factual, textless):
                keys, values = branch.caches[-1]
                branch.caches[-1] = keys @ projectors[0], values @ projectors[1]
    return plain.caches, [factual.caches, textless.caches]


class Branch:
    """One sequence on its way through the prefix. It has no padding, so every row attends to all."""

    def __init__(self, network: TorchNetwork, hidden: Tensor) -> None:
        self.network, self.hidden = network, hidden
        self.caches: Caches = []

    def copy(self) -> "Branch":
        other = Branch(self.network, self.hidden)
        other.caches = list(self.caches)
        return other

    def advance_to(self, layer: int) -> None:
        rope = self.network.rope(torch.arange(len(self.hidden)))
        if layer:
            self.hidden = self.network.prefix_layer(self.hidden, self.caches[-1], layer - 1, rope, torch.zeros(1, 1))
        self.caches.append(self.network.prefix_cache(self.hidden, layer, rope))


def ccr_projector(factual: Tensor, textless: Tensor, method: Method) -> Tensor:
    """From the keys or the values of both branches, the matrix that CCR multiplies them by."""
    contrast = textless.T.cov() - factual[: len(textless)].T.cov()
    # Weights that are not finite are reported from the chunk that they give.
    values, vectors = torch.linalg.eigh(contrast.nan_to_num(0, 0, 0).double())
    basis: Tensor = vectors[:, values > method.ccr_eps][:, -method.ccr_top_k :].float()
    return torch.eye(len(basis), device=basis.device) - method.ccr_beta * basis @ basis.T


def denoise(network: TorchNetwork, policy: Policy, branches: list[Caches], sample: Tensor) -> Tensor:
    steps, scale = policy.method.num_inference_steps, policy.method.opg_scale
    for step in range(steps):
        time = embed_times(torch.tensor([1 - step / steps]), policy.sizes.expert_width, policy.periods)
        modulations, velocities = network.modulations(network.modulation(time)), []
        for caches in branches:
            rope = network.rope(len(caches[0][0]) + torch.arange(policy.rows))
            velocities.append(network.velocity(sample, caches, modulations, rope, torch.zeros(1, 1)))
        velocity = velocities[0]
        if len(velocities) == 2:
            velocity = guide(velocity, velocities[1], scale if scale > 1 else PAPER_SCALE)
        sample = sample - velocity / steps
    return sample
