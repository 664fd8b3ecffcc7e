"""The rule for keys while a person steers: one that has no job holds, Space resumes, and Esc stops."""

import numpy as np
import pytest
from harness import SMALL, Episode, sets, wait_for
from stalling import wait_for_last_target, wait_for_steps
from test_faults import assert_left_up
from wiretap import Terminal

CTRL_S, UP_ARROW, ESCAPE = "\x13", "\x1b[A", "\x1b"


def jog_until_moved(wiretap, operator):
    base = wiretap.targets()[-1][0]
    wait_for(lambda: operator.type("j") or wiretap.targets()[-1][0] > base + 2, "the arm to turn")


@pytest.mark.parametrize(("command", "key"), [("teleop", "p"), ("teleop", CTRL_S), ("run", UP_ARROW)])
def test_a_stray_key_holds_space_resumes_and_escape_stops(command, key, wiretap, start):
    flags = ["--yes", "--out", "out", "--json", *sets(SMALL | {"teleop.device": "keyboard"}), *wiretap.bus]
    if command == "teleop":
        operator = Terminal(start, "teleop", "teleop.toml", *flags)
        operator.expect("RECORDING 1")
    else:
        operator = Terminal(start, "run", "expert.toml", *flags)
        operator.expect("tick ")
        operator.type("t")
        operator.expect("YOU HAVE THE ARM")

    jog_until_moved(wiretap, operator)
    operator.type(key)
    operator.expect("HOLDING: Space resumes")
    # The wire may trail the screen by a few steps.
    wait_for_steps(wiretap, 20)
    held = len(wiretap.targets())
    wait_for_steps(wiretap, 50, meanwhile=lambda: operator.type("j"))
    assert np.ptp(wiretap.targets()[held:], axis=0).max() == 0

    operator.type(" ")
    jog_until_moved(wiretap, operator)
    operator.type(ESCAPE)
    wait_for_last_target(wiretap)
    report = operator.result()
    assert_left_up(wiretap)
    [path] = report["recorded"] if command == "teleop" else ["out/episode.mcap"]
    states = Episode(path).states
    assert "paused" in {state["control"] for state in states} and not any(state.get("fault") for state in states)
    assert command == "teleop" or report["stopped"]
