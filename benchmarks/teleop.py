"""From a leader's movement to the follower's bus, with both arms emulated on pseudo-terminals. Run it as root."""

import json
import math
import os
import pty
import re
import subprocess
import tempfile
import time
import tty
from pathlib import Path

import numpy as np
from common import BINARY, relay
from leaders import LEADERS, PiperLeader, mapping
from numpy.typing import NDArray

SETTLE, STEPS, SWAY = 4.0, 400, 8.0
# Not a multiple of the servo's period, so that steps fall at every phase of it.
STEP_PERIOD = 0.15137
STEP, AMPLITUDE, FREQUENCY = 0.005, 0.15, 0.5
BASE_JOINT = re.compile(rb"t(155|2A5)8([0-9A-F]{8})")


def base_angle(elapsed: float) -> float:
    if elapsed < STEPS * STEP_PERIOD:
        return STEP * (elapsed > 0 and elapsed // STEP_PERIOD % 2 == 0)
    return AMPLITUDE * math.sin(math.tau * FREQUENCY * (elapsed - STEPS * STEP_PERIOD))


def watch(host: int, arm: int, until: float) -> list[NDArray[np.float64]]:
    """The time and joint 1's angle of each command, and of each piece of feedback."""
    seen: dict[bytes, list[tuple[float, float]]] = {b"155": [], b"2A5": []}
    for now, data in relay(host, arm, until):
        for id, angle in BASE_JOINT.findall(data):
            seen[id].append((now, math.radians(int.from_bytes(bytes.fromhex(angle.decode()), signed=True) / 1000)))
    return [np.array(samples).T for samples in seen.values()]


def lag_ms(times: NDArray[np.float64], angles: NDArray[np.float64]) -> float:
    """The shift that best lays the sway over the leader's."""
    swaying = times > STEPS * STEP_PERIOD + 2
    errors = [
        np.abs(np.vectorize(base_angle)(times[swaying] - lag / 1000) - angles[swaying]).mean() for lag in range(300)
    ]
    return float(np.argmin(errors))


def measure(kind: str, scratch: Path) -> None:
    start = time.monotonic() + SETTLE
    leader = LEADERS[kind](motion=lambda now: [base_angle(now - start), 0.1, -0.1, 0, 0, 0, 0])
    (scratch / "leader.json").write_text(json.dumps(mapping(kind)))
    host, terminal = pty.openpty()
    tty.setraw(terminal)
    (scratch / "launch.toml").write_text(
        f'arm.bus = "slcan:{os.ttyname(terminal)}"\nnetwork.listen = "off"\ntasks.reach = {{}}\n'
        f'teleop = {{ device = "{kind}:{leader.path}", reset_seconds = 0 }}'
    )
    quiet = subprocess.DEVNULL
    with subprocess.Popen([BINARY, "emulate"], stdout=subprocess.PIPE, stderr=quiet) as emulator:
        assert emulator.stdout
        arm = os.open(emulator.stdout.readline().strip(), os.O_RDWR | os.O_NOCTTY)
        command = [BINARY, "teleop", scratch / "launch.toml", "--yes", "--out", scratch / "out"]
        with subprocess.Popen([*map(str, command)], stdin=quiet, stdout=quiet, stderr=quiet) as chanter:
            os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(76))
            (sent, targets), (heard, measured) = watch(host, arm, start + STEPS * STEP_PERIOD + SWAY)
            chanter.terminate()
        emulator.terminate()
    leader.close()

    moved = start + STEP_PERIOD * np.arange(STEPS)
    if kind == "piper:slcan":
        # From the first frame that shows the movement, since how often a real leader sends one is not known.
        moved = np.ceil(moved / PiperLeader.PERIOD) * PiperLeader.PERIOD
    changes = sent[1:][np.diff(targets) != 0]
    p50, p99, most = np.percentile(changes[np.searchsorted(changes, moved)] - moved, [50, 99, 100]) * 1000
    print(f"{kind}: p50 {p50:.1f}, p99 {p99:.1f}, max {most:.1f} ms; ", end="")
    command_lag, arm_lag = lag_ms(sent - start, targets), lag_ms(heard - start, measured)
    print(f"the command lags by {command_lag:.0f} ms, and the arm by {arm_lag:.0f} ms", flush=True)


if __name__ == "__main__":
    for kind in LEADERS:
        with tempfile.TemporaryDirectory() as folder:
            measure(kind, Path(folder))
