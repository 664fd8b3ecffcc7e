"""A policy as a bundle. One graph's weights are in memory at a time."""

import sys
from dataclasses import asdict
from pathlib import Path

import torch
from tokenizers import Tokenizer

from ..bundle import BundleWriter
from ..onnx_graph import PRECISIONS
from .graphs import cut
from .policy import Policy, prompt
from .reference import reference_chunks

MIDDLE_BIN = 128
CHECK_PROMPT = prompt("Put the crème brûlée on plate 2.", [-1, 0, 37, 128, 255])


def export(policy: Policy, folder: Path, precision: str = "f32") -> None:
    sizes, dtype = policy.sizes, PRECISIONS[precision]
    states = max(policy.prompt_states, len(policy.state.origin))
    tokenizer = Tokenizer.from_str(policy.tokenizer)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    manifest: dict[str, object] = {
        "family": "cofactvla",
        "source": policy.source,
        "robot": policy.robot,
        "cameras": policy.cameras,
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
            "states": states,
            "check_text": CHECK_PROMPT,
            "check_tokens": tokenizer.encode(CHECK_PROMPT).ids,
        },
        "state": asdict(policy.state),
        "action": asdict(policy.action),
        "relative": policy.relative,
        "method": asdict(policy.method),
    }
    with BundleWriter(folder, manifest, precision) as bundle:
        bundle.add("tokenizer.json", tokenizer.to_str().encode())
        bundle.add(
            "embeddings.bin", policy.weights["prefix.embed_tokens.weight"].to(dtype).view(torch.uint8).numpy().data
        )
        for graph in cut(policy, dtype.itemsize):
            print(f"writing {graph.name}.onnx", file=sys.stderr)
            bundle.add_graph(graph.name, graph.serialise(policy, dtype))
        print("computing the chunks that the bundle is checked against", file=sys.stderr)
        # Every policy has room for this prompt, since its instruction is empty.
        tokens = tokenizer.encode(prompt("", [MIDDLE_BIN] * states)).ids
        with torch.no_grad():
            bundle.add_check("chunk", reference_chunks(policy, tokens))
