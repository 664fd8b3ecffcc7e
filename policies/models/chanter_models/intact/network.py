"""The world model. Actions here are standardised blocks: five consecutive actions, flattened."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..fused import attend, steer
from .encoders import Encoder
from .layers import Projector

LOG_STD_RANGE = (-5.0, 2.0)


@dataclass(frozen=True)
class Sizes:
    features: int  # from the encoder, over all cameras
    latent: int
    projector_hidden: int
    prediction_hidden: int
    block_width: int
    block_mixed: int
    window: int
    depth: int
    heads: int
    head_width: int
    mlp_hidden: int
    actor_hidden: int
    actor_depth: int  # 0 for LeWM and ATLAS, which have no actor


class ActionEmbedder(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.mix = nn.Linear(sizes.block_width, sizes.block_mixed)
        self.up = nn.Linear(sizes.block_mixed, 4 * sizes.latent)
        self.down = nn.Linear(4 * sizes.latent, sizes.latent)

    def forward(self, blocks: Tensor) -> Tensor:
        embedded: Tensor = self.down(F.silu(self.up(self.mix(blocks))))
        return embedded


class PredictorLayer(nn.Module):
    """Causal attention and an MLP, each shifted, scaled and gated by the token's action."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width, inner = sizes.latent, sizes.heads * sizes.head_width
        self.heads = sizes.heads
        self.steering = nn.Linear(width, 6 * width)
        nn.init.zeros_(self.steering.weight)
        nn.init.zeros_(self.steering.bias)
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * inner, bias=False)
        self.merge = nn.Identity() if inner == width else nn.Linear(inner, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, sizes.mlp_hidden), nn.Linear(sizes.mlp_hidden, width)

    def mlp(self, steered: Tensor) -> Tensor:
        change: Tensor = self.down(F.gelu(self.up(self.mlp_norm(steered))))
        return change

    def forward(self, tokens: Tensor, parts: Sequence[Tensor]) -> Tensor:
        query, key, value = self.qkv(self.attention_norm(steer(tokens, *parts[0:2]))).chunk(3, dim=-1)
        tokens = tokens + parts[2] * self.merge(attend(query, key, value, self.heads, causal=True))
        return torch.add(tokens, parts[5] * self.mlp(steer(tokens, *parts[3:5])))


class Predictor(nn.Module):
    ones: Tensor

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(1, sizes.window, sizes.latent))
        self.layers = nn.ModuleList(PredictorLayer(sizes) for _ in range(sizes.depth))
        self.norm = nn.LayerNorm(sizes.latent)
        self.head = Projector(sizes.latent, sizes.prediction_hidden, sizes.latent)
        # Scales are learned less one.
        ones = torch.tensor([0.0, 1, 0] * 2 * sizes.depth).repeat_interleave(sizes.latent)
        self.register_buffer("ones", ones, persistent=False)

    def steering(self, embedded: Tensor) -> Tensor:
        """Apart from `forward`, so that a plan computes it once for each block."""
        activated = F.silu(embedded)
        return torch.cat([layer.get_submodule("steering")(activated) for layer in self.layers], -1) + self.ones

    def by_layer(self, steering: Tensor) -> list[Sequence[Tensor]]:
        """The shift, scale and gate of each one's attention, and those of its MLP."""
        parts = steering.chunk(6 * len(self.layers), -1)
        return [parts[first : first + 6] for first in range(0, len(parts), 6)]

    def forward(self, latents: Tensor, steering: Tensor) -> Tensor:
        tokens = latents + self.positions[:, : latents.shape[1]]
        for layer, parts in zip(self.layers, self.by_layer(steering), strict=True):
            tokens = layer(tokens, parts)
        predicted: Tensor = self.head(self.norm(tokens))
        return predicted


class Actor(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        widths = [4 * sizes.latent] + [sizes.actor_hidden] * (sizes.actor_depth - 1)
        self.hidden = nn.ModuleList(nn.Linear(width, sizes.actor_hidden) for width in widths)
        self.norms = nn.ModuleList(nn.LayerNorm(sizes.actor_hidden) for _ in widths)
        self.out = nn.Linear(sizes.actor_hidden, 2 * sizes.block_width)

    def forward(self, latent: Tensor, intent: Tensor, previous: Tensor) -> tuple[Tensor, Tensor]:
        """The next block's mean and log standard deviation. `previous` is the last block, embedded."""
        features = torch.cat([latent, intent, latent * intent, previous], dim=-1)
        for linear, norm in zip(self.hidden, self.norms, strict=True):
            features = F.gelu(norm(linear(features)))
        mean, log_std = self.out(features).chunk(2, dim=-1)
        return mean, log_std.clamp(*LOG_STD_RANGE)


class WorldModel(nn.Module):
    def __init__(self, encoder: Encoder, sizes: Sizes, residual: bool = False) -> None:
        super().__init__()
        self.sizes, self.residual = sizes, residual
        self.encoder = encoder
        self.projector = Projector(sizes.features, sizes.projector_hidden, sizes.latent)
        self.embedder = ActionEmbedder(sizes)
        self.predictor = Predictor(sizes)
        self.actor = Actor(sizes) if sizes.actor_depth else None

    def encode(self, images: Tensor) -> Tensor:
        """From batch, camera, channel, row, column. The cameras share the encoder and meet in the projector."""
        latents: Tensor = self.projector(self.encoder(images.flatten(0, 1)).reshape(len(images), -1))
        return latents

    def encode_with_mean_patch(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features, patches = (
            part.reshape(len(images), -1) for part in self.encoder.with_mean_patch(images.flatten(0, 1))
        )
        return self.projector(features), patches

    def predict(self, latents: Tensor, steering: Tensor) -> Tensor:
        """The latent that follows each of a window's."""
        predicted: Tensor = self.predictor(latents, steering)
        return latents + predicted if self.residual else predicted
