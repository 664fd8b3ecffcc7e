"""The novelty monitor: its bank, its readings, its hold and its report."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors
from harness import ROOT, SYSTEM, Episode, chanter, infer, ledger, result, sets, wait_for
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.stats import mannwhitneyu
from studies import Page, address_of, write_blind_study

BUNDLE = "builtin:intact-reach"


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("novelty")
    settings = {"trials.layouts": 40, "tasks.reach.seconds": 2}
    chanter("trials", ROOT / "launch/demonstrations.toml", "--out", folder / "demos", *sets(settings))
    chanter("novelty", BUNDLE, folder / "demos", folder / "bank")
    return folder / "demos"


def monitored(demos, settings):
    return sets({"policies.intact.novelty.bank": demos.with_name("bank")} | settings)


def test_the_report_separates_conditions_and_its_figures_are_scipys(demos):
    report = result("trials", "demo.toml", "--out", "out", *monitored(demos, {"trials.layouts": 4}))
    trials = ledger("out")
    starts, won = np.array([one["novelty"]["start"] for one in trials]), np.array([one["success"] for one in trials])
    conditions = np.array([one["condition"] for one in trials])

    def auroc(positives, negatives):
        return pytest.approx(mannwhitneyu(positives, negatives).statistic / len(positives) / len(negatives))

    rows = {row["condition"]: row for row in report["novelty"]["conditions"]}
    for name in set(rows) - {"standard"}:
        own = starts[conditions == name]
        assert rows[name]["auroc_against_standard"] == auroc(own, starts[conditions == "standard"])
        assert rows[name]["quartiles"] == pytest.approx(np.quantile(own, [0.25, 0.5, 0.75], method="inverted_cdf"))
    assert min(rows[name]["auroc_against_standard"] for name in ("texture", "lighting")) >= 0.9

    (failure,), order = report["novelty"]["failure"], starts.argsort()
    assert failure["auroc"] == auroc(starts[~won], starts[won])
    assert [failure[half]["successes"] for half in ("low", "high")] == [won[order[:10]].sum(), won[order[10:]].sum()]
    assert "Does it foretell failure?" in Path(report["report"]).read_text()
    assert chanter("report", "out/report/trials.csv").stdout.startswith("task")

    readings = [state["novelty"] for state in Episode(Path("out", trials[0]["episode"])).states]
    assert trials[0]["novelty"] == pytest.approx(
        {"start": readings[0], "mean": np.mean(readings), "max": max(readings), "held": False}
    )


def test_a_reading_is_the_mean_distance_to_the_nearest_training_frames(demos):
    import onnx.reference

    graph = onnx.reference.ReferenceEvaluator(str(ROOT / "policies/bundles/intact-reach/features.onnx"))

    def features(episode, tick):
        frames = [episode.topics[f"/camera/{name}/image"][tick].data for name in ("overhead", "wrist")]
        views = [
            np.array(Image.open(io.BytesIO(frame)).resize((64, 64), Image.Resampling.BILINEAR)) for frame in frames
        ]
        inputs = ((np.stack(views) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(0, 3, 1, 2)
        return graph.run(None, {"image": inputs.astype(np.float32)})[0].ravel()

    with safetensors.safe_open(demos.with_name("bank"), "np") as file:
        about, bank = json.loads(file.metadata()["chanter.novelty"]), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    assert (about["entries"], about["held_out_episodes"]) == (36 * 20, 4)
    entries = bank["levels"] * bank["scales"][:, None]
    first = (features(Episode(min(demos.glob("episodes/*"))), 0) - bank["mean"]) / bank["deviation"]
    assert cdist([first], entries).argmin() == 0 and abs(entries.mean(axis=0)).max() < 0.01

    chanter("trials", "demo.toml", "--out", "out", *monitored(demos, {"trials.layouts": 1, "tasks.reach.seconds": 1}))
    for episode in map(Episode, Path("out/episodes").iterdir()):
        distances = np.sort(cdist([(features(episode, 7) - bank["mean"]) / bank["deviation"]], entries)[0])
        assert episode.states[7]["novelty"] == pytest.approx(distances[:50].mean() / about["threshold"], rel=0.03)


def test_above_its_limit_it_holds_the_arm_and_the_trial_is_a_failure(demos, wiretap):
    settings = {"policies.intact.novelty.hold_above": 3, "trials.layouts": 1}
    (failure,) = result("trials", "demo.toml", "--out", "study", *monitored(demos, settings))["novelty"]["failure"]
    assert failure["held"] >= 2 and failure["auroc"] is failure["high"] is None
    trials = {trial["condition"]: trial for trial in ledger("study")}
    assert trials["standard"]["success"] and not trials["texture"]["success"] and trials["texture"]["ticks"] == 2

    flags = [*monitored(demos, settings), *wiretap.bus, "--condition", "texture", "--yes", "--out", "run"]
    assert "unlike the training data" in chanter("run", "demo.toml", *flags, status=1).stderr
    last = Episode("run/episode.mcap").states[-1]
    assert last["mode"] == "fault" and last["novelty"] > 3
    wiretap.assert_nothing_dangerous_was_sent()


def test_it_is_shown_in_the_console_but_not_in_a_blind_trial(demos, start):
    page = Page(address_of(start("run", "demo.toml", *monitored(demos, {}))))
    wait_for(lambda: (page.look()["state"] or {}).get("novelty"), "a reading")

    banks = {f"policies.secret_{name}.novelty.bank": demos.with_name("bank") for name in "ab"}
    page = Page(address_of(start("trials", write_blind_study(seconds=2), "--out", "out", *sets(banks))))
    page.go_to_set_up()
    page.answer("Set up", "\n")
    page.expect("Score trial")
    states = [json.loads(body)["state"] or {} for body in page.received if body]
    assert any(state.get("tick", 0) > 5 for state in states) and not any(state.get("novelty") for state in states)
    assert ledger("out")[-1]["novelty"]["start"] > 0


@pytest.mark.parametrize(("encoder", "cameras"), [("pi05-mini", ["overhead", "wrist"]), ("dila-reach", ["overhead"])])
def test_any_familys_encoder_serves_any_policy(demos, encoder, cameras):
    made = result("novelty", f"builtin:{encoder}", demos, "bank", "--frames", 300)
    assert (made["entries"], made["cameras"]) == (300, cameras)
    settings = {"policies.intact.novelty.bank": "bank", "trials.layouts": 1, "tasks.reach.seconds": 1}
    rows = result("trials", "demo.toml", *sets(settings))["novelty"]["conditions"]
    medians = {row["condition"]: row["quartiles"][1] for row in rows}
    assert medians["texture"] > max(1, medians["standard"])


def test_bad_input_is_explained_and_nothing_is_overwritten(demos, tiny_bundle):
    bank = demos.with_name("bank")
    for arguments, words in [
        ([BUNDLE, demos, bank], "nothing is overwritten"),
        ([BUNDLE, min(demos.glob("episodes/*")), "new"], "need 5"),
        ([BUNDLE, demos, "new", "--cameras", "side"], "Choose from overhead, wrist"),
        (["builtin:pi05-mini", demos, "new", "--cameras", "wrist"], "2 cameras, not 1"),
    ]:
        assert words in chanter("novelty", *arguments, status=2).stderr
    assert not Path("new").exists() and not list(Path().glob(".tmp*"))

    Path("cut").write_bytes(bank.read_bytes()[:-100])
    for key, value, words in [("bank", "cut", "cannot read"), ("encoder", tiny_bundle, "only those can be compared")]:
        flags = monitored(demos, {f"policies.intact.novelty.{key}": value})
        assert words in chanter("trials", "demo.toml", *flags, status=2).stderr


@pytest.mark.all
def test_the_real_dinov2_small_gives_what_transformers_does():
    import torch
    from transformers import AutoModel

    name, cache = "facebook/dinov2-small", SYSTEM / "models"
    command = [Path(sys.executable).with_name("chanter-models"), "export", name, "dinov2"]
    subprocess.run(command, check=True, env=os.environ | {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "0"})
    model = AutoModel.from_pretrained(name, cache_dir=cache).eval()
    config = json.loads(Path("dinov2/bundle.json").read_text())["cameras"][0]
    mean, std = (torch.tensor(config[key]) for key in ("mean", "std"))

    picture = Image.open(ROOT / "docs/console.png").convert("RGB")
    small = picture.resize((224, 224), Image.Resampling.BICUBIC)
    with torch.no_grad():
        inputs = ((torch.tensor(np.array(small)) / 255 - mean) / std).permute(2, 0, 1)[None]
        expected = model(inputs).last_hidden_state[0, 1:].mean(0)
    for image, tolerance in [(small, 1e-4), (picture, 0.1)]:
        image.save("image.png")
        found = infer("dinov2", {"images": {"image": "image.png"}})["features"]
        np.testing.assert_allclose(found, expected, atol=tolerance)
