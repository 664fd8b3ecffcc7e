"""Tensors that depend only on their names, so that a reference checkpoint need not be stored."""

import zlib

import numpy as np
import torch


def seeded(name, shape):
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    is_gain = len(shape) == 1 and not name.endswith(("bias", "beta"))
    scale = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.2
    return torch.tensor(values * scale + is_gain, dtype=torch.float32)


def seeded_frames(count, size=224):
    """A square that moves over coarse noise: frame, row, column, RGB."""
    ground = np.random.RandomState(0).randint(256, size=(size // 8, size // 8, 3)).repeat(8, 0).repeat(8, 1)
    frames = np.stack([ground] * count).astype(np.uint8)
    for index, frame in enumerate(frames):
        frame[8 * index : 8 * index + 80, 5 * index : 5 * index + 80] = (220, 40, 30)
    return frames
