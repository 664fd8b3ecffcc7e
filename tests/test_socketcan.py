"""The driver and the emulator over the kernel's SocketCAN, and a gamepad, in QEMU: the host may have neither."""

import subprocess
from pathlib import Path

import pytest
from guest import DEBIAN, report, run_guest
from harness import FULL_BINARY, ROOT, Episode

pytestmark = pytest.mark.all

LAUNCH = """
arm.bus = "vcan0"
network.listen = "off"
limits.speed = 1
policies.expert.bundle = "builtin:expert"
tasks.reach = {}
"""


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    subprocess.run(["cc", "-o", folder / "gamepad", ROOT / "tests/virtual_gamepad.c"], check=True)
    programs = {"chanter-full": FULL_BINARY, "ip": DEBIAN / "bin/ip", "gamepad": folder / "gamepad"}
    hardware = ["-object", "can-bus,id=bus", *["-device", "kvaser_pci,canbus=bus"] * 2]
    return run_guest(folder, "socketcan_guest.sh", programs, LAUNCH, hardware)


def test_a_run_reaches_its_goal_is_stopped_and_holds(steps):
    assert report(steps, "doctor")["ok"] and report(steps, "stop") == {"stopped": 1}
    run = report(steps, "run")
    assert run["stopped"] and run["verdict"]["start_distance"] > 0.15 and run["verdict"]["final_distance"] < 0.01
    held = report(steps, "held")
    assert (held["motors_on"], held["folded"], held["problem"]) == (6, False, None)


def test_a_second_chanter_is_refused_but_may_look(steps):
    assert steps["second"][0] == 1 and "another Chanter is using vcan0" in steps["second"][1]
    assert report(steps, "beside")["motors_on"] == 6


def test_the_emergency_stop_overrides_a_run_and_the_arm_is_then_reset_and_parked(steps):
    assert report(steps, "estop")["sent"] and "emergency stop" in report(steps, "stopped_run", 1)["fault"]
    assert report(steps, "reset")["reset"] and report(steps, "park")["moved"]


def test_an_interface_that_is_down_silent_or_cut_is_explained(steps):
    assert "vcan0 is down" in steps["down"][1]
    assert "no status (0x2A1) from the arm" in steps["silent"][1]
    assert "Network is down" in report(steps, "cut_run", 1)["fault"]


def test_doctor_reads_the_bitrate_of_a_real_can_driver(steps):
    assert "can0 is at 500000 bit/s" in steps["slow"][1] and "can0 is up at 1 Mbit/s" in steps["fast"][1]


def test_with_several_interfaces_none_is_guessed(steps):
    assert steps["ambiguous"][0] == 2 and "name the arm's launch file" in steps["ambiguous"][1]


def test_a_gamepad_jogs_the_arm_only_while_its_dead_man_button_is_held(steps):
    Path("episode.mcap").write_bytes(steps["episode"])
    assert report(steps, "gamepad")["episodes"] == 1
    states = Episode("episode.mcap").states
    held = [state["executed"] for state in states if state["control"] == "waiting"]
    assert states[0]["control"] == "teleop" and len(held) >= 5 and all(pose == states[-1]["executed"] for pose in held)
    assert states[-1]["joints"][1] > states[0]["joints"][1] + 0.1
