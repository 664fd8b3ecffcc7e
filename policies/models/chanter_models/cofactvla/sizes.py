"""The model's dimensions, and the tensors that they imply."""

from dataclasses import dataclass

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Sizes:
    image: int
    patch: int
    vision_width: int
    vision_hidden: int
    vision_depth: int
    vision_heads: int
    vocabulary: int
    width: int
    hidden: int
    # The prefix and the expert share these three, and have one key and value head.
    depth: int
    heads: int
    head_width: int
    expert_width: int
    expert_hidden: int
    # Of an action, padding included.
    columns: int

    @property
    def patches(self) -> int:
        return (self.image // self.patch) ** 2

    def expert_norms(self) -> list[str]:
        """In the order that they are used."""
        layers = (f"expert.layers.{layer}" for layer in range(self.depth))
        kinds = ("input_layernorm", "post_attention_layernorm")
        return [*(f"{layer}.{kind}" for layer in layers for kind in kinds), "expert.norm"]

    def tensors(self) -> dict[str, Shape]:
        """Every tensor that an action depends on."""
        shapes: dict[str, Shape] = {}

        def affine(name: str, *shape: int) -> None:
            shapes.update({f"{name}.weight": shape, f"{name}.bias": shape[:1]})

        seen = self.vision_width
        affine("vision.embeddings.patch_embedding", seen, 3, self.patch, self.patch)
        shapes["vision.embeddings.position_embedding.weight"] = (self.patches, seen)
        for layer in (f"vision.encoder.layers.{index}" for index in range(self.vision_depth)):
            for part in ("q", "k", "v", "out"):
                affine(f"{layer}.self_attn.{part}_proj", seen, seen)
            affine(f"{layer}.layer_norm1", seen)
            affine(f"{layer}.layer_norm2", seen)
            affine(f"{layer}.mlp.fc1", self.vision_hidden, seen)
            affine(f"{layer}.mlp.fc2", seen, self.vision_hidden)
        affine("vision.post_layernorm", seen)
        affine("projector", self.width, seen)
        shapes["prefix.embed_tokens.weight"] = (self.vocabulary, self.width)

        queries, keys = self.heads * self.head_width, self.head_width
        stacks = (("prefix", self.width, self.hidden), ("expert", self.expert_width, self.expert_hidden))
        for stack, width, hidden in stacks:
            for index in range(self.depth):
                parts: dict[str, Shape] = {"self_attn.k_proj": (keys, width), "self_attn.v_proj": (keys, width)}
                if stack == "prefix":
                    parts["input_layernorm"] = (width,)
                # Nothing reads the prefix's output, so its last layer only makes keys and values.
                if (stack, index) != ("prefix", self.depth - 1):
                    parts |= {"self_attn.q_proj": (queries, width), "self_attn.o_proj": (width, queries)}
                    parts |= {"mlp.gate_proj": (hidden, width), "mlp.up_proj": (hidden, width)}
                    parts |= {"mlp.down_proj": (width, hidden)}
                    parts |= {"post_attention_layernorm": (width,)} if stack == "prefix" else {}
                shapes |= {f"{stack}.layers.{index}.{part}.weight": shape for part, shape in parts.items()}

        for norm in self.expert_norms():
            affine(f"{norm}.dense", 3 * self.expert_width, self.expert_width)
        affine("time_mlp_in", self.expert_width, self.expert_width)
        affine("time_mlp_out", self.expert_width, self.expert_width)
        affine("action_in_proj", self.expert_width, self.columns)
        affine("action_out_proj", self.columns, self.expert_width)
        return shapes
