"""The Muon optimiser in f32. PyTorch's own works in bf16, which is very slow on most CPUs."""

from collections import defaultdict

import torch
from torch import Tensor

MOMENTUM = 0.95
# The quintic that drives singular values towards one (Jordan and others, 2024).
QUINTIC = (3.4445, -4.7750, 2.0315)


class Muon:
    def __init__(self, matrices: list[Tensor]) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        self.groups = [(group, torch.zeros_like(torch.stack(group).flatten(2))) for group in by_shape.values()]

    @torch.no_grad()
    def step(self, rate: float, decay: float) -> None:
        for group, momentum in self.groups:
            gradients = torch.stack([matrix.grad for matrix in group if matrix.grad is not None]).flatten(2)
            updates = orthogonalise(gradients.lerp(momentum.lerp_(gradients, 1 - MOMENTUM), MOMENTUM))
            taller = max(1.0, updates.shape[1] / updates.shape[2]) ** 0.5
            for matrix, update in zip(group, updates, strict=True):
                matrix.mul_(1 - rate * decay).sub_(update.view_as(matrix), alpha=rate * taller)


def orthogonalise(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT.contiguous()
    linear, cubic, quintic = QUINTIC
    x: Tensor = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
