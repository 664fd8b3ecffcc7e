"""Frozen ways from a standardised frame to the features that DiLA models: batch, patch, channel."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..intact.encoders import Vit


class DinoCodec(nn.Module):
    """The paper's. Its decoder is a model of its own, which Chanter does not run."""

    def __init__(self, vit: Vit, mean: Tensor, variance: Tensor) -> None:
        super().__init__()
        self.vit, self.mean, self.std = vit, mean, (variance + 1e-5).sqrt()
        vit.norm = nn.LayerNorm(vit.norm.normalized_shape[0], vit.norm.eps, elementwise_affine=False)

    def forward(self, images: Tensor) -> Tensor:
        return (self.vit.tokens(images)[:, self.vit.leading :] - self.mean) / self.std


class PatchCodec(nn.Module):
    """The principal components of patches, which need no pretraining and are easily turned back into pixels."""

    mean: Tensor
    basis: Tensor
    places: Tensor

    def __init__(self, images: Tensor, across: int, channels: int) -> None:
        super().__init__()
        self.across, self.side = across, images.shape[-1] // across
        patches = self.cut(images)
        self.register_buffer("mean", patches.mean(0))
        rows = (patches - self.mean).flatten(0, 1)
        variances, directions = torch.linalg.eigh(rows.T @ rows / len(rows))
        self.register_buffer("basis", F.pad(directions.flip(1), (0, channels))[:, :channels].contiguous())
        # As DINOv2's do, the features say where their patch is.
        self.register_buffer("places", 0.5 * torch.randn(across**2, channels, device=images.device))
        self.scale = math.sqrt(max(1e-6, variances[-channels:].sum().item() / channels))

    def cut(self, images: Tensor) -> Tensor:
        grid = images.reshape(-1, 3, self.across, self.side, self.across, self.side)
        return grid.permute(0, 2, 4, 1, 3, 5).reshape(len(images), self.across**2, -1)

    def forward(self, images: Tensor) -> Tensor:
        return (self.cut(images) - self.mean) @ (self.basis / self.scale) + self.places

    def decode(self, features: Tensor) -> Tensor:
        patches = (features - self.places) @ (self.basis.T * self.scale) + self.mean
        grid = patches.reshape(-1, self.across, self.across, 3, self.side, self.side).permute(0, 3, 1, 4, 2, 5)
        return grid.reshape(-1, 3, self.across * self.side, self.across * self.side)
