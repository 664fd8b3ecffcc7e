"""LeRobot's own pi0.5 with random weights, and CofactVLA on top of it as the official code computes it."""

import importlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

# By name, so that the type checker does not read all of transformers.
pi05, types, transformers, initialization = map(
    importlib.import_module,
    ("lerobot.policies.pi05", "lerobot.configs.types", "transformers", "transformers.initialization"),
)
modeling = importlib.import_module("lerobot.policies.pi05.modeling_pi05")

VECTORS = Path(__file__).parents[1] / "tests/vectors/cofactvla_tiny"
CAMERAS = ("cam_high", "cam_wrist")
# Each joint's range in the data, rad, and then the gripper's as a fraction.
RANGES = torch.tensor([[-1.0, 0.2, -2.0, -1.0, -1.0, -1.5, 0.0], [1.0, 2.2, -0.1, 1.0, 1.0, 1.5, 1.0]])


@dataclass(frozen=True)
class Shape:
    """pi0.5's own, unless changed. Pairs are a width and that of its MLP."""

    depth: int = 18
    vision_depth: int = 27
    vision: tuple[int, int] = (1152, 4304)
    prefix: tuple[int, int] = (2048, 16384)
    expert: tuple[int, int] = (1024, 4096)
    head_width: int = 256
    vocabulary: int = 257_152


class Reference:
    def __init__(self, folder: Path, shape: Shape, **options: Any) -> None:
        """Makes a policy and its processors, and saves all but its weights in `folder`."""
        self.folder = folder
        features = {f"observation.images.{name}": feature("VISUAL", 3, 480, 640) for name in CAMERAS}
        self.config = pi05.PI05Config(
            input_features=features | {"observation.state": feature("STATE", 7)},
            output_features={"action": feature("ACTION", 7)},
            text_tokenizer_name=str(write_tokenizer(folder / "tokenizer", shape.vocabulary)),
            **{"device": "cpu"} | options,
        )
        low, high = RANGES
        statistics = {"q01": low, "q99": high, "mean": (low + high) / 2, "std": (high - low) / 3}
        self.before, self.after = pi05.make_pi05_pre_post_processors(
            self.config, {"observation.state": statistics, "action": statistics}
        )
        self.policy = build(self.config, shape)
        for part in (self.config, self.before, self.after):
            part.save_pretrained(folder)

    def add_to_config(self, **fields: object) -> None:
        path = self.folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | fields))

    def batch(self, case: dict[str, Any]) -> Any:
        images = {
            f"observation.images.{name}": torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1) / 255
            for name, file in case["images"].items()
        }
        return self.before(images | {"observation.state": torch.tensor(case["state"]), "task": case["instruction"]})

    def actions(self, normalised: Tensor) -> NDArray[np.float32]:
        return np.asarray(self.after(normalised[..., :7])[0].numpy())

    def two_branches(self, batch: Any, noise: Tensor, ccr_layers: tuple[int, ...], guide: Any) -> Tensor:
        """Everything is done twice, padding and the vision tower included, with all the text masked in the second.
        `guide` makes one velocity of the two."""
        model, device = self.policy.model, self.config.device
        images, image_masks = ([torch.cat([x, x]) for x in xs] for xs in self.policy._preprocess_images(batch))
        text = (batch[f"observation.language.{part}"] for part in ("tokens", "attention_mask"))
        hidden, valid, blocks = model.embed_prefix(images, image_masks, *(torch.cat([x, x * False]) for x in text))
        cache = transformers.DynamicCache()
        store = cache.update

        def reduce_and_store(keys: Tensor, values: Tensor, layer: int, *rest: Any) -> Any:
            return store(*(ccr(x, valid) if layer in ccr_layers else x for x in (keys, values)), layer, *rest)

        model.paligemma_with_expert.paligemma.model.language_model.config._attn_implementation = "eager"
        with patch.object(cache, "update", reduce_and_store):
            model.paligemma_with_expert.forward(
                attention_mask=model._prepare_attention_masks_4d(modeling.make_att_2d_masks(valid, blocks)),
                position_ids=valid.cumsum(1) - 1,
                past_key_values=cache,
                inputs_embeds=[hidden, None],
                use_cache=True,
            )
        sample, steps = noise.to(device), self.config.num_inference_steps
        for step in range(steps):
            times = torch.full([2], 1 - step / steps, device=device)
            sample = sample - guide(*model.denoise_step(valid, cache, torch.cat([sample, sample]), times)) / steps
        return sample


def opg(factual: Tensor, textless: Tensor, scale: float = 2.0) -> Tensor:
    along: Tensor = torch.linalg.vecdot(factual, textless) / (textless.square().sum(-1) + 1e-8)
    return factual + scale * (factual - along[:, None] * textless)


def ccr(features: Tensor, valid: Tensor, beta: float = 0.15, count: int = 4) -> Tensor:
    factual, textless = features[:, 0, valid[1]].float()
    values, vectors = torch.linalg.eigh(textless.T.cov() - factual.T.cov())
    basis: Tensor = vectors[:, values > 1e-5][:, -count:]
    return (features.float() - beta * features.float() @ basis @ basis.T).to(features.dtype)


def feature(kind: str, *shape: int) -> Any:
    return types.PolicyFeature(types.FeatureType(kind), shape)


def write_tokenizer(folder: Path, vocabulary: int) -> Path:
    """The tiny checkpoint's, which spells digits singly as PaliGemma's does, filled up to size."""
    folder.mkdir(parents=True)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        contents = json.loads((VECTORS / "checkpoint/tokenizer" / name).read_text())
        if "model" in contents:
            tokens = contents["model"]["vocab"]
            tokens |= {f"<unused{index}>": index for index in range(len(tokens), vocabulary)}
        (folder / name).write_text(json.dumps(contents))
    return folder


def resized(shape: Shape) -> Any:
    """LeRobot's sizes are written into its code, so three of its names are replaced while it builds."""
    paligemma, expert = modeling.PaliGemmaForConditionalGenerationWithPiGemma, modeling.PiGemmaForCausalLM

    def gemma(variant: str) -> Any:
        width, hidden = shape.prefix if variant == "gemma_2b" else shape.expert
        return modeling.GemmaConfig(width, shape.depth, hidden, 8, 1, shape.head_width)

    def resized_paligemma(config: Any) -> Any:
        vision = config.vision_config
        (vision.hidden_size, vision.intermediate_size), vision.num_hidden_layers = shape.vision, shape.vision_depth
        vision.projection_dim, config.text_config.vocab_size = shape.prefix[0], shape.vocabulary
        return paligemma(config)

    def resized_expert(config: Any) -> Any:
        config.vocab_size = shape.vocabulary
        return expert(config)

    replacements = {
        "get_gemma_config": gemma,
        "PaliGemmaForConditionalGenerationWithPiGemma": resized_paligemma,
        "PiGemmaForCausalLM": resized_expert,
    }
    return patch.multiple(modeling, **replacements)  # type: ignore[call-overload]


def build(config: Any, shape: Shape) -> Any:
    with resized(shape), initialization.no_init_weights():
        policy = modeling.PI05Policy(config).eval().requires_grad_(False)
    for name, weights in policy.named_parameters():
        if "lm_head" not in name:
            spread = (3 / weights[0].numel()) ** 0.5 if weights.dim() > 1 else 0.2
            weights.uniform_(-spread, spread).add_("vision" in name and "norm" in name and "weight" in name)
    return policy
