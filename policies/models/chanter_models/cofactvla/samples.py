"""Recorded episodes as pi0.5's inputs and targets."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor

from ..dataset import Episode
from ..robot import AXES
from .policy import Scaling, prompt

# Joints are counted from the measured pose, which a small model learns far sooner. The gripper is absolute.
RELATIVE = [axis != "gripper" for axis in AXES]
SPECIAL_TOKENS = ["<pad>", "<bos>", "<unk>"]
BINS = range(-1, 256)
# An axis that hardly moved would otherwise have its noise stretched over the whole range, rad or m.
LEAST_RANGE = np.array([0.4] * 6 + [0.04])


def shrink(image: Image.Image, size: int) -> Image.Image:
    """As Chanter does at run time: bilinear, and not antialiased. The margins are added batch by batch."""
    ratio = max(image.size) / size
    shrunk = (int(image.width / ratio), int(image.height / ratio))
    return image.transform(shrunk, Image.Transform.EXTENT, (0, 0, *image.size), Image.Resampling.BILINEAR)


def word_tokenizer(instructions: list[str]) -> Tokenizer:
    """One token for each bin and each word of the instructions. Any other word is `<unk>`."""
    words = pre_tokenizers.Sequence([pre_tokenizers.CharDelimiterSplit(mark) for mark in " \n:,;.!?"])
    seen = {word for text in instructions for word, _ in words.pre_tokenize_str(prompt(text, []).lower())}
    tokens = dict.fromkeys([*SPECIAL_TOKENS, *map(str, BINS), *sorted(seen)])
    tokenizer = Tokenizer(models.WordLevel({token: index for index, token in enumerate(tokens)}, unk_token="<unk>"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), words
    tokenizer.post_processor = processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", 1)])
    tokenizer.enable_padding()
    return tokenizer


@dataclass
class Batch:
    images: Tensor  # sample, view, RGB, row, column
    tokens: Tensor
    instructions: Tensor  # indices into `Samples.instructions`
    states: Tensor
    actions: Tensor
    endings: Tensor  # the state in which the episode ends


class Samples:
    def __init__(self, episodes: list[Episode], rows: int, image_size: int) -> None:
        self.rows, self.image_size = rows, image_size
        self.instructions = {text: index for index, text in enumerate(sorted({one.instruction for one in episodes}))}
        self.tokenizer = word_tokenizer(list(self.instructions))
        self.state = quantiles(np.concatenate([episode.measured for episode in episodes]))
        self.action = quantiles(np.concatenate([self.chunks(one, np.arange(len(one.measured))) for one in episodes]))

    def chunks(self, episode: Episode, ticks: NDArray[np.int64]) -> NDArray[np.float32]:
        """Row i is the pose executed i + 1 ticks later. After its last tick the arm stays still."""
        later = np.minimum(ticks[:, None] + np.arange(1, self.rows + 1), len(episode.executed) - 1)
        return np.asarray(episode.executed[later] - (episode.measured[ticks] * RELATIVE)[:, None], np.float32)

    def draw(self, episodes: list[Episode], count: int, random: np.random.Generator, device: str) -> Batch:
        chosen = [episodes[index] for index in random.integers(len(episodes), size=count)]
        # Early ticks come up more often: only there does the instruction tell more than the arm's own pose.
        picks = [(episode, (len(episode.measured) * random.random(1) ** 2).astype(np.int64)) for episode in chosen]
        states = normalise(np.concatenate([episode.measured[tick] for episode, tick in picks]), self.state)
        bins = np.clip(np.floor((states + 1) * 128), BINS[0], BINS[-1]).astype(int).tolist()
        prompts = [prompt(episode.instruction, state) for episode, state in zip(chosen, bins, strict=True)]
        fields = (
            [
                self.letterbox(np.concatenate([one.images[view][tick] for one, tick in picks]))
                for view in range(len(chosen[0].images))
            ],
            [encoding.ids for encoding in self.tokenizer.encode_batch_fast(prompts)],
            [self.instructions[episode.instruction] for episode in chosen],
            states,
            normalise(np.concatenate([self.chunks(*pick) for pick in picks]), self.action),
            normalise(np.stack([episode.measured[-1] for episode in chosen]), self.state),
        )
        return Batch(
            torch.stack(fields[0], 1).to(device), *(torch.as_tensor(field, device=device) for field in fields[1:])
        )

    def letterbox(self, images: NDArray[np.uint8]) -> Tensor:
        down, across = (self.image_size - size for size in images.shape[1:3])
        margins = (across // 2, across - across // 2, down // 2, down - down // 2)
        return F.pad(torch.from_numpy(images).movedim(-1, 1), margins) / 127.5 - 1


def quantiles(values: NDArray[np.float32]) -> Scaling:
    low, high = np.quantile(values.reshape(-1, len(AXES)), [0.01, 0.99], axis=0)
    wider = np.maximum(LEAST_RANGE - (high - low), 0) / 2
    return Scaling((low - wider).tolist(), ((high - low) / 2 + wider).tolist(), -1.0, [low.tolist(), high.tolist()])


def normalise(values: NDArray[np.float32], scaling: Scaling) -> NDArray[np.float32]:
    origin, unit = np.array([scaling.origin, scaling.unit], np.float32)
    return np.asarray((values - origin) / unit + scaling.at_origin)
