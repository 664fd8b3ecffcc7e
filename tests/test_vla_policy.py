import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from chunking import study
from harness import Episode, chanter, edit_json, infer, ledger, models, result, sets, vla_case

MINI = "builtin:cofactvla-mini"
ROBOT = {
    "rate_hz": 10,
    "action": '"absolute"',
    "order": json.dumps([f"joint{number}" for number in range(1, 7)] + ["gripper"]),
    "signs": [1] * 7,
    "joint_unit": '"rad"',
    "gripper_scale": 0.07,
}


def launch(*policy, rest="[tasks.go_to]", layouts=1):
    rig = Path("ablation.toml").read_text().partition("[policies.")[0]
    Path("study.toml").write_text("\n".join([rig, "[policies.p]", *policy, rest, "[trials]", f"layouts = {layouts}"]))
    return ["study.toml", "--out", "out", *sets()]


def only_episode():
    [path] = Path("out/episodes").iterdir()
    return Episode(path)


def stated(bundle, **changes):
    robot = ", ".join(f"{key} = {value}" for key, value in (ROBOT | changes).items())
    return [
        f'bundle = "{bundle}"',
        'cameras = { cam_high = "overhead", cam_wrist = "wrist" }',
        f"robot = {{ {robot} }}",
    ]


@pytest.mark.parametrize("layouts", [5, pytest.param(34, marks=pytest.mark.all)])
def test_the_instruction_alone_decides_which_block_is_reached(layouts):
    tasks = "".join(f'[tasks.{colour}]\nkind = "go_to"\nblock = "{colour}"\n' for colour in ("red", "green", "blue"))
    # Judged on the red block, in the same layouts, but told another.
    misled = '[tasks.misled]\nkind = "go_to"\nblock = "red"\ninstruction = "go to the blue block"\n'
    arguments = launch(f'bundle = "{MINI}"', rest=tasks + misled + "[recording]\nenabled = false", layouts=layouts)
    successes = {cell["task"]: cell["successes"] for cell in result("trials", *arguments)["cells"]}
    assert successes.pop("misled") == 0
    assert min(successes.values()) >= 0.8 * layouts


def test_the_shipped_ablation_runs_and_records_its_settings_and_diagnostics():
    done = chanter(
        "trials",
        "ablation.toml",
        "--out",
        "out",
        *sets({"trials.layouts": 1, "tasks.pick.seconds": 1, "tasks.go_to.seconds": 1}),
    )
    assert "plain_ccr: differs from its training: ccr = true (the checkpoint has false)" in done.stdout
    settings = {
        policy["name"]: policy["settings"] for policy in json.loads(Path("out/results.json").read_text())["policies"]
    }
    assert {name: (one["guidance"], one["ccr"], one["differs_from_training"]) for name, one in settings.items()} == {
        "cofact": ("opg", True, {}),
        "cofact_no_ccr": ("opg", False, {"ccr": True}),
        "plain": ("none", False, {}),
        "plain_ccr": ("none", True, {"ccr": False}),
    }
    trials = ledger("out")
    assert len(trials) == 32
    for trial in trials:
        episode, own = Episode(Path("out", trial["episode"])), settings[trial["policy"]]
        assert json.loads(episode.metadata["chanter.episode"]["context"])["policy"]["settings"] == own
        usual = trial["instruction"].startswith(("go to the", "pick up the")) and trial["instruction"].endswith("block")
        assert usual == (trial["condition"] != "rephrased")
        for found in (chunk["diagnostics"] for chunk in episode.topics["/chunk"]):
            assert len(found["cosines"]) == (10 if own["guidance"] == "opg" else 0)
            assert all(-1 <= cosine <= 1 for cosine in found["cosines"])
            shapes = [(one["layer"], len(one["keys"]), len(one["values"])) for one in found["ccr_eigenvalues"]]
            assert shapes == ([(1, 4, 4), (2, 4, 4)] if own["ccr"] else [])


def test_real_time_chunking_rides_out_delay_and_halves_the_acceleration_at_seams(tmp_path):
    runs = {delay: study(tmp_path, 6, delay) for delay in (0, 50, 150, 400)}
    assert not any(run["starved_ticks"] for run in runs.values())
    assert runs[400]["successes"] == runs[0]["successes"] == 6
    assert runs[400]["seam_p95"] <= study(tmp_path, 6, 400, "rtc = false")["seam_p95"] / 2


def test_the_authors_mode_plays_ten_rows_from_the_first_and_its_pauses_are_not_starvation():
    result("trials", *launch(f'bundle = "{MINI}"', "pause_after = 10", "delay_ms = 400"))
    episode = only_episode()
    chunks, wanted = episode.topics["/chunk"], np.array([state["requested"]["joints"] for state in episode.states])
    assert [(chunk["observed"], chunk["tick"], len(chunk["rows"])) for chunk in chunks] == [
        (tick, tick + 4, 10) for tick in (0, 14, 28, 42)
    ]
    assert wanted[5:15] == pytest.approx(np.array([row["joints"] for row in chunks[0]["rows"]]))
    assert np.ptp(wanted[16:19], axis=0).max() < 1e-9
    assert ledger("out")[0]["starved_ticks"] == 0


def test_a_chunk_that_comes_after_its_last_row_is_dropped_and_the_arm_holds():
    result("trials", *launch(f'bundle = "{MINI}"', "delay_ms = 1700"))
    episode = only_episode()
    assert len(episode.topics["/chunk"]) >= 2 and ledger("out")[0]["starved_ticks"] > 30
    assert np.ptp([state["executed"]["joints"] for state in episode.states], axis=0).max() == 0


def test_noise_comes_from_the_seed():
    case = vla_case(images=dict(zip(("overhead", "wrist"), vla_case()["images"].values(), strict=True)), noise=None)
    first, again, other = (infer(MINI, case | {"seed": seed})["actions"] for seed in (1, 1, 2))
    assert first == again != other


def test_a_checkpoint_moves_the_arm_only_once_its_units_are_stated_rightly():
    """The same weights, described as a dataset in degrees and millimetres would have them."""
    bundle = shutil.copytree(Path(__file__).parents[1] / "policies/bundles/cofactvla-mini", Path("degrees"))
    factors = np.array([np.degrees(1)] * 6 + [1000])

    def convert(manifest):
        manifest["robot"] = None
        for scaling in (manifest["state"], manifest["action"]):
            scaling.update({key: (scaling[key] * factors).tolist() for key in ("origin", "unit", "seen")})

    edit_json(bundle / "bundle.json", convert)
    assert "cannot move an arm" in chanter("trials", *launch('bundle = "degrees"'), status=2).stderr
    right = {"joint_unit": '"deg"', "gripper_scale": 0.001}
    for changes, words in [
        ({"joint_unit": '"rad"'}, "joint1 run from -4"),
        ({"gripper_scale": 0.07}, "Check gripper_scale"),
        ({"signs": [1, 1, -1, 1, 1, 1, 1]}, "joint3"),
        ({"action": '"delta"'}, 'Set action = "absolute"'),
    ]:
        assert words in chanter("run", *launch(*stated("degrees", **right | changes)[::2]), status=2).stderr
    assert not Path("out").exists()
    assert result("trials", *launch(*stated("degrees", **right)[::2], layouts=2))["cells"][0]["successes"] == 2


def test_radians_read_as_degrees_and_fractions_as_millimetres_are_refused(vla_bundle):
    for changes, words in [({"joint_unit": '"deg"'}, "Check joint_unit"), ({"gripper_scale": 0.001}, "hardly open")]:
        assert words in chanter("run", *launch(*stated(vla_bundle, **changes)), status=2).stderr


@pytest.mark.parametrize(
    ("policy", "rest", "words"),
    [
        (
            [f'bundle = "{MINI}"'],
            f'[tasks.go_to]\ninstruction = "{"go " * 200}to the {{block}} block"',
            "room for 200 tokens",
        ),
        ([f'bundle = "{MINI}"'], '[tasks.go_to]\ninstruction = "go to the red block"', "does not say which"),
        ([f'bundle = "{MINI}"'], "[tasks.go_to]\n[conditions.rephrased]", "no other wording"),
        ([f'bundle = "{MINI}"', 'guidance = "cfg"'], "[tasks.go_to]", "Did you mean `cag`"),
        ([f'bundle = "{MINI}"', "pause_after = 10", "rtc = true"], "[tasks.go_to]", "a policy that pauses"),
        (['bundle = "builtin:pi05-mini"', "ccr_beta = 0.5"], "[tasks.go_to]", "unless ccr = true"),
        (['bundle = "builtin:intact-reach"', "ccr = true"], "[tasks.reach]", "does not apply to a world model"),
    ],
)
def test_settings_that_cannot_work_are_refused(policy, rest, words):
    assert words in chanter("trials", *launch(*policy, rest=rest), status=2).stderr
    assert not Path("out").exists()


def test_policies_on_one_bundle_load_it_once():
    """Its graph is a pipe that can be read a single time."""
    bundle = shutil.copytree(Path(__file__).parents[1] / "policies/bundles/pi05-mini", Path("once"))
    graph = (bundle / "expert.onnx").rename("expert.onnx")
    os.mkfifo(bundle / "expert.onnx")
    with subprocess.Popen(["cp", graph, bundle / "expert.onnx"]):
        others = '[policies.q]\nbundle = "once"\nccr = true\n'
        others += '[policies.r]\nbundle = "./once/"\nguidance = "cag"\n[tasks.go_to]'
        assert result("trials", *launch('bundle = "once"', rest=others), "--jobs", 1)["complete"]


def test_a_real_time_run_reaches_its_block():
    report = result("run", *launch(f'bundle = "{MINI}"', "delay_ms = 150"), "--seconds", 6)
    assert report["verdict"]["final_distance"] < 0.03 and report["policy"]["rtc"]
    assert any(state["diagnostics"] for state in Episode("out/episode.mcap").states)


def test_training_learns_and_its_twin_differs_only_in_the_loss(capsys):
    chanter("trials", "language.toml", "--out", "demos", *sets({"trials.layouts": 3}))
    options = ["--batch", 8, "--image-size", 32]
    assert models("train", "cofactvla", "demos", "guided", "--steps", 200, *options) == 0
    first, last = (float(loss) for loss in re.findall(r"flow ([\d.]+)", capsys.readouterr().err))
    assert last < first / 2
    assert models("train", "cofactvla", "demos", "plain", "--steps", 1, "--plain", *options) == 0
    guided, plain = (json.loads(Path(name, "bundle.json").read_text()) for name in ("guided", "plain"))
    assert {key for key in guided if guided[key] != plain[key]} == {"source", "method", "files"}
    assert (guided["method"]["opg_scale"], plain["method"]["opg_scale"]) == (2, 1)
    assert result("trials", *launch('bundle = "guided"'))["complete"]
