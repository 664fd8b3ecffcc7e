"""Reads Chanter's recordings into arrays for training."""

import io
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mcap.exceptions import McapError
from mcap.reader import make_reader
from mcap_protobuf.decoder import DecoderFactory
from numpy.typing import NDArray
from PIL import Image

from .dataset import Dataset, Episode, Shrink
from .errors import BadInput

FORMAT_VERSION = "1"


class Unusable(Exception):
    """An episode that is sound as a file but should not be learned from."""


@dataclass
class Training:
    """What Chanter's recorder decided about an episode. The rule itself is Chanter's, and is not repeated here."""

    unusable: str | None
    failed: bool
    # For each unbroken movement, the first frame and the end of each run of frames to learn from.
    parts: list[list[dict[str, int]]]


def find_episodes(folder: Path) -> list[Path]:
    """Follows links, and finds once what can be reached in two ways."""
    seen: set[Path] = set()
    found: dict[Path, Path] = {}
    for parent, folders, files in os.walk(folder, followlinks=True):
        if Path(parent).resolve() in seen:
            folders.clear()
            continue
        seen.add(Path(parent).resolve())
        for path in (Path(parent, name) for name in files):
            if path.suffix.lower() == ".mcap" and not path.name.startswith("._"):
                found.setdefault(path.resolve(), path)
    return sorted(found.values())


def training_of_first_release(outcome: dict[str, Any], states: list[dict[str, Any]]) -> Training:
    """Such a file has no decision in it. One that is plainly whole is taken, and any other is left to Chanter."""
    is_ended_plainly = not any(outcome.get(key) for key in ("stopped", "fault", "scored_in_ledger"))
    is_steered_throughout = all(
        state["tick"] == tick and state.get("control", "policy") in ("policy", "teleop")
        for tick, state in enumerate(states)
    )
    has_motion = any(state["executed"] != states[0]["executed"] for state in states)
    advice = "it has a stop, a fault, a gap or its score elsewhere; train on what `chanter episodes export` makes of it"
    # A trial gives its success, and a run its verdict if it has one.
    failed = (outcome.get("verdict") or outcome).get("success") is False
    is_plain = is_ended_plainly and is_steered_throughout and has_motion
    return Training(None if is_plain else advice, failed, [[{"start": 0, "end": len(states)}]])


def load_episodes(folder: Path, cameras: list[str] | None, shrink: Shrink) -> Dataset:
    paths = find_episodes(folder)
    if not paths:
        raise BadInput(f"there are no .mcap episodes under {folder}. Record some with `chanter teleop`")
    dataset = Dataset(cameras or [], 0.0, [])
    for number, path in enumerate(paths, 1):
        try:
            dataset.episodes.extend(read_episode(path, dataset, shrink))
        except Unusable as reason:
            print(f"leaving out {path}: {reason}", file=sys.stderr)
        if number % 250 == 0 or number == len(paths):
            print(f"read {number} of {len(paths)} episodes", file=sys.stderr)
    if not dataset.episodes:
        raise BadInput(f"none of the {len(paths)} episodes under {folder} is usable, for the reasons above")
    return dataset


def read_episode(path: Path, dataset: Dataset, shrink: Shrink) -> list[Episode]:
    """A glide splits a recording into several. The first gives `dataset` its rate, and its cameras if it has none."""
    with path.open("rb") as file:
        try:
            reader = make_reader(file, decoder_factories=[DECODER])
            metadata = {record.name: record.metadata for record in reader.iter_metadata()}
        except (McapError, ValueError, OSError) as error:
            raise Unusable("it is cut short, or not an MCAP file") from error
        if "chanter.outcome" not in metadata:
            raise Unusable("it is not a finished Chanter episode")
        header = metadata["chanter.episode"]
        if header["format"] != FORMAT_VERSION:
            raise BadInput(
                f"{path} is format {header['format']}, and this reads {FORMAT_VERSION}. Update chanter-models"
            )

        states = [json.loads(message.data) for _, _, message in reader.iter_messages(topics=["/state"])]
        if "chanter.training" in metadata:
            training = Training(**json.loads(metadata["chanter.training"]["training"]))
        else:
            training = training_of_first_release(json.loads(metadata["chanter.outcome"]["outcome"]), states)
        if training.unusable:
            raise Unusable(training.unusable)

        recorded = json.loads(header["cameras"])
        dataset.cameras = dataset.cameras or recorded
        dataset.rate_hz = float(header["rate_hz"])
        if not recorded or not set(dataset.cameras) <= set(recorded):
            raise BadInput(f"{path} has the cameras {recorded}, not {dataset.cameras or 'any'}. Choose with --cameras")

        views: dict[str, list[NDArray[np.uint8]]] = {f"/camera/{name}/image": [] for name in dataset.cameras}
        for _, channel, _, image in reader.iter_decoded_messages(topics=list(views)):
            views[channel.topic].append(np.asarray(shrink(Image.open(io.BytesIO(image.data)))))

    def poses(rows: list[dict[str, list[float]]]) -> NDArray[np.float32]:
        return np.array([[*row["joints"], row["gripper"]] for row in rows], dtype=np.float32)

    images = [np.stack(view) for view in views.values()]
    if dataset.episodes and [view.shape[1:] for view in images] != [
        view.shape[1:] for view in dataset.episodes[0].images
    ]:
        raise Unusable("its frames have other proportions than the first episode's")
    measured = poses(states)
    executed = poses([state["executed"] for state in states])
    parts = [[frame for run in runs for frame in range(run["start"], run["end"])] for runs in training.parts]
    return [
        Episode([view[part] for view in images], measured[part], executed[part], header["instruction"], training.failed)
        for part in parts
    ]


# Shared, so that each schema is compiled once.
DECODER = DecoderFactory()
