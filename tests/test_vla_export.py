import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from chanter_models.cofactvla import graphs, processors
from harness import VLA_VECTORS, edit_json, export, infer, vla_case
from safetensors.torch import load_file, save_file

TOLERANCE = 5e-4
CASES = [
    "full_basic",
    "full_messy_instruction",
    "full_state_out_of_range",
    "opg_only",
    "plain_basic",
    "plain_messy_out_of_range",
]
STATISTICS = "policy_postprocessor_step_0_unnormalizer_processor.safetensors"
METHOD = re.compile("opg_|ccr")


@pytest.fixture
def checkpoint():
    return shutil.copytree(VLA_VECTORS / "checkpoint", Path("checkpoint"))


def error_of(bundle, case):
    return np.abs(np.subtract(infer(bundle, case)["actions"], case["expected"]["actions"])).max()


def edit_tensors(path, change):
    save_file(change(load_file(path)), path)


def without(part):
    return lambda tensors: {name: tensor for name, tensor in tensors.items() if part not in name}


@pytest.mark.parametrize("name", CASES)
def test_actions_match_the_reference(vla_bundle, name):
    assert error_of(vla_bundle, vla_case(name)) < TOLERANCE


def test_an_old_checkpoint_without_a_tokenizer_cut_into_many_graphs_is_the_same_policy(checkpoint, monkeypatch, capsys):
    def old_spelling(name):
        name = name.removeprefix("model.").replace("vision_tower.", "vision_tower.vision_model.")
        return name.replace("time_mlp", "action_time_mlp")

    def old_fields(config):
        renamed = {"opg_scale": "causal_scale", "ccr_top_k": "cdsr_dv"}
        for name in list(filter(METHOD.search, config)):
            config[renamed.get(name, name.replace("ccr", "cdsr"))] = config.pop(name)

    tensors = load_file(checkpoint / "model.safetensors")
    [words] = [name for name in tensors if "embed_tokens" in name]
    tensors["model.paligemma_with_expert.paligemma.lm_head.weight"] = tensors.pop(words)
    save_file({old_spelling(name): tensor for name, tensor in tensors.items()}, checkpoint / "model.safetensors")
    edit_json(checkpoint / "config.json", old_fields)
    (checkpoint / "tokenizer").rename("elsewhere")
    assert export(checkpoint, "bundle") == 2
    assert "--tokenizer" in capsys.readouterr().err

    monkeypatch.setattr(graphs, "MAX_GRAPH_BYTES", 700_000)
    assert export(checkpoint, "bundle", "--tokenizer", "elsewhere") == 0
    assert "found CofactVLA" in capsys.readouterr().err
    assert len(list(Path("bundle").glob("prefix*.onnx"))) == 6
    assert error_of("bundle", vla_case()) < TOLERANCE


def test_a_config_without_the_fields_is_plain_and_can_still_be_ablated(checkpoint, capsys):
    edit_json(
        checkpoint / "config.json", lambda config: [config.pop(name) for name in list(filter(METHOD.search, config))]
    )
    assert export(checkpoint, "bundle") == 0
    assert "found plain pi0.5" in capsys.readouterr().err
    assert error_of("bundle", vla_case("plain_basic", options={})) < TOLERANCE
    assert error_of("bundle", vla_case(settings={"guidance": "opg", "ccr": True})) < TOLERANCE


def test_cameras_take_the_datasets_names_and_those_that_it_lacked_are_left_out(checkpoint):
    def add_cameras(config):
        for name in ("right_wrist", "empty_camera_0"):
            config["input_features"][f"observation.images.{name}"] = {"type": "VISUAL", "shape": [3, 224, 224]}

    renames = {
        f"observation.images.{ours}": f"observation.images.cam_{theirs}"
        for ours, theirs in [("wrist", "wrist"), ("top", "high")]
    }
    edit_json(checkpoint / "config.json", add_cameras)
    edit_json(
        checkpoint / "policy_preprocessor.json", lambda file: file["steps"][0]["config"].update(rename_map=renames)
    )
    # With no statistics of images, nothing says whether the dataset had right_wrist.
    assert export(checkpoint, "bundle") == 2
    assert export(checkpoint, "bundle", "--cameras", "wrist", "top") == 0
    assert json.loads(Path("bundle/bundle.json").read_text())["cameras"] == ["top", "wrist"]


def configured(**fields):
    return lambda folder: edit_json(folder / "config.json", lambda config: config.update(fields))


def weights(change):
    return lambda folder: edit_tensors(folder / "model.safetensors", change)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (weights(without("expert.model.layers.9.mlp.up")), "lacks the tensor expert.layers.9.mlp.up_proj.weight"),
        (weights(without("language_model.layers.17.")), "lacks the tensor prefix.layers.17"),
        (
            weights(lambda all: all | {"model.action_in_proj.lora_A": torch.ones(1)}),
            "such as model.action_in_proj.lora_A",
        ),
        (weights(lambda all: all | {"model.time_mlp_in.bias": torch.ones(3)}), "the others imply (40,)"),
        (weights(lambda all: all | {"model.time_mlp_in.bias": torch.full([40], torch.nan)}), "NaN"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"version https"), "cannot read"),
        (lambda folder: edit_tensors(folder / STATISTICS, without("action.q99")), "no usable action.q99"),
        (lambda folder: (folder / STATISTICS).unlink(), "cannot read the statistics"),
        (lambda folder: (folder / "policy_preprocessor.json").unlink(), "policy_preprocessor.json"),
        (configured(causal_scale=3), "causal_scale = 3 but opg_scale = 2.0"),
        (configured(opg_scale=0.5), "opg_scale must be 1 or more"),
        (configured(ccr_layers=[18]), "among 0 to 17"),
        (configured(ccr_eval_only=False), "CCR in training"),
        (configured(use_visual_memory=True), "use_visual_memory"),
        (configured(chunk_size=0), "chunk_size 0"),
        (configured(min_period=0), "must be above 0"),
        (configured(opg_scale="2"), 'opg_scale should be a number, and is "2"'),
        (configured(input_features={}), "name no camera"),
        (configured(type="smolvla"), "only pi05"),
        (configured(input_features=None), "input_features should be a table, and is null"),
    ],
)
def test_a_checkpoint_that_is_not_whole_is_refused(checkpoint, damage, words, capsys):
    damage(checkpoint)
    assert export(checkpoint, "bundle") == 2
    assert words in capsys.readouterr().err
    assert not list(Path().glob("tmp*")) and not Path("bundle").exists()


def test_a_checkpoint_that_does_not_show_its_padding_needs_the_answer(checkpoint, capsys):
    def margin_of(bundle, *options):
        assert export(checkpoint, bundle, *options) == 0
        manifest = json.loads(Path(bundle, "bundle.json").read_text())
        return manifest["image_margin"], manifest["prompt"]["states"]

    # These are the fields that LeRobot 0.5.1 and 0.4.3 added.
    edit_json(checkpoint / "config.json", lambda config: config.pop("use_relative_actions"))
    assert export(checkpoint, "bundle") == 2
    assert "--padding 0.5.0" in capsys.readouterr().err and not Path("bundle").exists()
    assert margin_of("old", "--padding", "0.4.3") == (-3, 32)
    assert margin_of("new", "--padding", "0.5.0") == (-1, 7)
    edit_json(checkpoint / "config.json", lambda config: config.pop("freeze_vision_encoder"))
    assert margin_of("older") == (-3, 32)


def test_an_error_in_our_own_code_is_not_blamed_on_the_checkpoint(checkpoint, monkeypatch, capsys):
    monkeypatch.delattr(processors.Tokenizer, "no_padding")
    assert export(checkpoint, "bundle") == 1
    errors = capsys.readouterr().err
    assert "AttributeError" in errors and "chanter-models failed" in errors and "again" not in errors


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"instruction": "put the red cube on the plate " * 40}, "the model has room for 200 tokens"),
        ({"instruction": "x" * 5_000_000}, "Shorten the instruction"),
        ({"state": [0] * 6}, "`state` has 6 numbers"),
        ({"noise": [[0] * 7] * 50}, "50 rows of 32"),
        ({"options": {"opg_scale": 0}}, "Use 1 for plain"),
        ({"options": {"ccr_layers": [3]}}, "room for CCR at layers [15, 16]"),
        ({"options": {"ccr_gamma": 1}}, "ccr_gamma"),
        ({"settings": {"steps": 0}}, "steps within"),
    ],
)
def test_a_bad_case_is_explained(vla_bundle, changes, words):
    assert words in infer(vla_bundle, vla_case(**changes), status=2)


def test_an_instruction_is_refused_if_any_state_would_not_fit_even_though_this_one_does(vla_bundle):
    bundle = shutil.copytree(vla_bundle, Path("bundle"))
    origin = json.loads((bundle / "bundle.json").read_text())["state"]["origin"]
    # Every bin is 0 there, and so one digit; three digits each make fourteen tokens more.
    case = vla_case(state=origin)
    edit_json(bundle / "bundle.json", lambda manifest: manifest["prompt"].update(max_tokens=1))
    longest = int(re.search(r"can take (\d+) tokens", infer(bundle, case, status=2))[1])
    edit_json(bundle / "bundle.json", lambda manifest: manifest["prompt"].update(max_tokens=longest - 1))
    assert "Shorten" in infer(bundle, case, status=2)
    edit_json(bundle / "bundle.json", lambda manifest: manifest["prompt"].update(max_tokens=longest))
    assert error_of(bundle, vla_case()) < TOLERANCE
