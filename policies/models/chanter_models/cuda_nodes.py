"""A graph's nodes for CUDA: the same arithmetic, with runs of small steps joined into Chanter's own operators.

`policies/src/engine/kernels/operators.rs` says what each of those computes. Whatever fits none of them stays as it is.

The joins take operators as this package writes them: `Gather` along the first axis, `RotaryEmbedding` by halves and
with one table for the queries and the keys, and an `Attention` with one head of keys that also has their counts.
"""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import Any

from onnx import ModelProto, NodeProto, TensorProto, helper, shape_inference

DOMAIN = "chanter"
# The kernels take rows in packs of this many numbers, and some take a whole row in one block of threads.
PACK = 8
MAX_BLOCK_WIDTH = 512 * PACK
# `WindowAttention` goes through the keys one by one, and a head's packs must fill a power of two of a warp's threads.
MAX_WINDOW = 8
WINDOW_HEAD_WIDTHS = (8, 16, 32, 64, 128, 256)
# Stands for every free size while shapes are worked out. It is not 1, which would broadcast.
FREE_SIZE = 43
GELU_KINDS = {b"none": 1, b"tanh": 2}
NORMS = ("LayerNormalization", "RMSNormalization")

Shape = tuple[int, ...]


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(one) for one in node.attribute if one.name == name), default)


def shapes_in(precision: int, nodes: Sequence[NodeProto], model: ModelProto) -> dict[str, Shape]:
    """Of the values in `precision` whose rows are whole packs."""
    graph = helper.make_graph(nodes, "shapes", model.graph.input, [])
    for given in graph.input:
        for size in given.type.tensor_type.shape.dim:
            size.dim_value = size.dim_value or FREE_SIZE
    for stored in model.graph.initializer:
        # Only shapes and axes are needed by value, and the weights are large.
        if stored.data_type == TensorProto.INT64:
            graph.initializer.append(stored)
        else:
            graph.input.append(helper.make_tensor_value_info(stored.name, stored.data_type, stored.dims))
    graph = shape_inference.infer_shapes(helper.make_model(graph, opset_imports=model.opset_import)).graph
    types = {value.name: value.type.tensor_type for value in [*graph.input, *graph.value_info]}
    shapes = {name: tuple(size.dim_value for size in kind.shape.dim) for name, kind in types.items()}
    return {
        name: shape
        for name, shape in shapes.items()
        if types[name].elem_type == precision and shape and all(shape) and shape[-1] % PACK == 0
    }


class Joiner:
    """Each `join` method takes the last node of a run, and gives the nodes that replace it, or none."""

    def __init__(self, nodes: Sequence[NodeProto], model: ModelProto, precision: int) -> None:
        self.shapes = shapes_in(precision, nodes, model)
        self.stored = {stored.name for stored in model.graph.initializer}
        self.producers = {name: node for node in nodes for name in node.output}
        # The sums that a `Norm` has taken over.
        self.joined_sums: set[str] = set()

    def producer(self, value: str, *kinds: str) -> NodeProto | None:
        node = self.producers.get(value)
        return node if node and node.op_type in kinds else None

    def repeats_to(self, value: str, whole: str) -> bool:
        """Whether broadcasting `value` to the shape of `whole` only repeats its rows, which is all that kernels do."""
        if value not in self.shapes or whole not in self.shapes:
            return False
        shape = self.shapes[value]
        while shape[0] == 1:
            shape = shape[1:]
        return self.shapes[whole][-len(shape) :] == shape

    def operands(self, value: str, kind: str) -> tuple[str, str] | None:
        """If `value` is such a sum or product: the operand of its own shape, and then the other."""
        if node := self.producer(value, kind):
            for first, second in (node.input, node.input[::-1]):
                if self.repeats_to(second, value) and self.shapes.get(first) == self.shapes[value]:
                    return first, second
        return None

    def without_bias(self, value: str) -> tuple[str, str]:
        operands = self.operands(value, "Add")
        return operands if operands and operands[1] in self.stored else (value, "")

    def without_rotation(self, value: str) -> list[str]:
        """The value before its rotary embedding, and that embedding's cosines and sines."""
        node = self.producer(value, "RotaryEmbedding")
        return list(node.input) if node and set(node.input) <= self.shapes.keys() else [value, "", ""]

    def columns(self, value: str) -> tuple[str, int, int]:
        """The tensor that `value` was split from, its first column there and its width. A width of 0 is all."""
        split = self.producer(value, "Split")
        if not split or not {split.input[0], *split.output} <= self.shapes.keys():
            return value, 0, 0
        if attribute(split, "axis") not in (-1, len(self.shapes[value]) - 1):
            return value, 0, 0
        before = split.output[: list(split.output).index(value)]
        return split.input[0], sum(self.shapes[part][-1] for part in before), self.shapes[value][-1]

    def node(self, kind: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any) -> NodeProto:
        tensors, first_columns, widths = zip(*map(self.columns, inputs), strict=True)
        attributes |= {"first_columns": first_columns, "widths": widths}
        return helper.make_node(kind, tensors, outputs, domain=DOMAIN, **attributes)

    def join(self, node: NodeProto) -> list[NodeProto]:
        if node.output[0] not in self.shapes:
            return []
        joins = self.join_norm, self.join_activation, self.join_gather, self.join_window, self.join_prefix_attention
        return next(filter(None, (join(node) for join in joins)), [])

    def norm(self, value: str) -> NodeProto | None:
        node = self.producer(value, *NORMS)
        fits = node and all(self.repeats_to(part, value) for part in node.input)
        return node if fits and self.shapes[value][-1] <= MAX_BLOCK_WIDTH else None

    def join_norm(self, node: NodeProto) -> list[NodeProto]:
        value, settings = node.output[0], dict[str, float]()
        if node.op_type == "Gelu":
            value, settings["gelu"] = node.input[0], GELU_KINDS[attribute(node, "approximate", b"none")]
        # RMS normalisation has no shift of its own.
        shift: list[str] = []
        if (operands := self.operands(value, "Add")) and self.producer(operands[0], "RMSNormalization"):
            value, *shift = operands
        norm, second = self.norm(value), []
        if not norm:
            return []
        if norm.op_type == "LayerNormalization" and (earlier := self.norm(norm.input[0])):
            second, settings["second_epsilon"] = norm.input[1:], attribute(norm, "epsilon")
            norm = earlier
        x, scale, shift_or_none = [*norm.input, *shift, ""][:3]
        settings |= {"centred": int(norm.op_type == "LayerNormalization"), "epsilon": attribute(norm, "epsilon")}
        terms = self.take_sum(x)
        inputs = [*(terms or [x, "", "", ""]), scale, shift_or_none, *second]
        return [self.node("Norm", inputs, [node.output[0], x] if terms else node.output, **settings)]

    def take_sum(self, value: str) -> list[str] | None:
        """If `value` is `x + gate * (change + bias)` and no other `Norm` makes it: x, change, bias and gate."""
        operands = self.operands(value, "Add")
        if not operands or value in self.joined_sums:
            return None
        self.joined_sums.add(value)
        x, term = operands
        change, gate = self.operands(term, "Mul") or (term, "")
        return [x, *self.without_bias(change), gate]

    def join_activation(self, node: NodeProto) -> list[NodeProto]:
        value, factor = self.operands(node.output[0], "Mul") or (node.output[0], "")
        gelu = self.producer(value, "Gelu")
        if not gelu:
            return []
        kind = GELU_KINDS[attribute(gelu, "approximate", b"none")]
        return [self.node("Activation", [*self.without_bias(gelu.input[0]), factor], node.output, gelu=kind)]

    def join_gather(self, node: NodeProto) -> list[NodeProto]:
        flattened = self.producer(node.input[0], "Reshape") if node.op_type == "Gather" else None
        if not flattened or self.shapes.get(flattened.input[0], ())[-1:] != self.shapes[node.input[0]][1:]:
            return []
        x, cosines, sines = self.without_rotation(flattened.input[0])
        return [self.node("PickRows", [x, node.input[1], cosines, sines], node.output)]

    def join_window(self, node: NodeProto) -> list[NodeProto]:
        shape = self.shapes[node.output[0]]
        if node.op_type != "Attention" or not attribute(node, "is_causal"):
            return []
        head_width, scale = shape[-1] // attribute(node, "q_num_heads"), attribute(node, "scale")
        if shape[1] > MAX_WINDOW or shape[-1] > MAX_BLOCK_WIDTH or head_width not in WINDOW_HEAD_WIDTHS:
            return []
        return [self.node("WindowAttention", node.input, node.output, head_width=head_width, scale=scale)]

    def join_prefix_attention(self, node: NodeProto) -> list[NodeProto]:
        """The expert's. With so few queries, two matrix products are quicker than flash attention."""
        if node.op_type != "Attention" or attribute(node, "kv_num_heads") != 1:
            return []
        joined_keys, joined_values = (self.producer(value, "Concat") for value in node.input[1:3])
        queries, cosines, sines = self.without_rotation(node.input[0])
        if not (joined_keys and joined_values and cosines):
            return []
        (rotated_keys, prefix_keys), (values, prefix_values) = joined_keys.input, joined_values.input
        inputs = [queries, self.without_rotation(rotated_keys)[0], values, cosines, sines, prefix_keys, prefix_values]
        result, key_counts = node.output[0], node.input[-1]
        parts = ("queries", "keys", "values", "shares", "scores", "mixed", "shape")
        queries, keys, values, shares, scores, mixed, shape = (f"{result}.{part}" for part in parts)
        return [
            self.node("JoinKeys", inputs, [queries, keys, values]),
            self.node("Shares", [queries, keys, key_counts], [shares, scores], scale=attribute(node, "scale")),
            helper.make_node("MatMul", [shares, values], [mixed]),
            helper.make_node("Constant", [], [shape], value_ints=[0, -1, self.shapes[result][-1]]),
            helper.make_node("Reshape", [mixed, shape], [result]),
        ]


def for_cuda(nodes: Sequence[NodeProto], model: ModelProto, precision: int) -> list[NodeProto]:
    """`model` has the graph's inputs, outputs and weights, and `precision` is the type in which its layers compute.

    If nothing can be joined, the nodes come back as they are.
    """
    joiner, kept = Joiner(nodes, model, precision), list[NodeProto]()
    # From the end, so that a run is found by its last node, and its other nodes are kept only if they are still read.
    wanted = {output.name for output in model.graph.output}
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output) and node.output[0] not in joiner.joined_sums:
            replacement = joiner.join(node) or [node]
            kept += replacement
            wanted.update(name for one in replacement for name in one.input)
    if all(node.domain != DOMAIN for node in kept):
        return list(nodes)
    # A sum is now made where its norm is, which may be after another of its readers.
    places = {name: index for index, node in enumerate(kept) for name in node.output}
    earlier = {index: [places[name] for name in node.input if name in places] for index, node in enumerate(kept)}
    return [kept[index] for index in TopologicalSorter(earlier).static_order()]
