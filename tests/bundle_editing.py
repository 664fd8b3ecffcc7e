"""Changing a bundle's graphs so that Chanter, on the CPU, computes what a GPU would be asked to."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import onnx
from harness import edit_json
from onnx import TensorProto, helper, numpy_helper
from without_gpu.tensorrt_rtx import as_tensorrt_gets_it


def replace_file(bundle, name, contents):
    Path(bundle, name).write_bytes(contents)
    digest = hashlib.sha256(contents).hexdigest()
    edit_json(Path(bundle, "bundle.json"), lambda manifest: manifest["files"].update({name: digest}))


def with_tensorrts_nodes(bundle, copy):
    for graph in Path(shutil.copytree(bundle, copy)).glob("*.onnx"):
        replace_file(copy, graph.name, as_tensorrt_gets_it(graph))
    return Path(copy)


def round_as_bf16(bundle):
    """Each node then computes in f32 and rounds its result to bf16, as a GPU's kernels do."""
    for path in bundle.glob("*.onnx"):
        replace_file(bundle, path.name, with_rounding(onnx.load(path)).SerializeToString())
    if (bundle / "embeddings.bin").exists():
        widened = np.fromfile(bundle / "embeddings.bin", np.uint16).astype(np.uint32) << 16
        replace_file(bundle, "embeddings.bin", widened.tobytes())
    edit_json(bundle / "bundle.json", lambda manifest: manifest.update(precision="f32"))
    return bundle


def with_rounding(model):
    graph, nodes = model.graph, []
    is_short = {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.BFLOAT16}
    for tensor in graph.initializer:
        if tensor.name in is_short:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for value in [*graph.input, *graph.output]:
        if value.type.tensor_type.elem_type == TensorProto.BFLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
            is_short.add(value.name)

    for node in graph.node:
        nodes.append(node)
        if node.op_type == "Cast" and node.attribute[0].i == TensorProto.BFLOAT16:
            node.attribute[0].i = TensorProto.FLOAT
        elif node.op_type in ("Cast", "Shape") or not is_short.intersection(node.input[:1]):
            continue
        for index, name in enumerate(node.output):
            node.output[index] = f"{name}.exact"
            nodes.append(helper.make_node("Cast", [f"{name}.exact"], [f"{name}.short"], to=TensorProto.BFLOAT16))
            nodes.append(helper.make_node("Cast", [f"{name}.short"], [name], to=TensorProto.FLOAT))
            is_short.add(name)
    model.graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return model
