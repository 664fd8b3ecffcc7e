"""From one standardised image to one feature vector."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import attend

VIT_EPSILON = 1e-12


class VitLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width, eps=VIT_EPSILON)
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.mlp_norm = nn.LayerNorm(width, eps=VIT_EPSILON)
        self.up, self.down = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, tokens: Tensor, kept: int) -> Tensor:
        """Gives only the first `kept` tokens, which still attend to all."""
        normed = self.attention_norm(tokens)
        mixed = attend(self.query(normed[:, :kept]), self.key(normed), self.value(normed), self.heads)
        tokens = tokens[:, :kept] + self.merge(mixed)
        change: Tensor = self.down(F.gelu(self.up(self.mlp_norm(tokens))))
        return torch.add(tokens, change)


class Vit(nn.Module):
    """The paper's encoder. Its feature is the class token."""

    def __init__(self, image_size: int, patch: int, width: int, depth: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, patch, stride=patch)
        self.class_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1, 1 + (image_size // patch) ** 2, width))
        self.layers = nn.ModuleList(VitLayer(width, heads, hidden) for _ in range(depth))
        self.norm = nn.LayerNorm(width, eps=VIT_EPSILON)

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches(images).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token.expand(len(images), -1, -1), patches], dim=1) + self.positions
        for layer in self.layers:
            # Nothing reads the last layer's patch tokens.
            tokens = layer(tokens, 1 if layer is self.layers[-1] else tokens.shape[1])
        feature: Tensor = self.norm(tokens[:, 0])
        return feature


def small_cnn(image_size: int, width: int) -> nn.Module:
    """Not the paper's: it learns a reach in minutes on a CPU, where a ViT needs far longer."""
    # The first layer takes whole patches: large early activations cost more time than their arithmetic does.
    convolutions = [
        nn.Conv2d(3, 32, 4, stride=4, bias=False),
        nn.Conv2d(32, 64, 3, stride=2, padding=1, bias=False),
        nn.Conv2d(64, 64, 3, stride=2, padding=1, bias=False),
    ]
    stages = [nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True)) for layer in convolutions]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(64 * (image_size // 16) ** 2, width))
