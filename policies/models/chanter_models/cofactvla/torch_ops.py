"""The network in PyTorch, with any batch dimensions in front."""

import math
from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..tensorrt_nodes import MASKED
from .network import NORM_EPSILON, ROPE_BASE, Network
from .sizes import Sizes


def rope_frequencies(head_width: int) -> Tensor:
    return 1.0 / ROPE_BASE ** (torch.arange(0, head_width, 2) / head_width)


def embed_times(times: Tensor, width: int, periods: Sequence[float]) -> Tensor:
    shortest, longest = periods
    spread = shortest * (longest / shortest) ** torch.linspace(0, 1, width // 2, dtype=torch.float64)
    angles = times.double()[..., None] * (2 * math.pi / spread.to(times.device))
    return torch.cat([angles.sin(), angles.cos()], -1).float()


def guide(factual: Tensor, textless: Tensor, scale: float) -> Tensor:
    """OPG: amplifies the part of each row's velocity that is orthogonal to its velocity without text."""
    along = (factual * textless).sum(-1, keepdim=True) / (textless.square().sum(-1, keepdim=True) + 1e-8)
    return factual + scale * (factual - along * textless)


class TorchNetwork(Network[Tensor, Tensor]):
    """Its scope is a mask, which is added to the scores."""

    def __init__(self, sizes: Sizes, weights: Mapping[str, Tensor]) -> None:
        self.sizes, self.weights = sizes, weights

    def weight(self, name: str, plus: float = 0.0) -> Tensor:
        return self.weights[name] + plus

    def linears(self, x: Tensor, *names: str) -> list[Tensor]:
        weights = self.weights
        return [F.linear(x, weights[f"{name}.weight"].flatten(1), weights.get(f"{name}.bias")) for name in names]

    def joined_linear(self, x: Tensor, *names: str) -> Tensor:
        return torch.cat(self.linears(x, *names), -1)

    def row(self, values: Sequence[float]) -> Tensor:
        return self.weights["action_in_proj.bias"].new_tensor(values)

    def parts(self, x: Tensor, count: int) -> Sequence[Tensor]:
        return x.chunk(count, -1)

    def layer_norm(self, x: Tensor, name: str) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"], NORM_EPSILON)

    def rms_norm(self, x: Tensor, scale: Tensor) -> Tensor:
        return x * (x.square().mean(-1, keepdim=True) + NORM_EPSILON).rsqrt() * scale

    def gelu(self, x: Tensor) -> Tensor:
        return F.gelu(x, approximate="tanh")

    def silu(self, x: Tensor) -> Tensor:
        return F.silu(x)

    def patches(self, images: Tensor) -> Tensor:
        patch = self.sizes.patch
        return images.unfold(-2, patch, patch).unfold(-2, patch, patch).movedim(-5, -3).flatten(-3).flatten(-3, -2)

    def attend_by_head(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        heads = (
            x.reshape(-1, x.shape[-2], self.sizes.vision_heads, x.shape[-1] // self.sizes.vision_heads)
            for x in (queries, keys, values)
        )
        query, key, value = (x.transpose(1, 2) for x in heads)
        return F.scaled_dot_product_attention(query, key, value).transpose(1, 2).reshape(queries.shape)

    def rope(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        angles = positions[..., None, None] * rope_frequencies(self.sizes.head_width).to(positions.device)
        return torch.cat([angles.cos()] * 2, -1), torch.cat([-angles.sin(), angles.sin()], -1)

    def rotate(self, x: Tensor, rope: tuple[Tensor, Tensor]) -> Tensor:
        heads = torch.unflatten(x, -1, (-1, self.sizes.head_width))
        return (heads * rope[0] + heads.roll(self.sizes.head_width // 2, -1) * rope[1]).flatten(-2)

    def mask(self, query_groups: Tensor, *key_groups: Tensor) -> Tensor:
        """A row attends only within its group."""
        return (query_groups[..., None] != torch.cat(key_groups, -1)[..., None, :]) * MASKED

    def attend(self, queries: Tensor, keys: Sequence[Tensor], values: Sequence[Tensor], scope: Tensor) -> Tensor:
        heads = torch.unflatten(queries, -1, (self.sizes.heads, -1)).transpose(-2, -3)
        key, value = (torch.cat(list(pieces), -2).unsqueeze(-3) for pieces in (keys, values))
        attended = F.scaled_dot_product_attention(heads, key, value, scope.unsqueeze(-3), enable_gqa=True)
        return attended.transpose(-2, -3).flatten(-2)
