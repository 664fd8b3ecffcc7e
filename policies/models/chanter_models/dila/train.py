"""Trains a small DiLA on recorded episodes, from one camera."""

import itertools
from dataclasses import asdict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..dataset import Dataset
from ..errors import BadInput
from ..robot import AXES, recorded_convention
from ..training import Recipe, descend
from ..windows import Batch, Windows
from ..world_bundle import BLOCK
from .codecs import PatchCodec
from .export import TrainedDila
from .memory import MemorySizes
from .network import Dila, Layers, Sizes

CLIP = 4
PATCHES_ACROSS = 4
CODEC_WINDOWS = 500
SMALL = Sizes(
    features=64,
    structure=8,
    content=16,
    latent_action=16,
    spatial=Layers(2, 4, 16),
    temporal=Layers(1, 2, 16),
    fusion=Layers(1, 2, 16),
    dynamics=Layers(1, 2, 16),
    dynamics_width=32,
    memory=MemorySizes(depth=1, inner=32, state=4, step_rank=2, taps=4),
    inverse=(16, 16, 16, 16, 16, 64),
    block_width=BLOCK * len(AXES),
    action_hidden=64,
)
# The paper's five, and three of ours: the action MLP is trained along with the rest, and each patch's structure is
# drawn towards the pose, or distances in structure would be flat wherever the arm and its goal do not overlap.
WEIGHTS = {"features": 2.0, "forward": 0.03, "cycle": 0.03, "size": 0.001, "symmetry": 0.001}
WEIGHTS |= {"mapped": 0.03, "steered": 10.0, "pose": 10.0}
# Less change than this is no motion, and has no opposite.
MOVED = 0.01


def loss_terms(model: Dila, codec: PatchCodec, batch: Batch, has_context: bool) -> dict[str, Tensor]:
    clips = batch.images.shape[:2]
    features = torch.unflatten(codec(batch.images.flatten(0, 2)), 0, clips)

    def singly(frames: Tensor) -> Tensor:
        return frames.flatten(0, 1)[:, None]

    parts = model.split(features if has_context else singly(features))
    structure, content = (part.reshape(*clips, *part.shape[2:]) for part in parts)
    before, change = structure[:, :-1], structure.diff(dim=1)
    inferred, mapped = model.Inverse_model(change), model.latent_action(batch.blocks)
    # The surest way to foresee structure is to have none, so the heavier loss may not shape it.
    predicted, steered = (
        model.forward_dynamics(singly(start), singly(action)).reshape(change.shape)
        for start, action in [(before, inferred), (before.detach(), mapped)]
    )
    cycled, onward, backward = model.Inverse_model(torch.cat([predicted, change.detach(), -change.detach()])).chunk(3)

    memories, state = [], features.new_zeros(model.sizes.memory.depth, 1, 1, 1)
    for frame in content.unbind(1)[:-1]:
        memory, state = model.content_fusion.content_memory(frame, state)
        memories.append(memory)
    first = features[:, :1].expand(-1, clips[1] - 1, -1, -1)
    fused = model.fuse(singly(before + predicted), singly(first), singly(torch.stack(memories, 1)))

    moved = change.flatten(2).norm(dim=-1) > MOVED
    return {
        "features": F.mse_loss(fused, singly(features[:, 1:])),
        "forward": F.mse_loss(predicted, change),
        "cycle": F.mse_loss(cycled, inferred) + 0.5 * torch.exp(-10 * inferred.flatten(0, 1).std(dim=0).mean()),
        "size": inferred.norm(dim=-1).mean(),
        "symmetry": ((1 + F.cosine_similarity(onward, backward, dim=-1)).square() * moved).sum() / (moved.sum() + 1e-8),
        "mapped": F.mse_loss(mapped, inferred.detach()),
        "steered": F.mse_loss(steered, change.detach()),
        "pose": (structure[..., : len(AXES)] - batch.poses[:, :, None]).square().mean(),
    }


def train(dataset: Dataset, recipe: Recipe) -> TrainedDila:
    if len(dataset.cameras) != 1:
        raise BadInput(
            f"DiLA sees through one camera, and these episodes have {dataset.cameras}. Choose with --cameras"
        )
    torch.manual_seed(recipe.seed)
    windows = Windows(dataset.episodes, CLIP, recipe.seed, recipe.device)
    codec = PatchCodec(windows.sample(CODEC_WINDOWS).images.flatten(0, 2), PATCHES_ACROSS, SMALL.features)
    model = Dila(SMALL)
    # A planner's goal is a frame by itself, so every other batch is encoded without its clip.
    has_context = itertools.cycle([True, False])

    def losses() -> dict[str, Tensor]:
        return loss_terms(model, codec, windows.sample(recipe.batch), next(has_context))

    descend(nn.ModuleList([model, codec]), recipe, WEIGHTS, losses)
    source: dict[str, object] = {"found": "DiLA", "trained": asdict(recipe), "episodes": len(dataset.episodes)}
    shared = (dataset.cameras, recipe.image_size, windows.action_entry, source, recorded_convention(dataset.rate_hz))
    return TrainedDila(*shared, model=model, codec=codec, block=BLOCK, clip=CLIP)
