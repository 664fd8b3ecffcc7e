"""Chanter's own CUDA kernels against PyTorch, through the real provider. The stand-in runs them on the CPU.

Each case is a bundle whose one graph is some of a model's layers. Its check at load compares it with PyTorch in f32.
"""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import random_models
import torch
import torch.nn.functional as F
from chanter_models.bundle import BundleWriter, Graph, write_bundle
from chanter_models.cofactvla.onnx_ops import Branches, OnnxNetwork
from chanter_models.cofactvla.torch_ops import TorchNetwork, rope_frequencies
from chanter_models.fused import attend, steer
from chanter_models.onnx_graph import PRECISIONS
from chanter_models.preprocessing import camera_entries
from common import FRAMES
from harness import chanter, result
from without_gpu import standin

pytestmark = [pytest.mark.all, pytest.mark.parametrize("precision", ["f32", "bf16"])]
# The image is only a source of numbers: 3 x 40 x 40 are 2 branches of 5 rows of 480.
IMAGE = [1, 3, 40, 40]
MANIFEST = {"family": "encoder", "source": {}, "cameras": camera_entries(["image"], IMAGE[-1])}
# Rows of 264 take two warps, the second nearly idle. The expert's 5 + 9 keys are padded to 16.
SIZES = replace(
    random_models.PI05, width=264, hidden=72, depth=2, heads=2, head_width=32, expert_width=264, expert_hidden=40
)
LOG = Path("standin.log")


def infer(precision):
    Path("case.json").write_text(json.dumps({"images": {"image": FRAMES[0]}}))
    env = standin.environment(LOG) | standin.computing(precision)
    return ["infer", "bundle", "case.json", "--provider", "cuda"], env


def kernels_that_pass_the_check(precision):
    command, env = infer(precision)
    assert result(*command, env=env)["check"]["share"] < {"f32": 1e-5, "bf16": 0.025}[precision]
    summary = standin.summarise(LOG)
    assert summary.hazards == []
    return {work.split()[-1] for graph in summary.graphs.values() for work in graph if "chanter_" in work}


def matrix(rows, columns):
    return torch.randn(rows, columns) / columns**0.5


@pytest.mark.parametrize(("heads", "head_width"), [(3, 8), (5, 64)])
def test_a_steered_layer_over_windows(precision, heads, head_width):
    torch.manual_seed(0)
    width, inner = 264, heads * head_width
    embed, steering = matrix(width, 480), matrix(3 * width, 480)
    qkv, merge = matrix(3 * inner, width), matrix(width, inner)
    up, (up_bias, scale, shift), bias = matrix(40, width), torch.randn(3, 40), torch.randn(width)

    def layer(image):
        rows = image.reshape(2, 5, 480)
        tokens, (row_shift, row_scale, gate) = F.linear(rows, embed), F.linear(rows, steering).chunk(3, -1)
        normed = F.layer_norm(steer(tokens, row_shift, row_scale), [width], torch.ones(width), bias)
        change = F.linear(attend(*F.linear(normed, qkv).chunk(3, -1), heads, causal=True), merge)
        hidden = F.gelu(F.linear(F.layer_norm(tokens + (change + bias) * gate, [width]), up, up_bias))
        return [F.gelu(F.layer_norm(hidden, [40], scale, shift)).reshape(1, -1)]

    write_bundle(Path("bundle"), MANIFEST, {"features": Graph({"image": IMAGE}, ["mean_patch"], layer)}, precision)
    assert kernels_that_pass_the_check(precision) == {"chanter_norm", "chanter_window_attention", "chanter_activation"}


def write_vla_bundle(precision, in_pytorch, in_onnx):
    """Both functions take their network, and rows of 480."""
    weights = random_models.RandomWeights(replace(SIZES, vocabulary=8, vision_depth=0, columns=480))
    # A bias that no norm or activation follows would need one of the provider's own kernels.
    weights = {name: weights[name] for name in weights if not name.endswith(".bias")}
    image = torch.randn(IMAGE)
    expected = in_pytorch(TorchNetwork(SIZES, weights), image.reshape(2, 5, 480)).reshape(1, -1)
    network = OnnxNetwork(SIZES, weights, PRECISIONS[precision])
    found = in_onnx(network, network.input("image", IMAGE, torch.float32).reshape(2, 5, 480))
    network.output("mean_patch", found.reshape(1, -1), list(expected.shape), torch.float32)
    with BundleWriter(Path("bundle"), MANIFEST, precision) as bundle:
        bundle.add_graph("features", network.graph.serialise(network.precision))
        bundle.add_check("features", {"image": image, "mean_patch": expected})


def write_expert(precision, span, counted_keys):
    """PyTorch lets the first branch see all its prefix, and the second only 6 keys."""
    torch.manual_seed(0)
    caches, modulations = torch.randn(2, 2, 2, span, 32), 1 + torch.randn(15, 264) / 2
    positions = torch.tensor([[span], [6.0]]) + torch.arange(5)

    def in_pytorch(network, rows):
        own = torch.zeros(2, 5)
        mask = network.mask(own, own, (torch.arange(span) >= positions[:, :1]).float())
        return network.velocity(rows, caches, modulations, network.rope(positions), mask)

    def in_onnx(network, rows):
        def stored(tensor):
            return replace(network.constant(tensor.to(network.precision)), width=tensor.shape[-1])

        angles = positions[..., None] * rope_frequencies(32)
        rope = stored(angles.cos()), stored(angles.sin())
        scope = Branches(network.constant(torch.tensor(counted_keys)))
        by_layer = [tuple(map(stored, cache)) for cache in caches]
        return network.velocity(rows, by_layer, list(map(stored, modulations)), rope, scope)

    write_vla_bundle(precision, in_pytorch, in_onnx)


# The longer has more keys than one block has room for.
@pytest.mark.parametrize("span", [9, 4200])
def test_the_expert_over_a_padded_prefix(precision, span):
    write_expert(precision, span, [5 + span, 5 + 6])
    expected = {"chanter_norm", "chanter_join_keys", "chanter_shares", "chanter_activation"}
    assert kernels_that_pass_the_check(precision) == expected


def test_the_expert_is_refused_if_it_attends_to_the_padding(precision):
    write_expert(precision, 9, [5 + 9, 5 + 9])
    command, env = infer(precision)
    assert "differs from PyTorch's" in chanter(*command, env=env, status=1).stderr


def test_rotated_keys_are_picked_for_their_branches(precision):
    torch.manual_seed(0)
    positions, slots = torch.arange(10.0)[None], torch.tensor([[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 9, 9]])

    def keys(network, rows, rope):
        return network.prefix_cache(network.linear(rows.reshape(1, 10, 480), "action_in_proj"), 1, rope)[0]

    def in_pytorch(network, rows):
        return keys(network, rows, network.rope(positions))[0, slots]

    def in_onnx(network, rows):
        return keys(network, rows, network.rope(network.constant(positions))).rows(network.constant(slots))

    write_vla_bundle(precision, in_pytorch, in_onnx)
    assert kernels_that_pass_the_check(precision) == {"chanter_norm", "chanter_pick_rows"}
