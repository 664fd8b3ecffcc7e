"""How the network is cut into graphs, which pass tensors to each other by name."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from .network import Network
from .policy import Policy

# Protocol buffers, and so ONNX files and TensorRT's parser, stop at 2 GiB.
MAX_GRAPH_BYTES = 1_900_000_000
CACHE = ("keys", "values")


@dataclass
class Graph:
    name: str
    inputs: list[str]
    outputs: list[str]
    # Takes a network and the inputs, in order.
    run: Callable[..., list[Any]]


def shape_of(tensor: str, policy: Policy) -> list[int | str]:
    """Sizes that are left free: the prefix's `tokens`, those of them that are `text`, and the action `rows`."""
    sizes = policy.sizes
    shapes: dict[str, list[int | str]] = {
        "images": [len(policy.cameras), 3, sizes.image, sizes.image],
        "text": ["text", sizes.width],
        "hidden": ["tokens", sizes.width],
        "time": [1, sizes.expert_width],
        "modulation": [1, 3 * len(sizes.expert_norms()) * sizes.expert_width],
    }
    shapes |= {name: ["tokens"] for name in ("order", "positions", "groups")}
    shapes |= {name: ["rows"] for name in ("row_positions", "row_groups")}
    shapes |= {name: ["rows", sizes.columns] for name in ("actions", "velocity")}
    shapes |= {name: [sizes.head_width, 2 * sizes.head_width] for name in ("contrasts", "projectors")}
    shapes |= {name: ["tokens", sizes.head_width] for name in CACHE}
    return shapes[tensor.removeprefix("projected_").rstrip("0123456789")]


def caches(layers: range) -> list[str]:
    return [f"{part}{layer}" for layer in layers for part in CACHE]


def cut(policy: Policy, bytes_per_weight: int) -> Iterator[Graph]:
    sizes, last = policy.sizes, policy.sizes.depth - 1
    yield Graph("vision", ["images", "text", "order", "positions"], ["hidden0", *caches(range(1))], vision)

    layer_weights = sum(math.prod(shape) for name, shape in sizes.tensors().items() if "prefix.layers.0." in name)
    most, start = max(1, MAX_GRAPH_BYTES // (layer_weights * bytes_per_weight)), 0
    while start < last:
        end = min(start + most, last, *(layer for layer in policy.method.ccr_layers if layer > start))
        inputs = ["positions", "groups", f"hidden{start}", *caches(range(start, start + 1))]
        outputs = caches(range(start + 1, end + 1)) + [f"hidden{end}"] * (end < last)
        yield Graph(f"prefix{start}", inputs, outputs, partial(prefix, range(start, end)))
        start = end

    yield Graph("contrast", [*CACHE], ["contrasts"], partial(contrast, len(policy.cameras) * sizes.patches))
    yield Graph("project", ["projectors", *CACHE], [f"projected_{part}" for part in CACHE], project)
    yield Graph("time", ["time"], ["modulation"], time)
    inputs = ["actions", "modulation", "row_positions", "row_groups", "groups", *caches(range(sizes.depth))]
    yield Graph("expert", inputs, ["velocity"], expert)


def vision(network: Network[Any], images: Any, text: Any, order: Any, positions: Any) -> list[Any]:
    hidden = network.arrange(network.see(images), text * math.sqrt(network.sizes.width), order)
    return [hidden, *network.prefix_cache(hidden, 0, network.rope(positions))]


def prefix(layers: range, network: Network[Any], positions: Any, groups: Any, hidden: Any, *cache: Any) -> list[Any]:
    rope, mask, made = network.rope(positions), network.mask(groups, groups), list(cache)
    for layer in layers:
        hidden = network.prefix_layer(hidden, (made[-2], made[-1]), layer, rope, mask)
        made += network.prefix_cache(hidden, layer + 1, rope)
    return made[2:] + [hidden] * (layers.stop < network.sizes.depth - 1)


def contrast(image_tokens: int, network: Network[Any], *cache: Any) -> list[Any]:
    return [network.side_by_side([network.contrast(features, image_tokens) for features in cache])]


def project(network: Network[Any], projectors: Any, *cache: Any) -> list[Any]:
    return list(map(network.project, cache, network.parts(projectors, 2, network.sizes.head_width)))


def time(network: Network[Any], embedded: Any) -> list[Any]:
    return [network.side_by_side(network.modulations(embedded))]


def expert(network: Network[Any], actions: Any, modulation: Any, positions: Any, *rest: Any) -> list[Any]:
    (row_groups, groups, *cache), sizes = rest, network.sizes
    modulations = network.parts(modulation, 3 * len(sizes.expert_norms()), sizes.expert_width)
    rope, mask = network.rope(positions), network.mask(row_groups, groups, row_groups)
    return [network.velocity(actions, list(zip(cache[::2], cache[1::2], strict=True)), modulations, rope, mask)]
