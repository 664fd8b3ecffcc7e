"""The expert as ONNX nodes. Its layers run 180 times a chunk on few rows, so on a GPU each launch counts."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..tensorrt_nodes import HUGE_EPSILON
from .network import NORM_EPSILON
from .onnx_ops import Node, OnnxNetwork
from .sizes import Sizes
from .torch_ops import rope_frequencies

# Channels added to the residual stream for `gated_sum`, where they are always zero. Eight keep its rows aligned.
SPARE = 8
READERS = ("q_proj", "k_proj", "v_proj", "gate_proj", "up_proj", "action_out_proj")
WRITERS = ("o_proj", "down_proj")
FIRST_LAYER = "action_in_proj"


def padded_width(sizes: Sizes) -> int:
    return sizes.expert_width + SPARE


class ExpertNetwork(OnnxNetwork):
    @property
    def filled(self) -> float:
        """The share of the channels that are not spare. The mean square that a norm sees is smaller by this."""
        return self.sizes.expert_width / padded_width(self.sizes)

    def matrix(self, layer: str) -> Tensor:
        matrix = super().matrix(layer)
        if layer.endswith(WRITERS):
            # A change's spare channels bring its mean to zero.
            return torch.cat([matrix, (-matrix.sum(0) / SPARE).expand(SPARE, -1)])
        if layer.endswith(READERS):
            return F.pad(matrix, (0, SPARE))
        return F.pad(matrix, (0, 0, 0, SPARE)) if layer == FIRST_LAYER else matrix

    def bias(self, layer: str) -> Tensor:
        return F.pad(super().bias(layer), (0, SPARE if layer == FIRST_LAYER else 0))

    def modulation(self, times: Node) -> Node:
        """Scales and gates as `rms_norm` and `gated_sum` need them. All are zero on the spare channels."""
        parts = super().modulation(times).reshape(-1, 3, self.sizes.expert_width)
        factors = self.constant(torch.tensor([[self.filled**0.5], [1.0], [HUGE_EPSILON**0.5]]))
        return self.op("Pad", parts * factors, [0, 0, 0, 0, 0, SPARE]).reshape(-1)

    def gate_indices(self, positions: Node) -> Node:
        """For each branch and row, where each gate that is used lies among the parts of a modulation."""
        gates = torch.arange(2 * self.sizes.depth) * 3.0 + 2
        return (self.op("Unsqueeze", positions, [-1]) * 0.0 + self.constant(gates)).to(torch.int64)

    def with_gates_by_row(self, modulation: Node, gate_indices: Node) -> Sequence[Node]:
        """The parts of a modulation, with a copy of each gate for each row.

        CUDA's layer normalisation needs its scale and its bias in one shape. Given two, it reads the wrong rows and
        reports no error. In `gated_sum` these are the gate and the residual stream.
        """
        parts, count, width = list(self.modulations(modulation)), 2 * self.sizes.depth, padded_width(self.sizes)
        gates = self.op("Gather", modulation.reshape(-1, width), gate_indices).reshape(0, 0, -1)
        parts[2 : 3 * count : 3] = self.split(gates, [width] * count)
        return parts

    def rms_norm(self, x: Node, scale: Node, epsilon: float = NORM_EPSILON) -> Node:
        return super().rms_norm(x, scale, epsilon * self.filled)

    def gated_sum(self, x: Node, gate: Node, change: Node) -> Node:
        """One kernel in place of two. Layer normalisation gives (change - mean) / sqrt(variance + epsilon) * gate + x.
        Here the mean is zero, the variance vanishes beside the epsilon, and the gate makes up for the epsilon."""
        return self.op("LayerNormalization", change, gate, x.to(self.precision), epsilon=HUGE_EPSILON)

    def rope(self, positions: Node) -> tuple[Node, Node]:
        """For each head of the queries and for the keys. The values follow, and turn by nothing."""
        frequencies = rope_frequencies(self.sizes.head_width)
        by_head = torch.cat([frequencies.repeat(self.sizes.heads + 1), torch.zeros_like(frequencies)])
        angles = self.op("Unsqueeze", positions, [-1]) * self.constant(by_head)
        return self.cosines_and_sines(angles.reshape(0, -1, len(frequencies)))

    def rotated_projections(self, x: Node, rope: tuple[Node, Node], *names: str) -> Sequence[Node]:
        """One product and one rotation serve all three."""
        joined, head_width = self.joined_linear(x, *names), self.sizes.head_width
        rotated = self.op("RotaryEmbedding", joined.reshape(0, -1, head_width), *rope, num_heads=1)
        return self.split(rotated.reshape(0, -1, joined.width), [self.sizes.heads * head_width, head_width, head_width])
