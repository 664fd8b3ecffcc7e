import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from chanter_models.episodes import load_episodes
from chanter_models.intact.losses import recovery, sigreg, wemreg
from chanter_models.windows import actions_at
from harness import Episode, chanter, models, result, sets
from scipy import stats
from scipy.spatial.distance import cdist

ATLAS = ["--regulariser", "wemreg", "--ood-recovery", "--no-actor", "--horizon", 1]


@pytest.fixture
def episodes():
    chanter("trials", "demonstrations.toml", "--out", "demos", *sets({"trials.layouts": 6}))
    return sorted(Path("demos/episodes").iterdir())


@pytest.mark.parametrize(("options", "cameras"), [([], 2), (["--cameras", "wrist", "--encoder", "vit", *ATLAS], 1)])
def test_training_learns_and_its_bundle_drives_the_arm(episodes, options, cameras, capsys):
    episodes[0].write_bytes(episodes[0].read_bytes()[:100_000])
    assert models("train", "intact", "demos", "mine", "--steps", 200, "--batch", 8, "--image-size", 32, *options) == 0
    log = capsys.readouterr().err
    assert f"leaving out {episodes[0]}" in log
    # Poses are standardised, so knowing nothing scores about 0.6.
    assert float(re.findall(r"pose ([\d.]+)", log)[-1]) < 0.25

    manifest = json.loads(Path("mine/bundle.json").read_text())
    assert len(manifest["cameras"]) == cameras and manifest["source"]["episodes"] == 5
    is_atlas = "--no-actor" in options
    assert {"wemreg" in log, "recovery" in log, "sigreg" not in log, "direct.onnx" not in manifest["files"]} == {
        is_atlas
    }
    settings = {"policies.intact.bundle": "mine", "trials.layouts": 1, "tasks.reach.seconds": 1}
    report = result("trials", "demo.toml", *sets(settings))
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


def test_wemreg_is_the_squared_wasserstein_distance_to_a_normal():
    # In one dimension every direction gives the sample or its mirror image, which are equally far.
    sample = np.random.default_rng(0).gamma(2, size=16)
    shares = (np.arange(16 * 20_000) + 0.5) / (16 * 20_000)
    expected = np.mean((np.sort(sample).repeat(20_000) - stats.norm.ppf(shares)) ** 2)
    assert wemreg(torch.tensor(sample).float().reshape(16, 1, 1)).item() == pytest.approx(expected, rel=1e-3)


def test_ood_recovery_compares_scaled_distances_and_trains_only_the_latents():
    latents, anchors = (torch.randn(20, width, requires_grad=True) for width in (8, 5))
    ours, theirs = (cdist(*[stats.zscore(rows.detach().numpy(), ddof=1)] * 2) for rows in (latents, anchors))
    loss = recovery(latents, anchors)
    assert loss.item() == pytest.approx(np.mean((ours / ours.mean() - theirs / theirs.mean()) ** 2), rel=1e-4)
    loss.backward()
    assert anchors.grad is None and latents.grad.isfinite().all() and latents.grad.any()


def test_bad_training_input_is_explained(episodes, capsys):
    for arguments, words in [
        (["absent", "mine"], "no .mcap episodes"),
        (["demos", "mine", "--cameras", "side"], "has the cameras ['overhead', 'wrist']"),
        (["demos", "demos"], "nothing is overwritten"),
    ]:
        assert models("train", "intact", *arguments) == 2
        assert words in capsys.readouterr().err
