"""Search, subgoals and checkpoints without an actor, through the real binary."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from chanter_models.intact.checkpoint import load_checkpoint
from chanter_models.intact.rollout import roll_out_plainly
from harness import VECTORS, Episode, chanter, edit_json, export, infer, ledger, outcomes, result, sets
from test_export import STATISTICS, altered


def case_of(name="full_history", **changes):
    case = json.loads((VECTORS / f"cases/{name}.json").read_text())
    for field in ("images", "goal"):
        case[field] = {camera: str(VECTORS / "cases" / file) for camera, file in case[field].items()}
    return case | changes


def reach(out, status=0, **policy):
    """One layout of the demo, with other settings for its policy."""
    Path("one.toml").write_text(Path("demo.toml").read_text().partition("[conditions.distractors]")[0])
    settings = {key if "." in key else f"policies.intact.{key}": value for key, value in policy.items()}
    return chanter("trials", "one.toml", "--out", out, *sets({"trials.layouts": 1} | settings), status=status)


def chunks(folder):
    return Episode(next(Path(folder, "episodes").iterdir())).topics["/chunk"]


@pytest.mark.parametrize("name", ["no_history", "full_history"])
def test_the_graph_that_searches_gives_the_authors_costs(tiny_bundle, name):
    case = case_of(name, planner="guarded")
    assert {len(candidate) for candidate in case["candidates"]} == {25}
    np.testing.assert_allclose(infer(tiny_bundle, case)["costs"], case["expected"]["costs"], rtol=1e-4)


def test_guarded_as_plan_costs_what_it_says_in_pytorch_and_no_more_than_directs(tiny_bundle):
    model, direct = load_checkpoint(VECTORS / "checkpoint", None).model.eval(), infer(tiny_bundle, case_of())

    def cost(actions):
        blocks = torch.tensor((np.array(actions) - STATISTICS["mean"]) / STATISTICS["std"]).float().reshape(1, 5, -1)
        reached = roll_out_plainly(model, torch.tensor([direct["latent"]]), blocks)[-1]
        return (reached - torch.tensor(direct["goal_latent"])).square().sum().item()

    for seed in range(3):
        found = infer(tiny_bundle, case_of(planner="guarded", seed=seed))
        search = found["diagnostics"]["search"]
        assert search["cost"] == pytest.approx(cost(found["actions"]), rel=1e-4)
        assert search["cost"] < search["start_cost"] == pytest.approx(cost(direct["actions"]), rel=1e-4)


def test_a_checkpoint_without_an_actor_exports_and_plans_by_search():
    def to_lewm(tensors, config):
        del config["intent_actor"]
        for name in list(tensors):
            tensor = tensors.pop(name)
            if not name.startswith("intent_actor"):
                tensors[name.replace(".modulation.", ".adaLN_modulation.")] = tensor

    assert export(altered(to_lewm), "lewm") == 0
    found = infer("lewm", case_of())
    np.testing.assert_allclose(found["costs"], case_of()["expected"]["costs"], rtol=1e-4)
    search = found["diagnostics"]["search"]
    reached = infer("lewm", case_of(planner="mppi", candidates=[found["actions"]]))["costs"][0]
    assert search["rounds"] == 30 and reached < 0.8 * search["start_cost"]
    assert "it has no actor" in infer("lewm", case_of(planner="guarded"), status=2)


def test_a_bundle_with_only_directs_graphs_still_plans_and_scores(tiny_bundle):
    def strip(manifest):
        del manifest["files"]["rollout.onnx"], manifest["files"]["features.onnx"], manifest["cameras"][0]["filter"]

    edit_json(Path(shutil.copytree(tiny_bundle, "bare"), "bundle.json"), strip)
    assert infer("bare", case_of()) == infer(tiny_bundle, case_of())
    assert "exported for Direct alone" in infer("bare", case_of(planner="cem"), status=2)


@pytest.mark.parametrize("planner", ["guarded", "cem", "actor_cem", "mppi"])
def test_each_planner_reaches_with_plans_that_the_arm_can_follow(planner):
    reach("out", planner=planner, samples=64, rounds=4, cost="mean")
    assert ledger("out")[0]["success"]
    for chunk in chunks("out"):
        steps = np.diff([row["joints"] for row in chunk["rows"]], axis=0)
        assert abs(steps).max() < 0.0501 and abs(np.diff(steps, axis=0)).max() < 0.0301
        assert chunk["diagnostics"]["search"]["rounds"] == 4


def test_the_seed_decides_a_simulated_search_and_only_real_time_has_a_deadline():
    settings = {"planner": "cem", "samples": 16, "rounds": 20, "deadline_ms": 1, "tasks.reach.seconds": 1}
    for out in "ab":
        reach(out, **settings)
    assert outcomes("a") == outcomes("b") and chunks("a") == chunks("b")
    assert {chunk["diagnostics"]["search"]["rounds"] for chunk in chunks("a")} == {20}

    flags = sets({"policies.intact.planner": "cem", "policies.intact.rounds": 1000, "policies.intact.deadline_ms": 1})
    assert result("run", "demo.toml", "--seconds", 1.5, "--out", "real", *flags)["policy"]["deadline_ms"] == 1
    searches = [chunk["diagnostics"]["search"] for chunk in Episode("real/episode.mcap").topics["/chunk"]]
    assert all(search["rounds"] < 1000 and search["cost"] <= search["start_cost"] for search in searches)


def test_verify_searches_only_when_the_actor_is_unsure():
    reach("sure", planner="verify", unsure_above=10)
    reach("direct", replan_ticks=5)
    assert [chunk["rows"] for chunk in chunks("sure")] == [chunk["rows"] for chunk in chunks("direct")]

    limit = float(np.median([chunk["diagnostics"]["doubt"] for chunk in chunks("sure")]))
    reach("mixed", planner="verify", unsure_above=limit, samples=16)
    told = [chunk["diagnostics"] for chunk in chunks("mixed")]
    assert {(one["doubt"] > limit, bool(one["search"])) for one in told} == {(True, True), (False, False)}


def test_subgoals_are_taken_in_turn_when_reached_or_overdue():
    settings = {"tasks.reach.subgoal_count": 2, "tasks.reach.seconds": 7}
    reach("near", **settings, subgoal_seconds=100)
    turns = [chunk["diagnostics"]["subgoal"] for chunk in chunks("near")]
    assert turns == sorted(turns) and turns.count(0) > 2 < turns.count(1) and ledger("near")[0]["success"]

    reach("overdue", **settings, subgoal_share=0, subgoal_seconds=1.5)
    assert [chunk["diagnostics"]["subgoal"] for chunk in chunks("overdue")][:31] == [0] * 15 + [1] * 15 + [2]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"planner": "cme"}, "Did you mean `cem`"),
        ({"samples": 10}, 'does not apply to planner = "direct"'),
        ({"planner": "mppi", "elites": 10}, 'does not apply to planner = "mppi"'),
        ({"planner": "cem", "samples": 10, "elites": 10}, "from 2 to 9"),
        ({"planner": "cem", "bundle": "builtin:pi05-mini"}, "does not apply to a VLA"),
        ({"tasks.reach.subgoals": '["a"]'}, "a simulated scene"),
    ],
)
def test_settings_that_would_have_no_effect_are_refused(settings, words):
    assert words in reach("out", status=2, **settings).stderr


def test_the_built_in_policy_pushes_and_needs_its_goal():
    Path("push.toml").write_text(Path("planners.toml").read_text().partition("[policies.verify]")[0])
    settings = {"tasks.push_to": "{}", "conditions.standard": "{}", "conditions.wrong_goal": "{}", "trials.layouts": 10}
    cells = result("trials", "push.toml", *sets(settings | {"recording.enabled": "false"}))["cells"]
    assert cells[0]["successes"] >= 8 and cells[1]["successes"] <= 3
