"""Two 640x480 cameras, recorded by the scripted expert: the cost in real time, and memory over a simulated hour."""

import subprocess
import tempfile
import time
from pathlib import Path

from common import BINARY, ROOT, report_of, resident_mb, result

REAL_EPISODES, HOUR_EPISODES = 5, 320


def start(out: Path, episodes: int, *options: str) -> subprocess.Popen[bytes]:
    command = [BINARY, "teleop", ROOT / "launch/teleop.toml", "--json", "--out", out, "--episodes", episodes, *options]
    return subprocess.Popen(
        [*map(str, command), "--set", "teleop.device=scripted", "--set", "network.listen=off"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def watch(process: subprocess.Popen[bytes]) -> tuple[float, list[float]]:
    """The CPU seconds of the threads that record, and the resident megabytes every tenth of a second."""
    seconds, memory = {}, []
    while process.poll() is None:
        try:
            for thread in Path(f"/proc/{process.pid}/task").iterdir():
                if thread.name == str(process.pid) or (thread / "comm").read_text() == "recorder\n":
                    seconds[thread] = int((thread / "schedstat").read_text().split()[0]) / 1e9
            memory.append(resident_mb(process.pid))
        except OSError:
            pass  # A thread has just ended.
        time.sleep(0.1)
    return sum(seconds.values()), memory


def main(scratch: Path) -> None:
    began, process = time.monotonic(), start(scratch / "real", REAL_EPISODES, "--real-time")
    busy, _ = watch(process)
    took, report = time.monotonic() - began, report_of(process)
    print(
        f"real time, {took:.0f} s: {report['dropped_frames']} dropped frames, {100 * busy / took:.1f}% of a core, ",
        end="",
    )
    print(f"at most {report['changeover_ms']:.2f} ms between episodes", flush=True)

    process = start(scratch / "hour", HOUR_EPISODES)
    _, memory = watch(process)
    report_of(process)
    minutes = sum(episode["frames"] for episode in result("episodes", "list", scratch / "hour")["episodes"]) / 600
    sixth = len(memory) // 6
    print(
        f"{minutes:.0f} simulated minutes: the peak of each sixth is",
        [round(max(memory[part * sixth :][:sixth])) for part in range(6)],
        "MB",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        main(Path(folder))
