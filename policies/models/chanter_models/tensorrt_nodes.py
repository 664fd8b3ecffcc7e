"""A graph's nodes as TensorRT needs them: the same arithmetic, in the forms that it reads correctly and fuses.

Its parser accepts `Attention` but ignores the input that counts the keys, so it would attend to padding without an
error. It gets a mask instead. It also refuses that operator wherever it has no fused kernel, as in f32, so the operator
is written out. TensorRT fuses the written-out form where it can, and builds it everywhere.
"""

from collections.abc import Sequence
from typing import Any

from onnx import NodeProto, TensorProto, helper

# Finite in every precision: an infinite mask turns a row that sees nothing into NaN.
MASKED = -1e30
# The index of `nonpad_kv_seqlen` among the inputs of `Attention`.
KEY_COUNTS = 6
# The narrowest head that is left to TensorRT's `Attention`.
FUSED_HEAD_WIDTH = 64


class Rewriter:
    """Sizes are read from the tensors. Chanter fixes them all for TensorRT, so that arithmetic is done at load."""

    def __init__(self, precision: int) -> None:
        self.precision = precision
        self.nodes: list[NodeProto] = []
        self.made: dict[tuple[object, ...], str] = {}

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        key = (kind, *inputs, repr(attributes))
        if key not in self.made:
            self.made[key] = f"t{len(self.made)}"
            self.nodes.append(helper.make_node(kind, inputs, [self.made[key]], **attributes))
        return self.made[key]

    def number(self, value: float) -> str:
        return self.op("Cast", self.op("Constant", value_float=value), to=self.precision)

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.op("Constant", value_ints=shape))

    def indices(self, x: str) -> str:
        """Counts the rows of batch, row, channel."""
        zero, one = (self.op("Constant", value_int=value) for value in (0, 1))
        return self.op("Range", zero, self.op("Gather", self.op("Shape", x), one), one)

    def by_head(self, x: str, heads: int, order: Sequence[int]) -> str:
        return self.op("Transpose", self.reshape(x, 0, 0, heads, -1), perm=order)

    def mask(self, is_hidden: str) -> str:
        return self.op("Mul", self.op("Cast", is_hidden, to=self.precision), self.number(MASKED))

    def attention(self, inputs: Sequence[str], settings: dict[str, Any]) -> str:
        queries, keys, values = inputs[:3]
        heads, key_heads, scale = settings["q_num_heads"], settings["kv_num_heads"], settings["scale"]
        masks = []
        if settings.get("is_causal"):
            masks.append(self.mask(self.op("Greater", self.indices(keys), self.reshape(self.indices(queries), -1, 1))))
        if len(inputs) > KEY_COUNTS:
            # A mask must have a row for each query.
            rows = self.op("Mul", self.reshape(self.indices(queries), -1, 1), self.op("Constant", value_int=0))
            counts = self.op("Add", self.reshape(inputs[KEY_COUNTS], -1, 1, 1, 1), rows)
            masks.append(self.mask(self.op("GreaterOrEqual", self.indices(keys), counts)))

        # Heads that share their keys are fused only as the operator.
        is_wide = round(scale**-2) >= FUSED_HEAD_WIDTH
        if key_heads < heads and is_wide and self.precision == TensorProto.BFLOAT16:
            return self.op("Attention", queries, keys, values, *masks, **settings)
        queries, keys = self.by_head(queries, heads, [0, 2, 1, 3]), self.by_head(keys, key_heads, [0, 2, 3, 1])
        scores = self.op("Mul", self.op("MatMul", queries, keys), self.number(scale))
        for mask in masks:
            scores = self.op("Add", scores, mask)
        mixed = self.op("MatMul", self.op("Softmax", scores, axis=-1), self.by_head(values, key_heads, [0, 2, 1, 3]))
        return self.reshape(self.op("Transpose", mixed, perm=[0, 2, 1, 3]), 0, 0, -1)

    def rewrite(self, node: NodeProto) -> None:
        settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        if node.op_type == "Attention":
            node = helper.make_node("Identity", [self.attention(node.input, settings)], node.output)
        self.nodes.append(node)


def for_tensorrt(nodes: Sequence[NodeProto], precision: int) -> list[NodeProto]:
    """`precision` is the type in which the graph's layers compute."""
    rewriter = Rewriter(precision)
    for node in nodes:
        rewriter.rewrite(node)
    return rewriter.nodes
