"""An ONNX graph being written, node by node. Values go by their names."""

import hashlib
from collections.abc import Sequence
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor

# The first with Gelu. TensorRT 10 and ONNX Runtime 1.24 both parse it.
OPSET = 20
TYPES = {
    torch.float32: TensorProto.FLOAT,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.int64: TensorProto.INT64,
}
# A size, or the name of one that is free.
Dimensions = Sequence[int | str]


class OnnxGraph:
    def __init__(self) -> None:
        self.model = onnx.ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", OPSET)])
        self.graph = self.model.graph
        self.graph.name = "chanter"
        self.constants: dict[tuple[object, ...], str] = {}
        self.made: dict[tuple[object, ...], list[str]] = {}

    def input(self, name: str, shape: Dimensions) -> None:
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def output(self, name: str, value: str, shape: Dimensions) -> None:
        self.graph.node.append(helper.make_node("Identity", [value], [name]))
        self.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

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
            self.graph.node.append(helper.make_node(kind, inputs, names, **attributes))
        return self.made[key]

    def serialise(self) -> bytes:
        """Without what no output depends on."""
        needed = {output.name for output in self.graph.output}
        for index in reversed(range(len(self.graph.node))):
            if needed.isdisjoint(self.graph.node[index].output):
                del self.graph.node[index]
            else:
                needed.update(self.graph.node[index].input)
        for index in reversed(range(len(self.graph.initializer))):
            if self.graph.initializer[index].name not in needed:
                del self.graph.initializer[index]
        return bytes(self.model.SerializeToString())
