"""An ONNX graph being written, node by node. Values go by their names."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx
import torch
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper
from torch import Tensor

from .cuda_nodes import DOMAIN, for_cuda
from .tensorrt_nodes import for_tensorrt

# The first in which Attention takes the number of keys that are not padding.
OPSET = 24
TYPES = {
    torch.float32: TensorProto.FLOAT,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.int64: TensorProto.INT64,
}
PRECISIONS = {"f32": torch.float32, "bf16": torch.bfloat16}
# A size, or the name of one that is free.
Dimensions = Sequence[int | str]


@dataclass
class Serialised:
    model: bytes
    # For each provider that has other nodes: what it gets in place of as many bytes at the start of `model`.
    other_nodes: dict[str, bytes]


class OnnxGraph:
    def __init__(self) -> None:
        self.model = onnx.ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", OPSET)])
        self.graph = self.model.graph
        self.graph.name = "chanter"
        self.nodes: list[NodeProto] = []
        self.constants: dict[tuple[object, ...], str] = {}
        self.made: dict[tuple[object, ...], list[str]] = {}

    def input(self, name: str, shape: Dimensions, dtype: torch.dtype = torch.float32) -> None:
        self.graph.input.append(helper.make_tensor_value_info(name, TYPES[dtype], shape))

    def output(self, name: str, value: str, shape: Dimensions, dtype: torch.dtype = torch.float32) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.graph.output.append(helper.make_tensor_value_info(name, TYPES[dtype], shape))

    def constant(self, values: Tensor) -> str:
        """Equal values are stored once."""
        raw = values.detach().contiguous().flatten().view(torch.uint8).numpy().tobytes()
        key = (values.dtype, values.shape, hashlib.sha256(raw).digest())
        if key not in self.constants:
            name = self.constants[key] = f"c{len(self.constants)}"
            self.graph.initializer.add(name=name, data_type=TYPES[values.dtype], dims=values.shape, raw_data=raw)
        return self.constants[key]

    def node(self, kind: str, inputs: Sequence[str], outputs: int = 1, **attributes: Any) -> list[str]:
        """The same work on the same inputs is done once."""
        key = (kind, *inputs, repr(attributes))
        if key not in self.made:
            names = self.made[key] = [f"v{len(self.made)}.{index}" for index in range(outputs)]
            self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return self.made[key]

    def serialise(self, precision: torch.dtype) -> Serialised:
        """Protocol buffers that are joined end to end are read as one. So the nodes are written first, apart from the
        weights, and can be replaced without a second copy of those."""
        self.drop_unused()
        by_provider = {
            "tensorrt": for_tensorrt(self.nodes, TYPES[precision]),
            "cuda": for_cuda(self.nodes, self.model, TYPES[precision]),
        }
        standard = nodes_alone(self.nodes)
        others = {provider: nodes_alone(nodes) for provider, nodes in by_provider.items() if nodes != self.nodes}
        pad_to_one_size([standard, *others.values()])
        other_nodes = {provider: nodes.SerializeToString() for provider, nodes in others.items()}
        return Serialised(standard.SerializeToString() + self.model.SerializeToString(), other_nodes)

    def drop_unused(self) -> None:
        needed = {output.name for output in self.graph.output}
        for index in reversed(range(len(self.nodes))):
            if needed.isdisjoint(self.nodes[index].output):
                del self.nodes[index]
            else:
                needed.update(self.nodes[index].input)
        for entries in (self.graph.initializer, self.graph.input):
            for index in reversed(range(len(entries))):
                if entries[index].name not in needed:
                    del entries[index]


def nodes_alone(nodes: Sequence[NodeProto]) -> ModelProto:
    own_operators = [helper.make_opsetid(DOMAIN, 1)] if any(node.domain == DOMAIN for node in nodes) else []
    return ModelProto(graph=GraphProto(node=nodes), opset_import=own_operators, doc_string=" ")


def pad_to_one_size(models: Sequence[ModelProto]) -> None:
    # A longer description can also lengthen the field that gives its size, so this may take more rounds.
    while len(sizes := {model.ByteSize() for model in models}) > 1:
        for model in models:
            model.doc_string += " " * (max(sizes) - model.ByteSize())
