"""The rows of the fault matrix that need a real process and a real terminal device."""

import os
import random
import signal
import termios
from pathlib import Path

import numpy as np
import pytest
from harness import Episode, chanter, result, wait_for
from wiretap import Terminal

# Of the limits that the tap's flags set: 1 rad/s for 150 ms, and the margin.
LEAD_DEG = np.degrees(0.15 + 0.02)


@pytest.fixture
def rising(wiretap, start):
    """A run whose arm is on its way up from the folded pose."""
    process = start("run", "demo.toml", "--yes", "--out", "out", *wiretap.bus)
    wiretap.wait_until_moving()
    return process


def assert_left_up(wiretap):
    """At its last target, with its motors on, and short of where it was going."""
    wiretap.assert_nothing_dangerous_was_sent()
    last = wiretap.targets()[-1]
    wait_for(lambda: np.allclose(wiretap.measured(), last, atol=0.2), "the arm to rest at its last target")
    assert all(wiretap.feedback[id][5] == 0x40 for id in range(0x261, 0x267)) and last[1] > 5


def assert_held(wiretap):
    """A hold takes the target back to the measured pose, which trails it."""
    assert_left_up(wiretap)
    shoulder = [target[1] for target in wiretap.targets()]
    assert shoulder[-1] < max(shoulder) < shoulder[-1] + LEAD_DEG


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_holds(wiretap, rising, stop):
    rising.send_signal(stop)
    assert "the arm is holding" in rising.communicate()[1]
    assert_held(wiretap)


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGABRT])
def test_a_kill_or_a_crash_leaves_a_target_within_the_lead_and_frees_the_bus(wiretap, rising, end):
    rising.send_signal(end)
    rising.wait()
    killed = wiretap.measured()
    assert_left_up(wiretap)
    assert np.abs(np.subtract(wiretap.measured(), killed)).max() < LEAD_DEG
    assert result("arm", "status", *wiretap.bus)["motors_on"] == 6


def test_a_second_chanter_is_refused_and_chanter_stop_holds_the_first(wiretap, rising):
    Path("alias").symlink_to(wiretap.path)
    assert (
        "another Chanter is using" in chanter("arm", "park", "--yes", "--set", "arm.bus=slcan:alias", status=1).stderr
    )
    assert result("stop", *wiretap.bus) == {"stopped": 1}
    rising.wait()
    assert_held(wiretap)
    assert "no Chanter is running" in chanter("stop", *wiretap.bus, status=1).stderr


def test_any_key_holds_and_the_terminal_is_put_back(wiretap, start):
    operator = Terminal(start, "run", "demo.toml", *wiretap.bus)
    before = termios.tcgetattr(operator.terminal)
    operator.answer("[y/N]", "y")
    wiretap.wait_until_moving()
    operator.type(" ")
    operator.expect("the arm is holding")
    assert termios.tcgetattr(operator.terminal) == before
    assert_held(wiretap)


def test_a_signal_ends_a_question(wiretap, start):
    operator = Terminal(start, "run", "demo.toml", *wiretap.bus)
    operator.expect("[y/N]")
    operator.process.terminate()
    operator.expect("stopped before an answer")
    wiretap.assert_only_queries_were_sent()


def test_silence_is_explained_and_its_ticks_are_kept(wiretap, rising):
    wiretap.tamper = lambda _: b""
    errors = rising.communicate()[1]
    assert "from the arm for" in errors and "Check its power" in errors and "out/fault.mcap" in errors
    states = Episode("out/fault.mcap").states
    assert [state["mode"] for state in states[-4:]] == ["running"] * 3 + ["fault"] and states[-1]["fault"] in errors
    assert_left_up(wiretap)


def test_an_unplugged_adapter_is_a_fault(wiretap, rising):
    wiretap.unplug()
    assert "the CAN bus failed" in rising.communicate()[1] and rising.returncode == 1
    wiretap.assert_nothing_dangerous_was_sent()


def test_garbage_between_frames_is_ignored_and_garbage_in_their_place_is_a_fault(wiretap, rising):
    noise = random.Random(1)
    wiretap.tamper = lambda line: noise.randbytes(noise.randrange(8)) + b"\a" + line
    wait_for(Path("out/episode.mcap").exists, "the start pose")
    wiretap.tamper = lambda line: os.urandom(len(line))
    assert "from the arm for" in rising.communicate()[1]
    assert_left_up(wiretap)


def test_a_process_that_is_stuck_still_ends_after_a_stop(start):
    # Nobody reads this pipe, which is full, so printing the result never returns.
    unread, full = os.pipe()
    os.write(full, bytes(65536))
    process = start("run", "demo.toml", "--seconds", 0.1, "--out", "out", "--set", "network.listen=off", stdout=full)
    wait_for(Path("out/run.json").exists, "the end of the run")
    process.terminate()
    assert process.wait(timeout=30) == 1
    os.close(unread)
