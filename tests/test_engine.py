import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from bundle_editing import replace_file
from harness import ROOT, VECTORS, chanter, edit_json, result, sets, vla_case
from without_gpu.wheels import wheels

CASE = VECTORS / "cases/no_history.json"
# Each is one that TensorRT 10.16's ONNX parser documents, and none depends on a size.
OPERATORS = {
    *[
        "Add",
        "Attention",
        "BatchNormalization",
        "Cast",
        "Clip",
        "Concat",
        "Conv",
        "Cos",
        "Div",
        "Exp",
        "Gather",
        "Gelu",
    ],
    *["Gemm", "Identity", "LayerNormalization", "MatMul", "Mul", "Pad", "Pow", "ReduceMean", "ReduceSum", "Relu"],
    *["Reshape", "RMSNormalization", "RotaryEmbedding", "Sigmoid", "Sin", "Slice", "Softmax", "Softplus", "Split"],
    *["Sqrt", "Sub", "Sum", "Transpose", "Unsqueeze"],
}
# ONNX Runtime cannot capture a longer Concat in a CUDA graph.
MAX_CONCAT_INPUTS = 32


@pytest.fixture
def bundle(tiny_bundle):
    return Path(shutil.copytree(tiny_bundle, "bundle"))


def test_the_runtime_is_installed_on_first_use_and_only_once(tiny_bundle, tmp_path):
    fresh = {"XDG_DATA_HOME": str(tmp_path / "data")}
    assert "installing onnxruntime==" in chanter("infer", tiny_bundle, CASE, env=fresh).stderr
    library = result("setup", env=fresh | {"PATH": ""})["library"]
    assert Path(library).is_relative_to(tmp_path / "data")

    elsewhere = {"XDG_DATA_HOME": str(tmp_path / "unused"), "ORT_DYLIB_PATH": library}
    done = chanter("infer", tiny_bundle, CASE, env=elsewhere)
    # This build has no GPU providers: `auto` tried them, and says so.
    assert "runs on cpu, not tensorrt or cuda" in done.stderr and not (tmp_path / "unused").exists()


def test_a_failed_installation_says_what_to_do_and_leaves_nothing(tmp_path):
    errors = chanter(
        "setup", env={"XDG_DATA_HOME": str(tmp_path), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "."}, status=1
    )
    assert "No matching distribution" in errors.stderr and "run `chanter setup` again" in errors.stderr
    assert list((tmp_path / "chanter").iterdir()) == []
    assert "Correct ORT_DYLIB_PATH" in chanter("setup", env={"ORT_DYLIB_PATH": "/absent.so"}, status=1).stderr


@pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
def test_a_provider_asked_for_by_name_is_never_replaced(tiny_bundle, provider):
    for env in ({}, {"ORT_DYLIB_PATH": result("setup")["library"], "XDG_CACHE_HOME": str(Path.cwd())}):
        done = chanter("infer", tiny_bundle, CASE, "--provider", provider, env=env, status=1)
        assert f"provider {provider} cannot run" in done.stderr and done.stdout == ""


def test_changed_weights_fail_the_hash_and_then_the_self_check(bundle):
    model = onnx.load(bundle / "direct.onnx")
    for weights in (tensor for tensor in model.graph.initializer if tensor.dims == [80, 35]):
        weights.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights) * 1.01, weights.name))
    onnx.save(model, bundle / "direct.onnx")
    assert "direct.onnx has changed" in chanter("infer", bundle, CASE, status=2).stderr

    replace_file(bundle, "direct.onnx", model.SerializeToString())
    assert "direct.onnx: its plan differs from PyTorch's" in chanter("infer", bundle, CASE, status=2).stderr


@pytest.mark.parametrize(("policy", "chunk"), [("cofact_no_ccr", "chunk.guided"), ("plain", "chunk.plain")])
def test_the_check_is_a_whole_chunk_in_the_arms_units(policy, chunk):
    """PyTorch's last row is moved at joint 2, by a little less than the limit and then by a little more."""
    builtin = "pi05-mini" if policy == "plain" else "cofactvla-mini"
    bundle = shutil.copytree(ROOT / "policies/bundles" / builtin, Path("mini"))
    unit = json.loads((bundle / "bundle.json").read_text())["action"]["unit"][1]
    command = [
        "run",
        "ablation.toml",
        "--policy",
        policy,
        "--seconds",
        0.2,
        *sets({f"policies.{policy}.bundle": bundle}),
    ]

    def move(degrees):
        check = safetensors.numpy.load_file(bundle / "check.safetensors")
        check[chunk][-1, 1] += np.radians(degrees) / unit
        replace_file(bundle, "check.safetensors", safetensors.numpy.save(check))

    move(0.012)
    done = chanter(*command, "--json")
    assert "differs from PyTorch's in f32 by at most 0.0120 degrees at a joint" in done.stderr
    assert json.loads(done.stdout)["policy"]["check"]["joint_rad"] == pytest.approx(np.radians(0.012), abs=1e-6)
    move(0.004)
    assert "by 0.0160 degrees at a joint" in chanter(*command, status=2).stderr


@pytest.mark.all
def test_the_oldest_runtime_runs_on_the_cpu_and_is_refused_for_a_gpu(vla_bundle):
    [library] = wheels("oldest-onnxruntime", "onnxruntime==1.24.1").glob("onnxruntime/capi/libonnxruntime.so.*")
    Path("case.json").write_text(json.dumps(vla_case()))
    command, env = ["infer", vla_bundle, "case.json"], {"ORT_DYLIB_PATH": str(library)}
    assert np.abs(np.subtract(result(*command, env=env)["actions"], vla_case()["expected"]["actions"])).max() < 5e-4
    assert "a GPU needs 1.32 or later" in chanter(*command, "--provider", "cuda", env=env, status=1).stderr


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda manifest: manifest.update(format=3), "Update Chanter"),
        (lambda manifest: manifest["intact"].update(horizon=4), "the manifest implies"),
        (lambda manifest: manifest["action"]["std"].pop(), "standard deviation"),
        (lambda manifest: manifest.pop("cameras"), "missing field `cameras`"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(bundle, change, words):
    edit_json(bundle / "bundle.json", change)
    assert words in chanter("infer", bundle, CASE, status=2).stderr


def test_graphs_are_standard_within_tensorrts_operators_and_free_of_local_paths(tiny_bundle, vla_bundle):
    builtins = list((ROOT / "policies/bundles").iterdir())
    for graph in (graph for folder in [tiny_bundle, vla_bundle, *builtins] for graph in folder.glob("*.onnx")):
        model = onnx.load(graph)
        onnx.checker.check_model(model, full_check=True)
        assert {node.domain for node in model.graph.node} == {""}
        assert {node.op_type for node in model.graph.node} <= OPERATORS
        assert all(len(node.input) <= MAX_CONCAT_INPUTS for node in model.graph.node if node.op_type == "Concat")
        assert b"site-packages" not in graph.read_bytes()
    assert builtins and all(sum(file.stat().st_size for file in folder.iterdir()) < 5e6 for folder in builtins)
