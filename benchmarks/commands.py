"""Each command that does not wait for an arm, on a small input and on one about ten times as large."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from common import BINARY, ROOT

# A rig that nothing was tuned to.
THREE_CAMERAS = [
    f"--set=cameras.{name}={{ source = 'sim', mount = '{mount}', width = 848, height = 480 }}"
    for name, mount in [("overhead", "overhead"), ("wrist", "wrist"), ("side", "overhead")]
]
OFF = "--set=network.listen=off"


def measure(*arguments: object) -> str:
    began, quiet = time.perf_counter(), subprocess.DEVNULL
    with subprocess.Popen([BINARY, *map(str, arguments)], stdin=quiet, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return f"{time.perf_counter() - began:.2f} s, {usage.ru_maxrss / 1000:.0f} MB"


def compare(what: str, *commands: Sequence[object]) -> None:
    print(f"| {what} |", *(f"{measure(*command)} |" for command in commands), flush=True)


def main() -> None:
    compare("`init`, `certificates`", ["init"], ["certificates", "keys", "localhost"])
    compare(
        "`doctor`: two small cameras; three at 848x480",
        *(["doctor", "demo.toml", OFF, *rig] for rig in ([], THREE_CAMERAS)),
    )
    studies = {"small": 8, "large": 80}
    compare(
        "`trials`: 40 and 400 episodes",
        *(
            ["trials", "demo.toml", OFF, "--out", out, f"--set=trials.layouts={count}"]
            for out, count in studies.items()
        ),
    )
    rigs = {"short": [], "long": ["--set=tasks.reach.seconds=50"]}
    one = ["trials", "demonstrations.toml", "--set=trials.layouts=1", *THREE_CAMERAS]
    compare(
        "`trials`: 5 and 50 s, three cameras at 848x480", *([*one, "--out", out, *more] for out, more in rigs.items())
    )
    compare("`report`: 40 and 400 trials", *(["report", out] for out in studies))
    compare("`episodes list`: the same", *(["episodes", "list", out] for out in studies))
    compare("`novelty`: the same", *(["novelty", "builtin:intact-reach", out, f"{out}.bank"] for out in studies))
    compare(
        "`dila actions`: the same",
        *(["dila", "actions", "builtin:dila-reach", out, "--out", f"{out}-actions"] for out in studies),
    )

    episodes = {out: next(Path(out, "episodes").iterdir()) for out in rigs}
    compare(
        "`dila transfer`: the 5 and 50 s",
        *(
            ["dila", "transfer", "builtin:dila-reach", one, one, "--out", f"{out}-moved"]
            for out, one in episodes.items()
        ),
    )
    compare("`episodes goal`: the same", *(["episodes", "goal", one, f"{out}-goal"] for out, one in episodes.items()))
    compare(
        "`episodes rerun`: the same",
        *(["episodes", "rerun", one, "demo.toml", "--out", f"{out}.svg"] for out, one in episodes.items()),
    )
    compare("`episodes video`: the same", *(["episodes", "video", one, f"{out}.mp4"] for out, one in episodes.items()))
    compare("`episodes export`: the same", *(["episodes", "export", out, f"{out}-dataset"] for out in rigs))

    for words in (6, 60):
        views = {name: f"short-goal/{name}.png" for name in ("overhead", "wrist")}
        case = {
            "images": views,
            "state": [0, 1.5, -1.1, 0, 1, 0, 0.06],
            "instruction": "go to the red block , " * (words // 6),
        }
        Path(f"{words}.json").write_text(json.dumps(case))
    compare(
        "`infer`, a VLA: 6 and 60 words", *(["infer", "builtin:cofactvla-mini", f"{words}.json"] for words in (6, 60))
    )
    compare("`calibrate`", ["calibrate", ROOT / "launch/calibration.toml", OFF, "--out", "calibrated"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        os.chdir(folder)
        main()
