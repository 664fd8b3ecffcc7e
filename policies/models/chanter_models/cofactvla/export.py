"""A policy as a bundle. One graph's weights are in memory at a time."""

import sys
from dataclasses import asdict
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor

from ..bundle import CHECK_TOLERANCE, BundleWriter
from .graphs import Graph, cut, shape_of
from .onnx_ops import OnnxNetwork
from .policy import Policy
from .samples import prompt
from .torch_ops import TorchNetwork

# The type of the weights, and the tolerance of the load-time check. bf16 keeps under three digits.
PRECISIONS = {"f32": (torch.float32, CHECK_TOLERANCE), "bf16": (torch.bfloat16, 0.1)}
CHECK_PROMPT = prompt("Put the crème brûlée on plate 2.", [-1, 0, 37, 128, 255])


def export(policy: Policy, folder: Path, precision: str = "f32") -> None:
    sizes, (dtype, tolerance) = policy.sizes, PRECISIONS[precision]
    tokenizer = Tokenizer.from_str(policy.tokenizer)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    manifest: dict[str, object] = {
        "family": "cofactvla",
        "source": policy.source,
        "robot": policy.robot,
        "cameras": policy.cameras,
        "precision": precision,
        "sizes": {
            "image": sizes.image,
            "patches": sizes.patches,
            "width": sizes.width,
            "depth": sizes.depth,
            "head_width": sizes.head_width,
            "expert_width": sizes.expert_width,
            "rows": policy.rows,
            "columns": sizes.columns,
        },
        "image_margin": policy.image_margin,
        "periods": policy.periods,
        "prompt": {
            "max_tokens": policy.max_tokens,
            "states": max(policy.prompt_states, len(policy.state.origin)),
            "check_text": CHECK_PROMPT,
            "check_tokens": tokenizer.encode(CHECK_PROMPT).ids,
        },
        "state": asdict(policy.state),
        "action": asdict(policy.action),
        "relative": policy.relative,
        "method": asdict(policy.method),
    }
    with BundleWriter(folder, manifest, tolerance) as bundle:
        bundle.add("tokenizer.json", tokenizer.to_str().encode())
        bundle.add(
            "embeddings.bin", policy.weights["prefix.embed_tokens.weight"].to(dtype).view(torch.uint8).numpy().data
        )
        for graph in cut(policy, dtype.itemsize):
            print(f"writing {graph.name}.onnx", file=sys.stderr)
            write_graph(bundle, graph, policy, dtype)


def write_graph(bundle: BundleWriter, graph: Graph, policy: Policy, dtype: torch.dtype) -> None:
    inputs = check_inputs(graph, policy)
    outputs = graph.run(TorchNetwork(policy.sizes, policy.weights), *inputs.values())

    network = OnnxNetwork(policy.sizes, policy.weights, dtype)
    nodes = graph.run(network, *(network.input(name, shape_of(name, policy)) for name in graph.inputs))
    for name, node in zip(graph.outputs, nodes, strict=True):
        network.output(name, node, shape_of(name, policy))
    expected = dict(zip(graph.outputs, outputs, strict=True))
    bundle.add_graph(graph.name, network.graph.serialise(), inputs, expected)


def check_inputs(graph: Graph, policy: Policy) -> dict[str, Tensor]:
    """With few rows, so that the check is quick at any size."""
    random, image_tokens = torch.Generator().manual_seed(0), len(policy.cameras) * policy.sizes.patches
    free = {"text": 4, "rows": 6, "tokens": image_tokens + 4 if graph.name == "contrast" else 12}
    whole = {"order": image_tokens + free["text"], "positions": 600, "row_positions": 600, "groups": 2, "row_groups": 2}

    def draw(name: str) -> Tensor:
        shape = [free[size] if isinstance(size, str) else size for size in shape_of(name, policy)]
        if name in whole:
            return torch.randint(whole[name], shape, generator=random).float()
        return torch.rand(shape, generator=random) * 2 - 1

    return {name: draw(name) for name in graph.inputs}
