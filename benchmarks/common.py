"""Runs the release binary for the benchmarks."""

import json
import os
import select
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
BINARY = Path(os.environ.get("CHANTER", ROOT / "target/release/chanter"))
VLA_VECTORS = ROOT / "tests/vectors/cofactvla_tiny"
FRAMES = [str(VLA_VECTORS / f"cases/scene{scene}_cam_high.png") for scene in range(4)]


def start_demo(out: Path, seconds: float, *settings: str) -> subprocess.Popen[bytes]:
    command = [BINARY, "run", ROOT / "launch/demo.toml", "--json", "--out", out]
    overrides = [part for setting in settings for part in ("--set", setting)]
    return subprocess.Popen([*map(str, command), "--seconds", str(seconds), *overrides], stdout=subprocess.PIPE)


def report_of(process: subprocess.Popen[bytes]) -> Any:
    printed, errors = process.communicate()
    if process.returncode:
        raise SystemExit(f"chanter failed {(errors or b'').decode()[-500:]}")
    return json.loads(printed)


def result(*arguments: object) -> Any:
    return report_of(subprocess.Popen([BINARY, *map(str, arguments), "--json"], stdout=subprocess.PIPE))


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def relay(host: int, arm: int, until: float) -> Iterator[tuple[float, bytes]]:
    """Passes bytes between two terminals, and gives each piece with the time at which it came."""
    while (left := until - time.monotonic()) > 0:
        for end in select.select([host, arm], [], [], left)[0]:
            data, now = os.read(end, 65536), time.monotonic()
            os.write(arm if end == host else host, data)
            yield now, data


def case_for(bundle: Path) -> dict[str, Any]:
    """Any observation that `chanter infer` takes for this bundle."""
    manifest = json.loads((bundle / "bundle.json").read_text())
    if manifest["family"] == "cofactvla":
        images = dict(zip(manifest["cameras"], FRAMES, strict=False))
        return {"images": images, "state": manifest["state"]["origin"], "instruction": "pick up the red block"}
    names = [camera["name"] for camera in manifest["cameras"]]
    return {"images": dict(zip(names, FRAMES, strict=False)), "goal": dict(zip(names, FRAMES[2:], strict=False))}
