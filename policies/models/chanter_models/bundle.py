"""Writes a bundle: ONNX graphs, PyTorch's answer to one input for each, and the manifest."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor

from .errors import BadInput
from .tracing import trace

FORMAT_VERSION = 1
# Of an output's largest magnitude. Providers differ by about 1e-6 in f32; a wrong operator differs by far more.
CHECK_TOLERANCE = 5e-4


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
    random = torch.Generator().manual_seed(0)
    with BundleWriter(folder, manifest) as bundle:
        for name, graph in graphs.items():
            inputs = {
                key: torch.randn([CHECK_ROWS if isinstance(size, str) else size for size in shape], generator=random)
                for key, shape in graph.inputs.items()
            }
            with torch.no_grad():
                outputs = dict(zip(graph.outputs, (graph.reference or graph.run)(*inputs.values()), strict=True))
            bundle.add_graph(name, trace(graph.run, dict(graph.inputs), graph.outputs), inputs, outputs)
