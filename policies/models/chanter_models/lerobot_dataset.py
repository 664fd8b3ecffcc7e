"""Reads a LeRobot dataset that `chanter episodes export` wrote, as the episodes that it was made of."""

import io
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow.parquet as parquet
from PIL import Image
from pyarrow import ArrowException

from .dataset import Dataset, Episode, Shrink
from .errors import BadInput
from .files import NUMBER, Required, read_json
from .robot import convention_of

IMAGES = "observation.images."
ADVICE = "It is not a whole LeRobot v3.0 dataset. Export it again"
INFO = {
    "features": {"action": {"names": object}},
    "fps": NUMBER,
    "total_episodes": int,
    "data_path": str,
    "video_path": (str, None),
}


def load_dataset(folder: Path, cameras: list[str] | None, shrink: Shrink) -> Dataset:
    info = read_json(folder / "meta/info.json", ADVICE, INFO)
    try:
        return read(folder, info, cameras, shrink)
    except (av.FFmpegError, ArrowException) as error:
        raise BadInput(f"cannot read {folder}: {error}. {ADVICE}") from error


def read(folder: Path, info: dict[str, Any], cameras: list[str] | None, shrink: Shrink) -> Dataset:
    names = info["features"]["action"]["names"]
    if not (robot := convention_of(names)):
        raise BadInput(
            f"the columns of {folder} are {names}, which do not give their units. Use `chanter episodes export`"
        )
    recorded = [key.removeprefix(IMAGES) for key in info["features"] if key.startswith(IMAGES)]
    dataset = Dataset(cameras or recorded, float(info["fps"]), [])
    if not recorded or not set(dataset.cameras) <= set(recorded):
        raise BadInput(f"{folder} has the cameras {recorded}, not {cameras or 'any'}. Choose with --cameras")

    units = np.array([1] * 6 + [robot["gripper_scale"]], np.float32)
    for file in sorted(folder.glob("meta/episodes/*/*.parquet")):
        for row in parquet.read_table(file).to_pylist():
            entry = Required(row, f"{file} lacks the column", ADVICE)
            path = folder / info["data_path"].format(**place(entry, "data"))
            table = parquet.read_table(path, filters=[("episode_index", "=", entry["episode_index"])])
            rows = Required(table.to_pydict(), f"{path} lacks the column", ADVICE)
            views = (frames(folder, info, entry, rows, IMAGES + camera) for camera in dataset.cameras)
            images = [np.stack([np.asarray(shrink(frame)) for frame in view]) for view in views]
            if any(len(view) != entry["length"] for view in images):
                raise BadInput(f"episode {entry['episode_index']} of {folder} lacks frames. {ADVICE}")
            measured, actions = (np.array(rows[key], np.float32) * units for key in ("observation.state", "action"))
            # A row's action is what was executed at the next tick. What was at the first is not kept.
            executed = np.concatenate([measured[:1], actions[:-1]])
            dataset.episodes.append(Episode(images, measured, executed, entry["tasks"][0], failed=False))
        print(f"read {len(dataset.episodes)} of {info['total_episodes']} episodes", file=sys.stderr)
    if len(dataset.episodes) != info["total_episodes"] or not dataset.episodes:
        raise BadInput(f"{folder} has {len(dataset.episodes)} of {info['total_episodes']} episodes. {ADVICE}")
    return dataset


def place(entry: dict[str, Any], kind: str) -> dict[str, int]:
    return {name: entry[f"{kind}/{name}"] for name in ("chunk_index", "file_index")}


def frames(
    folder: Path, info: dict[str, Any], entry: dict[str, Any], rows: dict[str, Any], key: str
) -> Iterator[Image.Image]:
    if key in rows:
        yield from (Image.open(io.BytesIO(image["bytes"])) for image in rows[key])
        return
    start = entry[f"videos/{key}/from_timestamp"]
    with av.open(folder / info["video_path"].format(video_key=key, **place(entry, f"videos/{key}"))) as video:
        video.seek(round(start * av.time_base))
        wanted = (frame for frame in video.decode(video=0) if frame.time > start - 0.5 / info["fps"])
        yield from (Image.fromarray(frame.to_ndarray(format="rgb24")) for frame in islice(wanted, entry["length"]))
