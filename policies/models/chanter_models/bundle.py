"""Writes a bundle: ONNX graphs, PyTorch's answer to one input for each, and the manifest."""

import hashlib
import json
import logging
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from .errors import BadInput

FORMAT_VERSION = 1
# Within what TensorRT 10 and ONNX Runtime 1.24 both parse.
OPSET = 18
# Of an output's largest magnitude. Providers differ by about 1e-6 in f32; a wrong operator differs by far more.
CHECK_TOLERANCE = 5e-4


@dataclass
class Graph:
    module: nn.Module
    inputs: dict[str, Tensor]
    output: str


def write_bundle(folder: Path, manifest: dict[str, object], graphs: dict[str, Graph]) -> None:
    """Builds the bundle aside and renames it into place, so that one that exists is whole."""
    check: dict[str, Tensor] = {}
    files: dict[str, bytes] = {}
    for name, graph in graphs.items():
        with torch.no_grad():
            output = graph.module.eval()(*graph.inputs.values())
        if not output.isfinite().all():
            raise BadInput(
                f"the model's {graph.output} is NaN or infinite, so its weights are unusable. Train it again"
            )
        check |= {f"{name}.{key}": value.contiguous() for key, value in (graph.inputs | {graph.output: output}).items()}
        files[f"{name}.onnx"] = to_onnx(graph)
    files["check.safetensors"] = safetensors.torch.save(check)

    hashes = {name: hashlib.sha256(contents).hexdigest() for name, contents in files.items()}
    manifest = {"format": FORMAT_VERSION, **manifest, "check_tolerance": CHECK_TOLERANCE, "files": hashes}
    files["bundle.json"] = (json.dumps(manifest, indent=2) + "\n").encode()
    with tempfile.TemporaryDirectory(dir=folder.resolve().parent) as scratch:
        aside = Path(scratch, "bundle")
        aside.mkdir()
        for name, contents in files.items():
            (aside / name).write_bytes(contents)
        aside.replace(folder.resolve())


def to_onnx(graph: Graph) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            graph.module,
            tuple(graph.inputs.values()),
            input_names=list(graph.inputs),
            output_names=[graph.output],
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes each node's stack trace, with the paths of the machine that it ran on.
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.value_info):
        del part.metadata_props[:]
    return bytes(model.SerializeToString())
