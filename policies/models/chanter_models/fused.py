"""Functions that `tracing` writes down whole, as one ONNX operator each where it can, and not step by step."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

STEER_EPSILON = 1e-6

Arguments = ParamSpec("Arguments")


def traced_whole(function: Callable[Arguments, Tensor]) -> Callable[Arguments, Tensor]:
    @wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Tensor:
        if has_torch_function(arguments):
            result: Tensor = handle_torch_function(call, arguments, *arguments, **options)
            return result
        return function(*arguments, **options)

    return call


@traced_whole
def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, causal: bool = False) -> Tensor:
    """Multi-head attention over tensors of batch, token, channel."""
    query, key, value = (torch.unflatten(part, -1, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    return F.scaled_dot_product_attention(query, key, value, is_causal=causal).transpose(1, 2).flatten(2)


@traced_whole
def steer(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """Layer normalisation whose shift and scale may differ from row to row."""
    return F.layer_norm(x, x.shape[-1:], eps=STEER_EPSILON) * scale + shift


@traced_whole
def in_f32(x: Tensor) -> Tensor:
    """In a bf16 graph, whatever is computed from the result is f32."""
    return x.clone()
