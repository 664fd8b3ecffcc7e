"""A small pi0.5 in the form in which it is trained, and its losses."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .policy import PERIODS
from .samples import BINS, SPECIAL_TOKENS, Batch
from .sizes import Shape, Sizes
from .torch_ops import TorchNetwork, embed_times, guide

PATCH = "vision.embeddings.patch_embedding"
WORDS = "prefix.embed_tokens.weight"
# Variances below this, in a patch whose values run from -1 to 1, are grain and JPEG noise, and are not amplified.
GRAIN = 0.05
BIN_WAVES = 8
# How far one channel must stand above both others, as a share of itself.
VIVID = 0.3
# The prefix is most of a step's cost, so each is used for several draws of noise.
DRAWS = 2


def initial(name: str, shape: Shape) -> Tensor:
    if name.endswith(".dense.bias"):
        return torch.tensor([0.0, 0.0, 0.5]).repeat_interleave(shape[0] // 3)
    if name.endswith((".bias", ".dense.weight")) or (name.startswith("prefix") and len(shape) == 1):
        return torch.zeros(shape)
    return torch.ones(shape) if len(shape) == 1 else torch.randn(shape) * 0.6 / math.sqrt(math.prod(shape[1:]))


def colour_spots(network: TorchNetwork, images: Tensor) -> Tensor:
    """For each patch and primary colour: whether any pixel is vividly that colour, and if so where in the view."""
    levels = (images + 1) / 2
    vivid = (levels - torch.maximum(levels.roll(1, -3), levels.roll(2, -3))) > VIVID * (levels + 0.1)
    across = torch.linspace(-2, 2, images.shape[-1], device=images.device)
    ones = torch.ones(len(across), len(across), device=images.device)
    planes = torch.stack([ones, ones * across, ones * across[:, None]])
    shares, places = (torch.unflatten(network.patches(part), -1, (3, -1)) for part in (vivid.float(), planes))
    moments = shares @ places.mT
    return (moments / moments[..., :1].clamp(min=3)).flatten(-2)


class Learner(nn.Module):
    """A model trained from nothing has no pretrained eyes or numerals. So patches are whitened, and the embedding of
    a bin is a smooth function of it; both fold into ordinary weights. The probes are thrown away."""

    whitening: Tensor
    mean_patch: Tensor
    waves: Tensor

    def __init__(self, sizes: Sizes, example: Batch, instructions: int) -> None:
        super().__init__()
        self.sizes, self.names = sizes, list(sizes.tensors())
        self.tensors = nn.ParameterList(initial(name, shape) for name, shape in sizes.tensors().items())

        patches = TorchNetwork(sizes, {}).patches(example.images).flatten(0, -2)
        variances, directions = torch.linalg.eigh(patches.T.cov())
        self.register_buffer("whitening", (directions * (variances + GRAIN).rsqrt()) @ directions.T)
        self.register_buffer("mean_patch", patches.mean(0))
        waves, orders = torch.zeros(sizes.vocabulary, BIN_WAVES), torch.arange(BIN_WAVES)
        phases = torch.linspace(0, math.pi, len(BINS))[:, None] * orders
        waves[len(SPECIAL_TOKENS) :][: len(BINS)] = phases.cos() / orders.clamp(min=1) ** 2
        self.register_buffer("waves", waves)
        self.bin_embedding = nn.Parameter(initial("bins", (BIN_WAVES, sizes.width)))

        views, (rows, axes) = example.images.shape[1], example.actions.shape[1:]
        self.sight_probes = nn.Parameter(torch.zeros(instructions, views * sizes.width, 2 * axes))
        self.spot_probe = nn.Parameter(torch.zeros(sizes.width, 9))
        self.text_probe = nn.Parameter(torch.zeros(sizes.width, (rows + 2) * axes))

    def weights(self) -> dict[str, Tensor]:
        weights: dict[str, Tensor] = dict(zip(self.names, self.tensors, strict=True))
        filters = weights[f"{PATCH}.weight"].flatten(1) @ self.whitening
        return weights | {
            f"{PATCH}.weight": filters.view_as(weights[f"{PATCH}.weight"]),
            f"{PATCH}.bias": weights[f"{PATCH}.bias"] - filters @ self.mean_patch,
            WORDS: weights[WORDS] * (1 - self.waves[:, :1]) + self.waves @ self.bin_embedding,
        }

    def losses(self, batch: Batch, opg_scale: float) -> dict[str, Tensor]:
        network, guided = TorchNetwork(self.sizes, self.weights()), opg_scale > 1
        sights = network.see(batch.images)
        seen, text = sights.flatten(1, 2), network.weights[WORDS][batch.tokens] * math.sqrt(self.sizes.width)
        (count, image_tokens, _), lengths = seen.shape, (batch.tokens != 0).sum(1)
        arange = torch.arange(image_tokens + text.shape[1], device=seen.device)

        # The factual branch is group 0, the one without text is 1, and padding is 2.
        hidden, positions = torch.cat([seen, text], 1), arange
        groups = 2 * (arange >= image_tokens + lengths[:, None])
        if guided:
            hidden, positions = torch.cat([hidden, seen], 1), torch.cat([positions, arange[:image_tokens]])
            groups = F.pad(groups, (0, image_tokens), value=1)
        rope, mask = network.rope(positions), network.mask(groups, groups)
        caches = [network.prefix_cache(hidden, 0, rope)]
        for layer in range(1, self.sizes.depth):
            hidden = network.prefix_layer(hidden, caches[-1], layer - 1, rope, mask)
            caches.append(network.prefix_cache(hidden, layer, rope))

        known = torch.cat([batch.states, batch.endings], 1)
        from_sight = (sights.mean(2).flatten(1)[:, None] @ self.sight_probes[batch.instructions])[:, 0]
        last_word = hidden[torch.arange(count), image_tokens + lengths - 1]
        from_text = F.rms_norm(last_word, last_word.shape[1:]) @ self.text_probe
        starts = torch.stack([image_tokens + lengths, torch.full_like(lengths, image_tokens)], 1)[:, : 1 + guided]
        return {
            "flow": self.flow_loss(network, batch.actions, caches, groups, starts, opg_scale),
            "spots": 10 * F.smooth_l1_loss(sights @ self.spot_probe, colour_spots(network, batch.images), beta=0.5),
            "sight": F.smooth_l1_loss(from_sight, known, beta=0.1),
            "text": F.smooth_l1_loss(from_text[:, : known.shape[1]], known, beta=0.1),
            "chunk": F.smooth_l1_loss(from_text[:, known.shape[1] :], batch.actions.flatten(1), beta=0.1),
        }

    def flow_loss(
        self,
        network: TorchNetwork,
        actions: Tensor,
        caches: list[tuple[Tensor, Tensor]],
        groups: Tensor,
        starts: Tensor,
        opg_scale: float,
    ) -> Tensor:
        """The official loss: on the guided velocity, with gradients through both branches."""

        def again(x: Tensor) -> Tensor:
            return torch.cat([x] * DRAWS)

        (_, rows, axes), branches = actions.shape, starts.shape[1]
        actions = again(F.pad(actions, (0, self.sizes.columns - axes)))
        # Beta(1.5, 1), as pi0.5 draws it.
        noise, times = torch.randn_like(actions), torch.rand_like(actions[:, :1, 0]) ** (1 / 1.5) * 0.999 + 0.001
        noisy = actions.lerp(noise, times[..., None]).repeat(1, branches, 1)

        rope = network.rope(again(starts[..., None] + torch.arange(rows, device=starts.device)).flatten(1))
        row_groups = torch.arange(branches, device=starts.device).repeat_interleave(rows).expand(len(actions), -1)
        velocity = network.velocity(
            noisy,
            [(again(keys), again(values)) for keys, values in caches],
            network.modulations(network.modulation(embed_times(times, self.sizes.expert_width, PERIODS))),
            rope,
            network.mask(row_groups, row_groups, again(groups)),
        )
        if branches == 2:
            factual, textless = velocity.chunk(2, 1)
            velocity = guide(factual, textless, opg_scale)
        return F.mse_loss(velocity, noise - actions)
