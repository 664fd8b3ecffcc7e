"""Writes a bundle: ONNX graphs, PyTorch's answers to check them by, and the manifest."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from typing_extensions import Self

from .errors import BadInput
from .onnx_graph import PRECISIONS, Serialised
from .tracing import trace

FORMAT_VERSION = 2
# How far an action may be from PyTorch's in f32, as a share of its spread in the training data. Providers differ by
# about 1e-5 in f32, and a wrong operator differs by far more. bf16 keeps under three digits.
CHECK_TOLERANCES = {"f32": 5e-4, "bf16": 0.04}
# What a free size is in the check.
CHECK_ROWS = 3


@dataclass
class Graph:
    # Each input's shape.
    inputs: Mapping[str, Sequence[Any]]
    outputs: list[str]
    run: Callable[..., Sequence[Tensor]]
    # What the graph is checked against, if `run` takes short cuts.
    reference: Callable[..., Sequence[Tensor]] | None = None
    # Inputs that the check takes from an earlier graph, by `<graph>.<output>`, so that their errors add up as in use.
    checked_on: Mapping[str, str] = field(default_factory=dict)


class BundleWriter:
    """Builds the bundle aside and renames it into place, so that one that exists is whole."""

    def __init__(self, folder: Path, manifest: dict[str, object], precision: str) -> None:
        self.folder, self.hashes = folder.resolve(), dict[str, str]()
        self.manifest = {
            "format": FORMAT_VERSION,
            **manifest,
            "precision": precision,
            "check_tolerance": CHECK_TOLERANCES[precision],
            "files": self.hashes,
        }
        self.check: dict[str, Tensor] = {}

    def __enter__(self) -> Self:
        self.scratch = tempfile.TemporaryDirectory(dir=self.folder.parent)
        self.aside = Path(self.scratch.name, "bundle")
        self.aside.mkdir()
        return self

    def add(self, name: str, contents: bytes | memoryview) -> None:
        self.hashes[name] = hashlib.sha256(contents).hexdigest()
        (self.aside / name).write_bytes(contents)

    def add_graph(self, name: str, graph: Serialised) -> None:
        self.add(f"{name}.onnx", graph.model)
        for provider, nodes in graph.other_nodes.items():
            self.add(f"{name}.{provider}", nodes)

    def add_check(self, name: str, tensors: dict[str, Tensor]) -> None:
        """Inputs, and PyTorch's results for them."""
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise BadInput("the model's output is NaN or infinite, so its weights are unusable. Train it again")
        self.check |= {f"{name}.{key}": value.contiguous().clone() for key, value in tensors.items()}

    def __exit__(self, failure: object, *_: object) -> None:
        with self.scratch:
            if not failure:
                self.add("check.safetensors", safetensors.torch.save(self.check))
                (self.aside / "bundle.json").write_text(json.dumps(self.manifest, indent=2) + "\n")
                self.aside.replace(self.folder)


def write_bundle(folder: Path, manifest: dict[str, object], graphs: dict[str, Graph], precision: str = "f32") -> None:
    random = torch.Generator().manual_seed(0)
    with BundleWriter(folder, manifest, precision) as bundle:
        for name, graph in graphs.items():
            drawn = {
                key: torch.randn([CHECK_ROWS if isinstance(size, str) else size for size in shape], generator=random)
                for key, shape in graph.inputs.items()
                if key not in graph.checked_on
            }
            inputs = [drawn[key] if key in drawn else bundle.check[graph.checked_on[key]] for key in graph.inputs]
            with torch.no_grad():
                outputs = dict(zip(graph.outputs, (graph.reference or graph.run)(*inputs), strict=True))
            bundle.add_check(name, drawn | outputs)
            bundle.add_graph(name, trace(graph.run, dict(graph.inputs), graph.outputs, PRECISIONS[precision]))
