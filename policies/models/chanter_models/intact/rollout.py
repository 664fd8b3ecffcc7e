"""The predictor over many candidate plans. It equals the plain one, but for rounding.

Positions count from a window's start, so a latent is a different token in each window that it belongs to. All of
those tokens have the same steering, and each depends only on older ones. So they go through the layers together, as
soon as the latent is known, and no token is computed twice.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .folded import FoldedLayer, FoldedPredictor
from .folding import OFFSET
from .network import WorldModel


class Attention:
    """One layer's, for the newest token of a window. Tokens are rows, one for each candidate.

    With so few keys, a fused kernel would mostly idle. Each length of window has the form that costs it least.
    """

    def __init__(self, layer: FoldedLayer) -> None:
        query, self.key, self.value = layer.qkv.chunk(3)
        self.layer, self.head_width = layer, len(query) // layer.heads
        self.query = query * self.head_width**-0.5
        self.key_by_head, value = (torch.unflatten(part, 0, (layer.heads, -1)) for part in (self.key, self.value))
        merge = torch.unflatten(layer.merge.weight, 1, (layer.heads, -1)).transpose(0, 1)
        mixing = (merge @ value).transpose(0, 1).flatten(1)
        # A mix of normalised tokens has their constant sum, and so can carry the bias as they do.
        self.value_and_merge = mixing + layer.merge.bias[:, None] / (OFFSET * mixing.shape[1])

    def __call__(self, window: list[Tensor]) -> Tensor:
        if len(window) == 1:
            return F.linear(window[0], self.layer.alone)
        return self.of_two(*window) if len(window) == 2 else self.of_many(window)

    def by_head(self, rows: Tensor, weight: Tensor) -> Tensor:
        return torch.unflatten(F.linear(rows, weight), -1, (self.layer.heads, -1))

    def of_two(self, first: Tensor, second: Tensor) -> Tensor:
        """Softmax ignores what its scores share, so only the difference between the tokens needs a key and a value."""
        apart = second - first
        products = self.by_head(second, self.query) * self.by_head(apart, self.key)
        share = (products @ torch.ones(self.head_width, 1)).sigmoid()
        return self([first]) + F.linear((share * self.by_head(apart, self.value)).flatten(1), self.layer.merge.weight)

    def of_many(self, window: list[Tensor]) -> Tensor:
        """The keys' matrix is applied to the query and the values' to the mix, so the tokens serve as both."""
        keys = torch.stack(window, 1)
        queries = (self.by_head(window[-1], self.query).transpose(0, 1) @ self.key_by_head).transpose(0, 1)
        shares = (queries @ keys.transpose(1, 2)).softmax(-1)
        return F.linear((shares @ keys).flatten(1), self.value_and_merge)


def roll_out(predictor: FoldedPredictor, latent: Tensor, candidates: Tensor) -> list[Tensor]:
    """The latents after each block, from one latent and candidate, block, number."""
    window, last = predictor.model.sizes.window, predictor.layers[-1]
    attentions, reached = [Attention(layer) for layer in predictor.layers], []
    # For each window by its first step, and for each layer, the normalised tokens so far.
    seen = [[list[Tensor]() for _ in attentions] for _ in range(max(1, candidates.shape[1] - window + 1))]
    for step, embedded in enumerate(predictor.embed(candidates).unbind(1)):
        # The oldest of these windows predicts the next latent.
        starts = range(max(0, step - window + 1), min(step + 1, len(seen)))
        tokens = latent + predictor.positions[0, [step - start for start in starts], None]
        if step == 0:
            # The first latent needs a row for each candidate, and the graph does not know how many they are.
            tokens = tokens + 0 * embedded[:, :1]
        for index, parts in enumerate(predictor.steerings(embedded[None])):
            layer = predictor.layers[index]
            for start, normed in zip(starts, layer.attention_input(tokens, parts).unbind(), strict=True):
                seen[start][index].append(normed)
            # Of the last layer's results, only the oldest window's is used.
            needed = starts[:1] if layer is last else starts
            changes = torch.stack([attentions[index](seen[start][index]) for start in needed])
            tokens = layer.add_mlp(tokens[: len(needed)] + changes * parts[2], parts)
        latent = predictor.following(latent, tokens[0])
        reached.append(latent)
    return reached


def roll_out_by_windows(predictor: FoldedPredictor, latent: Tensor, candidates: Tensor) -> list[Tensor]:
    """The same, with each window computed afresh. It is more arithmetic in far fewer launches, which suits a GPU."""
    embedded = predictor.embed(candidates)
    # The first latent needs a row for each candidate, and the graph does not know how many they are.
    latents = [latent + 0 * embedded[:, 0, :1]]
    for step in range(1, candidates.shape[1] + 1):
        first = max(0, step - predictor.model.sizes.window)
        latents.append(predictor(torch.stack(latents[first:], 1), embedded[:, first:step])[:, -1])
    return latents[1:]


def roll_out_plainly(model: WorldModel, latent: Tensor, candidates: Tensor) -> list[Tensor]:
    """The same, as the authors' code goes about it."""
    latents = [latent.expand(len(candidates), -1)]
    for step in range(1, candidates.shape[1] + 1):
        first = max(0, step - model.sizes.window)
        steering = model.predictor.steering(model.embedder(candidates[:, first:step]))
        latents.append(model.predict(torch.stack(latents[first:], 1), steering)[:, -1])
    return latents[1:]
