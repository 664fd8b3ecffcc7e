"""Reading tensors that `torch.save` wrote, and putting them into a model."""

import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .errors import BadInput


def read_saved(path: Path, refusal: str) -> dict[str, Any]:
    """Pickled objects, which could run code, are never loaded."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, OSError) as error:
        raise BadInput(refusal) from error
    if not isinstance(stored, dict):
        raise BadInput(refusal)
    return stored


def describe(path: Path) -> dict[str, object]:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return {"checkpoint": path.name, "sha256": digest.hexdigest()}


def fill(model: nn.Module, tensors: dict[str, Tensor], theirs: Callable[[str], str], misfit: str) -> None:
    """`theirs` gives the stored name of each of the model's tensors. Every tensor must be used."""
    ours = model.state_dict()
    wanted = {theirs(name): name for name in ours}
    problems = {
        "missing": [name for name in wanted if name not in tensors],
        "unexpected": [name for name in tensors if name not in wanted],
        "of the wrong shape": [
            f"{name} {list(tensor.shape)}, not {list(ours[wanted[name]].shape)}"
            for name, tensor in tensors.items()
            if name in wanted and tensor.shape != ours[wanted[name]].shape
        ],
    }
    report = [
        f"\n  {len(names)} {kind}: {'; '.join(names[:5])}{'; ...' if len(names) > 5 else ''}"
        for kind, names in problems.items()
        if names
    ]
    if report:
        raise BadInput(misfit + "".join(report))
    model.load_state_dict({name: tensors[stored] for stored, name in wanted.items()})
