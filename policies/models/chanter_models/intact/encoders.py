"""From one standardised image to one feature vector, and the mean of the patches that it was made from."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..fused import attend


class VitLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, epsilon: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width, eps=epsilon)
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.mlp_norm = nn.LayerNorm(width, eps=epsilon)
        self.up, self.down = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, tokens: Tensor, kept: int | None) -> Tensor:
        """Gives only the first `kept` tokens, which still attend to all."""
        normed = self.attention_norm(tokens)
        mixed = attend(self.query(normed[:, :kept]), self.key(normed), self.value(normed), self.heads)
        tokens = tokens[:, :kept] + self.merge(mixed)
        change: Tensor = self.down(F.gelu(self.up(self.mlp_norm(tokens))))
        return torch.add(tokens, change)


class Vit(nn.Module):
    """The paper's encoder. Its feature is the class token."""

    def __init__(
        self,
        image_size: int,
        patch: int,
        width: int,
        depth: int,
        heads: int,
        hidden: int,
        epsilon: float = 1e-12,
        registers: int = 0,
    ) -> None:
        super().__init__()
        # The tokens before the patches.
        self.leading = 1 + registers
        self.patches = nn.Conv2d(3, width, patch, stride=patch)
        self.class_token = nn.Parameter(0.02 * torch.randn(1, self.leading, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1, self.leading + (image_size // patch) ** 2, width))
        self.layers = nn.ModuleList(VitLayer(width, heads, hidden, epsilon) for _ in range(depth))
        self.norm = nn.LayerNorm(width, eps=epsilon)

    def embed(self, images: Tensor) -> Tensor:
        patches = self.patches(images).flatten(2).transpose(1, 2)
        return torch.cat([self.class_token.expand(len(images), -1, -1), patches], dim=1) + self.positions

    def tokens(self, images: Tensor, kept: int | None = None) -> Tensor:
        tokens = self.embed(images)
        for layer in self.layers:
            tokens = layer(tokens, kept if layer is self.layers[-1] else None)
        normed: Tensor = self.norm(tokens)
        return normed

    def forward(self, images: Tensor) -> Tensor:
        return self.tokens(images, kept=1)[:, 0]

    def with_mean_patch(self, images: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.tokens(images)
        return tokens[:, 0], tokens[:, self.leading :].mean(1)


class SmallCnn(nn.Module):
    """Not the paper's: it learns a reach in minutes on a CPU, where a ViT needs far longer."""

    def __init__(self, image_size: int, width: int) -> None:
        super().__init__()
        # The first layer takes whole patches: large early activations cost more time than their arithmetic does.
        convolutions = [
            nn.Conv2d(3, 32, 4, stride=4, bias=False),
            nn.Conv2d(32, 64, 3, stride=2, padding=1, bias=False),
            nn.Conv2d(64, 64, 3, stride=2, padding=1, bias=False),
        ]
        self.stages = nn.Sequential(
            *(nn.Sequential(one, nn.BatchNorm2d(one.out_channels), nn.ReLU(inplace=True)) for one in convolutions)
        )
        self.out = nn.Linear(64 * (image_size // 16) ** 2, width)

    def forward(self, images: Tensor) -> Tensor:
        return self.with_mean_patch(images)[0]

    def with_mean_patch(self, images: Tensor) -> tuple[Tensor, Tensor]:
        patches = self.stages(images)
        return self.out(patches.flatten(1)), patches.mean((2, 3))


Encoder = Vit | SmallCnn
