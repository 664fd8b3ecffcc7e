"""The authors' checkpoints, through `chanter-models export` and `chanter infer`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from chanter_models.intact.checkpoint import load_checkpoint
from chanter_models.intact.encoders import Vit
from chanter_models.intact.export import TrainedPolicy
from chanter_models.intact.export import export as export_intact
from chanter_models.intact.network import Sizes, WorldModel
from chanter_models.preprocessing import standardise
from common import case_for
from harness import VECTORS, chanter, export, infer, result, sets
from PIL import Image

STATISTICS = json.loads((VECTORS / "checkpoint/action_stats.json").read_text())
ROBOT = """
rate_hz = 10
action = "delta"
order = ["joint1", "joint2", "joint3", "joint4", "joint5", "joint6", "gripper"]
signs = [1, 1, 1, 1, 1, 1, 1]
joint_unit = "rad"
gripper_scale = 0.07
"""


def assert_matches_the_authors(bundle, name):
    case = VECTORS / f"cases/{name}.json"
    found, expected = result("infer", bundle, case), json.loads(case.read_text())["expected"]
    for latent in ("latent", "goal_latent"):
        np.testing.assert_allclose(found[latent], expected[latent], rtol=0, atol=1e-4)
    assert abs((np.array(found["actions"]) - expected["actions"]) / STATISTICS["std"]).max() < 1e-4
    np.testing.assert_allclose(found["costs"], expected["costs"], rtol=1e-4)


def altered(change):
    """A copy of the checkpoint, after `change(tensors, config)`."""
    folder = Path(shutil.copytree(VECTORS / "checkpoint", "altered"))
    tensors, config = torch.load(folder / "weights.pt"), json.loads((folder / "config.json").read_text())
    change(tensors, config)
    torch.save(tensors, folder / "weights.pt")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("name", ["no_history", "one_action", "three_actions", "full_history"])
def test_latents_actions_and_costs_are_the_authors(tiny_bundle, name):
    assert_matches_the_authors(tiny_bundle, name)


def test_the_papers_older_spellings_and_five_slot_actor_give_the_same_model():
    older = {
        "encoder.layers.": "encoder.encoder.layer.",
        "attention.q_proj": "attention.attention.query",
        "attention.k_proj": "attention.attention.key",
        "attention.v_proj": "attention.attention.value",
        "attention.o_proj": "attention.output.dense",
        "mlp.fc1": "intermediate.dense",
        "mlp.fc2": "output.dense",
        ".modulation.": ".adaLN_modulation.",
        "intent_actor": "inverse_actor",
    }

    def age(tensors, config):
        first = tensors["intent_actor.net.0.weight"]
        tensors["intent_actor.net.0.weight"] = torch.cat([first[:, :96], torch.randn(72, 48), first[:, 96:]], dim=1)
        for new, old in older.items():
            for name in [name for name in tensors if new in name]:
                tensors[name.replace(new, old)] = tensors.pop(name)
        config["inverse_actor"] = config.pop("intent_actor") | {"feature_layout": "delta_condition_product"}

    assert export(altered(age), "old") == 0
    assert_matches_the_authors("old", "full_history")

    # These checkpoints stood the mean in for missing actions.
    case = json.loads((VECTORS / "cases/no_history.json").read_text())
    shutil.copytree(VECTORS / "cases", "cases")
    Path("cases/padded.json").write_text(json.dumps(case | {"previous_actions": [STATISTICS["mean"]] * 5}))
    assert result("infer", "old", "cases/no_history.json") == result("infer", "old", "cases/padded.json")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda tensors, _: tensors.pop("pred_proj.net.1.running_var"), "1 missing: pred_proj.net.1.running_var"),
        (lambda tensors, _: tensors.update({"critic.weight": torch.zeros(1)}), "1 unexpected: critic.weight"),
        (lambda _, config: config["predictor"].update(depth=1), "unexpected: predictor.transformer.layers.1."),
        (lambda _, config: config["predictor"].update(mlp_dim=64), "wrong shape"),
        (lambda _, config: config["intent_actor"].update(feature_layout="endpoint_delta_product"), "feature_layout"),
        (lambda _, config: config.pop("intent_actor"), "unexpected: intent_actor"),
        (lambda _, config: config.pop("predictor"), "not an INTACT config"),
        (lambda tensors, _: tensors.update(model=torch.nn.Linear(1, 1)), "not a plain state dict"),
        (lambda tensors, _: tensors["projector.net.3.bias"].fill_(float("nan")), "NaN"),
        (lambda *_: Path("altered/action_stats.json").unlink(), "--action-stats"),
        (lambda *_: shutil.copy("altered/weights.pt", "altered/weights_epoch_2.pt"), "Name the one weights file"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(change, words, capsys):
    assert export(altered(change), "bundle") == 2
    assert words in capsys.readouterr().err
    assert not Path("bundle").exists()


def test_frames_of_another_size_are_resized_as_pillow_does(tiny_bundle):
    frame = Image.fromarray(np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)).resize((640, 480))
    frame.save("frame.png")
    Path("case.json").write_text(json.dumps({"images": {"pixels": "frame.png"}, "goal": {"pixels": "frame.png"}}))
    resized = torch.from_numpy(np.array(frame.resize((224, 224), Image.Resampling.BILINEAR)))
    expected = load_checkpoint(VECTORS / "checkpoint", None).model.eval().encode(standardise(resized)[None, None])
    np.testing.assert_allclose(result("infer", tiny_bundle, "case.json")["latent"], expected[0].detach(), atol=5e-3)


def test_a_bundle_moves_no_arm_until_its_units_are_stated(tiny_bundle):
    Path("robot.toml").write_text(ROBOT)
    assert export(VECTORS / "checkpoint", "stated", "--robot", "robot.toml") == 0
    Path("stated.toml").write_text(f"{Path('demo.toml').read_text()}\n[policies.intact.robot]{ROBOT}")

    def trial(launch, bundle, status=0, **extra):
        settings = {"policies.intact.bundle": bundle, "policies.intact.cameras.pixels": "overhead", "trials.layouts": 1}
        return chanter("trials", launch, *sets(settings | {"tasks.reach.seconds": 1} | extra), status=status)

    assert "does not say what its actions mean" in trial("demo.toml", tiny_bundle, 2).stderr
    assert "5 simulated trials" in trial("demo.toml", "stated").stdout
    assert "5 simulated trials" in trial("stated.toml", tiny_bundle).stdout
    assert "trained at 30 Hz" in trial("stated.toml", tiny_bundle, 2, **{"policies.intact.robot.rate_hz": 30}).stderr
    assert "contradicts" in trial("stated.toml", "stated", 2, **{"policies.intact.robot.joint_unit": "deg"}).stderr


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"previous_actions": [[0, 0]]}, "has 2 numbers, and this bundle's have 7"),
        ({"candidates": [[[0] * 7] * 3]}, "multiple of 5"),
        ({"images": {"top": "a.png"}}, 'the bundle needs "pixels"'),
        ({"previous_action": []}, "unknown field `previous_action`"),
        ({}, "cannot read a.png"),
    ],
)
def test_a_bad_case_is_explained(tiny_bundle, change, words):
    Path("case.json").write_text(json.dumps({"images": {"pixels": "a.png"}, "goal": {"pixels": "a.png"}} | change))
    assert words in chanter("infer", tiny_bundle, "case.json", status=2).stderr


@pytest.mark.parametrize("seed", range(6))
def test_the_folded_graphs_are_the_model_for_any_window_horizon_and_width(seed):
    """Loading compares each graph with the model's own layers. With its spare channels, a latent of 35 is as wide as
    the tracer's free size."""
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    latent, cameras, window = [35, 16][seed % 2], ["a", "b"][: 1 + seed // 3], [1, 2, 4][seed % 3]
    sizes = Sizes(8 * len(cameras), latent, 24, 24, 35, 9, window, 2, 2, 8, 24, 24, int(random.integers(1, 4)))
    model = WorldModel(Vit(32, 16, 8, 2, 2, 16), sizes, residual=bool(random.integers(2)))
    for weights in model.parameters():
        weights.data += 0.1 * torch.randn_like(weights)
    choices = {"waypoints": bool(random.integers(2)), "lagged_history": bool(random.integers(2))}
    policy = TrainedPolicy(cameras, 32, STATISTICS, {}, None, int(random.integers(1, 8)), model=model, **choices)
    export_intact(policy, Path("bundle"))
    assert infer("bundle", case_for(Path("bundle")) | {"planner": "guarded", "samples": 5})["check"]["share"] < 1e-4
