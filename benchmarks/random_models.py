"""The papers' models with random weights, made from PyTorch and this repository alone."""

import math
import zlib
from collections import UserDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import torch
from chanter_models.cofactvla.checkpoint import load_checkpoint
from chanter_models.cofactvla.policy import Method, Policy
from chanter_models.cofactvla.sizes import Sizes as VlaSizes
from chanter_models.intact.encoders import Vit
from chanter_models.intact.export import TrainedPolicy
from chanter_models.intact.network import Sizes, WorldModel
from chanter_models.robot import recorded_convention
from common import VLA_VECTORS
from torch import Tensor

# The vocabulary's size costs no time, so it is the test checkpoint's.
PI05 = VlaSizes(
    image=224,
    patch=14,
    vision_width=1152,
    vision_hidden=4304,
    vision_depth=27,
    vision_heads=16,
    vocabulary=0,
    width=2048,
    hidden=16384,
    depth=18,
    heads=8,
    head_width=256,
    expert_width=1024,
    expert_hidden=4096,
    columns=32,
)
INTACT = Sizes(
    features=192,
    latent=192,
    projector_hidden=2048,
    prediction_hidden=2048,
    block_width=35,
    block_mixed=35,
    window=3,
    depth=6,
    heads=16,
    head_width=64,
    mlp_hidden=2048,
    actor_hidden=1024,
    actor_depth=3,
)


class RandomWeights(UserDict[str, Tensor]):
    """Stored in bf16, as a fine-tuned pi0.5 is, and read as f32."""

    def __init__(self, sizes: VlaSizes) -> None:
        shapes = sizes.tensors()
        # PyTorch draws on one core, and there are three billion numbers.
        with ThreadPoolExecutor() as pool:
            super().__init__(zip(shapes, pool.map(self.draw, shapes, shapes.values()), strict=True))

    @staticmethod
    def draw(name: str, shape: Sequence[int]) -> Tensor:
        random = torch.Generator().manual_seed(zlib.crc32(name.encode()))
        spread = (3 / math.prod(shape[1:])) ** 0.5 if len(shape) > 1 else 0.2
        is_gain = name.startswith("vision") and "norm" in name and name.endswith("weight")
        return torch.empty(shape).uniform_(-spread, spread, generator=random).add_(is_gain).bfloat16()

    def __getitem__(self, name: str) -> Tensor:
        return self.data[name].float()


def cofactvla(sizes: VlaSizes = PI05) -> Policy:
    """With the test checkpoint's cameras, tokenizer and statistics."""
    tiny = load_checkpoint(VLA_VECTORS / "checkpoint", None, None, None)
    sizes = replace(sizes, vocabulary=tiny.sizes.vocabulary)
    method = Method(ccr_layers=(sizes.depth - 3, sizes.depth - 2))
    return replace(tiny, sizes=sizes, weights=RandomWeights(sizes), method=method)


def intact() -> TrainedPolicy:
    torch.manual_seed(0)
    model = WorldModel(Vit(224, 14, 192, 12, 3, 768), INTACT).eval()
    for name, weights in model.named_parameters():
        # These start at zero, and actions would then do nothing.
        if "steering" in name:
            torch.nn.init.normal_(weights, std=0.02)
    action = {"mean": [0.0] * 7, "std": [0.001] * 7}
    return TrainedPolicy(["overhead"], 224, action, {}, recorded_convention(10), model=model)
