"""The layers that DiLA's parts share. Attributes are named as in the authors' checkpoints.

Values are batch, time, patch, channel; the patches are a square grid, row by row.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Queries and keys have unit length, and their products are multiplied by this.
SHARPNESS = 8.0
ROPE_BASE = 10_000.0


class Numbered(nn.ModuleDict):
    """Modules in order, at places that may have gaps."""

    def __init__(self, modules: dict[int, nn.Module]) -> None:
        super().__init__({str(place): module for place, module in modules.items()})

    def forward(self, x: Tensor) -> Tensor:
        for module in self.values():
            x = module(x)
        return x


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma, self.beta = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.gamma, self.beta)


class Gate(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        value, gate = x.chunk(2, -1)
        return value * F.gelu(gate)


def feed_forward(width: int) -> nn.Module:
    inner = 8 * width // 3
    up, down = nn.Linear(width, 2 * inner, bias=False), nn.Linear(inner, width, bias=False)
    return Numbered({0: nn.LayerNorm(width), 1: up, 2: Gate(), 4: down})


class Mlp(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.input_proj = nn.Linear(inputs, width)
        *hidden, self.output_proj = (
            nn.Sequential(nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, size)) for size in (width, width, outputs)
        )
        self.hidden_layers = nn.ModuleList(hidden)

    def forward(self, x: Tensor) -> Tensor:
        x = self.input_proj(x)
        for layer in self.hidden_layers:
            x = x + layer(x)
        result: Tensor = self.output_proj(x)
        return result


class Neighbours(nn.Module):
    """Each channel's mix of the patches around, in this frame and the two before it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.dsconv = nn.Conv3d(width, width, 3, groups=width)

    def forward(self, x: Tensor) -> Tensor:
        times, patches, width = x.shape[1:]
        across, total = math.isqrt(patches), None
        for age in range(min(3, times)):
            frames = x[:, : times - age].reshape(-1, across, across, width).movedim(-1, 1)
            kernel, bias = self.dsconv.weight[:, :, 2 - age], None if age else self.dsconv.bias
            mixed = F.conv2d(frames, kernel, bias, (1, 1), (1, 1), (1, 1), width).movedim(1, -1)
            mixed = mixed.reshape(len(x), -1, patches, width)
            total = mixed if total is None else total + F.pad(mixed, (0, 0, 0, 0, age, 0))
        assert total is not None
        return total


class PositionBias(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        leak = nn.LeakyReLU(0.1)
        self.net = nn.Sequential(nn.Linear(2, width), leak, nn.Linear(width, width), leak, nn.Linear(width, heads))

    def forward(self, patches: int) -> Tensor:
        """For head, query and key. Each offset is worked out once."""
        across, device = math.isqrt(patches), next(self.parameters()).device
        offsets = torch.arange(1 - across, across, device=device) / across
        pairs = torch.cartesian_prod(offsets, offsets)
        table = self.net(pairs.sign() * pairs.abs().log1p()).T.reshape(-1, len(offsets), len(offsets))
        places = torch.cartesian_prod(*[torch.arange(across, device=device)] * 2)
        apart = places[:, None] - places + across - 1
        bias: Tensor = table[:, apart[..., 0], apart[..., 1]]
        return bias


def rotate(x: Tensor) -> Tensor:
    """RoPE along the last dimension but one."""
    count, width = x.shape[-2:]
    frequencies = ROPE_BASE ** -(torch.arange(0, width, 2, device=x.device) / width)
    angles = torch.arange(count, device=x.device)[:, None] * torch.cat([-frequencies, frequencies])
    return x * angles.cos() + torch.cat(x.chunk(2, -1)[::-1], -1) * angles.sin()


class Attention(nn.Module):
    """With a `context_width` it attends to another sequence, and to two keys of its own."""

    def __init__(self, width: int, heads: int, head_width: int, context_width: int | None = None) -> None:
        super().__init__()
        self.heads, inner = heads, heads * head_width
        self.norm, self.context_norm = Norm(width), Norm(context_width or width)
        self.to_q, self.to_out = nn.Linear(width, inner, bias=False), nn.Linear(inner, width, bias=False)
        self.to_kv = nn.Linear(context_width or width, 2 * inner, bias=False)
        self.q_scale, self.k_scale = (nn.Parameter(torch.ones(head_width)) for _ in range(2))
        if context_width:
            self.null_kv = nn.Parameter(torch.randn(heads, 4, head_width))

    def by_head(self, x: Tensor) -> Tensor:
        return x.reshape(-1, x.shape[-2], self.heads, x.shape[-1] // self.heads).transpose(1, 2)

    def project(self, x: Tensor, context: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        key, value = (self.by_head(F.linear(context, weight)) for weight in self.to_kv.weight.chunk(2))
        return self.by_head(self.to_q(self.norm(x))), key, value

    def attend(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, causal: bool = False) -> Tensor:
        query, key = F.normalize(query, dim=-1) * (self.q_scale * self.k_scale * SHARPNESS), F.normalize(key, dim=-1)
        mixed = F.scaled_dot_product_attention(query, key, value, bias, is_causal=causal, scale=1.0)
        merged: Tensor = self.to_out(mixed.transpose(1, 2).flatten(2))
        return merged

    def in_space(self, x: Tensor, bias: Tensor) -> Tensor:
        return self.attend(*self.project(x, x), bias).reshape(x.shape)

    def in_time(self, x: Tensor) -> Tensor:
        if x.shape[1] == 1:
            return F.linear(x, self.to_out.weight @ self.to_kv.weight.chunk(2)[1])
        by_patch = x.transpose(1, 2)
        query, key, value = self.project(by_patch, by_patch)
        return self.attend(rotate(query), rotate(key), value, None, True).reshape(by_patch.shape).transpose(1, 2)

    def across(self, x: Tensor, context: Tensor) -> Tensor:
        query, key, value = self.project(x, self.context_norm(context))
        key, value = (
            torch.cat([self.null_kv[:, first::2].expand(len(query), -1, -1, -1), part], 2)
            for first, part in enumerate((key, value))
        )
        return self.attend(query, key, value, None).reshape(x.shape)


class Stack(nn.Module):
    def __init__(self, width: int, layers: list[dict[int, nn.Module]]) -> None:
        super().__init__()
        self.layers, self.norm_out = nn.ModuleList(map(Numbered, layers)), Norm(width)
        # The same modules, to be unpacked in the order in which they were given.
        self.parts: list[list[Any]] = [list(layer.values()) for layer in layers]
