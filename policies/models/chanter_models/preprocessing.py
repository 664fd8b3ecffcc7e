"""From frames to a vision model's input, as Chanter does it at run time."""

import torch
from torch import Tensor

IMAGE_MEAN = (0.485, 0.456, 0.406)
IMAGE_STD = (0.229, 0.224, 0.225)


def standardise(images: Tensor) -> Tensor:
    """From 0..255 with RGB last, to the model's input with RGB before rows and columns."""
    mean, std = (torch.tensor(values, device=images.device) for values in (IMAGE_MEAN, IMAGE_STD))
    return images.float().mul_(1 / (255 * std)).sub_(mean / std).movedim(-1, -3)


def camera_entries(names: list[str], size: int, resampling: str = "bilinear") -> list[dict[str, object]]:
    """For a manifest."""
    shared = {"width": size, "height": size, "filter": resampling, "mean": IMAGE_MEAN, "std": IMAGE_STD}
    return [{"name": name, **shared} for name in names]
