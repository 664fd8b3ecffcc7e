"""Writes down, as ONNX, what a PyTorch function does to its inputs.

PyTorch's exporter leaves shape arithmetic wherever a size is free, which keeps a graph off a GPU. Here no node depends
on a size. Whatever does not depend on an input is worked out now, and stored.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .fused import STEER_EPSILON
from .onnx_graph import TYPES, Dimensions, OnnxGraph, Serialised

# A tensor, a constant, or the name of a value in the graph.
Operand = Tensor | float | Sequence[int] | str

# The free size while tracing: a prime, so that its multiples stand out. The check at load uses another.
FREE = 43
UNARY = {"relu": "Relu", "sigmoid": "Sigmoid", "softplus": "Softplus", "exp": "Exp", "neg": "Neg", "sqrt": "Sqrt"}
BINARY = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "matmul": "MatMul"}
REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean"}
RESHAPES = {"reshape", "flatten", "unflatten", "unsqueeze", "squeeze", "contiguous"}
TRANSPOSES = {"permute", "transpose", "movedim"}


def attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, **options: Any) -> Tensor:
    if key.shape[-2] == 1:
        return value
    scores: Tensor = (query @ key.transpose(-1, -2)) * (options.get("scale") or query.shape[-1] ** -0.5)
    if options.get("is_causal"):
        attn_mask = torch.full(scores.shape[-2:], -1e30).triu(1)
    return (scores if attn_mask is None else scores + attn_mask).softmax(-1) @ value


def group_norm(x: Tensor, num_groups: int, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    groups, channels = x.reshape(len(x), num_groups, -1), [-1] + [1] * (x.ndim - 2)
    normed = F.layer_norm(groups, groups.shape[-1:], eps=eps).reshape(x.shape)
    return normed * weight.reshape(channels) + bias.reshape(channels)


# In terms of other operations.
COMPOSED: dict[str, Callable[..., Any]] = {
    "scaled_dot_product_attention": attention,
    "group_norm": group_norm,
    "silu": lambda x, **_: x * x.sigmoid(),
    "square": lambda x: x * x,
    "normalize": lambda x, dim, eps, **_: x / (x * x).sum(dim, keepdim=True).sqrt().clamp(eps, math.inf),
    "stack": lambda pieces, dim=0: torch.cat([piece.unsqueeze(dim) for piece in pieces], dim),
    "unbind": lambda x, dim=0: tuple(piece.squeeze(dim) for piece in x.split(1, dim)),
}


class Tracer(TorchFunctionMode):
    def __init__(self, has_free_size: bool, precision: torch.dtype) -> None:
        super().__init__()
        self.precision = precision
        # The graph's inputs are f32, and are cast where they are used.
        self.inputs: set[str] = set()
        # The values that `in_f32` gave, and those computed from them.
        self.precise: set[str] = set()
        self.graph, self.has_free_size = OnnxGraph(), has_free_size
        # The name of each tensor that depends on an input. A large model's would not all fit in memory.
        self.values: Any = WeakIdKeyDictionary()
        self.before_reshaping: dict[str, str] = {}

    def __torch_function__(self, function: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
        name, options = function.__name__.strip("_"), options or {}
        given = [item for one in arguments for item in (one if isinstance(one, list | tuple) else [one])]
        if not any(map(self.is_traced, given)):
            return function(*arguments, **options)
        if name in COMPOSED:
            with self:
                return COMPOSED[name](*arguments, **options)
        result = function(*arguments, **options)
        results = result if isinstance(result, tuple) else (result,)
        if results and isinstance(results[0], Tensor):
            made = self.write(name, result, arguments, options)
            for value, tensor in zip([made] if isinstance(made, str) else made, results, strict=True):
                self.values[tensor] = value
        return result

    def is_traced(self, item: object) -> bool:
        return isinstance(item, Tensor) and item in self.values

    def name(self, item: Operand, dtype: torch.dtype) -> str:
        """Its name once it is in `dtype`. Whole numbers stay as they are."""
        if isinstance(item, str) or self.is_traced(item):
            value = self.value_of(item)
            own = torch.float32 if value in self.inputs or value in self.precise else self.precision
            return value if own == dtype else self.cast(value, dtype)
        values = torch.as_tensor(float(item) if isinstance(item, int) else item)
        if not values.is_floating_point():
            return self.graph.constant(values)
        if dtype == torch.float32 and values.ndim == 2 and torch.equal(values.half().float(), values):
            # It takes half the room, and is widened once, at load.
            return self.cast(self.graph.constant(values.half()), dtype)
        return self.graph.constant(values.to(dtype))

    def value_of(self, item: Operand) -> str:
        """Its name in the graph, which is empty for a constant."""
        if isinstance(item, str):
            return item
        return str(self.values[item]) if self.is_traced(item) else ""

    def cast(self, value: str, dtype: torch.dtype) -> str:
        return self.graph.node("Cast", [value], to=TYPES[dtype])[0]

    def ops(self, kind: str, inputs: Sequence[Operand], outputs: int, **attributes: Any) -> list[str]:
        is_precise = any(self.value_of(item) in self.precise for item in inputs)
        names = [self.name(item, torch.float32 if is_precise else self.precision) for item in inputs]
        made = self.graph.node(kind, names, outputs, **attributes)
        if is_precise:
            self.precise.update(made)
        return made

    def op(self, kind: str, *inputs: Operand, **attributes: Any) -> str:
        return self.ops(kind, inputs, 1, **attributes)[0]

    def write(self, name: str, result: Any, arguments: Any, options: dict[str, Any]) -> str | list[str]:
        x = arguments[0]
        if name in UNARY:
            return self.op(UNARY[name], x)
        if name in BINARY:
            return self.op(BINARY[name], *arguments)
        if name in RESHAPES:
            return self.reshape(self.value_of(x), x.shape, result.shape)
        if name in TRANSPOSES:
            # Sizes that say which dimension went where.
            marked = getattr(torch.empty(list(range(2, x.ndim + 2)), device="meta"), name)(*arguments[1:])
            return self.op("Transpose", x, perm=[size - 2 for size in marked.shape])
        if name in REDUCTIONS:
            axes = torch.tensor(arguments[1]).flatten()
            return self.op(REDUCTIONS[name], x, axes, keepdims=int(options.get("keepdim", False)))
        rule: Callable[..., str | list[str]] = getattr(self, f"write_{name}")
        return rule(result, *arguments, **options)

    def reshape(self, value: str, old: Sequence[int], new: Sequence[int]) -> str:
        if tuple(old) == tuple(new):
            return value
        source = self.before_reshaping.get(value, value)
        # The free size comes before the channels, which may also be a multiple of it by chance.
        free = next((axis for axis, size in enumerate(new) if self.has_free_size and size % FREE == 0), None)
        made = self.op("Reshape", source, [-1 if axis == free else size for axis, size in enumerate(new)])
        self.before_reshaping[made] = source
        return made

    def write_in_f32(self, _: Tensor, x: Tensor) -> str:
        value = self.name(x, torch.float32)
        if self.precision != torch.float32:
            self.precise.add(value)
        return value

    def write_attend(
        self, _: Tensor, query: Tensor, key: Tensor, value: Tensor, heads: int, causal: bool = False
    ) -> str:
        settings = {"q_num_heads": heads, "kv_num_heads": heads, "scale": (query.shape[-1] / heads) ** -0.5}
        return self.op("Attention", query, key, value, is_causal=int(causal), **settings)

    def write_steer(self, _: Tensor, x: Tensor, shift: Tensor, scale: Tensor) -> str:
        return self.op("LayerNormalization", x, scale, shift, epsilon=STEER_EPSILON)

    def write_linear(self, _: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> str:
        if x.ndim == 2 and bias is not None:
            return self.op("Gemm", x, weight.T, bias)
        product = self.op("MatMul", x, weight.T)
        return product if bias is None else self.op("Add", product, bias)

    def write_conv2d(self, _: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> str:
        stride, padding, _dilation, groups = settings
        weights = [weight] if bias is None else [weight, bias]
        return self.op("Conv", x, *weights, strides=stride, pads=[*padding, *padding], group=groups)

    write_conv3d = write_conv2d

    def write_layer_norm(self, _: Tensor, x: Tensor, shape: Any, weight: Any, bias: Any, eps: float) -> str:
        affine = [torch.ones(shape)] if weight is None else [weight, bias]
        return self.op("LayerNormalization", x, *affine, epsilon=eps)

    def write_batch_norm(self, _: Tensor, x: Tensor, mean: Tensor, variance: Tensor, **rest: Any) -> str:
        return self.op("BatchNormalization", x, rest["weight"], rest["bias"], mean, variance, epsilon=rest["eps"])

    def write_gelu(self, _: Tensor, x: Tensor, approximate: str = "none") -> str:
        return self.op("Gelu", x, approximate=approximate)

    def write_softmax(self, _: Tensor, x: Tensor, dim: int) -> str:
        return self.op("Softmax", x, axis=dim)

    def write_clamp(self, _: Tensor, x: Tensor, low: float, high: float) -> str:
        return self.op("Clip", x, low, min(high, torch.finfo().max))

    def write_pad(self, _: Tensor, x: Tensor, pad: Sequence[int], **__: Any) -> str:
        ends = [*pad, *[0] * (2 * x.ndim - len(pad))]
        return self.op("Pad", x, [*ends[0::2][::-1], *ends[1::2][::-1]])

    def write_cat(self, _: Tensor, pieces: Sequence[Tensor], dim: int = 0) -> str:
        return self.value_of(pieces[0]) if len(pieces) == 1 else self.op("Concat", *pieces, axis=dim)

    def write_split(self, pieces: Sequence[Tensor], x: Tensor, _: object, dim: int = 0) -> list[str]:
        if len(pieces) == 1:
            return [self.value_of(x)]
        return self.ops("Split", [x, [piece.shape[dim] for piece in pieces]], len(pieces), axis=dim)

    write_chunk = write_split

    def write_getitem(self, result: Tensor, x: Tensor, index: Any) -> str:
        """For whole numbers, `None` and slices without a step, from the first dimension on."""
        parts = [part for part in (index if isinstance(index, tuple) else (index,)) if part is not None]
        value, shape = self.value_of(x), list(x.shape)
        for axis, part in enumerate(parts):
            kept = range(shape[axis])[part if isinstance(part, slice) else slice(part, part + 1 or None)]
            if len(kept) < shape[axis]:
                value, shape[axis] = self.op("Slice", value, [kept.start], [kept.stop], [axis]), len(kept)
        return self.reshape(value, shape, result.shape)


def trace(
    run: Callable[..., Sequence[Tensor]], inputs: dict[str, Dimensions], outputs: Sequence[str], precision: torch.dtype
) -> Serialised:
    """The inputs may have one free size between them. They and the outputs are f32, whatever the `precision`."""
    free = next((size for shape in inputs.values() for size in shape if isinstance(size, str)), None)
    tracer = Tracer(free is not None, precision)
    tensors = [torch.zeros([FREE if isinstance(size, str) else size for size in shape]) for shape in inputs.values()]
    for (name, shape), tensor in zip(inputs.items(), tensors, strict=True):
        tracer.graph.input(name, shape)
        tracer.inputs.add(name)
        tracer.values[tensor] = name
    with torch.no_grad(), tracer:
        results = run(*tensors)
    for name, result in zip(outputs, results, strict=True):
        shape = [free if free and size == FREE else size for size in result.shape]
        tracer.graph.output(name, tracer.name(result, torch.float32), shape)
    return tracer.graph.serialise(precision)
