"""How builtin:cofactvla-mini moves under inference delay, with real-time chunking and without. In lockstep."""

import json
import tempfile
from pathlib import Path

import numpy as np
from common import ROOT, result
from mcap.reader import make_reader

TICK = 0.1


def seam_accelerations(episode: Path) -> list[float]:
    """Before the guard, rad/s²: the worst joint's, at the ticks on either side of each change of chunk."""
    with episode.open("rb") as file:
        states = [json.loads(message.data) for *_, message in make_reader(file).iter_messages(topics=["/state"])]
    wanted = np.array([state["requested"]["joints"] for state in states])
    around = np.abs(np.diff(wanted, 2, axis=0)).max(axis=1) / TICK**2
    # The first chunk follows no other.
    seams = [state["tick"] for state in states if state["inference_ms"] is not None][1:]
    return [float(around[tick - 2 : tick].max()) for tick in seams]


def study(scratch: Path, layouts: int, delay_ms: int, *settings: str) -> dict[str, float]:
    text = (ROOT / "launch/ablation.toml").read_text().partition("[policies.")[0]
    policy = "\n".join(['bundle = "builtin:cofactvla-mini"', f"delay_ms = {delay_ms}", *settings])
    folder = Path(tempfile.mkdtemp(dir=scratch))
    (folder / "study.toml").write_text(f"{text}[policies.mini]\n{policy}\n[tasks.go_to]\n[trials]\nlayouts = {layouts}")
    report = result("trials", folder / "study.toml", "--out", folder / "out", "--set", "network.listen=off")
    trials = [json.loads(line) for line in (folder / "out/trials.jsonl").read_text().splitlines()[1:]]
    seams = [value for trial in trials for value in seam_accelerations(folder / "out" / trial["episode"])]
    return {
        "successes": report["cells"][0]["successes"],
        "starved_ticks": sum(trial["starved_ticks"] for trial in trials),
        "seam_p95": round(float(np.percentile(seams, 95)), 2),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        cases = [(delay, "rtc = true") for delay in (0, 50, 150, 400)] + [
            (400, "rtc = false"),
            (400, "pause_after = 10"),
        ]
        for delay, setting in cases:
            print(f"{delay} ms, {setting}, 100 layouts: {study(Path(scratch), 100, delay, setting)}", flush=True)
