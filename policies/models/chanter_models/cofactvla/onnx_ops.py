"""The network as ONNX nodes.

PyTorch's exporter would need a whole graph's weights in memory several times over, take minutes, and leave shape
arithmetic that keeps a graph off a GPU. Here no node depends on a size, though the number of rows is free.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from ..onnx_graph import TYPES, Dimensions, OnnxGraph
from .network import MASKED, NORM_EPSILON, Network
from .sizes import Sizes
from .torch_ops import rope_frequencies

# These stay f32 in a bf16 bundle, as do norms, softmax, RoPE, the residual stream, CCR, and what passes
# between graphs.
PRECISE = ("patch_embedding", "action_", "time_", ".dense")


@dataclass(frozen=True)
class Node:
    network: "OnnxNetwork"
    name: str
    dtype: torch.dtype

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


class OnnxNetwork(Network[Node]):
    def __init__(self, sizes: Sizes, weights: Mapping[str, Tensor], precision: torch.dtype) -> None:
        self.sizes, self.weights, self.precision = sizes, weights, precision
        self.graph = OnnxGraph()

    def input(self, name: str, shape: Dimensions) -> Node:
        self.graph.input(name, shape)
        return Node(self, name, torch.float32)

    def output(self, name: str, value: Node, shape: Dimensions) -> None:
        self.graph.output(name, value.to().name, shape)

    def constant(self, values: Tensor) -> Node:
        return Node(self, self.graph.constant(values), values.dtype)

    def op(self, kind: str, *inputs: Node | Sequence[int], dtype: torch.dtype | None = None, **attributes: Any) -> Node:
        nodes = [item if isinstance(item, Node) else self.constant(torch.tensor(item)) for item in inputs]
        return Node(
            self, self.graph.node(kind, [node.name for node in nodes], **attributes)[0], dtype or nodes[0].dtype
        )

    def split(self, x: Node, widths: Sequence[int], axis: int = -1) -> list[Node]:
        names = self.graph.node("Split", [x.name, self.graph.constant(torch.tensor(widths))], len(widths), axis=axis)
        return [Node(self, name, x.dtype) for name in names]

    def join(self, pieces: Sequence[Node], axis: int = 0) -> Node:
        return pieces[0] if len(pieces) == 1 else self.op("Concat", *pieces, axis=axis)

    def arithmetic(self, kind: str, left: Node, right: Node | float) -> Node:
        right = right if isinstance(right, Node) else self.constant(torch.tensor(right))
        dtype = torch.promote_types(left.dtype, right.dtype)
        return self.op(kind, left.to(dtype), right.to(dtype))

    def weight(self, name: str, plus: float = 0.0) -> Node:
        return self.constant(self.weights[name] + plus)

    def linears(self, x: Node, *names: str) -> list[Node]:
        dtype = torch.float32 if any(part in names[0] for part in PRECISE) else self.precision
        # One wide product saves launches on a GPU. On the CPU it only adds the copy that parts its results.
        if len(names) > 1 and dtype == torch.float32:
            return [self.linear(x, name) for name in names]
        matrices = [self.weights[f"{name}.weight"].flatten(1).to(dtype) for name in names]
        product = self.op("MatMul", x.to(dtype), self.constant(torch.cat(matrices).T))
        if f"{names[0]}.bias" in self.weights:
            product += self.constant(torch.cat([self.weights[f"{name}.bias"] for name in names]).to(dtype))
        return [product] if len(names) == 1 else self.split(product, [len(matrix) for matrix in matrices])

    def layer_norm(self, x: Node, name: str) -> Node:
        affine = (self.weight(f"{name}.{part}") for part in ("weight", "bias"))
        return self.op("LayerNormalization", x, *affine, epsilon=NORM_EPSILON)

    def rms_norm(self, x: Node, scale: Node) -> Node:
        """Spelled as ONNX Runtime and TensorRT expect, to fuse it."""
        mean_square = self.op("ReduceMean", self.arithmetic("Pow", x, 2.0), [-1])
        return self.op("Div", x, self.op("Sqrt", mean_square + NORM_EPSILON)) * scale

    def gelu(self, x: Node) -> Node:
        return self.op("Gelu", x, approximate="tanh")

    def silu(self, x: Node) -> Node:
        return x * self.op("Sigmoid", x)

    def patches(self, images: Node) -> Node:
        patch, across = self.sizes.patch, self.sizes.image // self.sizes.patch
        return images.reshape(0, 3, across, patch, across, patch).permute(0, 2, 4, 1, 3, 5).reshape(0, across**2, -1)

    def attend_by_head(self, queries: Node, keys: Node, values: Node) -> Node:
        heads = self.sizes.vision_heads
        queries, keys, values = (x.reshape(0, 0, heads, -1) for x in (queries, keys, values))
        scores = self.op("MatMul", queries.permute(0, 2, 1, 3), keys.permute(0, 2, 3, 1))
        shares = self.op("Softmax", scores * (self.sizes.vision_width / heads) ** -0.5).to(values.dtype)
        return self.op("MatMul", shares, values.permute(0, 2, 1, 3)).permute(0, 2, 1, 3).reshape(0, 0, -1)

    def rope(self, positions: Node) -> tuple[Node, Node]:
        frequencies = rope_frequencies(self.sizes.head_width)
        angles = positions.reshape(-1, 1, 1, 1) * self.constant(torch.stack([-frequencies, frequencies]))
        return self.op("Cos", angles), self.op("Sin", angles)

    def rotate(self, x: Node, rope: tuple[Node, Node]) -> Node:
        heads = x.to().reshape(0, -1, 2, self.sizes.head_width // 2)
        swapped = self.op("Gather", heads, [1, 0], axis=2)
        return (heads * rope[0] + swapped * rope[1]).to(x.dtype).reshape(0, -1)

    def mask(self, query_groups: Node, *key_groups: Node) -> Node:
        apart = self.op("Sub", query_groups.reshape(-1, 1, 1), self.join(key_groups))
        return apart * apart * MASKED

    def attend(self, queries: Node, keys: Sequence[Node], values: Sequence[Node], mask: Node) -> Node:
        # Heads become rows, so that the keys and values are not copied for each.
        key, value = (self.join([piece.to(queries.dtype) for piece in pieces]) for pieces in (keys, values))
        scores = self.op("MatMul", queries.reshape(0, self.sizes.heads, -1), key.permute(1, 0))
        shares = self.op("Softmax", scores * self.sizes.head_width**-0.5 + mask).to(queries.dtype)
        return self.op("MatMul", shares, value).reshape(0, -1)

    def arrange(self, sights: Node, text: Node, order: Node) -> Node:
        return self.op("Gather", self.join([sights.to().reshape(-1, self.sizes.width), text]), order.to(torch.int64))

    def side_by_side(self, pieces: Sequence[Node]) -> Node:
        return self.join(pieces, -1)

    def parts(self, x: Node, count: int, width: int) -> list[Node]:
        return self.split(x, [width] * count)

    def contrast(self, features: Node, image_tokens: int) -> Node:
        def scatter(start: int, end: int) -> Node:
            rows = self.op("Slice", features, [start], [end])
            centred = self.op("Sub", rows, self.op("ReduceMean", rows, [0]))
            return self.op("MatMul", centred.permute(1, 0), centred)

        return self.op("Sub", scatter(-image_tokens, 2**31 - 1), scatter(0, image_tokens)) * (1 / (image_tokens - 1))

    def project(self, features: Node, projector: Node) -> Node:
        return self.op("MatMul", features, projector)
