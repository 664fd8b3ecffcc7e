"""The layer that the encoder and the predictor share."""

import torch.nn.functional as F
from torch import Tensor, nn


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
