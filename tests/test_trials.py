import json
import signal
from pathlib import Path

import pytest
from harness import Episode, chanter, ledger, outcomes, result, sets, wait_for
from scipy.stats import binomtest

UNRECORDED = {"recording.enabled": "false"}


def study(conditions, policies='[policies.intact]\nbundle = "builtin:intact-reach"\n'):
    rig = Path("demo.toml").read_text().split("[policies.")[0]
    tables = "".join(f"[conditions.{name}]\n" for name in conditions)
    Path("study.toml").write_text(f"{rig}{policies}[tasks.reach]\n{tables}")
    return "study.toml"


def test_the_demo_reports_every_condition_and_records_every_trial():
    done = chanter("trials", "demo.toml", *sets({"trials.layouts": 3}))
    (folder,) = Path("runs").iterdir()
    cells = json.loads((folder / "results.json").read_text())["cells"]
    assert [cell["condition"] for cell in cells] == ["standard", "distractors", "texture", "lighting", "camera_shift"]
    for cell, line in zip(cells, done.stdout.splitlines()[1:], strict=False):
        low, high = binomtest(cell["successes"], 3).proportion_ci(method="wilson")
        assert cell["interval"] == pytest.approx([low, high], abs=1e-9)
        assert f"{cell['successes']}/3" in line and f"{100 * low:.1f}%" in line
    assert "runs on cpu" in done.stderr

    trials = ledger(folder)
    assert sorted(folder / trial["episode"] for trial in trials) == sorted(folder.glob("episodes/*"))
    # Each condition meets the same layout, and changes what the overhead camera sees of it.
    first = [Episode(folder / trial["episode"]) for trial in trials if trial["layout"] == 0]
    assert len({tuple(episode.states[0]["joints"]) for episode in first}) == 1
    assert len({episode.topics["/camera/overhead/image"][0].data for episode in first}) == 5


def test_the_builtin_policy_reaches_its_goal_and_only_with_the_right_goal_images():
    settings = sets(UNRECORDED | {"trials.layouts": 100})
    standard, wrong = result("trials", study(["standard", "wrong_goal"]), "--out", "out", *settings)["cells"]
    assert standard["successes"] >= 90
    assert wrong["successes"] < 20
    for trial in ledger("out"):
        assert trial["start_distance"] >= 0.15
        assert not trial["success"] or trial["final_distance"] <= 0.03


def test_the_builtin_policy_plans_past_its_own_delay():
    settings = sets(UNRECORDED | {"policies.intact.delay_ms": 300, "tasks.reach.seconds": 6})
    (cell,) = result("trials", study(["standard"]), "--out", "out", *settings)["cells"]
    assert cell["successes"] >= 20
    assert sum(trial["starved_ticks"] for trial in ledger("out")) == 0


def test_the_expert_does_every_task():
    small = {f"cameras.{name}.{side}": 32 for name in ("overhead", "wrist") for side in ("width", "height")}
    cells = result("trials", "expert.toml", *sets(UNRECORDED | small | {"trials.layouts": 100}))["cells"]
    assert [(cell["task"], cell["successes"] >= 95) for cell in cells] == [
        ("reach", True),
        ("push", True),
        ("pick_place", True),
    ]


def test_a_seed_gives_the_same_trials_twice_and_another_seed_does_not():
    for out, seed in [("a", 5), ("b", 5), ("c", 6)]:
        chanter("trials", "demo.toml", "--out", out, *sets({"trials.layouts": 2, "trials.seed": seed}))
    assert outcomes("a") == outcomes("b") != outcomes("c")
    a, b = (Episode(Path(out, ledger(out)[-1]["episode"])) for out in "ab")
    assert a.topics["/chunk"] == b.topics["/chunk"]
    assert a.topics["/camera/wrist/image"][-1].data == b.topics["/camera/wrist/image"][-1].data


def test_two_policies_are_compared_layout_by_layout():
    policies = (
        '[policies.quick]\nbundle = "builtin:expert"\n[policies.late]\nbundle = "builtin:expert"\ndelay_ms = 2500\n'
    )
    (comparison,) = result("trials", study(["standard"], policies), "--out", "out", *sets(UNRECORDED))["comparisons"]
    quick, late = (
        [trial["success"] for trial in ledger("out") if trial["policy"] == name] for name in ("quick", "late")
    )
    wins, losses = (sum(a > b for a, b in zip(*pair, strict=True)) for pair in [(quick, late), (late, quick)])
    assert wins > 3
    assert (comparison["a"], comparison["b"]) == ("quick", "late")
    assert comparison["difference"] == pytest.approx((wins - losses) / 25)
    assert comparison["p"] == pytest.approx(binomtest(wins, wins + losses).pvalue)


def test_an_interrupted_study_reports_only_its_finished_trials(start):
    process = start("trials", "demo.toml", "--out", "out", "--json", *sets({"trials.layouts": 1000}))
    wait_for(lambda: len(list(Path("out").glob("episodes/*"))) > 3, "some trials")
    process.send_signal(signal.SIGINT)
    report = json.loads(process.communicate()[0])
    assert process.returncode == 1 and not report["complete"]
    assert sum(cell["trials"] for cell in report["cells"]) == len(ledger("out"))
    assert all(trial["ticks"] == 50 for trial in ledger("out"))


def test_limits_that_rule_a_layout_out_are_not_counted_against_the_policy():
    errors = chanter("trials", "demo.toml", *sets({"limits.table_height": 0.2}), status=2).stderr
    assert "[limits] rule out layout 0" in errors and not Path("runs").exists()


def test_nothing_of_the_users_is_overwritten():
    Path("demo.toml").write_text("mine")
    assert result("init")["written"] == []
    assert "nothing is overwritten" in chanter("trials", "expert.toml", "--out", ".", status=2).stderr
    assert Path("demo.toml").read_text() == "mine"


def test_a_mistake_in_the_launch_file_stops_before_anything_is_made():
    lines = Path("demo.toml").read_text().splitlines()
    Path("demo.toml").write_text("\n".join([*lines, "sede = 2"]))
    done = chanter("trials", "demo.toml", "--json", status=2)
    assert f"demo.toml:{len(lines) + 1}: there is no key `trials.sede`. Did you mean `seed`?" in done.stderr
    assert done.stdout == "" and not Path("runs").exists()
