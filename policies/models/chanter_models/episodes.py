"""Reads Chanter's recordings into arrays for training."""

import io
import json
import sys
from pathlib import Path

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


def load_episodes(folder: Path, cameras: list[str] | None, shrink: Shrink) -> Dataset:
    paths = sorted(folder.rglob("*.mcap"))
    if not paths:
        raise BadInput(f"there are no .mcap episodes under {folder}. Record some with `chanter teleop`")
    dataset = Dataset(cameras or [], 0.0, [])
    for number, path in enumerate(paths, 1):
        try:
            dataset.episodes.append(read_episode(path, dataset, shrink))
        except Unusable as reason:
            print(f"leaving out {path}: {reason}", file=sys.stderr)
        if number % 250 == 0 or number == len(paths):
            print(f"read {number} of {len(paths)} episodes", file=sys.stderr)
    if not dataset.episodes:
        raise BadInput(f"none of the {len(paths)} episodes under {folder} is usable, for the reasons above")
    return dataset


def read_episode(path: Path, dataset: Dataset, shrink: Shrink) -> Episode:
    """The first episode read gives `dataset` its rate, and its cameras if it has none."""
    with path.open("rb") as file:
        try:
            reader = make_reader(file, decoder_factories=[DECODER])
            metadata = {record.name: record.metadata for record in reader.iter_metadata()}
        except (McapError, ValueError, OSError) as error:
            raise Unusable("it is cut short, or not an MCAP file") from error
        if "chanter.outcome" not in metadata:
            raise Unusable("it is not a finished Chanter episode")
        header, outcome = metadata["chanter.episode"], json.loads(metadata["chanter.outcome"]["outcome"])
        # A run with no time limit ends by a stop, and has a verdict.
        if outcome.get("stopped") and "verdict" not in outcome:
            raise Unusable("it was stopped before its end")
        if outcome.get("scored_in_ledger"):
            raise Unusable("its score is in its study's ledger; train on what `chanter episodes export` makes of it")
        if header["format"] != FORMAT_VERSION:
            raise BadInput(
                f"{path} is format {header['format']}, and this reads {FORMAT_VERSION}. Update chanter-models"
            )

        recorded = json.loads(header["cameras"])
        dataset.cameras, dataset.rate_hz = dataset.cameras or recorded, float(header["rate_hz"])
        if not recorded or not set(dataset.cameras) <= set(recorded):
            raise BadInput(f"{path} has the cameras {recorded}, not {dataset.cameras or 'any'}. Choose with --cameras")
        states = [json.loads(message.data) for _, _, message in reader.iter_messages(topics=["/state"])]
        if len(states) < 2 or any(
            state["tick"] != tick or state["mode"] == "fault" for tick, state in enumerate(states)
        ):
            raise Unusable("it has a fault, a missing tick or no motion")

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
    # A trial gives its success, and a run its verdict if it has one.
    failed = (outcome.get("verdict") or outcome).get("success") is False
    return Episode(images, poses(states), poses([state["executed"] for state in states]), header["instruction"], failed)


# Shared, so that each schema is compiled once.
DECODER = DecoderFactory()
