"""What happens before the first move of a command, and between two of its moves."""

import signal
import time
from pathlib import Path

import pytest
from harness import SMALL, sets, wait_for
from stalling import wait_for_last_target
from studies import Page, address_of, write_blind_study
from test_faults import assert_left_up
from wiretap import Terminal

CTRL_S = "\x13"


@pytest.mark.parametrize("key", [CTRL_S, "x"])
def test_a_key_between_two_moves_keeps_the_second_from_beginning(key, wiretap, start):
    operator = Terminal(start, "calibrate", "calibration.toml", "--camera", "wrist", "--yes", *wiretap.bus)
    operator.expect("any key holds the arm")
    wiretap.wait_until_moving()
    # The servo sends nothing while the cameras look at the board.
    resting = wait_for_last_target(wiretap)[-1]
    operator.type(key)
    operator.expect("stopped on request")
    operator.process.wait(timeout=30)
    assert wiretap.targets()[-1] == pytest.approx(resting, abs=5)
    assert_left_up(wiretap)


def test_ctrl_s_just_after_the_answer_does_not_put_the_run_off(wiretap, start):
    operator = Terminal(start, "run", "expert.toml", *sets(SMALL), *wiretap.bus)
    operator.answer("[y/N]", "y")
    wait_for(lambda: any(id == 0x471 for id, _ in wiretap.sent), "the motors to be turned on")
    operator.type(CTRL_S)
    operator.process.wait(timeout=30)
    assert all(target[1] < 30 for target in wiretap.targets())
    wiretap.assert_nothing_dangerous_was_sent()


def test_yes_does_not_outlast_a_pause_in_the_start_up(wiretap, start):
    # Until the arm names its firmware, Chanter waits to connect.
    wiretap.tamper = lambda line: b"" if line[:4] == b"t4AF" else line
    process = start("run", "expert.toml", "--yes", *sets(SMALL), *wiretap.bus)
    wait_for(lambda: wiretap.sent, "the first query")
    process.send_signal(signal.SIGSTOP)
    wiretap.tamper = lambda line: line
    time.sleep(1.5)
    process.send_signal(signal.SIGCONT)
    assert "the motors were not turned on" in process.communicate(timeout=30)[1] and process.returncode == 1
    wiretap.assert_only_queries_were_sent()


def test_a_ledger_that_cannot_be_made_leaves_the_motors_off(wiretap, start):
    process = start("trials", write_blind_study(), "--out", "out", *wiretap.bus)
    page = Page(address_of(process))
    page.expect("Check the arm")
    Path("out/trials.jsonl").mkdir(parents=True)
    page.answer("Check the arm", "y")
    assert "trials.jsonl" in process.communicate(timeout=30)[1] and process.returncode != 0
    wiretap.assert_only_queries_were_sent()
