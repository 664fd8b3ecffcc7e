import json
import os
import pty
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import Episode, chanter, result, sets, wait_for_ticks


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
    asked = [chunk["tick"] for chunk in episode.topics["/chunk"]]
    assert min(np.diff(asked)) >= 4 and len(episode.states) >= 3 * len(asked)


def test_a_hung_policy_is_a_fault_and_does_not_keep_the_process():
    settings = sets({"policies.intact.delay_ms": 60_000, "policies.intact.timeout_ms": 300})
    assert "gave no answer in 300 ms" in result("run", "demo.toml", *settings, status=1)["fault"]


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


def test_a_real_arm_is_not_enabled_without_the_operators_yes(emulator, start):
    arguments = ["run", "demo.toml", *sets({"arm.bus": f"slcan:{emulator.path}"})]
    assert "--yes" in chanter(*arguments, status=2).stderr
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n")
    errors = start(*arguments, stdin=terminal).communicate()[1]
    assert "Is the workspace clear?" in errors and "nothing has moved" in errors
    assert not any("enabled" in line for line in conditions_seen_by(emulator))
    assert not Path("runs").exists()


@pytest.mark.parametrize(("bus", "advice"), [("nosuchcan7", "ip link set nosuchcan7 up"), ("slcan:absent", "dialout")])
def test_a_missing_adapter_is_explained(bus, advice):
    assert advice in chanter("run", "demo.toml", "--yes", *sets({"arm.bus": bus}), status=1).stderr
