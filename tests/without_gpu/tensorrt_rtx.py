"""Parses a bundle's graphs and builds engines from them with TensorRT-RTX, which needs no GPU for that."""

import ctypes
import importlib
import sys
from functools import cache
from pathlib import Path
from typing import Any

import onnx

from .wheels import wheels

WHEELS = ("tensorrt-rtx-cu13-libs==1.7.1.116", "tensorrt-rtx-cu13-bindings==1.7.1.116")
# Part of the name of the fused attention kernel, which an engine holds as text.
FUSED_ATTENTION = b"_gemm_mha_v2"


@cache
def bindings() -> tuple[Any, Any]:
    """The module, and the one logger that it allows."""
    folder = wheels("tensorrt-rtx", *WHEELS)
    sys.path.append(str(folder))
    # The parser's library needs this one, and has no search path with which to find it.
    ctypes.CDLL(str(folder / "tensorrt_rtx_libs/libtensorrt_rtx.so.1"))
    trt = importlib.import_module("tensorrt_rtx_bindings")
    return trt, trt.Logger(trt.Logger.ERROR)


def as_tensorrt_gets_it(graph: Path) -> bytes:
    model, nodes = graph.read_bytes(), graph.with_suffix(".tensorrt")
    return nodes.read_bytes() + model[nodes.stat().st_size :] if nodes.exists() else model


def build_engine(graph: Path, sizes: dict[str, int]) -> bytes:
    """With each free size fixed, as Chanter fixes it."""
    model = onnx.load_from_string(as_tensorrt_gets_it(graph))
    for tensor in [*model.graph.input, *model.graph.output]:
        for axis in tensor.type.tensor_type.shape.dim:
            axis.dim_value = sizes[axis.dim_param] if axis.dim_param else axis.dim_value

    trt, logger = bindings()
    builder = trt.Builder(logger)
    # Strongly typed, as ONNX Runtime's provider makes it when no precision flag is set.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(model.SerializeToString()):
        raise ValueError(f"{graph} does not parse: {parser.get_error(0)}")

    config = builder.create_builder_config()
    # An RTX 4090. With a target named no device is asked for, and the H100 is not among the targets.
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM89, 0)
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise ValueError(f"{graph} does not build; TensorRT has printed why")
    return bytes(engine)
