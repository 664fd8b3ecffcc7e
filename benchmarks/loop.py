"""Start-up, memory, and how well the tick keeps time on a busy machine, beside a Python loop."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import report_of, start_demo
from mcap.reader import make_reader

SECONDS = 60
BUSY_PROCESSES = 4


def first_tick_after_launch(out: Path) -> float:
    launched = time.time()
    report_of(start_demo(out, 1))
    with (out / "episode.mcap").open("rb") as file:
        return float(next(make_reader(file).iter_messages(topics=["/state"]))[2].log_time / 1e9 - launched)


def exit_after_signal(out: Path, delay: int) -> float:
    process = start_demo(out, SECONDS, f"policies.intact.delay_ms={delay}")
    time.sleep(1.5)
    asked = time.perf_counter()
    process.terminate()
    report_of(process)
    return time.perf_counter() - asked


def python_loop_lateness() -> list[float]:
    """Paced as LeRobot's loops are, by sleeping for what is left of the period, with 5 ms of work in each."""
    lateness = []
    for _ in range(SECONDS * 10):
        began = time.perf_counter()
        while time.perf_counter() < began + 0.005:
            pass
        time.sleep(max(0.0, began + 0.1 - time.perf_counter()))
        lateness.append(1000 * (time.perf_counter() - began - 0.1))
    return lateness


def main(scratch: Path) -> None:
    starts = [first_tick_after_launch(scratch / f"start{number}") for number in range(10)]
    print(f"launch to first tick: median {np.median(starts):.3f} s, worst {max(starts):.3f} s")
    for policy, delay in [("a working", 0), ("a hung", 60_000)]:
        exits = [exit_after_signal(scratch / f"exit{delay}-{number}", delay) for number in range(5)]
        print(f"SIGTERM to exit with {policy} policy: worst {max(exits):.2f} s")

    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(BUSY_PROCESSES)]
    try:
        for delay in (0, 300):
            process = start_demo(scratch / f"delay{delay}", SECONDS, f"policies.intact.delay_ms={delay}")
            theirs = np.percentile(python_loop_lateness(), 99)
            report = report_of(process)
            ours = report["tick_lateness_ms"]
            print(
                f"policy delay {delay} ms, {report['scheduling']}: {report['ticks']} ticks, "
                f"{report['missed_ticks']} missed, {report['starved_ticks']} starved; lateness {ours} ms; "
                f"servo {report['servo_lateness_ms']} ms; Python loop p99 {theirs:.2f} ms ({theirs / ours['p99']:.0f}x)"
            )
    finally:
        for competitor in busy:
            competitor.kill()
    print(f"peak resident memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
