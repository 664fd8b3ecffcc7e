"""Stalling one thread of a running Chanter, and judging from the wire what the arm did."""

import contextlib
import ctypes
import os
import time
from pathlib import Path

import numpy as np
from harness import Episode, wait_for
from test_faults import assert_left_up

SEIZE, INTERRUPT, DETACH = 0x4206, 0x4207, 17
# This makes waitpid see threads as well as processes.
WAIT_ALL = 0x40000000
ptrace = ctypes.CDLL(None).ptrace


def threads_named(process, name):
    found = []
    for path in Path(f"/proc/{process.pid}/task").glob("*/comm"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if path.read_text().strip() == name:
                found.append(int(path.parent.name))
    assert found, f"no thread is named {name}"
    return found


def freeze_if_asleep(thread):
    """A thread that was frozen at work might hold a lock, and so stall other threads too."""
    system_call = Path(f"/proc/{thread}/syscall")
    before = system_call.read_text()
    if before.startswith("running"):
        return False
    assert ptrace(SEIZE, thread, None, None) == ptrace(INTERRUPT, thread, None, None) == 0
    os.waitpid(thread, WAIT_ALL)
    if system_call.read_text() == before:
        return True
    ptrace(DETACH, thread, None, None)
    return False


@contextlib.contextmanager
def frozen(threads):
    """Keeps these threads from running. The main thread's number is that of its process."""
    with contextlib.ExitStack() as stack:
        for thread in threads:
            wait_for(lambda thread=thread: freeze_if_asleep(thread), "the thread to sleep")
            stack.callback(thaw, thread)
        yield


def thaw(thread):
    # If the process has ended, it cannot be waited for until its traced thread has been.
    if ptrace(DETACH, thread, None, None) != 0:
        os.waitpid(thread, WAIT_ALL)


def wait_for_steps(wiretap, count, meanwhile=lambda: None):
    """Measures time in the servo's own steps, of which there are 100 in a second."""
    goal = len(wiretap.targets()) + count
    wait_for(lambda: meanwhile() or len(wiretap.targets()) >= goal, f"{count} more targets")


def wait_for_last_target(wiretap):
    """Returns all targets, once no more come. A servo that was silent for this long would have faulted."""

    def is_quiet():
        before = len(wiretap.sent)
        time.sleep(0.4)
        return len(wiretap.sent) == before

    wait_for(is_quiet, "the motion to end")
    return wiretap.targets()


def assert_held_as_recorded(wiretap, path, mode):
    """The recording ends in `mode`, at the last target on the wire, and the arm rests there. Returns its ticks."""
    last = wait_for_last_target(wiretap)[-1]
    states = Episode(path).states
    assert states[-1]["mode"] == mode
    np.testing.assert_allclose(np.degrees(states[-1]["executed"]["joints"]), last, atol=0.01)
    assert_left_up(wiretap)
    return states
