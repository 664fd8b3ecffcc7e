"""DiLA as a bundle of graphs."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from ..bundle import Graph, write_bundle
from ..preprocessing import camera_entries
from ..world_bundle import Trained, rollout_graph
from .codecs import DinoCodec, PatchCodec
from .network import Dila


@dataclass(kw_only=True)
class TrainedDila(Trained):
    model: Dila = field(repr=False)
    codec: DinoCodec | PatchCodec = field(repr=False)
    # The ticks between the frames that it was trained on, and the frames in a clip.
    block: int
    clip: int


def export(policy: TrainedDila, folder: Path) -> None:
    model, codec, sizes = policy.model.eval(), policy.codec.eval(), policy.model.sizes
    image = [1, 3, policy.image_size, policy.image_size]
    patches = codec(torch.zeros(image)).shape[1]
    features, structure, memory = ([1, 1, patches, width] for width in (sizes.features, sizes.structure, sizes.content))
    state, latent = [sizes.memory.depth, patches, sizes.memory.inner, sizes.memory.state], patches * sizes.structure

    def see(view: Tensor) -> list[Tensor]:
        seen = codec(view)
        return [seen.mean(1), seen[None]]

    def infer_actions(clip: Tensor) -> list[Tensor]:
        found = model.split(clip)[0]
        return [model.Inverse_model(found[:, 1:] - found[:, :-1])]

    def perceive(seen: Tensor, before: Tensor) -> list[Tensor]:
        found, content = model.split(seen)
        return [found, *model.content_fusion.content_memory(content, before)]

    def imagine(before: Tensor, action: Tensor, first: Tensor, remembered: Tensor) -> list[Tensor]:
        after = before + model.forward_dynamics(before, action)
        return [after, model.fuse(after, first, remembered)]

    def roll_out(start: Tensor, candidates: Tensor) -> list[Tensor]:
        reached = [start.reshape(structure)]
        for action in torch.split(model.latent_action(candidates), 1, 1):
            reached.append(reached[-1] + model.forward_dynamics(reached[-1], action))
        return [one.flatten(1) for one in reached[1:]]

    step = {"structure": structure, "latent_action": [1, 1, sizes.latent_action], "first": features, "memory": memory}
    graphs = {
        "features": Graph({"image": image}, ["mean_patch", "features"], see),
        "inverse": Graph({"clip": [1, policy.clip, *features[2:]]}, ["latent_actions"], infer_actions),
        "perceive": Graph({"features": features, "state": state}, ["seen_structure", "memory", "next_state"], perceive),
        "imagine": Graph(step, ["next_structure", "features"], imagine),
    }
    if isinstance(codec, PatchCodec):
        graphs["decode"] = Graph({"features": features}, ["picture"], lambda seen: [codec.decode(seen)])
    if sizes.block_width:
        one_step = {"latents": [1, 1, latent], "blocks": [1, 1, sizes.block_width]}
        graphs |= {
            "encode": Graph({"images": image}, ["latent"], lambda view: [model.split(codec(view)[None])[0].flatten(1)]),
            "predict": Graph(one_step, ["next"], roll_out),
            "rollout": rollout_graph(latent, policy.horizon, sizes.block_width, roll_out, roll_out),
        }
    cameras = camera_entries(
        policy.cameras, policy.image_size, "bicubic" if isinstance(codec, DinoCodec) else "bilinear"
    )
    layout = {"block": policy.block, "window": 1, "latent": latent, "missing_action": "raw_zero", "clip": policy.clip}
    write_bundle(folder, policy.manifest("dila", cameras, **layout), graphs)
