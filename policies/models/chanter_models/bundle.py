"""Writes a bundle: ONNX graphs, PyTorch's answer to one input for each, and the manifest."""

import hashlib
import json
import logging
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Self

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


class BundleWriter:
    """Builds the bundle aside and renames it into place, so that one that exists is whole."""

    def __init__(self, folder: Path, manifest: dict[str, object], tolerance: float = CHECK_TOLERANCE) -> None:
        self.folder, self.hashes = folder.resolve(), dict[str, str]()
        self.manifest = {"format": FORMAT_VERSION, **manifest, "check_tolerance": tolerance, "files": self.hashes}
        self.check: dict[str, Tensor] = {}

    def __enter__(self) -> Self:
        self.scratch = tempfile.TemporaryDirectory(dir=self.folder.parent)
        self.aside = Path(self.scratch.name, "bundle")
        self.aside.mkdir()
        return self

    def add(self, name: str, contents: bytes | memoryview) -> None:
        self.hashes[name] = hashlib.sha256(contents).hexdigest()
        (self.aside / name).write_bytes(contents)

    def add_graph(self, name: str, model: bytes, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> None:
        """`outputs` are PyTorch's for `inputs`."""
        if broken := [key for key, output in outputs.items() if not output.isfinite().all()]:
            raise BadInput(f"the model's {broken[0]} is NaN or infinite, so its weights are unusable. Train it again")
        self.check |= {f"{name}.{key}": value.contiguous().clone() for key, value in (inputs | outputs).items()}
        self.add(f"{name}.onnx", model)

    def __exit__(self, failure: object, *_: object) -> None:
        with self.scratch:
            if not failure:
                self.add("check.safetensors", safetensors.torch.save(self.check))
                (self.aside / "bundle.json").write_text(json.dumps(self.manifest, indent=2) + "\n")
                self.aside.replace(self.folder)


def write_bundle(folder: Path, manifest: dict[str, object], graphs: dict[str, Graph]) -> None:
    """For a model that is small enough for PyTorch's own exporter."""
    with BundleWriter(folder, manifest) as bundle:
        for name, graph in graphs.items():
            with torch.no_grad():
                output = graph.module.eval()(*graph.inputs.values())
            bundle.add_graph(name, to_onnx(graph), graph.inputs, {graph.output: output})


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
