"""Linear layers without a separate step for their bias.

On a GPU, adding a bias is a launch of its own, and INTACT's layers are so small that launches are most of their time.
A bias can be part of the matrix if the input has a part that is constant. There are two ways to give it one:

- A normalised row sums to zero. With `OFFSET` added to each of its numbers, its sum is a known constant.
- A layer can make `SPARE` more channels that hold `LEVEL`, whatever its input.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

OFFSET = 0.5
# Eight keep rows aligned.
SPARE = 8
LEVEL = 8.0

Activation = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Affine:
    weight: Tensor
    bias: Tensor

    @staticmethod
    def of(*layers: nn.Module) -> "Affine":
        """Linear layers side by side."""
        weights = [layer.get_parameter("weight").detach() for layer in layers]
        biases = [
            torch.zeros(len(weight)) if layer.bias is None else layer.get_parameter("bias").detach()
            for layer, weight in zip(layers, weights, strict=True)
        ]
        return Affine(torch.cat(weights), torch.cat(biases))

    def then(self, later: "Affine") -> "Affine":
        return Affine(later.weight @ self.weight, later.weight @ self.bias + later.bias)

    def plus(self, bias: Tensor) -> "Affine":
        return Affine(self.weight, self.bias + bias)

    def with_spare(self, level: float = LEVEL) -> "Affine":
        """Also makes the spare channels."""
        return Affine(F.pad(self.weight, (0, 0, 0, SPARE)), F.pad(self.bias, (0, SPARE), value=level))

    def after_spare(self, activation: Activation = torch.clone) -> Tensor:
        """The matrix for an input that ends in spare channels, which have been through `activation`."""
        share = self.bias / activation(torch.full([SPARE], LEVEL)).sum()
        return torch.cat([self.weight, share[:, None].expand(-1, SPARE)], 1)

    def after_norm(self, norm: nn.LayerNorm) -> Tensor:
        """The matrix for `normalise(x, norm)`. It takes in the norm's own scale and shift."""
        weight, bias = self.weight * norm.weight.detach(), self.weight @ norm.bias.detach() + self.bias
        return weight - weight.mean(1, keepdim=True) + bias[:, None] / (OFFSET * weight.shape[1])


def normalise(x: Tensor, norm: nn.LayerNorm) -> Tensor:
    width = norm.normalized_shape
    return F.layer_norm(x, width, torch.ones(width), torch.full(width, OFFSET), norm.eps)


class Mlp:
    """A norm, a linear layer, GELU and another linear layer."""

    def __init__(self, norm: nn.LayerNorm, up: Affine, down: Affine) -> None:
        self.norm, self.up, self.down = norm, up.with_spare().after_norm(norm), down.after_spare(F.gelu)

    def __call__(self, x: Tensor) -> Tensor:
        return F.linear(F.gelu(F.linear(normalise(x, self.norm), self.up)), self.down)


class NormedLayer:
    """A linear layer, a norm and GELU, from spare channels at `LEVEL` to spare channels at `LEVEL`."""

    def __init__(self, linear: Affine, norm: nn.LayerNorm) -> None:
        # The result is centred beforehand, so spare channels of zero change only the variance, by a known share.
        centred = Affine(linear.weight - linear.weight.mean(0), linear.bias - linear.bias.mean())
        filled = len(linear.bias) / (len(linear.bias) + SPARE)
        self.weight, self.epsilon = centred.with_spare(0.0).after_spare(), norm.eps * filled
        self.scale = F.pad(norm.weight.detach() * filled**0.5, (0, SPARE))
        # GELU passes a number as large as `LEVEL` unchanged.
        self.shift = F.pad(norm.bias.detach(), (0, SPARE), value=LEVEL)

    def __call__(self, x: Tensor) -> Tensor:
        return F.gelu(F.layer_norm(F.linear(x, self.weight), self.scale.shape, self.scale, self.shift, self.epsilon))
