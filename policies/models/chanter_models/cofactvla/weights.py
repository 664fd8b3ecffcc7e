"""A LeRobot checkpoint's tensors, under the network's names, read only when asked for."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..errors import BadInput
from .sizes import Sizes

# Applied in order. They cover every release of LeRobot that has pi0.5.
SPELLINGS = {
    r"^(model\.|_orig_mod\.)*(paligemma_with_expert\.)?": "",
    r"^paligemma\.(model\.)?vision_tower\.(vision_model\.)?": "vision.",
    r"^paligemma\.(model\.)?multi_modal_projector\.linear\.": "projector.",
    r"^paligemma\.(model\.language_model|language_model\.model)\.": "prefix.",
    r"^gemma_expert\.model\.": "expert.",
    r"^action_time_mlp": "time_mlp",
}
WORDS, TIED_WORDS = "prefix.embed_tokens.weight", "paligemma.lm_head.weight"
# No tensor shows this, and LeRobot cannot change it.
VISION_HEADS = 16


def respell(key: str) -> str:
    for old, new in SPELLINGS.items():
        key = re.sub(old, new, key)
    return key


class StoredWeights(Mapping[str, Tensor]):
    def __init__(self, path: Path) -> None:
        try:
            file: Any = safe_open(path, "pt")
        except (OSError, SafetensorError) as error:
            raise BadInput(f"cannot read {path}: {error}. Copy the whole pretrained_model folder again") from error
        self.file, self.path, self.stored = file, path, {respell(key): key for key in list(file.keys())}
        if WORDS not in self.stored and TIED_WORDS in self.stored:
            self.stored[WORDS] = self.stored[TIED_WORDS]
        self.sizes = self.measure()
        self.check()

    def __getitem__(self, name: str) -> Tensor:
        tensor: Tensor = self.file.get_tensor(self.stored[name])
        return tensor.float()

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    def shape(self, name: str) -> tuple[int, ...]:
        if name not in self.stored:
            raise BadInput(f"{self.path} lacks the tensor {name}. Save the whole policy again, with any adapter merged")
        return tuple(self.file.get_slice(self.stored[name]).get_shape())

    def depth(self, stacks: str) -> int:
        layers = (re.match(rf"(?:{stacks})\.layers\.(\d+)\.", name) for name in self.stored)
        return 1 + max((int(layer[1]) for layer in layers if layer), default=0)

    def measure(self) -> Sizes:
        def rows(name: str) -> int:
            return self.shape(f"{name}.weight")[0]

        vision_width, *_, patch = self.shape("vision.embeddings.patch_embedding.weight")
        if vision_width % VISION_HEADS:
            raise BadInput(f"{self.path}: a vision tower {vision_width} wide cannot have pi0.5's {VISION_HEADS} heads")
        head_width = rows("prefix.layers.0.self_attn.k_proj")
        return Sizes(
            image=patch * math.isqrt(rows("vision.embeddings.position_embedding")),
            patch=patch,
            vision_width=vision_width,
            vision_hidden=rows("vision.encoder.layers.0.mlp.fc1"),
            vision_depth=self.depth("vision.encoder"),
            vision_heads=VISION_HEADS,
            vocabulary=rows("prefix.embed_tokens"),
            width=rows("projector"),
            hidden=rows("prefix.layers.0.mlp.up_proj"),
            depth=self.depth("prefix|expert"),
            heads=rows("prefix.layers.0.self_attn.q_proj") // head_width,
            head_width=head_width,
            expert_width=rows("action_in_proj"),
            expert_hidden=rows("expert.layers.0.mlp.up_proj"),
            columns=rows("action_out_proj"),
        )

    def check(self) -> None:
        """LeRobot itself carries on with random weights when a checkpoint does not fit."""
        needed = self.sizes.tensors()
        for name, shape in needed.items():
            if self.shape(name) != shape:
                raise BadInput(f"{self.path}: {self.stored[name]} is {self.shape(name)}, and the others imply {shape}")
        unused = (
            rf"lm_head\.weight|^expert\.embed_tokens|^prefix\.(norm|layers\.{self.sizes.depth - 1})\.|^vision\.head"
        )
        if strange := [key for name, key in self.stored.items() if name not in needed and not re.search(unused, name)]:
            raise BadInput(
                f"{self.path} has {len(strange)} tensors that pi0.5 does not, such as {strange[0]}. "
                "Without them it would be another policy; merge any adapter and save it again"
            )
