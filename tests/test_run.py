import json
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import Episode, chanter, result, sets, wait_for_ticks
from wiretap import Terminal


def conditions_seen_by(emulator):
    emulator.terminate()
    return emulator.communicate()[1].splitlines()[1:]


def test_a_run_reaches_the_goal_in_real_time():
    report = result("run", "demo.toml", "--seconds", 5, "--out", "out", *sets())
    assert report["ticks"] + report["missed_ticks"] == 50
    assert (report["provider"], report["fault"]) == ("cpu", None)
    assert report["verdict"]["final_distance"] < 0.03
    for timing in ("tick_lateness_ms", "inference_ms"):
        assert 0 < report[timing]["p50"] <= report[timing]["p99"] <= report[timing]["max"]
    assert len(Episode("out/episode.mcap").states) == report["ticks"]
    assert json.loads(Path("out/run.json").read_text()) == report


def test_ticks_go_on_while_a_slow_policy_thinks():
    result("run", "demo.toml", "--seconds", 3, "--out", "out", *sets({"policies.intact.delay_ms": 300}))
    episode = Episode("out/episode.mcap")
    asked = [chunk["observed"] for chunk in episode.topics["/chunk"]]
    assert min(np.diff(asked)) >= 4 and len(episode.states) >= 3 * len(asked)


def test_a_hung_policy_does_not_keep_the_process_after_a_stop(start):
    process = start("run", "demo.toml", "--out", "out", *sets({"policies.intact.delay_ms": 60_000}))
    wait_for_ticks("out/episode.mcap")
    process.terminate()
    assert process.wait(timeout=30) == 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_holds_and_finishes_the_recording(start, stop):
    process = start("run", "demo.toml", "--out", "out", "--json", *sets())
    wait_for_ticks("out/episode.mcap")
    process.send_signal(stop)
    assert json.loads(process.communicate()[0])["stopped"] and process.returncode == 0
    assert Episode("out/episode.mcap").states[-1]["mode"] == "holding"


def test_an_arm_on_slcan_is_unfolded_driven_and_left_holding(emulator):
    settings = sets({"arm.bus": f"slcan:{emulator.path}", "limits.speed": 0.8})
    report = result("run", "demo.toml", "--seconds", 5, "--yes", *settings)
    assert report["verdict"]["start_distance"] > 0.15 and report["verdict"]["final_distance"] < 0.03
    seen = conditions_seen_by(emulator)
    assert "following joint targets" in seen[-1] and sum("no torque" in line for line in seen) == 1


def test_a_real_arm_is_not_enabled_without_the_operators_yes(wiretap, start):
    assert "--yes" in chanter("run", "demo.toml", *wiretap.bus, status=2).stderr
    operator = Terminal(start, "run", "demo.toml", *wiretap.bus)
    operator.answer("workspace clear? [y/N]")
    assert operator.process.wait() == 1
    wiretap.assert_only_queries_were_sent()
    assert not Path("runs").exists()


def test_a_start_that_the_limits_rule_out_is_refused_before_the_motors_go_on(wiretap):
    errors = chanter(
        "run", "demo.toml", "--yes", *wiretap.bus, "--set", "limits.workspace_max=[0.2, 1, 1]", status=1
    ).stderr
    assert "the workspace's maximum x" in errors
    wiretap.assert_only_queries_were_sent()


@pytest.mark.parametrize(("bus", "advice"), [("nosuchcan7", "ip link set nosuchcan7 up"), ("slcan:absent", "dialout")])
def test_a_missing_adapter_is_explained(bus, advice):
    assert advice in chanter("run", "demo.toml", "--yes", *sets({"arm.bus": bus}), status=1).stderr


def test_a_policy_that_cannot_answer_in_time_is_refused_before_the_motors_go_on(wiretap):
    slow = {"planner": "cem", "rounds": 1000, "deadline_ms": 400, "timeout_ms": 100}
    flags = [f"--set=policies.intact.{key}={value}" for key, value in slow.items()]
    errors = chanter("run", "demo.toml", "--yes", "--out", "out", *wiretap.bus, *flags, status=1).stderr
    assert "its timeout_ms is 100, so the motors were not turned on" in errors
    wiretap.assert_only_queries_were_sent()
    assert not Path("out").exists()
