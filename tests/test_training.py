import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from chanter_models.episodes import load_episodes
from chanter_models.intact.losses import sigreg
from chanter_models.intact.windows import actions_at
from harness import Episode, chanter, models, result, sets


@pytest.fixture
def episodes():
    chanter("trials", "demonstrations.toml", "--out", "demos", *sets({"trials.layouts": 6}))
    return sorted(Path("demos/episodes").iterdir())


@pytest.mark.parametrize(("options", "cameras"), [([], 2), (["--cameras", "wrist", "--encoder", "vit"], 1)])
def test_training_learns_and_its_bundle_drives_the_arm(episodes, options, cameras, capsys):
    episodes[0].write_bytes(episodes[0].read_bytes()[:100_000])
    assert models("train", "intact", "demos", "mine", "--steps", 200, "--batch", 8, "--image-size", 32, *options) == 0
    log = capsys.readouterr().err
    assert f"leaving out {episodes[0]}" in log
    # Poses are standardised, so knowing nothing scores about 0.6.
    assert float(re.findall(r"pose ([\d.]+)", log)[-1]) < 0.25

    manifest = json.loads(Path("mine/bundle.json").read_text())
    assert len(manifest["cameras"]) == cameras and manifest["source"]["episodes"] == 5
    report = result("trials", "demo.toml", *sets({"policies.intact.bundle": "mine", "trials.layouts": 1}))
    assert report["complete"] and report["policies"][0]["settings"]["bundle"] == "mine"


def test_an_action_is_the_step_that_followed_its_frame(episodes):
    episode, states = (
        load_episodes(episodes[0].parent, None, lambda image: image.resize((16, 16))).episodes[0],
        Episode(episodes[0]).states,
    )
    before, first, after = actions_at(episode, np.array([-1, 0, 49]))
    assert first[:6] == pytest.approx(
        np.subtract(states[1]["executed"]["joints"], states[0]["executed"]["joints"]), abs=1e-6
    )
    assert first[:6].any() and not before[:6].any() and not after[:6].any()
    assert before[6] == pytest.approx(states[0]["executed"]["gripper"])


def test_sigreg_has_its_expected_value_on_normal_latents():
    torch.manual_seed(0)
    # For a standard normal, the expectation is the integral of (1 - exp(-t^2)) exp(-t^2 / 2).
    expected = np.sqrt(2 * np.pi) - np.sqrt(2 * np.pi / 3)
    assert sigreg(torch.randn(256, 40, 64)).item() == pytest.approx(expected, rel=0.1)
    assert sigreg(torch.zeros(256, 40, 64)).item() > 50


def test_bad_training_input_is_explained(episodes, capsys):
    for arguments, words in [
        (["absent", "mine"], "no .mcap episodes"),
        (["demos", "mine", "--cameras", "side"], "has the cameras ['overhead', 'wrist']"),
        (["demos", "demos"], "nothing is overwritten"),
    ]:
        assert models("train", "intact", *arguments) == 2
        assert words in capsys.readouterr().err
