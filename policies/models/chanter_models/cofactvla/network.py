"""The architecture, written once over operations that PyTorch runs and `onnx_ops` writes down.

In the prefix, both branches are rows of one sequence, so one branch or two is only a matter of how many rows there are.
A `scope` says which keys each row attends to, in a form that is the subclass's own.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, Protocol, TypeVar

from typing_extensions import Self

from .sizes import Sizes

NORM_EPSILON = 1e-6
ROPE_BASE = 10_000.0


class Value(Protocol):
    def __add__(self, other: Self | float) -> Self: ...
    def __mul__(self, other: Self | float) -> Self: ...


T = TypeVar("T", bound=Value)
Scope = TypeVar("Scope")


class Network(ABC, Generic[T, Scope]):
    """Values are rows of features. Subclasses supply the weights and the operations."""

    sizes: Sizes

    @abstractmethod
    def weight(self, name: str, plus: float = 0.0) -> T: ...
    @abstractmethod
    def linears(self, x: T, *names: str) -> Sequence[T]: ...
    @abstractmethod
    def joined_linear(self, x: T, *names: str) -> T:
        """The results of several layers, side by side."""

    @abstractmethod
    def row(self, values: Sequence[float]) -> T: ...
    @abstractmethod
    def parts(self, x: T, count: int) -> Sequence[T]: ...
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
    def attend(self, queries: T, keys: Sequence[T], values: Sequence[T], scope: Scope) -> T:
        """Every head over the one key and value head, whose rows come in pieces."""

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

    def prefix_layer(self, hidden: T, cache: tuple[T, T], index: int, rope: tuple[T, T], scope: Scope) -> T:
        layer = f"prefix.layers.{index}"
        queries = self.linear(self.prefix_norm(hidden, f"{layer}.input_layernorm"), f"{layer}.self_attn.q_proj")
        attended = self.attend(self.rotate(queries, rope), cache[:1], cache[1:], scope)
        hidden = hidden + self.linear(attended, f"{layer}.self_attn.o_proj")
        return hidden + self.mlp(self.prefix_norm(hidden, f"{layer}.post_attention_layernorm"), layer)

    def prefix_norm(self, x: T, name: str) -> T:
        return self.rms_norm(x, self.weight(f"{name}.weight", plus=1.0))

    def mlp(self, x: T, layer: str) -> T:
        gate, up = self.linears(x, f"{layer}.mlp.gate_proj", f"{layer}.mlp.up_proj")
        return self.linear(self.gelu(gate) * up, f"{layer}.mlp.down_proj")

    def modulation(self, times: T) -> T:
        """Scale, shift and gate side by side, for one of the expert's norms after another."""
        condition = self.silu(self.linear(self.silu(self.linear(times, "time_mlp_in")), "time_mlp_out"))
        norms = self.sizes.expert_norms()
        # Scales are learned less one.
        ones = [one for _ in norms for one in (1.0, 0.0, 0.0) for _ in range(self.sizes.expert_width)]
        return self.joined_linear(condition, *(f"{norm}.dense" for norm in norms)) + self.row(ones)

    def modulations(self, modulation: T) -> Sequence[T]:
        """Each scale, shift and gate by itself."""
        return self.parts(modulation, 3 * len(self.sizes.expert_norms()))

    def velocity(
        self, actions: T, caches: Sequence[tuple[T, T]], modulations: Sequence[T], rope: tuple[T, T], scope: Scope
    ) -> T:
        norms = zip(*(modulations[part::3] for part in range(3)), strict=True)
        x = self.linear(actions, "action_in_proj")
        for index, (prefix_keys, prefix_values) in enumerate(caches):
            layer = f"expert.layers.{index}"
            scale, shift, gate = next(norms)
            projections = (f"{layer}.self_attn.{part}_proj" for part in "qkv")
            queries, keys, values = self.linears(self.rms_norm(x, scale) + shift, *projections)
            queries, keys = self.rotate(queries, rope), self.rotate(keys, rope)
            # The prefix ends in padding, and a fused kernel skips padding only at the end of the keys.
            attended = self.attend(queries, [keys, prefix_keys], [values, prefix_values], scope)
            x = x + self.linear(attended, f"{layer}.self_attn.o_proj") * gate
            scale, shift, gate = next(norms)
            x = x + self.mlp(self.rms_norm(x, scale) + shift, layer) * gate
        scale, shift, _ = next(norms)
        return self.linear(self.rms_norm(x, scale) + shift, "action_out_proj")
