"""Training windows: frames, one block apart, with the blocks before and between them."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .dataset import Episode
from .preprocessing import standardise
from .world_bundle import BLOCK

# So that an axis that hardly moves is not magnified into noise: per-tick steps, then poses; rad, and m last.
ACTION_STD_FLOOR = np.array([0.005] * 7, dtype=np.float32)
POSE_STD_FLOOR = np.array([0.1] * 6 + [0.01], dtype=np.float32)


def actions_at(episode: Episode, ticks: NDArray[np.int64]) -> NDArray[np.float32]:
    """Joint steps and the gripper's opening. Before and after its episode the arm stands still."""
    before, after = (episode.executed.take(at, axis=0, mode="clip") for at in (ticks, ticks + 1))
    return np.concatenate([after[:, :-1] - before[:, :-1], after[:, -1:]], axis=1)


@dataclass
class Scale:
    mean: NDArray[np.float32]
    std: NDArray[np.float32]

    @staticmethod
    def fit(rows: NDArray[np.float32], floor: NDArray[np.float32]) -> "Scale":
        values = rows.astype(np.float64)
        return Scale(
            values.mean(axis=0).astype(np.float32), np.maximum(values.std(axis=0, ddof=1), floor).astype(np.float32)
        )

    def apply(self, values: NDArray[np.float32]) -> Tensor:
        return torch.from_numpy((values - self.mean) / self.std)


@dataclass
class Batch:
    images: Tensor  # window, frame, camera, channel, row, column
    poses: Tensor  # window, frame, axis
    blocks: Tensor  # window, transition, number: what followed each frame but the last
    previous: Tensor  # the block before each of those


class Windows:
    # An actor that always sees its last block learns to copy it, and then never starts from rest.
    FORGET_PREVIOUS = 0.5

    def __init__(self, episodes: list[Episode], frames: int, seed: int, device: str) -> None:
        self.random, self.device, self.span = np.random.default_rng(seed), device, (frames - 1) * BLOCK
        actions = np.concatenate([actions_at(one, np.arange(len(one.executed))) for one in episodes])
        self.actions = Scale.fit(actions, ACTION_STD_FLOOR)
        self.poses = Scale.fit(np.concatenate([one.measured for one in episodes]), POSE_STD_FLOOR)
        # For the manifest. A model knows nothing of actions beyond those that it saw, so planners keep within them.
        entry = {"mean": self.actions.mean, "std": self.actions.std, "low": actions.min(0), "high": actions.max(0)}
        self.action_entry: dict[str, list[float]] = {name: values.tolist() for name, values in entry.items()}
        self.starts = [(one, tick) for one in episodes for tick in range(max(1, len(one.executed) - self.span))]

    def sample(self, count: int) -> Batch:
        chosen = [self.starts[index] for index in self.random.integers(len(self.starts), size=count)]
        frames = np.arange(0, self.span + 1, BLOCK)
        images = np.array(
            [[view.take(start + frames, axis=0, mode="clip") for view in one.images] for one, start in chosen]
        ).swapaxes(1, 2)
        poses = np.stack([one.measured.take(start + frames, axis=0, mode="clip") for one, start in chosen])
        actions = np.stack([actions_at(one, start + np.arange(-BLOCK, self.span)) for one, start in chosen])
        blocks = actions.reshape(count, len(frames), BLOCK, -1)
        previous = blocks[:, :-1].copy()
        previous[self.random.random(previous.shape[:2]) < self.FORGET_PREVIOUS, :, :-1] = 0
        return Batch(
            standardise(torch.from_numpy(images).to(self.device)),
            self.poses.apply(poses).to(self.device),
            self.actions.apply(blocks[:, 1:]).flatten(2).to(self.device),
            self.actions.apply(previous).flatten(2).to(self.device),
        )
