"""No stalled terminal, thread or process leaves the arm moving."""

import json
import signal
import termios
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from harness import ROOT, SCRIPTED, SMALL, Episode, chanter, ledger, result, sets, wait_for, wait_for_ticks
from stalling import assert_held_as_recorded, frozen, threads_named, wait_for_last_target, wait_for_steps
from studies import events, write_blind_study
from test_faults import assert_left_up
from wiretap import Terminal

# The expert keeps the arm moving for longer than any stall here takes to be noticed, and the run has no end.
RUN = ["run", "expert.toml", "--task", "pick_place", "--yes", "--out", "out", "--json", *sets(SMALL)]


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stalls")
    settings = {"trials.layouts": 8, "tasks.reach.seconds": 2}
    chanter("trials", ROOT / "launch/demonstrations.toml", "--out", folder / "demos", *sets(settings))
    chanter("novelty", "builtin:intact-reach", folder / "demos", folder / "bank")
    return folder / "bank"


@pytest.fixture
def overflowing_bank(bank):
    """A bank that loads, but whose deviations are so small that every distance overflows."""
    with safetensors.safe_open(bank, "np") as file:
        metadata = file.metadata()
    tensors = safetensors.numpy.load_file(bank)
    tensors["deviation"] = np.full_like(tensors["deviation"], 1e-37)
    safetensors.numpy.save_file(tensors, "overflowing", metadata)
    return "overflowing"


def monitored(bank, **settings):
    return sets({f"policies.expert.novelty.{key}": value for key, value in (settings | {"bank": bank}).items()})


def assert_run_faulted(wiretap, process, words):
    """The exit status, the report, the recording and the wire all tell of the same hold. Returns the ticks."""
    report = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 1 and words in report["fault"]
    states = assert_held_as_recorded(wiretap, "out/episode.mcap", "fault")
    assert states[-1]["fault"] == report["fault"]
    assert len(states) == report["ticks"] and report["unrecorded_ticks"] == 0
    return states


def test_ctrl_s_holds_the_arm_and_the_recording_says_so(wiretap, start):
    operator = Terminal(start, *RUN, *wiretap.bus)
    operator.expect("tick ")
    wait_for_ticks("out/episode.mcap")
    operator.type("\x13")
    wait_for_last_target(wiretap)
    report = operator.result()
    states = assert_held_as_recorded(wiretap, "out/episode.mcap", "holding")
    assert report["stopped"] and report["fault"] is None and len(states) == report["ticks"]
    assert {state["mode"] for state in states[:-1]} == {"running"}
    assert termios.tcgetattr(operator.terminal)[0] & termios.IXON


def test_a_terminal_that_accepts_no_output_is_a_fault(wiretap, start):
    operator = Terminal(start, *RUN, *wiretap.bus)
    operator.expect("tick ")
    termios.tcflow(operator.terminal, termios.TCOOFF)
    held = wait_for_last_target(wiretap)
    # The results do not wait for the terminal either.
    wait_for(Path("out/run.json").exists, "the report")
    termios.tcflow(operator.terminal, termios.TCOON)
    assert_run_faulted(wiretap, operator.process, "the terminal has accepted no output")
    assert wiretap.targets() == held


def test_novelty_holds_the_arm_while_the_terminal_accepts_no_output(bank, wiretap, start):
    operator = Terminal(start, *RUN, *monitored(bank, hold_above=0.1), *wiretap.bus)
    wiretap.wait_until_moving()
    # The first reading is above the limit, so it is kept back until the terminal has stopped.
    with frozen(threads_named(operator.process, "novelty")):
        operator.expect("tick ")
        termios.tcflow(operator.terminal, termios.TCOOFF)
        wait_for_steps(wiretap, 30)
    held = wait_for_last_target(wiretap)
    termios.tcflow(operator.terminal, termios.TCOON)
    assert_run_faulted(wiretap, operator.process, "unlike the training data")
    assert wiretap.targets() == held


def test_a_frozen_observer_is_a_fault_and_loses_no_tick(wiretap, start):
    process = start(*RUN, *wiretap.bus)
    wait_for_ticks("out/episode.mcap")
    with frozen([process.pid]):
        held = wait_for_last_target(wiretap)
    assert_run_faulted(wiretap, process, "recording and publishing have been stuck")
    assert wiretap.targets() == held


def test_the_servo_keeps_time_by_the_clock_that_counts_a_suspend(wiretap, start):
    process = start(*RUN, *wiretap.bus)
    wiretap.wait_until_moving()
    (servo,) = threads_named(process, "servo")
    # The first argument of the call in which it sleeps is the clock.
    sleeps_on = [hex(time.CLOCK_BOOTTIME)]
    wait_for(lambda: Path(f"/proc/{servo}/syscall").read_text().split()[1:2] == sleeps_on, "a sleep on that clock")


def assert_a_pause_ends_the_motion(wiretap, process):
    process.send_signal(signal.SIGSTOP)
    time.sleep(1.1)
    before = wait_for_last_target(wiretap)
    process.send_signal(signal.SIGCONT)
    errors = process.communicate(timeout=60)[1]
    # The pause may have split a servo step, which moves a joint by less than 0.6 degrees.
    after = wait_for_last_target(wiretap)[len(before) :]
    assert after and np.abs(np.subtract(after, before[-1])).max() < 0.6
    assert process.returncode == 1 and "Chanter did not run for" in errors
    assert_left_up(wiretap)


@pytest.fixture
def replaying(wiretap, start):
    """A replay whose arm is on its way to the start, with the recorded path as `poses`, in degrees."""
    [path] = result("teleop", "teleop.toml", "--episodes", 1, *sets(SCRIPTED))["recorded"]
    poses = np.degrees([state["executed"]["joints"] for state in Episode(path).states])
    process = start("episodes", "replay", path, "teleop.toml", "--yes", *wiretap.bus)
    process.poses = poses
    wiretap.wait_until_moving()
    return process


def wait_until_near(wiretap, pose, degrees):
    wait_for(lambda: np.abs(wiretap.targets() - pose).max(axis=1).min() < degrees, f"the arm to come near {pose}")


def test_a_replay_that_was_paused_does_not_go_on(wiretap, replaying):
    under_way = next(pose for pose in replaying.poses if np.abs(pose - replaying.poses[0]).max() > 5)
    wait_until_near(wiretap, under_way, 1)
    assert_a_pause_ends_the_motion(wiretap, replaying)


def test_a_replay_that_was_paused_between_its_two_moves_does_not_begin_the_second(wiretap, replaying):
    wait_until_near(wiretap, replaying.poses[0], 18)
    # The first move ends without the main thread, and the second cannot begin without it.
    with frozen([replaying.pid]):
        assert wait_for_last_target(wiretap)[-1] == pytest.approx(replaying.poses[0], abs=1)
        replaying.send_signal(signal.SIGSTOP)
    assert_a_pause_ends_the_motion(wiretap, replaying)


def test_a_park_that_was_paused_does_not_go_on(wiretap, start):
    chanter("run", "expert.toml", "--yes", "--seconds", 0.1, *sets(SMALL), *wiretap.bus)
    height = wiretap.targets()[-1][1]
    process = start("arm", "park", "--yes", *wiretap.bus)
    wait_for(lambda: wiretap.targets()[-1][1] < height - 5, "the arm to start folding")
    assert_a_pause_ends_the_motion(wiretap, process)


def test_a_novelty_monitor_that_fails_holds_the_arm_even_without_a_limit(overflowing_bank, wiretap, start):
    process = start(*RUN, "--seconds", 5, *monitored(overflowing_bank), *wiretap.bus)
    states = assert_run_faulted(wiretap, process, "the novelty monitor failed: the features are NaN, or too large")
    assert all(state.get("novelty") is None for state in states)


def test_a_novelty_monitor_that_fails_ends_a_simulated_study_without_a_score(overflowing_bank):
    errors = chanter("trials", "expert.toml", "--out", "out", *monitored(overflowing_bank), status=1).stderr
    assert "the novelty monitor failed" in errors and "trial" not in events()


@pytest.mark.parametrize("hangs", [False, True], ids=["fails", "hangs"])
def test_a_broken_novelty_monitor_voids_an_operators_trial(hangs, bank, overflowing_bank, wiretap, start):
    novelty = {"bank": bank if hangs else overflowing_bank, "hold_above": 1000}
    flags = sets({f"policies.secret_{name}.novelty.{key}": novelty[key] for name in "ab" for key in novelty})
    operator = Terminal(start, "trials", write_blind_study(seconds=60), "--out", "out", *flags, *wiretap.bus)
    for words, key in [("turn the motors on", "y"), ("Open the gripper", "o"), ("Move the arm to the start", "h")]:
        operator.expect(words)
        operator.type(key)
    operator.expect("Hands clear")
    with frozen(threads_named(operator.process, "novelty") if hangs else []):
        operator.type("\n")
        wait_for(lambda: "void" in events(), "the void")
    [void] = [entry for entry in ledger("out") if entry["event"] in ("void", "trial")]
    assert "the novelty monitor failed" in void["reason"]
    held = np.degrees(Episode(Path("out", void["episode"])).states[-1]["executed"]["joints"])
    assert wait_for_last_target(wiretap)[-1] == pytest.approx(held, abs=0.01)
    assert_left_up(wiretap)


def test_a_novelty_monitor_that_hangs_holds_the_arm(bank, wiretap, start):
    process = start(*RUN, *monitored(bank, hold_above=1000), *wiretap.bus)
    wait_for_ticks("out/episode.mcap")
    with frozen(threads_named(process, "novelty")):
        wait_for(Path("out/run.json").exists, "the report")
    assert_run_faulted(wiretap, process, "the novelty monitor failed: it has stopped answering")


@pytest.mark.parametrize(("thread", "steps"), [("novelty", 250), ("sim-camera", 100)])
def test_a_run_outlasts_a_hung_monitor_without_a_limit_and_starved_simulated_cameras(
    thread, steps, bank, wiretap, start
):
    process = start(*RUN, *monitored(bank), *wiretap.bus)
    wait_for_ticks("out/episode.mcap")
    with frozen(threads_named(process, thread)):
        wait_for_steps(wiretap, steps)
    wait_for_steps(wiretap, 30)
    process.terminate()
    report = json.loads(process.communicate(timeout=60)[0])
    assert report["stopped"] and report["fault"] is None
    assert_held_as_recorded(wiretap, "out/episode.mcap", "holding")


def test_simulated_cameras_that_stay_starved_hold_the_arm_and_blame_the_load(wiretap, start):
    process = start(*RUN, *wiretap.bus)
    wait_for_ticks("out/episode.mcap")
    with frozen(threads_named(process, "sim-camera")):
        wait_for_last_target(wiretap)
    assert_run_faulted(wiretap, process, "because the machine is overloaded")
