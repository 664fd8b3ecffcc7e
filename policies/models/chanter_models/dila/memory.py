"""The content memory: Mamba over time, for each patch, one frame at a time."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import Numbered


@dataclass(frozen=True)
class MemorySizes:
    depth: int
    inner: int
    state: int
    step_rank: int
    taps: int


class Mamba(nn.Module):
    def __init__(self, width: int, sizes: MemorySizes) -> None:
        super().__init__()
        inner, self.widths = sizes.inner, [sizes.step_rank, sizes.state, sizes.state]
        self.in_proj, self.out_proj = nn.Linear(width, 2 * inner, bias=False), nn.Linear(inner, width, bias=False)
        self.conv1d = nn.Conv1d(inner, inner, sizes.taps, groups=inner)
        self.x_proj, self.dt_proj = nn.Linear(inner, sum(self.widths), bias=False), nn.Linear(sizes.step_rank, inner)
        self.A_log = nn.Parameter(torch.arange(1.0, sizes.state + 1).log().repeat(inner, 1))
        self.D = nn.Parameter(torch.ones(inner))

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        drive, gate = self.in_proj(x).chunk(2, -1)
        # The authors' step keeps no history for the convolution, so only its last tap acts.
        drive = F.silu(drive * self.conv1d.weight[:, 0, -1] + self.conv1d.bias)
        step, write, read = self.x_proj(drive).split(self.widths, -1)
        step = F.softplus(self.dt_proj(step))
        kept = (step.unsqueeze(-1) * -self.A_log.exp()).exp()
        state = kept * state + (step * drive).unsqueeze(-1) * write.unsqueeze(-2)
        return self.out_proj(((state * read.unsqueeze(-2)).sum(-1) + drive * self.D) * F.silu(gate)), state


class Memory(nn.Module):
    def __init__(self, width: int, sizes: MemorySizes) -> None:
        super().__init__()
        self.parts = [(nn.LayerNorm(width), Mamba(width, sizes)) for _ in range(sizes.depth)]
        layers = nn.ModuleList(nn.ModuleDict({"norm": norm, "mamba": mamba}) for norm, mamba in self.parts)
        self.mamba_stack = nn.ModuleDict({"layers": layers, "norm": nn.LayerNorm(width)})
        up, down = nn.Linear(width, width), nn.Linear(width, width)
        self.content_enhance = Numbered({0: nn.LayerNorm(width), 1: up, 2: nn.GELU(), 3: down})

    def forward(self, content: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The memory, and the next state. A state is layer, row, channel, number, and starts at zero."""
        rows, states = content.flatten(0, -2), []
        for (norm, mamba), own in zip(self.parts, state.unbind(), strict=True):
            change, own = mamba(norm(rows), own)
            rows = rows + change
            states.append(own)
        rows = self.mamba_stack["norm"](rows)
        return (rows + self.content_enhance(rows)).reshape(content.shape), torch.stack(states)
