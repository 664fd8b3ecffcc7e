"""bf16 bundles against PyTorch in f32. The CPU cannot run them, so their rounding is reproduced."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
import random_models
import torch
from bundle_editing import round_as_bf16
from chanter_models.cofactvla.export import export as export_vla
from chanter_models.cofactvla.samples import shrink
from chanter_models.cofactvla.torch_ops import embed_times
from chanter_models.cofactvla.train import train
from chanter_models.episodes import load_episodes
from chanter_models.intact.export import export as export_intact
from chanter_models.training import Recipe
from common import case_for
from harness import VECTORS, VLA_VECTORS, chanter, export, infer, sets, vla_case
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import load_file
from test_export import ROBOT


def evaluate(graph, tensors):
    """In ONNX's own evaluator. The outputs are added to `tensors`."""
    model = onnx.load(graph)
    onnx.checker.check_model(model, full_check=True)
    evaluator = ReferenceEvaluator(model)
    outputs = evaluator.run(None, {name: tensors[name] for name in evaluator.input_names})
    tensors |= dict(zip(evaluator.output_names, outputs, strict=True))


def share_of_error(found, expected):
    return np.abs(found - expected).max() / np.abs(expected).max()


def test_a_vla_chunk_in_onnxs_evaluator_is_near_f32():
    assert export(VLA_VECTORS / "checkpoint", "bundle", "--precision", "bf16") == 0
    check = {name.removeprefix("chunk."): values for name, values in load_file("bundle/check.safetensors").items()}
    words = np.fromfile("bundle/embeddings.bin", np.uint16).astype(np.uint32) << 16
    width = check["mean_tokens"].shape[1]
    text = words.view(np.float32).reshape(-1, width)[check["tokens"].astype(int)]
    length, sample = 512 + len(text), check["noise"][None]
    tokens = np.arange(length, dtype=np.float32)[None]
    tensors = {"images": check["images"], "text": text, "row_positions": length + tokens[:, :50]}
    tensors |= dict.fromkeys(["order", "positions", "slot_tokens", "token_slots"], tokens)
    tensors |= {"prefix_keys": np.float32([length]), "expert_keys": np.float32([length + 50])}

    for graph in ("vision", "prefix0", "prefix15", "prefix16", "rows"):
        evaluate(f"bundle/{graph}.onnx", tensors)
    assert tensors["keys17"].dtype.name == "bfloat16"
    for step in range(10):
        tensors |= {"time": embed_times(torch.tensor([1 - step / 10]), 40, (0.004, 4.0)).numpy(), "actions": sample}
        evaluate("bundle/time.onnx", tensors)
        evaluate("bundle/expert.onnx", tensors)
        sample = sample - tensors["velocity"] / 10
    # The evaluator also sums in bf16, which no GPU kernel does.
    assert 1e-4 < share_of_error(sample[0], check["plain"]) < 0.08


@pytest.mark.parametrize("case", ["full_basic", "plain_basic"])
def test_a_rounded_vla_passes_its_check_and_is_near_the_reference(case):
    assert export(VLA_VECTORS / "checkpoint", "bundle", "--precision", "bf16") == 0
    assert "--precision f32" in infer("bundle", vla_case(case), status=2)
    answer = infer(round_as_bf16(Path("bundle")), vla_case(case))
    assert 1e-4 < answer["check"]["share"] < 0.02
    assert share_of_error(np.array(answer["actions"]), np.array(vla_case(case)["expected"]["actions"])) < 0.02


def test_intacts_predictor_in_onnxs_evaluator_is_near_f32():
    assert export(VECTORS / "checkpoint", "bundle", "--precision", "bf16") == 0
    check = load_file("bundle/check.safetensors")
    for graph, output in [("predict", "next"), ("rollout", "distances")]:
        tensors = {name.removeprefix(f"{graph}."): values for name, values in check.items()}
        evaluate(f"bundle/{graph}.onnx", tensors)
        assert 1e-4 < share_of_error(tensors[output], check[f"{graph}.{output}"]) < 0.02


def test_a_rounded_intact_passes_its_check_unless_the_model_is_too_sensitive():
    export_intact(random_models.intact(), Path("paper"), "bf16")
    assert "--precision f32" in infer("paper", case_for(Path("paper")), status=2)
    answer = infer(round_as_bf16(Path("paper")), case_for(Path("paper")) | {"planner": "guarded", "samples": 8})
    assert 1e-4 < answer["check"]["share"] < 0.03

    # PyTorch's own bf16 moves this checkpoint's plan by 8%.
    assert export(VECTORS / "checkpoint", "tiny", "--precision", "bf16") == 0
    assert "differs from PyTorch's" in infer(round_as_bf16(Path("tiny")), case_for(Path("tiny")), status=2)


@pytest.mark.all
def test_a_trained_vla_keeps_to_the_arms_limit_and_random_weights_do_not():
    chanter("trials", "language.toml", "--out", "demos", *sets({"trials.layouts": 3}))
    dataset = load_episodes(Path("demos"), None, partial(shrink, size=32))
    export_vla(train(dataset, Recipe(32, 200, 8, 0, "cpu"), guided=True), Path("trained"), "bf16")
    check = infer(round_as_bf16(Path("trained")), case_for(Path("trained")))["check"]
    assert 1e-5 < check["joint_rad"] < np.radians(1.15) and 0 < check["gripper_m"] < 0.0028

    # Its actions span many radians, so an error of 1% is over two degrees.
    Path("robot.toml").write_text(ROBOT.replace("delta", "absolute"))
    assert export(VLA_VECTORS / "checkpoint", "random", "--precision", "bf16", "--robot", "robot.toml") == 0
    assert "the limit is 1.1459 degrees" in infer(round_as_bf16(Path("random")), vla_case(), status=2)
