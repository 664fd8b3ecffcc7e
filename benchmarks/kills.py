"""Kills a recording session at random moments, and says how much of the open episode was lost."""

import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import BINARY, ROOT, result
from mcap.reader import make_reader

EPISODE_FRAMES = 12
SETTINGS = {"teleop.device": "scripted", "teleop.episode_seconds": EPISODE_FRAMES / 10, "network.listen": "off"}
SETTINGS |= {f"cameras.{name}.{side}": 64 for name in ("overhead", "wrist") for side in ("width", "height")}


def kill_sessions(out: Path, count: int) -> list[tuple[float, list[str]]]:
    """Each has a numbered folder. Gives the time of its death, and the episodes that it had said were saved."""

    def kill_one(seed: int) -> tuple[float, list[str]]:
        command = [BINARY, "teleop", ROOT / "launch/teleop.toml", "--real-time", "--episodes=99", f"--out={out}/{seed}"]
        command += [f"--set={key}={value}" for key, value in SETTINGS.items()]
        with subprocess.Popen(
            [*map(str, command)], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            while not (out / f"{seed}/episode-00000.mcap").exists() and process.poll() is None:
                time.sleep(0.01)
            time.sleep(random.Random(seed).uniform(0, 2.6))
            process.kill()
            return time.time(), [line.split()[1] for line in process.stderr or [] if line.startswith("saved")]

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(kill_one, range(count)))


def last_time(folder: Path) -> float:
    with max(folder.glob("*.mcap")).open("rb") as file:
        return float(max(message.log_time for *_, message in make_reader(file).iter_messages())) / 1e9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        deaths = kill_sessions(Path(scratch), 100)
        result("episodes", "repair", scratch)
        worst = max(moment - last_time(Path(scratch, str(seed))) for seed, (moment, _) in enumerate(deaths))
        print(f"100 kills: the open episode ends at most {worst:.2f} s before the kill")
