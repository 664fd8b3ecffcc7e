"""The network as ONNX nodes.

PyTorch's exporter would need a whole graph's weights in memory several times over, take minutes, and leave shape
arithmetic that keeps a graph off a GPU. Here no node depends on a size, though the number of rows is free.

Values are batch, row, channel. The prefix is a batch of one, and the expert has one entry for each branch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Self

from ..onnx_graph import TYPES, Dimensions, OnnxGraph
from .network import NORM_EPSILON, Network
from .sizes import Sizes
from .torch_ops import rope_frequencies

# These layers stay f32 in a bf16 bundle. They are small, and the actions pass through them unnormalised.
PRECISE = ("patch_embedding", "action_", "time_", ".dense")


@dataclass(frozen=True)
class Node:
    network: "OnnxNetwork"
    name: str
    dtype: torch.dtype
    # The number of channels, where an operator has to be told it.
    width: int = 0

    def __add__(self, other: Self | float) -> "Node":
        return self.network.arithmetic("Add", self, other)

    def __mul__(self, other: Self | float) -> "Node":
        return self.network.arithmetic("Mul", self, other)

    def to(self, dtype: torch.dtype = torch.float32) -> "Node":
        return self if dtype == self.dtype else self.network.op("Cast", self, dtype=dtype, to=TYPES[dtype])

    def reshape(self, *shape: int) -> "Node":
        """0 keeps a dimension as it is."""
        return self.network.op("Reshape", self, shape)

    def permute(self, *order: int) -> "Node":
        return self.network.op("Transpose", self, perm=order)

    def rows(self, indices: "Node") -> "Node":
        """Picks from the rows of all the batch. The result has the shape of `indices`, and then the channels."""
        return self.network.op("Gather", self.reshape(-1, self.width), indices.to(torch.int64))


@dataclass(frozen=True)
class Branches:
    """Attention takes the branches as a batch, each padded at its end. With no mask, CUDA uses flash attention."""

    # For each branch, the keys that are not padding.
    key_counts: Node
    # The prefix's other layers skip that padding. These lead from its one sequence to the batch, and back.
    slots: tuple[Node, Node] | None = None


class OnnxNetwork(Network[Node, Branches]):
    def __init__(self, sizes: Sizes, weights: Mapping[str, Tensor], precision: torch.dtype) -> None:
        self.sizes, self.weights, self.precision = sizes, weights, precision
        self.graph = OnnxGraph()

    def input(self, name: str, shape: Dimensions, dtype: torch.dtype) -> Node:
        self.graph.input(name, shape, dtype)
        return Node(self, name, dtype, shape[-1] if isinstance(shape[-1], int) else 0)

    def output(self, name: str, value: Node, shape: Dimensions, dtype: torch.dtype) -> None:
        self.graph.output(name, value.to(dtype).name, shape, dtype)

    def constant(self, values: Tensor) -> Node:
        return Node(self, self.graph.constant(values), values.dtype)

    def op(
        self,
        kind: str,
        *inputs: Node | Sequence[int] | None,
        dtype: torch.dtype | None = None,
        width: int | None = None,
        **attributes: Any,
    ) -> Node:
        """Unless told otherwise, the result has the type and the width of the first input. `None` omits an input."""
        first = inputs[0]
        assert isinstance(first, Node)
        [name] = self.graph.node(kind, [self.name_of(item) for item in inputs], **attributes)
        return Node(self, name, dtype or first.dtype, width or first.width)

    def name_of(self, item: Node | Sequence[int] | None) -> str:
        if item is None:
            return ""
        return item.name if isinstance(item, Node) else self.graph.constant(torch.tensor(item))

    def split(self, x: Node, widths: Sequence[int], axis: int = -1) -> list[Node]:
        names = self.graph.node("Split", [x.name, self.name_of(widths)], len(widths), axis=axis)
        return [Node(self, name, x.dtype, width) for name, width in zip(names, widths, strict=True)]

    def join(self, pieces: Sequence[Node], axis: int) -> Node:
        return pieces[0] if len(pieces) == 1 else self.op("Concat", *pieces, axis=axis)

    def arithmetic(self, kind: str, left: Node, right: Node | float) -> Node:
        """The residual stream is in the bundle's precision, as it is when LeRobot runs a model in bf16."""
        right = right if isinstance(right, Node) else self.constant(torch.tensor(right, dtype=left.dtype))
        dtype = left.dtype if left.dtype == right.dtype else self.precision
        return self.op(kind, left.to(dtype), right.to(dtype))

    def weight(self, name: str, plus: float = 0.0) -> Node:
        return self.constant((self.weights[name] + plus).to(self.precision))

    def row(self, values: Sequence[float]) -> Node:
        return self.constant(torch.tensor(values))

    def linears(self, x: Node, *names: str) -> list[Node]:
        # On a GPU, one wide product is quicker than several. On the CPU, parting its results is only a cost.
        if len(names) == 1 or self.precision == torch.float32:
            return [self.joined_linear(x, name) for name in names]
        return self.split(self.joined_linear(x, *names), [len(self.weights[f"{name}.weight"]) for name in names])

    def joined_linear(self, x: Node, *names: str) -> Node:
        dtype = torch.float32 if any(part in names[0] for part in PRECISE) else self.precision
        matrix = torch.cat([self.weights[f"{name}.weight"].flatten(1).to(dtype) for name in names])
        product = self.op("MatMul", x.to(dtype), self.constant(matrix.T), width=len(matrix))
        if f"{names[0]}.bias" in self.weights:
            product += self.constant(torch.cat([self.weights[f"{name}.bias"] for name in names]).to(dtype))
        return product

    def parts(self, x: Node, count: int) -> list[Node]:
        return self.split(x, [x.width // count] * count)

    def layer_norm(self, x: Node, name: str) -> Node:
        affine = (self.weight(f"{name}.{part}") for part in ("weight", "bias"))
        return self.op("LayerNormalization", x, *affine, epsilon=NORM_EPSILON)

    def rms_norm(self, x: Node, scale: Node) -> Node:
        return self.op("RMSNormalization", x.to(self.precision), scale, epsilon=NORM_EPSILON)

    def gelu(self, x: Node) -> Node:
        return self.op("Gelu", x, approximate="tanh")

    def silu(self, x: Node) -> Node:
        return x * self.op("Sigmoid", x)

    def patches(self, images: Node) -> Node:
        patch, across = self.sizes.patch, self.sizes.image // self.sizes.patch
        return images.reshape(0, 3, across, patch, across, patch).permute(0, 2, 4, 1, 3, 5).reshape(0, across**2, -1)

    def attention(self, queries: Node, keys: Node, values: Node, heads: int, key_counts: Node | None = None) -> Node:
        optional = [None, None, None, key_counts.to(torch.int64)] if key_counts else []
        head_width = queries.width // heads
        settings = {"q_num_heads": heads, "kv_num_heads": keys.width // head_width, "scale": head_width**-0.5}
        return self.op("Attention", queries, keys, values, *optional, dtype=None, width=None, **settings)

    def attend_by_head(self, queries: Node, keys: Node, values: Node) -> Node:
        return self.attention(queries, keys, values, self.sizes.vision_heads)

    def rope(self, positions: Node) -> tuple[Node, Node]:
        angles = self.op("Unsqueeze", positions, [-1]) * self.constant(rope_frequencies(self.sizes.head_width))
        return self.op("Cos", angles).to(self.precision), self.op("Sin", angles).to(self.precision)

    def rotate(self, x: Node, rope: tuple[Node, Node]) -> Node:
        return self.op("RotaryEmbedding", x, *rope, num_heads=x.width // self.sizes.head_width)

    def attend(self, queries: Node, keys: Sequence[Node], values: Sequence[Node], scope: Branches) -> Node:
        if scope.slots:
            queries = queries.rows(scope.slots[0])
        attended = self.attention(queries, self.join(keys, 1), self.join(values, 1), self.sizes.heads, scope.key_counts)
        return attended.rows(scope.slots[1]) if scope.slots else attended
