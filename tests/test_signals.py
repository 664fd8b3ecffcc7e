"""Where no arm moves, signals act as in any other program. With an arm, each one holds."""

import contextlib
import fcntl
import itertools
import json
import signal
from pathlib import Path

import pytest
from harness import SCRIPTED, SMALL, ledger, result, sets, wait_for
from stalling import wait_for_last_target
from test_faults import assert_held


def lease(path):
    """Until the returned file is closed, another process that opens `path` has to wait."""
    file = Path(path).open("rb")  # noqa: SIM115
    # The holder of a lease is told of an open by a signal, and the usual one would end this process.
    fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    return file


@contextlib.contextmanager
def waiting_export(start, **options):
    """An export that has begun to write, and cannot finish inside this block."""
    paths = itertools.cycle(
        result("teleop", "teleop.toml", "--episodes", 2, "--out", "out", *sets(SCRIPTED))["recorded"]
    )
    leased = lease(next(paths))
    process = start("episodes", "export", "out", "dataset", "--images", **options)
    # The export opens its two episodes in turn, first to list them and then to copy them. It is let past one at a time.
    while True:
        wait_for(lambda file=leased: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "an episode to be opened")
        if list(Path().glob(".unfinished-dataset-*")):
            break
        with leased:
            leased = lease(next(paths))
    with leased:
        yield process


def wait_until_suspended(process):
    wait_for(lambda: "State:\tT" in Path(f"/proc/{process.pid}/status").read_text(), "the process to be suspended")


def assert_exported(process):
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0, errors
    assert json.loads(Path("dataset/meta/info.json").read_text())["total_episodes"] == 2


def test_nohup_protects_a_simulated_study(start):
    process = start("trials", "expert.toml", "--out", "out", *sets(SMALL | {"trials.layouts": 5}), through=["nohup"])
    wait_for(lambda: list(Path().glob("out/episodes/*")), "the first trial")
    process.send_signal(signal.SIGHUP)
    assert not Path("out/report").exists(), "the study was over before the signal"
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and len(ledger("out")) == 15, errors


def test_nohup_protects_an_export(start):
    with waiting_export(start, through=["nohup"]) as process:
        process.send_signal(signal.SIGHUP)
    assert_exported(process)


def test_without_nohup_a_hangup_ends_an_export_and_leaves_nothing(start):
    # The tests themselves may be running under nohup.
    with waiting_export(start, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)) as process:
        process.send_signal(signal.SIGHUP)
    assert process.wait(timeout=60) == 1 and not list(Path().glob("*dataset*"))


def test_an_export_goes_on_after_ctrl_z(start):
    # A shell gives each job its own group. In an orphaned one, the kernel would discard the signal.
    with waiting_export(start, process_group=0) as process:
        process.send_signal(signal.SIGTSTP)
        wait_until_suspended(process)
    process.send_signal(signal.SIGCONT)
    assert_exported(process)


def test_nohup_protects_a_server(serve):
    server = serve(through=["nohup"])
    server.send_signal(signal.SIGHUP)
    settings = {"policies.intact.server": server.endpoint, "trials.layouts": 1, "tasks.reach.seconds": 1}
    result("trials", "demo.toml", "--out", "out", *sets(settings))
    assert len(ledger("out")) == 5 and server.poll() is None
    server.terminate()
    assert server.wait(timeout=60) == 0


@pytest.mark.parametrize("stop", [signal.SIGHUP, signal.SIGTSTP, signal.SIGQUIT], ids=lambda stop: stop.name)
def test_with_an_arm_a_signal_holds_even_under_nohup(stop, wiretap, start):
    process = start("run", "demo.toml", "--yes", *wiretap.bus, through=["nohup"], process_group=0)
    wiretap.wait_until_moving()
    process.send_signal(stop)
    assert "the arm is holding" in process.communicate(timeout=60)[1]
    wait_for_last_target(wiretap)
    assert_held(wiretap)
