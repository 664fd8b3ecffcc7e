"""The model's parts as they are exported: the same functions, but for rounding, in few launches."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..fused import attend, steer
from .encoders import Vit, VitLayer
from .folding import Affine, Mlp, NormedLayer, normalise
from .layers import Projector
from .network import Actor, PredictorLayer, WorldModel


def first_layer(projector: Projector) -> Affine:
    assert isinstance(projector.norm, nn.BatchNorm1d)
    return Affine.of(nn.utils.fuse_linear_bn_eval(projector.up, projector.norm))


class FoldedVitLayer:
    def __init__(self, layer: VitLayer) -> None:
        self.layer, self.merge = layer, Affine.of(layer.merge)
        self.qkv = Affine.of(layer.query, layer.key, layer.value).after_norm(layer.attention_norm)
        self.mlp = Mlp(layer.mlp_norm, Affine.of(layer.up), Affine.of(layer.down))

    def __call__(self, tokens: Tensor, kept: int | None) -> Tensor:
        query, key, value = F.linear(normalise(tokens, self.layer.attention_norm), self.qkv).chunk(3, -1)
        change = F.linear(attend(query[:, :kept], key, value, self.layer.heads), self.merge.weight)
        tokens = tokens[:, :kept] + (change + self.merge.bias)
        return tokens + self.mlp(tokens)


class FoldedEncoder:
    def __init__(self, model: WorldModel) -> None:
        self.encoder = model.encoder
        self.up = first_layer(model.projector).with_spare()
        self.down = Affine.of(model.projector.down).after_spare(F.gelu)
        is_vit = isinstance(model.encoder, Vit)
        self.layers = [FoldedVitLayer(layer) for layer in model.encoder.modules() if isinstance(layer, VitLayer)]
        self.features: Callable[[Tensor], Tensor] = self.class_tokens if is_vit else model.encoder

    def class_tokens(self, views: Tensor) -> Tensor:
        assert isinstance(self.encoder, Vit)
        tokens = self.encoder.embed(views)
        for layer in self.layers:
            tokens = layer(tokens, 1 if layer is self.layers[-1] else None)
        normed: Tensor = self.encoder.norm(tokens)
        return normed

    def __call__(self, views: Tensor) -> Tensor:
        hidden = F.linear(self.features(views).reshape(1, -1), self.up.weight, self.up.bias)
        return F.linear(F.gelu(hidden), self.down)


class FoldedLayer:
    """One of the predictor's."""

    def __init__(self, layer: PredictorLayer) -> None:
        self.heads, self.norm = layer.heads, layer.attention_norm
        self.qkv = Affine.of(layer.qkv).after_norm(self.norm)
        width = self.qkv.shape[1]
        is_square = isinstance(layer.merge, nn.Identity)
        self.merge = Affine(torch.eye(width), torch.zeros(width)) if is_square else Affine.of(layer.merge)
        # A window's first token attends only to itself, which takes one small matrix in place of four large ones.
        value = Affine.of(layer.qkv).weight.chunk(3)[2]
        self.alone = Affine(value, torch.zeros(len(value))).then(self.merge).after_norm(self.norm)
        self.mlp = Mlp(layer.mlp_norm, Affine.of(layer.up), Affine.of(layer.down))

    def attention_input(self, tokens: Tensor, parts: Sequence[Tensor]) -> Tensor:
        return normalise(steer(tokens, parts[0], parts[1]), self.norm)

    def add_mlp(self, tokens: Tensor, parts: Sequence[Tensor]) -> Tensor:
        return tokens + self.mlp(steer(tokens, parts[3], parts[4])) * parts[5]

    def __call__(self, tokens: Tensor, parts: Sequence[Tensor]) -> Tensor:
        normed = self.attention_input(tokens, parts)
        if tokens.shape[1] == 1:
            return self.add_mlp(tokens + F.linear(normed, self.alone) * parts[2], parts)
        query, key, value = F.linear(normed, self.qkv).chunk(3, -1)
        change = F.linear(attend(query, key, value, self.heads, causal=True), self.merge.weight)
        return self.add_mlp(tokens + (change + self.merge.bias) * parts[2], parts)


class FoldedPredictor:
    """With the embedder. Embedded blocks end in spare channels."""

    def __init__(self, model: WorldModel) -> None:
        predictor, embedder = model.predictor, model.embedder
        self.model, self.positions = model, predictor.positions.detach()
        layers = [layer for layer in predictor.layers if isinstance(layer, PredictorLayer)]
        self.layers = [FoldedLayer(layer) for layer in layers]
        self.head = Mlp(predictor.norm, first_layer(predictor.head), Affine.of(predictor.head.down))
        self.embed_up = Affine.of(embedder.mix).then(Affine.of(embedder.up)).with_spare()
        self.embed_down = Affine.of(embedder.down).with_spare().after_spare(F.silu)
        # One product steers all the layers.
        self.steering = Affine.of(*(layer.steering for layer in layers)).plus(predictor.ones).after_spare(F.silu)

    def embed(self, blocks: Tensor) -> Tensor:
        return self.finish_embedding(F.linear(blocks, self.embed_up.weight, self.embed_up.bias))

    def finish_embedding(self, hidden: Tensor) -> Tensor:
        return F.linear(F.silu(hidden), self.embed_down)

    def steerings(self, embedded: Tensor) -> list[Sequence[Tensor]]:
        return self.model.predictor.by_layer(F.linear(F.silu(embedded), self.steering))

    def following(self, latents: Tensor, tokens: Tensor) -> Tensor:
        """The latents that follow, from the last layer's tokens."""
        return latents + self.head(tokens) if self.model.residual else self.head(tokens)

    def __call__(self, latents: Tensor, embedded: Tensor) -> Tensor:
        """The latent that follows each of a window's."""
        tokens = latents + self.positions[:, : latents.shape[1]]
        for layer, parts in zip(self.layers, self.steerings(embedded), strict=True):
            tokens = layer(tokens, parts)
        return self.following(latents, tokens)


class FoldedActor:
    """It takes a target in place of the intent, which is that target less the latent."""

    def __init__(self, actor: Actor, predictor: FoldedPredictor) -> None:
        linears, out = [Affine.of(linear) for linear in actor.hidden], Affine.of(actor.out)
        latent, intent, product, previous = linears[0].weight.chunk(4, 1)
        linears[0] = Affine(torch.cat([latent - intent, intent, -product, previous], 1), linears[0].bias)
        norms = [norm for norm in actor.norms if isinstance(norm, nn.LayerNorm)]
        self.layers, self.predictor = list(map(NormedLayer, linears, norms)), predictor
        mean, log_std = map(Affine, out.weight.chunk(2), out.bias.chunk(2))
        self.mean, self.log_std = mean.after_spare(), log_std.after_spare()
        self.embed_up = mean.then(predictor.embed_up).after_spare()

    def features(self, latent: Tensor, target: Tensor, previous: Tensor) -> Tensor:
        product = latent * (latent - target)
        features = torch.cat([latent, target, product, previous], dim=-1)
        for layer in self.layers:
            features = layer(features)
        return features

    def embed_block(self, features: Tensor) -> Tensor:
        """The block that these features give, embedded."""
        return self.predictor.finish_embedding(F.linear(features, self.embed_up))
