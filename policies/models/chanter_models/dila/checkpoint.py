"""Reads the authors' checkpoints. They have no config, so the sizes come from the tensors."""

import sys
from pathlib import Path

import torch
from torch import Tensor

from ..dinov2 import IMAGE_SIZE, load_dinov2
from ..errors import BadInput
from ..state_dicts import describe, fill, read_saved
from ..world_bundle import read_statistics
from .codecs import DinoCodec
from .export import TrainedDila
from .memory import MemorySizes
from .network import Dila, Layers, Sizes

CODEC = Path("facebook/dinov2-with-registers-base")
CLIP = 16
HORIZON = 10
ACTION_MLP = "Action_decoder."


def read_tensors(path: Path) -> dict[str, Tensor]:
    stored = read_saved(path, f"{path} is not a file of tensors from torch.save. Name a checkpoint of the authors'")
    tensors = next(
        (stored[key] for key in ("model", "module", "model_state_dict") if isinstance(stored.get(key), dict)), stored
    )
    return {name.removeprefix("module."): tensor for name, tensor in tensors.items() if isinstance(tensor, Tensor)}


def is_dila(path: Path) -> bool:
    return path.is_file() and any(name.startswith("content_fusion.") for name in read_tensors(path))


def measure(tensors: dict[str, Tensor]) -> Sizes:
    def shape(module: str) -> torch.Size:
        return tensors[f"{module}.weight"].shape

    def depth(stack: str) -> int:
        return len({name.removeprefix(stack).split(".")[2] for name in tensors if name.startswith(f"{stack}.layers.")})

    def layers(stack: str, attention: int = 1) -> Layers:
        head_width = len(tensors[f"{stack}.layers.0.{attention}.q_scale"])
        return Layers(depth(stack), shape(f"{stack}.layers.0.{attention}.to_q")[0] // head_width, head_width)

    encoder, memory = "structure_encoder.ST_model", "content_fusion.content_memory.mamba_stack"
    mamba, inverse = f"{memory}.layers.0.mamba", ["stem.0", "down1", "down2", "down3", "down4", "head.0"]
    structure, features = shape("content_fusion.motion_encoder.output_proj.2")
    (inner, state), (dynamics_width, latent_action) = (
        tensors[f"{mamba}.A_log"].shape,
        shape("forward_dynamics.action_proj.0"),
    )
    action_hidden, block_width = tensors.get(f"{ACTION_MLP}mapping.0.weight", torch.zeros(0, 0)).shape
    return Sizes(
        features=features,
        structure=structure,
        content=shape(f"{mamba}.out_proj")[0],
        latent_action=latent_action,
        spatial=layers(f"{encoder}.enc_spatial_transformer"),
        temporal=layers(f"{encoder}.enc_temporal_transformer"),
        fusion=layers("content_fusion.fusion_decoder.dec_spatial_transformer"),
        dynamics=layers("forward_dynamics.transformer", 2),
        dynamics_width=dynamics_width,
        memory=MemorySizes(depth(memory), inner, state, shape(f"{mamba}.dt_proj")[1], shape(f"{mamba}.conv1d")[2]),
        inverse=tuple(shape(f"Inverse_model.{part}")[0] for part in inverse),
        block_width=block_width,
        action_hidden=action_hidden,
    )


def load_codec(path: Path, statistics: Path, features: int) -> DinoCodec:
    refusal = (
        f"{statistics} is not RAE's statistics file, with `mean` and `var` for {features} channels. Name that file"
    )
    stored, vit = read_saved(statistics, refusal), load_dinov2(path).vit
    if vit.class_token.shape[-1] != features:
        raise BadInput(
            f"{path} gives {vit.class_token.shape[-1]} channels, and the checkpoint takes {features}. Name its --codec"
        )
    mean, variance = (stored.get(key) for key in ("mean", "var"))
    if not isinstance(variance, Tensor) or variance.numel() not in (
        features,
        features * (vit.positions.shape[1] - vit.leading),
    ):
        raise BadInput(refusal)
    mean = torch.zeros_like(variance) if mean is None else mean
    return DinoCodec(vit, *(values.float().reshape(features, -1).T for values in (mean, variance)))


def load_checkpoint(
    path: Path, codec: Path | None, codec_statistics: Path | None, action_mlp: Path | None, statistics: Path | None
) -> TrainedDila:
    if not codec_statistics:
        raise BadInput("a DiLA checkpoint lacks the statistics of its features. Pass RAE's file with --codec-stats")
    tensors = read_tensors(path)
    if action_mlp:
        tensors |= {ACTION_MLP + name.removeprefix(ACTION_MLP): one for name, one in read_tensors(action_mlp).items()}
    misfit = f"the tensors in {path} are not DiLA's. Use a checkpoint that the authors' train.py saved"
    try:
        sizes = measure(tensors)
    except (KeyError, ValueError) as error:
        raise BadInput(f"{misfit}\n  missing or misshapen: {error}") from error
    model = Dila(sizes)
    fill(model, tensors, str, misfit)
    size = model.sizes.block_width
    if not size:
        print("It has no action MLP, so it will infer and transfer latent actions but not plan.", file=sys.stderr)
    return TrainedDila(
        model=model,
        codec=load_codec(codec or CODEC, codec_statistics, model.sizes.features),
        cameras=["pixels"],
        image_size=IMAGE_SIZE,
        # The authors' actions are not standardised, and their planner keeps them within 1.
        action=read_statistics(statistics, size)
        if statistics
        else {key: [value] * size for key, value in {"mean": 0.0, "std": 1.0, "low": -1.0, "high": 1.0}.items()},
        source={"found": "DiLA", **describe(path)},
        horizon=HORIZON,
        block=1,
        clip=CLIP,
    )
