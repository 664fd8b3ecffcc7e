"""The architecture, written once over operations that PyTorch runs and `onnx_ops` writes down.

Both branches are rows of one sequence. Each row has a position and a group, and attends only within its group, so
one branch or two is only a matter of how many rows there are.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, Protocol, Self, TypeVar

from .sizes import Sizes

NORM_EPSILON = 1e-6
ROPE_BASE = 10_000.0
# Finite in every precision: an infinite mask turns a row that sees nothing into NaN.
MASKED = -1e30


class Value(Protocol):
    def __add__(self, other: Self | float) -> Self: ...
    def __mul__(self, other: Self | float) -> Self: ...


T = TypeVar("T", bound=Value)


class Network(ABC, Generic[T]):
    """Values are rows of features. Subclasses supply the weights and the operations."""

    sizes: Sizes

    @abstractmethod
    def weight(self, name: str, plus: float = 0.0) -> T: ...
    @abstractmethod
    def linears(self, x: T, *names: str) -> Sequence[T]: ...
    @abstractmethod
    def layer_norm(self, x: T, name: str) -> T: ...
    @abstractmethod
    def rms_norm(self, x: T, scale: T) -> T: ...
    @abstractmethod
    def gelu(self, x: T) -> T: ...
    @abstractmethod
    def silu(self, x: T) -> T: ...
    @abstractmethod
    def patches(self, images: T) -> T:
        """From views of three planes to views of flattened patches."""

    @abstractmethod
    def attend_by_head(self, queries: T, keys: T, values: T) -> T:
        """Within each view."""

    @abstractmethod
    def rope(self, positions: T) -> tuple[T, T]: ...
    @abstractmethod
    def rotate(self, x: T, rope: tuple[T, T]) -> T: ...
    @abstractmethod
    def mask(self, query_groups: T, *key_groups: T) -> T: ...
    @abstractmethod
    def attend(self, queries: T, keys: Sequence[T], values: Sequence[T], mask: T) -> T:
        """Every head over the one key and value head, whose rows come in pieces."""

    @abstractmethod
    def arrange(self, sights: T, text: T, order: T) -> T:
        """The rows that `order` picks from all views' tokens followed by the text's."""

    @abstractmethod
    def side_by_side(self, pieces: Sequence[T]) -> T: ...
    @abstractmethod
    def parts(self, x: T, count: int, width: int) -> Sequence[T]: ...
    @abstractmethod
    def contrast(self, features: T, image_tokens: int) -> T:
        """CCR's matrix: the covariance of the last image tokens, which saw no text, less that of the first."""

    @abstractmethod
    def project(self, features: T, projector: T) -> T: ...

    def linear(self, x: T, name: str) -> T:
        return self.linears(x, name)[0]

    def see(self, images: T) -> T:
        """SigLIP and the projector."""
        x = self.linear(self.patches(images), "vision.embeddings.patch_embedding")
        x = x + self.weight("vision.embeddings.position_embedding.weight")
        for layer in (f"vision.encoder.layers.{index}" for index in range(self.sizes.vision_depth)):
            normed = self.layer_norm(x, f"{layer}.layer_norm1")
            attended = self.attend_by_head(*self.linears(normed, *(f"{layer}.self_attn.{part}_proj" for part in "qkv")))
            x = x + self.linear(attended, f"{layer}.self_attn.out_proj")
            inner = self.linear(self.layer_norm(x, f"{layer}.layer_norm2"), f"{layer}.mlp.fc1")
            x = x + self.linear(self.gelu(inner), f"{layer}.mlp.fc2")
        return self.linear(self.layer_norm(x, "vision.post_layernorm"), "projector")

    def prefix_cache(self, hidden: T, index: int, rope: tuple[T, T]) -> tuple[T, T]:
        """A layer's keys and values. They are made apart from the rest of it, because CCR comes in between."""
        layer = f"prefix.layers.{index}"
        normed = self.prefix_norm(hidden, f"{layer}.input_layernorm")
        keys, values = self.linears(normed, f"{layer}.self_attn.k_proj", f"{layer}.self_attn.v_proj")
        return self.rotate(keys, rope), values

    def prefix_layer(self, hidden: T, cache: tuple[T, T], index: int, rope: tuple[T, T], mask: T) -> T:
        layer = f"prefix.layers.{index}"
        queries = self.linear(self.prefix_norm(hidden, f"{layer}.input_layernorm"), f"{layer}.self_attn.q_proj")
        attended = self.attend(self.rotate(queries, rope), cache[:1], cache[1:], mask)
        hidden = hidden + self.linear(attended, f"{layer}.self_attn.o_proj")
        return hidden + self.mlp(self.prefix_norm(hidden, f"{layer}.post_attention_layernorm"), layer)

    def prefix_norm(self, x: T, name: str) -> T:
        return self.rms_norm(x, self.weight(f"{name}.weight", plus=1.0))

    def mlp(self, x: T, layer: str) -> T:
        gate, up = self.linears(x, f"{layer}.mlp.gate_proj", f"{layer}.mlp.up_proj")
        return self.linear(self.gelu(gate) * up, f"{layer}.mlp.down_proj")

    def modulations(self, times: T) -> Sequence[T]:
        """Scale, shift and gate, for one of the expert's norms after another."""
        condition = self.silu(self.linear(self.silu(self.linear(times, "time_mlp_in")), "time_mlp_out"))
        dense = (self.linear(condition, f"{norm}.dense") for norm in self.sizes.expert_norms())
        triples = (self.parts(three, 3, self.sizes.expert_width) for three in dense)
        return [part for scale, shift, gate in triples for part in (scale + 1.0, shift, gate)]

    def velocity(
        self, actions: T, caches: Sequence[tuple[T, T]], modulations: Sequence[T], rope: tuple[T, T], mask: T
    ) -> T:
        norms = zip(*(modulations[part::3] for part in range(3)), strict=True)
        x = self.linear(actions, "action_in_proj")
        for index, (prefix_keys, prefix_values) in enumerate(caches):
            layer = f"expert.layers.{index}"
            scale, shift, gate = next(norms)
            projections = (f"{layer}.self_attn.{part}_proj" for part in "qkv")
            queries, keys, values = self.linears(self.rms_norm(x, scale) + shift, *projections)
            queries, keys = self.rotate(queries, rope), self.rotate(keys, rope)
            attended = self.attend(queries, [prefix_keys, keys], [prefix_values, values], mask)
            x = x + self.linear(attended, f"{layer}.self_attn.o_proj") * gate
            scale, shift, gate = next(norms)
            x = x + self.mlp(self.rms_norm(x, scale) + shift, layer) * gate
        scale, shift, _ = next(norms)
        return self.linear(self.rms_norm(x, scale) + shift, "action_out_proj")
