"""How the network is cut into graphs, which pass tensors to each other by name."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch

from ..onnx_graph import Dimensions, Serialised
from .onnx_ops import Branches, Node, OnnxNetwork
from .policy import Policy

# Protocol buffers, and so ONNX files and TensorRT's parser, stop at 2 GiB.
MAX_GRAPH_BYTES = 1_900_000_000
CACHE = ("keys", "values")
ROPE = ("cosines", "sines")


def type_of(kind: str, precision: torch.dtype) -> torch.dtype:
    """Whatever the host reads or writes is f32."""
    if kind == "key_counts":
        return torch.int64
    return precision if kind in (*CACHE, *ROPE, "modulation") else torch.float32


@dataclass
class Graph:
    name: str
    inputs: list[str]
    outputs: list[str]
    # Takes a network and the inputs, in order.
    run: Callable[..., list[Node]]

    def serialise(self, policy: Policy, precision: torch.dtype) -> Serialised:
        def declared(tensor: str) -> tuple[Dimensions, torch.dtype]:
            kind = tensor.removeprefix("projected_").rstrip("0123456789")
            return shapes(policy)[kind], type_of(kind, precision)

        network = OnnxNetwork(policy.sizes, policy.weights, precision)
        results = self.run(network, *(network.input(name, *declared(name)) for name in self.inputs))
        for name, result in zip(self.outputs, results, strict=True):
            network.output(name, result, *declared(name))
        return network.graph.serialise(precision)


def shapes(policy: Policy) -> dict[str, Dimensions]:
    """The free sizes are the `branches`, the room for `text`, a branch's `span` of views and text, and the `tokens` of
    all branches together."""
    sizes = policy.sizes
    known: dict[str, Dimensions] = {
        "images": [len(policy.cameras), 3, sizes.image, sizes.image],
        "text": ["text", sizes.width],
        "hidden": [1, "tokens", sizes.width],
        "slot_tokens": ["branches", "span"],
        "row_positions": ["branches", policy.rows],
        "time": [1, sizes.expert_width],
        "modulation": [3 * len(sizes.expert_norms()) * sizes.expert_width],
    }
    known |= {name: [1, "tokens"] for name in ("order", "positions", "token_slots")}
    known |= {name: ["branches"] for name in ("prefix_keys", "expert_keys", "key_counts")}
    known |= {name: ["branches", policy.rows, sizes.columns] for name in ("actions", "velocity")}
    known |= {name: [sizes.head_width, 2 * sizes.head_width] for name in ("contrasts", "projectors")}
    known |= {name: ["branches", policy.rows, sizes.head_width // 2] for name in ROPE}
    return known | {name: ["branches", "span", sizes.head_width] for name in CACHE}


def caches(layers: range) -> list[str]:
    return [f"{part}{layer}" for layer in layers for part in CACHE]


def cut(policy: Policy, bytes_per_weight: int) -> Iterator[Graph]:
    sizes, last = policy.sizes, policy.sizes.depth - 1
    inputs = ["images", "text", "order", "positions", "slot_tokens"]
    yield Graph("vision", inputs, ["hidden0", *caches(range(1))], vision)

    layer_weights = sum(math.prod(shape) for name, shape in sizes.tensors().items() if "prefix.layers.0." in name)
    most, start = max(1, MAX_GRAPH_BYTES // (layer_weights * bytes_per_weight)), 0
    while start < last:
        end = min(start + most, last, *(layer for layer in policy.method.ccr_layers if layer > start))
        inputs = ["positions", "prefix_keys", "slot_tokens", "token_slots", f"hidden{start}"]
        outputs = caches(range(start + 1, end + 1)) + [f"hidden{end}"] * (end < last)
        yield Graph(f"prefix{start}", inputs + caches(range(start, start + 1)), outputs, partial(prefix, start, end))
        start = end

    yield Graph("contrast", [*CACHE], ["contrasts"], partial(contrast, len(policy.cameras) * sizes.patches))
    yield Graph("project", ["projectors", *CACHE], [f"projected_{part}" for part in CACHE], project)
    yield Graph("time", ["time"], ["modulation"], lambda network, time: [network.modulation(time).reshape(-1)])
    yield Graph("rows", ["row_positions", "expert_keys"], [*ROPE, "key_counts"], rows)
    inputs = ["actions", "modulation", *ROPE, "key_counts", *caches(range(sizes.depth))]
    yield Graph("expert", inputs, ["velocity"], expert)


def vision(network: OnnxNetwork, images: Node, text: Node, order: Node, positions: Node, slots: Node) -> list[Node]:
    sights = network.see(images).to().reshape(-1, network.sizes.width)
    hidden = network.join([sights, text * math.sqrt(network.sizes.width)], 0).rows(order)
    return [hidden, *(part.rows(slots) for part in network.prefix_cache(hidden, 0, network.rope(positions)))]


def prefix(start: int, end: int, network: OnnxNetwork, *inputs: Node) -> list[Node]:
    positions, key_counts, slot_tokens, token_slots, hidden, *made = inputs
    rope, scope = network.rope(positions), Branches(key_counts, (slot_tokens, token_slots))
    for layer in range(start, end):
        hidden = network.prefix_layer(hidden, (made[-2], made[-1]), layer, rope, scope)
        made += [part.rows(slot_tokens) for part in network.prefix_cache(hidden, layer + 1, rope)]
    return made[2:] + [hidden] * (end < network.sizes.depth - 1)


def contrast(image_tokens: int, network: OnnxNetwork, *cache: Node) -> list[Node]:
    """CCR's matrices: the covariance of the image tokens that saw no text, less that of those that did."""

    def of(features: Node) -> Node:
        rows = network.op("Slice", features, [0], [image_tokens], [1]).to()
        centred = network.op("Sub", rows, network.op("ReduceMean", rows, [1]))
        factual, textless = network.split(network.op("MatMul", centred.permute(0, 2, 1), centred), [1, 1], axis=0)
        return network.op("Sub", textless, factual)

    scatters = network.join([of(features) for features in cache], -1)
    return [(scatters * (1 / (image_tokens - 1))).reshape(network.sizes.head_width, -1)]


def project(network: OnnxNetwork, projectors: Node, *cache: Node) -> list[Node]:
    pairs = zip(cache, network.parts(projectors, 2), strict=True)
    return [network.op("MatMul", features.to(), projector) for features, projector in pairs]


def rows(network: OnnxNetwork, positions: Node, key_counts: Node) -> list[Node]:
    """What the expert needs to know of its rows, which is the same at every step."""
    return [*network.rope(positions), key_counts]


def expert(network: OnnxNetwork, *inputs: Node) -> list[Node]:
    actions, modulation, cosines, sines, key_counts, *cache = inputs
    by_layer = list(zip(cache[::2], cache[1::2], strict=True))
    modulations = network.modulations(modulation)
    return [network.velocity(actions, by_layer, modulations, (cosines, sines), Branches(key_counts))]
