"""Pieces that the encoder and the predictor share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, causal: bool = False) -> Tensor:
    """Multi-head attention over tensors of batch, token, channel."""
    query, key, value = (torch.unflatten(part, -1, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    return F.scaled_dot_product_attention(query, key, value, is_causal=causal).transpose(1, 2).flatten(2)


class Projector(nn.Module):
    """Into the latent space, over the last dimension."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.up = nn.Linear(inputs, hidden)
        self.norm: nn.Module = nn.BatchNorm1d(hidden)
        self.down = nn.Linear(hidden, outputs)

    def forward(self, features: Tensor) -> Tensor:
        rows: Tensor = self.down(F.gelu(self.norm(self.up(features.flatten(0, -2)))))
        return rows.reshape(*features.shape[:-1], -1)
