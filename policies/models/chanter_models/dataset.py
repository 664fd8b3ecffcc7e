"""Episodes as arrays for training, whichever format they were read from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# Makes a frame the size that a model takes, with the filter that Chanter uses for that model at run time.
Shrink = Callable[[Image.Image], Image.Image]


@dataclass
class Episode:
    """One row for each tick. Poses are six joints, rad, and the gripper, m."""

    images: list[NDArray[np.uint8]]  # for each camera: tick, row, column, RGB
    measured: NDArray[np.float32]
    executed: NDArray[np.float32]
    instruction: str
    failed: bool


@dataclass
class Dataset:
    cameras: list[str]
    rate_hz: float
    episodes: list[Episode]


def shrink(image: Image.Image, size: int) -> Image.Image:
    """As Chanter does for a world model at run time."""
    return image.resize((size, size), Image.Resampling.BILINEAR)
