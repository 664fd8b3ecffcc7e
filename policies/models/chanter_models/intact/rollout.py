"""The predictor over many candidate plans, doing no sum twice. It equals the plain one, but for rounding.

- A block's steering is worked out once, and a window's keys and values are kept until it slides.
- The last layer and the head are run only for the newest latent.
- Softmax ignores what all its scores share. So keys and values are taken of each token less the window's first, and
  the first token, which sees only itself, needs one small matrix in place of four large ones.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .network import PredictorLayer, WorldModel, steer


class Attention:
    """One layer's, within one window. Tokens are rows, one for each candidate."""

    def __init__(self, layer: PredictorLayer) -> None:
        self.layer = layer
        self.query, self.key, self.value = layer.qkv.weight.chunk(3)
        self.query = self.query * (len(self.query) // layer.heads) ** -0.5
        self.merge = layer.merge.weight if isinstance(layer.merge, nn.Linear) else torch.eye(len(self.value))
        self.first: tuple[Tensor, Tensor] | None = None
        self.keys: list[Tensor] = []
        self.values: list[Tensor] = []

    def by_head(self, rows: Tensor, weight: Tensor) -> Tensor:
        return torch.unflatten(F.linear(rows, weight), -1, (self.layer.heads, -1))

    def __call__(self, token: Tensor) -> Tensor:
        if self.first is None:
            self.first = token, F.linear(token, self.merge @ self.value, getattr(self.layer.merge, "bias", None))
            return self.first[1]
        query, apart = self.by_head(token, self.query), token - self.first[0]
        self.keys.append(self.by_head(apart, self.key))
        self.values.append(self.by_head(apart, self.value))
        scores = torch.cat([(query * key).sum(-1, keepdim=True) for key in self.keys], -1)
        shares = (
            [scores.sigmoid()] if len(self.keys) == 1 else torch.split(F.pad(scores, (1, 0)).softmax(-1), 1, -1)[1:]
        )
        mixed, *others = (share * value for share, value in zip(shares, self.values, strict=True))
        return self.first[1] + F.linear(sum(others, mixed).flatten(1), self.merge)


class Window:
    def __init__(self, model: WorldModel) -> None:
        self.model, self.length = model, 0
        self.attentions = [Attention(layer) for layer in model.predictor.layers if isinstance(layer, PredictorLayer)]

    def add(self, latent: Tensor, steering: Tensor) -> Tensor:
        """The latent that follows. Where nothing reads that, the graph leaves out the work that only it needs."""
        predictor = self.model.predictor
        token, self.length = latent + predictor.positions[0, self.length], self.length + 1
        for attend, parts in zip(self.attentions, predictor.by_layer(steering), strict=True):
            layer = attend.layer
            token = token + parts[2] * attend(layer.attention_norm(steer(token, *parts[0:2])))
            token = token + parts[5] * layer.mlp(steer(token, *parts[3:5]))
        predicted: Tensor = predictor.head(predictor.norm(token))
        return latent + predicted if self.model.residual else predicted


def roll_out(model: WorldModel, latent: Tensor, candidates: Tensor) -> list[Tensor]:
    """The latents after each block, from one latent and candidate, block, number."""
    window, seen, reached = Window(model), [], []
    for blocks in candidates.unbind(1):
        seen.append((latent, model.predictor.steering(model.embedder(blocks))))
        if len(seen) > model.sizes.window:
            # Positions count from the window's start, so nothing carries over once it slides.
            window = Window(model)
            for older in seen[-model.sizes.window : -1]:
                window.add(*older)
        latent = window.add(*seen[-1])
        reached.append(latent)
    return reached


def roll_out_plainly(model: WorldModel, latent: Tensor, candidates: Tensor) -> list[Tensor]:
    """The same, as the authors' code goes about it."""
    latents = [latent.expand(len(candidates), -1)]
    for step in range(1, candidates.shape[1] + 1):
        first = max(0, step - model.sizes.window)
        steering = model.predictor.steering(model.embedder(candidates[:, first:step]))
        latents.append(model.predict(torch.stack(latents[first:], 1), steering)[:, -1])
    return latents[1:]
