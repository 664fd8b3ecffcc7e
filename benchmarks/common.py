"""Runs the release binary for the benchmarks."""

import json
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def start_demo(out: Path, seconds: float, *settings: str) -> subprocess.Popen[bytes]:
    command = [ROOT / "target/release/chanter", "run", ROOT / "launch/demo.toml", "--json", "--out", out]
    overrides = [part for setting in settings for part in ("--set", setting)]
    return subprocess.Popen([*map(str, command), "--seconds", str(seconds), *overrides], stdout=subprocess.PIPE)


def report_of(process: subprocess.Popen[bytes]) -> Any:
    printed = process.communicate()[0]
    if process.returncode:
        raise SystemExit("chanter failed")
    return json.loads(printed)
