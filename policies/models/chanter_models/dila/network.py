"""DiLA's trained part. Attributes are named as in the authors' checkpoints.

A frame's features are split into structure, which actions change, and content, which a memory keeps.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import Attention, Mlp, Neighbours, Numbered, PositionBias, Stack, feed_forward
from .memory import Memory, MemorySizes


@dataclass(frozen=True)
class Layers:
    depth: int
    heads: int
    head_width: int


@dataclass(frozen=True)
class Sizes:
    features: int
    structure: int
    content: int
    latent_action: int
    spatial: Layers
    temporal: Layers
    fusion: Layers
    dynamics: Layers
    dynamics_width: int
    memory: MemorySizes
    # Of the inverse model's stem and its four reductions, and of its head.
    inverse: tuple[int, ...]
    # The numbers in one step's real actions, or 0 if there is no action MLP.
    block_width: int
    action_hidden: int


class Encoder(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width = sizes.features

        def stack(of: Layers) -> Stack:
            attentions = (Attention(width, of.heads, of.head_width) for _ in range(of.depth))
            return Stack(width, [{0: Neighbours(width), 1: one, 3: feed_forward(width)} for one in attentions])

        self.spatial_rel_pos_bias = PositionBias(width, sizes.spatial.heads)
        self.enc_spatial_transformer, self.enc_temporal_transformer = stack(sizes.spatial), stack(sizes.temporal)

    def forward(self, x: Tensor) -> Tensor:
        bias = self.spatial_rel_pos_bias(x.shape[2])
        for stack in (self.enc_spatial_transformer, self.enc_temporal_transformer):
            for neighbours, attention, mlp in stack.parts:
                x = x + neighbours(x)
                x = x + (attention.in_space(x, bias) if stack is self.enc_spatial_transformer else attention.in_time(x))
                x = x + mlp(x)
            x = stack.norm_out(x)
        return x


class FusionDecoder(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width, of = sizes.features, sizes.fusion

        def layer() -> dict[int, nn.Module]:
            attentions = [
                Attention(width, of.heads, of.head_width, context) for context in (None, width, sizes.content)
            ]
            return dict(enumerate([Neighbours(width), *attentions, feed_forward(width)]))

        self.spatial_rel_pos_bias = PositionBias(width, of.heads)
        self.dec_spatial_transformer = Stack(width, [layer() for _ in range(of.depth)])

    def forward(self, x: Tensor, first: Tensor, memory: Tensor) -> Tensor:
        bias = self.spatial_rel_pos_bias(x.shape[2])
        for neighbours, attention, to_first, to_memory, mlp in self.dec_spatial_transformer.parts:
            x = x + neighbours(x)
            x = x + attention.in_space(x, bias)
            x = x + to_first.across(x, first) + to_memory.across(x, memory)
            x = x + mlp(x)
        fused: Tensor = self.dec_spatial_transformer.norm_out(x)
        return fused


class ContentFusion(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width = sizes.features
        self.motion_encoder, self.content_encoder = Mlp(width, width, sizes.structure), Mlp(width, width, sizes.content)
        self.content_memory = Memory(sizes.content, sizes.memory)
        self.structure_to_intermediate, self.fusion_decoder = Mlp(sizes.structure, width, width), FusionDecoder(sizes)


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        first, second = ([nn.Conv3d(width, width, 3, padding=1), nn.GroupNorm(8, width)] for _ in range(2))
        self.net = nn.Sequential(*first, nn.SiLU(), *second)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x + self.net(x))


class InverseModel(nn.Module):
    """From a clip's changes of structure to its latent actions. Each depends on the whole clip."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        *widths, hidden = sizes.inverse
        stem = nn.Conv3d(sizes.structure, widths[0], 3, padding=1)
        self.stem = nn.Sequential(stem, nn.GroupNorm(8, widths[0]), nn.SiLU())
        for stage, blocks in enumerate((2, 2, 2, 1), 1):
            self.add_module(f"stage{stage}", nn.Sequential(*(ResidualBlock(widths[stage - 1]) for _ in range(blocks))))
            self.add_module(f"down{stage}", nn.Conv3d(widths[stage - 1], widths[stage], 3, (1, 2, 2), 1))
        self.head = Numbered(
            {0: nn.Linear(widths[-1], hidden), 1: nn.SiLU(), 3: nn.Linear(hidden, sizes.latent_action)}
        )

    def forward(self, changes: Tensor) -> Tensor:
        x = torch.unflatten(changes, 2, (math.isqrt(changes.shape[2]), -1)).movedim(-1, 1)
        for part in list(self.children())[:-1]:
            x = part(x)
        actions: Tensor = self.head(x.flatten(2).transpose(1, 2))
        return actions


class Steered(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_alpha_beta = nn.Linear(width, 2 * width)
        self.ffn = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor, action: Tensor) -> Tensor:
        scale, shift = self.to_alpha_beta(action).chunk(2, -1)
        change: Tensor = self.ffn(F.layer_norm(x, x.shape[-1:]) * (scale + 1) + shift)
        return change


class ForwardModel(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width, of = sizes.dynamics_width, sizes.dynamics

        def layer() -> dict[int, nn.Module]:
            attentions = [Attention(width, of.heads, of.head_width) for _ in range(2)]
            return dict(enumerate([Steered(width), Neighbours(width), *attentions, feed_forward(width)]))

        self.input_proj, self.action_proj = (
            nn.Sequential(nn.Linear(inputs, width), feed_forward(width))
            for inputs in (sizes.structure, sizes.latent_action)
        )
        self.dec_spatial_rel_pos_bias = PositionBias(width, of.heads)
        self.transformer = Stack(width, [layer() for _ in range(of.depth)])
        self.to_delta = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width // 2), nn.SiLU(), nn.Linear(width // 2, sizes.structure)
        )

    def forward(self, structure: Tensor, latent_action: Tensor) -> Tensor:
        """The change that follows. One structure may meet a batch of actions."""
        patches, action = structure.shape[2], self.action_proj(latent_action)[:, :, None]
        # The action is one more token, after the patches.
        x = F.pad(self.input_proj(structure), (0, 0, 0, 1)) + F.pad(action, (0, 0, patches, 0))
        bias = F.pad(self.dec_spatial_rel_pos_bias(patches), (0, 1, 0, 1))
        for steered, neighbours, spatial, temporal, mlp in self.transformer.parts:
            x = x + steered(x, action)
            x = x + F.pad(neighbours(x[:, :, :patches]), (0, 0, 0, 1))
            x = x + temporal.in_time(x)
            x = x + spatial.in_space(x, bias)
            x = x + mlp(x)
        change: Tensor = self.to_delta(self.transformer.norm_out(x[:, :, :patches]))
        return change


class Dila(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.structure_encoder = nn.ModuleDict({"ST_model": Encoder(sizes)})
        self.content_fusion = ContentFusion(sizes)
        self.Inverse_model, self.forward_dynamics = InverseModel(sizes), ForwardModel(sizes)
        if sizes.block_width:
            up, down = (
                nn.Linear(sizes.block_width, sizes.action_hidden),
                nn.Linear(sizes.action_hidden, sizes.latent_action),
            )
            self.Action_decoder = nn.ModuleDict({"mapping": nn.Sequential(up, nn.SiLU(), down)})

    def split(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Structure and content."""
        encoded = self.structure_encoder["ST_model"](features)
        return self.content_fusion.motion_encoder(encoded), self.content_fusion.content_encoder(encoded)

    def latent_action(self, blocks: Tensor) -> Tensor:
        """Of real actions."""
        latent: Tensor = self.Action_decoder["mapping"](blocks)
        return latent

    def fuse(self, structure: Tensor, first: Tensor, memory: Tensor) -> Tensor:
        """A frame's features, from its structure, the first frame's features and the memory of the frame before."""
        fusion = self.content_fusion
        fused: Tensor = fusion.fusion_decoder(fusion.structure_to_intermediate(structure), first, memory)
        return fused
