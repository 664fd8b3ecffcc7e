"""What the training of every family shares."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .dataset import Episode
from .errors import BadInput

# One episode in this many is kept back, to show how the model does on what it has not seen.
HOLD_OUT = 25
REPORT_STEPS = 100
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 1e-3
WARM_UP = 0.02


@dataclass(frozen=True)
class Recipe:
    image_size: int
    steps: int
    batch: int
    seed: int
    device: str

    def __post_init__(self) -> None:
        if self.image_size % 16 or self.image_size > 512:
            raise BadInput(f"--image-size is {self.image_size}. Use a multiple of 16, up to 512")
        try:
            torch.zeros(1, device=self.device)
        except (RuntimeError, AssertionError) as error:
            raise BadInput(f"--device {self.device} cannot be used: {error}") from error


def hold_out(episodes: list[Episode]) -> tuple[list[Episode], list[Episode]]:
    """Those to train on, and those kept back."""
    return [one for number, one in enumerate(episodes, 1) if number % HOLD_OUT], episodes[HOLD_OUT - 1 :: HOLD_OUT]


class Reporter:
    """Prints the mean of each loss every so many steps."""

    def __init__(self, steps: int) -> None:
        self.steps, self.began = steps, time.monotonic()
        self.recent: list[dict[str, Tensor]] = []

    def report(self, step: int, terms: dict[str, Tensor]) -> None:
        self.recent.append({name: term.detach() for name, term in terms.items()})
        if step % REPORT_STEPS and step != self.steps:
            return
        left = (time.monotonic() - self.began) * (self.steps / step - 1)
        losses = "  ".join(f"{name} {torch.stack([one[name] for one in self.recent]).mean():.3f}" for name in terms)
        print(f"step {step} of {self.steps}, {left / 60:.0f} min left:  {losses}", file=sys.stderr)
        self.recent.clear()


def descend(
    model: nn.Module, recipe: Recipe, weights: dict[str, float], losses: Callable[[], dict[str, Tensor]]
) -> None:
    """Trains a world model by AdamW on a weighted sum of losses, and leaves it on the CPU, ready to export."""

    def rate_at(step: int) -> float:
        progress = (step + 0.5) / recipe.steps
        return min(progress / WARM_UP, (1 + math.cos(math.pi * progress)) / 2)

    model.to(recipe.device)
    optimiser = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    schedule, reporter = torch.optim.lr_scheduler.LambdaLR(optimiser, rate_at), Reporter(recipe.steps)
    for step in range(1, recipe.steps + 1):
        terms = losses()
        optimiser.zero_grad()
        torch.autograd.backward(torch.stack([weights[name] * term for name, term in terms.items()]).sum())
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        reporter.report(step, terms)
    round_matrices(model.cpu().eval())


def round_matrices(model: nn.Module) -> None:
    """To half precision, in which a bundle then stores them."""
    for weights in model.parameters():
        if weights.ndim == 2:
            weights.data = weights.data.half().float()
