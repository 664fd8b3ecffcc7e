"""The graphs as TensorRT gets them. TensorRT 10 itself is not run; TensorRT-RTX is its relative."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import random_models
from bundle_editing import round_as_bf16, with_tensorrts_nodes
from chanter_models.cofactvla.export import export as export_vla
from chanter_models.intact.export import export as export_intact
from common import case_for
from harness import ROOT, VLA_VECTORS, export, infer, vla_case
from test_dila import codec, save_dila_checkpoint
from test_export import assert_matches_the_authors
from without_gpu.tensorrt_rtx import FUSED_ATTENTION, as_tensorrt_gets_it, build_engine


def sizes_of(bundle, branches=2):
    manifest = json.loads((bundle / "bundle.json").read_text())
    views = len(manifest["cameras"]) * manifest.get("sizes", {}).get("patches", 0)
    return {"samples": 128, "branches": branches, "text": 48, "span": views + 48, "tokens": branches * views + 48}


def fused_graphs(bundle, branches=2):
    """Builds them all. CCR's are used only with two branches."""
    graphs = [graph for graph in bundle.glob("*.onnx") if branches == 2 or graph.stem not in ("contrast", "project")]
    assert graphs
    return {graph.stem for graph in graphs if FUSED_ATTENTION in build_engine(graph, sizes_of(bundle, branches))}


def test_its_nodes_give_the_reference_outputs(vla_bundle, tiny_bundle):
    bundle = with_tensorrts_nodes(vla_bundle, "vla")
    assert "Attention" not in {node.op_type for node in onnx.load(bundle / "expert.onnx").graph.node}
    for case in map(vla_case, ["full_basic", "plain_messy_out_of_range"]):
        assert np.abs(np.subtract(infer(bundle, case)["actions"], case["expected"]["actions"])).max() < 5e-4
    assert_matches_the_authors(with_tensorrts_nodes(tiny_bundle, "intact"), "full_history")


@pytest.mark.all
@pytest.mark.parametrize("name", sorted(folder.name for folder in (ROOT / "policies/bundles").iterdir()))
def test_every_builtin_graph_builds(name):
    fused_graphs(ROOT / "policies/bundles" / name, branches=1 if name == "pi05-mini" else 2)


@pytest.mark.all
def test_every_exported_familys_graphs_build(tiny_bundle, tmp_path):
    save_dila_checkpoint(tmp_path)
    assert export("dila.pt", "dila", *codec(tmp_path)) == export("codec", "encoder") == 0
    assert export(VLA_VECTORS / "checkpoint", "vla", "--precision", "bf16") == 0
    for bundle in (tiny_bundle, Path("dila"), Path("encoder"), Path("vla")):
        fused_graphs(bundle)


@pytest.mark.all
def test_attention_is_fused_at_full_width_and_never_left_to_the_key_counts():
    sizes = replace(random_models.PI05, depth=3, vision_depth=1)
    export_vla(random_models.cofactvla(sizes), Path("vla"), "bf16")
    assert fused_graphs(Path("vla")) == {"vision", "prefix0", "prefix1", "expert"}
    # TensorRT's parser would ignore the counts, which are the seventh input.
    nodes = onnx.load_from_string(as_tensorrt_gets_it(Path("vla/expert.onnx"))).graph.node
    assert {len(node.input) for node in nodes if node.op_type == "Attention"} == {4}

    export_intact(random_models.intact(), Path("intact"), "bf16")
    assert fused_graphs(Path("intact")) >= {"encode", "features", "direct", "predict"}


@pytest.mark.all
def test_the_masked_operator_computes_what_the_key_counts_do():
    """Only wide heads in bf16 keep the operator. Loading the bundle compares a chunk with PyTorch's."""
    sizes = replace(random_models.PI05, depth=3, vision_depth=1, width=64, hidden=64, expert_hidden=64)
    export_vla(random_models.cofactvla(sizes), Path("vla"), "bf16")
    bundle = round_as_bf16(with_tensorrts_nodes("vla", "masked"))
    assert "Attention" in {node.op_type for node in onnx.load(bundle / "expert.onnx").graph.node}
    assert infer(bundle, case_for(bundle))["check"]["share"] < 0.02
