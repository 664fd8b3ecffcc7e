"""Exporting 100 episodes beside LeRobot writing the same frames, with the same codec and settings; and then 1,000."""

import importlib
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from chanter_models.dataset import Dataset
from chanter_models.episodes import read_episode
from common import BINARY, ROOT, result

datasets = importlib.import_module("lerobot.datasets.lerobot_dataset")


def export(episodes: Path, dataset: Path) -> tuple[float, str]:
    """The seconds taken, and the peak memory of Chanter and of the largest ffmpeg."""
    began, own = time.monotonic(), 0
    process = subprocess.Popen(
        [BINARY, "episodes", "export", episodes, dataset, "--failures"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    largest = 0
    while process.poll() is None:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        own, largest = max(own, peak_kb(process.pid)), max([largest, *map(peak_kb, children)])
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit("the export failed")
    return time.monotonic() - began, f"{own / 1000:.0f} MB, and {largest / 1000:.0f} MB in each ffmpeg"


def peak_kb(process: object) -> int:
    try:
        return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0])
    except (OSError, IndexError):
        return 0


def lerobot_seconds(episodes: Path, ours: Path, root: Path, **options: object) -> float:
    """Reading the episodes is not counted."""
    features = json.loads((ours / "meta/info.json").read_text())["features"]
    cameras = [key for key in features if key.startswith("observation.images.")]
    keys = ["action", "observation.state", *cameras]
    features = {
        key: {**{part: features[key][part] for part in ("dtype", "names")}, "shape": tuple(features[key]["shape"])}
        for key in keys
    }
    began, reading = time.monotonic(), 0.0
    dataset = datasets.LeRobotDataset.create("local/benchmark", 10, features, root, **options)
    for path in sorted(episodes.iterdir()):
        opened = time.monotonic()
        [episode] = read_episode(path, Dataset([], 0, []), lambda image: image)
        reading += time.monotonic() - opened
        for row in zip(np.roll(episode.executed, -1, 0), episode.measured, *episode.images, strict=True):
            dataset.add_frame({**dict(zip(keys, row, strict=True)), "task": episode.instruction})
        dataset.save_episode()
    dataset.finalize()
    return time.monotonic() - began - reading


def main(scratch: Path) -> None:
    hundred, thousand = scratch / "hundred", scratch / "thousand"
    settings = ["--set", "teleop.device=scripted", "--set", "tasks.go_to.seconds=2", "--task", "go_to"]
    result("teleop", ROOT / "launch/teleop.toml", "--episodes", 100, "--out", hundred, *settings)
    ours, memory = export(hundred, scratch / "ours")
    frames = json.loads((scratch / "ours/meta/info.json").read_text())["total_frames"]
    print(f"100 episodes, {frames} frames: {ours:.1f} s, {memory}", flush=True)
    ways: dict[str, dict[str, int]] = {
        "streaming": {"streaming_encoding": True},
        "default": {"image_writer_threads": 8},
    }
    for name, options in ways.items():
        theirs = lerobot_seconds(hundred, scratch / "ours", scratch / name, **options)
        print(f"LeRobot, {name}: {theirs:.1f} s ({theirs / ours:.2f}x)", flush=True)

    for copy in range(10):
        (thousand / str(copy)).mkdir(parents=True)
        for path in hundred.iterdir():
            os.link(path, thousand / str(copy) / path.name)
    more, memory = export(thousand, scratch / "more")
    print(f"1,000 episodes: {more:.1f} s ({more / ours:.1f}x), {memory}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        main(Path(folder))
