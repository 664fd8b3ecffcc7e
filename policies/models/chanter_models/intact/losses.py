"""The losses of INTACT and ATLAS, and one term of ours."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..windows import Batch
from .network import WorldModel

# The papers', but for "pose": without it, a small model's latent loses the wrist joints.
WEIGHTS = {"prediction": 1.0, "sigreg": 0.02, "wemreg": 3.0, "recovery": 0.1, "local": 0.1, "goal": 0.05, "pose": 1.0}
DIRECTIONS = 64
SIGREG_KNOTS = 17
RECOVERY_EPSILON = 1e-6


@dataclass(frozen=True)
class Objective:
    regulariser: str = "sigreg"
    ood_recovery: bool = False


def project(latents: Tensor) -> Tensor:
    return latents @ F.normalize(torch.randn(latents.shape[-1], DIRECTIONS, device=latents.device), dim=0)


def sigreg(latents: Tensor) -> Tensor:
    """How far random projections of each frame's latents are from a standard normal, by characteristic function."""
    knots = torch.linspace(0, 3, SIGREG_KNOTS, device=latents.device)
    normal = torch.exp(-(knots**2) / 2)
    phases = project(latents)[..., None] * knots
    error = (phases.cos().mean(dim=0) - normal) ** 2 + phases.sin().mean(dim=0) ** 2
    # The integrand is even, so twice its integral from 0 to 3.
    return 2 * len(latents) * torch.trapezoid(error * normal, knots).mean()


def wemreg(latents: Tensor) -> Tensor:
    """The same by the squared Wasserstein distance, which has a closed form between a sample and a normal."""
    edges = torch.special.ndtri(torch.linspace(0, 1, len(latents) + 1, device=latents.device))
    # The mean of a standard normal within each of as many equal shares as there are latents.
    centres = -len(latents) * torch.diff(torch.exp(-(edges**2) / 2)) / math.sqrt(2 * math.pi)
    error: Tensor = (project(latents).sort(dim=0).values - centres[:, None, None]).square().mean()
    return error + 1 - torch.mean(centres**2)


def recovery(latents: Tensor, anchors: Tensor) -> Tensor:
    """How far the distances between latents are from those between the encoder's mean patches, which show novelty."""

    def distances(rows: Tensor) -> Tensor:
        standard = (rows - rows.mean(dim=0)) / (rows.std(dim=0) + RECOVERY_EPSILON)
        pairs = torch.cdist(standard, standard)
        return pairs / (pairs.mean() + RECOVERY_EPSILON)

    return F.mse_loss(distances(latents), distances(anchors.detach()))


def predict_each(model: WorldModel, latents: Tensor, blocks: Tensor) -> Tensor:
    """Each transition's next latent, from as much true history as the window holds."""
    window, steering = model.sizes.window, model.predictor.steering(model.embedder(blocks))
    slid = latents.unfold(1, window, 1).movedim(-1, -2).flatten(0, 1)
    predicted = model.predict(slid, steering.unfold(1, window, 1).movedim(-1, -2).flatten(0, 1))
    predicted = predicted.reshape(len(latents), -1, *predicted.shape[1:])
    return torch.cat([predicted[:, 0], predicted[:, 1:, -1]], dim=1)


def loss_terms(model: WorldModel, probe: nn.Module, batch: Batch, objective: Objective) -> dict[str, Tensor]:
    rows, patches = model.encode_with_mean_patch(batch.images.flatten(0, 1))
    latents = rows.reshape(*batch.images.shape[:2], -1)
    now, following = latents[:, :-1], latents[:, 1:]
    terms = {
        "prediction": F.mse_loss(predict_each(model, now, batch.blocks), following),
        objective.regulariser: {"sigreg": sigreg, "wemreg": wemreg}[objective.regulariser](latents),
        "pose": F.mse_loss(probe(latents), batch.poses),
    }
    if objective.ood_recovery:
        terms["recovery"] = recovery(rows, patches)
    if model.actor:
        previous = model.embedder(batch.previous)
        for name, intent in {"local": following - now, "goal": latents[:, -1:].detach() - now}.items():
            mean, log_std = model.actor(now, intent, previous)
            terms[name] = torch.mean(0.5 * ((batch.blocks - mean) / log_std.exp()) ** 2 + log_std)
    return terms
