"""`chanter arm`."""

import json
import re
from pathlib import Path

import pytest
from harness import chanter, result, sets, wait_for
from wiretap import Terminal


def unfold(wiretap):
    chanter("run", "expert.toml", "--yes", "--seconds", 0.1, *wiretap.bus)


def drops(wiretap):
    return [(id, data[:2]) for id, data in wiretap.sent if id == 0x150 or (id == 0x471 and data[1] == 1)]


def test_status_shows_the_arm_and_sends_only_queries(wiretap):
    status = result("arm", "status", *wiretap.bus)
    assert (status["firmware"], status["motors_on"], status["folded"], status["problem"]) == ("S-V1.8-2", 0, True, None)
    assert result("arm", "park", "--yes", *wiretap.bus) == {"parked": True, "moved": False}
    wiretap.assert_only_queries_were_sent()


def test_park_folds_the_arm_and_only_then_disables_it(wiretap):
    unfold(wiretap)
    assert "--yes" in chanter("arm", "park", *wiretap.bus, status=2).stderr
    # A broken bundle must not stand in the way.
    chanter("arm", "park", "demo.toml", "--yes", *wiretap.bus, "--set", "policies.intact.bundle=gone")
    disable = next(index for index, (id, data) in enumerate(wiretap.sent) if (id, data[1]) == (0x471, 1))
    assert {id for id, _ in wiretap.sent[disable:]} == {0x471}
    assert wiretap.targets()[-1] == pytest.approx([0] * 6, abs=0.5)
    status = result("arm", "status", *wiretap.bus)
    assert status["folded"] and status["motors_on"] == 0


def test_a_park_that_is_stopped_leaves_the_motors_on(wiretap, start):
    unfold(wiretap)
    height = wiretap.targets()[-1][1]
    parking = start("arm", "park", "--yes", *wiretap.bus)
    wait_for(lambda: wiretap.targets()[-1][1] < height - 5, "the arm to start folding")
    parking.terminate()
    assert parking.wait() == 1 and drops(wiretap) == []


def test_the_emergency_stop_goes_through_a_run_and_only_a_confirmed_reset_clears_it(wiretap, start):
    running = start("run", "expert.toml", "--yes", "--out", "out", *wiretap.bus)
    wait_for(Path("out/episode.mcap").exists, "the start pose")
    assert "sinks" in chanter("arm", "estop", *wiretap.bus).stdout
    running.wait()
    assert set(drops(wiretap)) == {(0x150, b"\1\0")}
    assert "emergency stop" in chanter("arm", "park", "--yes", *wiretap.bus, status=1).stderr

    assert "would drop it" in chanter("arm", "reset", "--yes", *wiretap.bus, status=2).stderr
    for answer, status in [("", 1), ("y", 0)]:
        assert (0x150, b"\2\0") not in drops(wiretap)
        operator = Terminal(start, "arm", "reset", *wiretap.bus)
        operator.answer("FALL. Is someone holding it up? [y/N]", answer)
        assert operator.process.wait() == status
    # From where it has fallen, it can be picked up and folded.
    assert result("arm", "park", "--yes", *wiretap.bus)["moved"]


def test_a_reset_reports_a_zero_that_had_slipped():
    slipped = sets({"sim.zero_slip_deg": [0, 0, 0, 0, 0, 9]})
    (joint,) = result("arm", "reset", "demo.toml", "--yes", "--supported", *slipped)["slipped"]
    assert joint == {"joint": 6, "degrees": pytest.approx(9, abs=0.5)}


def test_configure_stores_settings_and_reads_them_back(wiretap):
    stored = result("arm", "configure", "--gripper-range-mm", 100, "--collision-level", 3, *wiretap.bus)
    assert stored == {"gripper_range_mm": 100, "collision_levels": [3] * 6}
    wiretap.tamper = lambda line: b"t47E86446010000000000\r" if line.startswith(b"t47E") else line
    assert "did not take" in chanter("arm", "configure", "--gripper-range-mm", 100, *wiretap.bus, status=1).stderr


@pytest.mark.parametrize("lag_ms", [30, 90, 140])
def test_commissioning_measures_the_lag_that_the_arm_has(lag_ms):
    report = result("arm", "commission", "demo.toml", *sets({"sim.lag_ms": lag_ms, "limits.lag_ms": 200}))
    # Feedback is between 5 and 10 ms old when it is used.
    assert report["lag_ms"] == pytest.approx([lag_ms + 7.5] * 6, abs=6)
    assert report["without_commands"]["off_target_deg"] < 0.2
    assert report["passed"] and [criterion["passed"] for criterion in report["criteria"]] == [True] * 10


def test_commissioning_fails_an_arm_that_is_slower_than_configured():
    report = result("arm", "commission", "demo.toml", *sets({"sim.lag_ms": 140, "limits.lag_ms": 80}), status=1)
    assert "limits.lag_ms (80); set that to 180" in report["problems"][0]
    assert (
        not report["passed"] and [criterion["passed"] for criterion in report["criteria"]] == [False] * 6 + [True] * 4
    )


def test_commissioning_shows_each_measurement_beside_its_limit_and_then_the_verdict():
    *rows, verdict = chanter("arm", "commission", "demo.toml").stdout.splitlines()[1:]
    assert re.fullmatch(r"joint 1: lag +\d+ ms +150 ms +pass *", rows[0]) and verdict.startswith("PASS")
    assert re.fullmatch(r"without commands: drift +0\.\d\d degrees +0\.20 degrees +pass *", rows[-1])

    slow = chanter("arm", "commission", "demo.toml", "--set", "limits.lag_ms=40", status=1)
    *rows, verdict = slow.stdout.splitlines()[1:]
    assert [row.split()[-1] for row in rows] == ["FAIL"] * 6 + ["pass"] * 4 and verdict.startswith("FAIL")


@pytest.mark.all
def test_commissioning_asks_before_each_step_and_keeps_its_moves_small(wiretap, start):
    assert "in a terminal" in chanter("arm", "commission", *wiretap.bus, status=2).stderr
    operator = Terminal(start, "arm", "commission", "--out", "out", *wiretap.bus)
    operator.expect("1/4")
    wiretap.assert_only_queries_were_sent()
    for _ in range(4):
        operator.answer("[y/N]", "y")
    assert operator.process.wait() == 0
    wiretap.assert_nothing_dangerous_was_sent()
    assert all(max(angles) - min(angles) < 35 for angles in zip(*wiretap.targets(), strict=True))
    assert json.loads(Path("out/commission.json").read_text())["problems"] == []


def test_a_faulty_gripper_stops_a_run_but_not_parking(wiretap):
    unfold(wiretap)
    wiretap.tamper = lambda line: line[:17] + b"42" + line[19:] if line.startswith(b"t2A8") else line
    assert "chanter arm park" in chanter("run", "expert.toml", "--yes", *wiretap.bus, status=1).stderr
    assert "gripper" in result("arm", "status", *wiretap.bus)["problem"]
    before = len(wiretap.sent)
    assert result("arm", "park", "--yes", *wiretap.bus)["moved"]
    assert 0x159 not in {id for id, _ in wiretap.sent[before:]}


def test_open_moves_only_the_gripper(wiretap):
    assert result("arm", "open", "--yes", *wiretap.bus)["opened"]
    status = result("arm", "status", *wiretap.bus)
    assert status["gripper"] == 0.07 and status["folded"]


def test_a_reading_past_the_stops_is_not_taken_for_a_folded_arm(wiretap):
    wiretap.tamper = lambda line: b"t2A5800000000FFFF15A0\r" if line.startswith(b"t2A5") else line
    assert "would drop it" in chanter("arm", "reset", "--yes", *wiretap.bus, status=2).stderr


def test_no_other_mistake_keeps_the_emergency_stop_from_being_sent(wiretap):
    chanter("arm", "estop", "demo.toml", *wiretap.bus, "--set", "limits.sped=99", "--set", "arm.model=other")
    wait_for(lambda: drops(wiretap), "the frame")
    assert "NOT SENT" in chanter("arm", "estop", "absent.toml", status=2).stderr
