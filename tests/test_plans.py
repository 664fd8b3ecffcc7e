"""A study's plan: what it promises, how it is frozen, and how it goes on."""

from pathlib import Path

from harness import ROOT, SMALL, Episode, chanter, ledger, outcomes, result, sets, wait_for

TWO = SMALL | {"policies.late.bundle": "builtin:expert", "policies.late.delay_ms": 4500, "trials.layouts": 8}
FACTORS = ["camera", "robot_start", "language", "light", "background", "noise", "layout"]


def test_a_study_that_is_killed_goes_on_to_the_same_results_as_on_any_number_of_cores(start):
    whole = result("trials", "demo.toml", "--out", "whole", "--jobs", 1, *sets(TWO))
    process = start("trials", "demo.toml", "--out", "cut", "--jobs", 3, *sets(TWO))
    wait_for(lambda: len(list(Path("cut").glob("episodes/*"))) > 9, "some trials")
    process.kill()
    process.wait()
    with Path("cut/trials.jsonl").open("a") as file:
        file.write('{"event":"trial","task":"rea')
    Path("cut/episodes/.unnamed-episode-Ab12Cd").touch()

    for change, words in [
        ({"trials.seed": 9}, "trials.seed"),
        ({"policies.late.bundle": "builtin:pi05-mini"}, "late.bundle"),
    ]:
        assert words in chanter("trials", "demo.toml", "--out", "cut", *sets(TWO | change), status=2).stderr
    Path("demo.toml").write_text("# A comment is no change.\n" + Path("demo.toml").read_text())
    again = result("trials", "demo.toml", "--out", "cut", "--jobs", 2, *sets(TWO))
    assert outcomes("cut") == outcomes("whole") and len(ledger("cut")) == 80
    assert (again["plan_hash"], again["comparisons"]) == (whole["plan_hash"], whole["comparisons"])
    assert len(list(Path("cut").glob("episodes/*"))) == 80


def test_anytime_stopping_ends_a_clear_comparison_early():
    Path("clear.toml").write_text(
        'arm.bus = "sim"\ntasks.reach = {}\ntrials = { layouts = 100, stopping = "anytime" }\n'
        'policies = { quick = { bundle = "builtin:expert" }, late = { bundle = "builtin:expert", delay_ms = 4800 } }'
    )
    report = result("trials", "clear.toml", *sets())
    (comparison,) = report["comparisons"]
    # Eight wins in a row are the fewest that the bets can reach 20 with.
    assert report["complete"] and (comparison["pairs"], comparison["test"], comparison["separated"]) == (
        8,
        "betting",
        True,
    )


def test_each_of_the_seven_factors_changes_what_the_policy_is_given_and_they_combine():
    levels = {f"{factor}{level}": f"{factor} = {level}" for factor in FACTORS for level in (1, 3)}
    levels["all"] = ", ".join(f"{factor} = 2" for factor in FACTORS)
    tables = "".join(f"[conditions.{name}]\nlevels = {{ {keys} }}\n" for name, keys in levels.items())
    rig = Path("demo.toml").read_text().split("[tasks.")[0].replace("builtin:intact-reach", "builtin:pi05-mini")
    task = '[tasks.reach]\nseconds = 1\nrephrasings = ["one", "two", "three"]\n[conditions.standard]\n'
    Path("factors.toml").write_text(rig + task + tables)
    unread = sets({"policies.intact.bundle": "builtin:intact-reach"})
    assert "`intact` reads none" in chanter("trials", "factors.toml", *unread, status=2).stderr
    chanter("trials", "factors.toml", "--out", "out", *sets(SMALL | {"trials.layouts": 1}))
    views = [Episode(Path("out", trial["episode"])).topics["/camera/overhead/image"][0].data for trial in ledger("out")]
    assert len({(view, trial["instruction"]) for view, trial in zip(views, ledger("out"), strict=True)}) == 16


def test_the_papers_protocol_is_planned_without_touching_the_rig():
    policies = {"policies.a.bundle": "builtin:cofactvla-mini", "policies.b.bundle": "builtin:pi05-mini"}
    plan = result("trials", "protocol.toml", "--dry-run", *sets(policies))
    assert plan["planned"] == 4 * 4 * 2 * 25 and round(plan["hours"], 1) == round(800 * 70 / 3600, 1) <= 16
    # The normal approximation for 400 pairs gives 0.10, and the exact test over 25 layouts needs a little more.
    assert 0.10 <= plan["smallest_difference"] <= 0.12 and not Path("runs").exists()
    whole = result("trials", "protocol.toml", "--dry-run", *sets(policies | {"trials.layouts": 100}))
    # For 100 pairs at 0.05 / 16, it gives 0.27.
    assert 0.26 <= whole["smallest_cell_difference"] <= 0.30


def test_the_plan_freezes_the_values_in_effect_and_not_the_keys_that_were_typed():
    def plan_hash(settings, launch="demo.toml"):
        return result("trials", launch, "--dry-run", *sets(settings))["plan_hash"]

    defaults = {"trials.batch": 1, "limits.speed": 0.5, "policies.intact.planner": "direct", "sim.lag_ms": 60}
    assert plan_hash(defaults) == plan_hash({"recording.jpeg_quality": 50}) == plan_hash({})
    cem = {"policies.intact.planner": "cem", "tasks.reach.subgoal_count": 1}
    changes = {"samples": 50, "deadline_ms": 99, "subgoal_share": 0.5, "subgoal_seconds": 1, "timeout_ms": 900}
    hashes = [plan_hash(cem | {f"policies.intact.{key}": value}) for key, value in changes.items()]
    assert len({plan_hash(cem), *hashes}) == 1 + len(changes)
    monitored = ROOT / "tests/vectors/released/vla_study.toml"
    assert plan_hash({"recording.jpeg_quality": 50}, monitored) != plan_hash({}, monitored)
