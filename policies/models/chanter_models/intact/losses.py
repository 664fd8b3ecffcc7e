"""The paper's loss, and one term of ours."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .network import WorldModel
from .windows import Batch

# The paper's, but for "pose": without it, a small model's latent loses the wrist joints.
WEIGHTS = {"prediction": 1.0, "sigreg": 0.02, "local": 0.1, "goal": 0.05, "pose": 1.0}
SIGREG_DIRECTIONS = 64
SIGREG_KNOTS = 17


def sigreg(latents: Tensor) -> Tensor:
    """How far random projections of each frame's latents are from a standard normal, by characteristic function."""
    directions = F.normalize(torch.randn(latents.shape[-1], SIGREG_DIRECTIONS, device=latents.device), dim=0)
    knots = torch.linspace(0, 3, SIGREG_KNOTS, device=latents.device)
    normal = torch.exp(-(knots**2) / 2)
    phases = (latents @ directions)[..., None] * knots
    error = (phases.cos().mean(dim=0) - normal) ** 2 + phases.sin().mean(dim=0) ** 2
    # The integrand is even, so twice its integral from 0 to 3.
    return 2 * len(latents) * torch.trapezoid(error * normal, knots).mean()


def predict_each(model: WorldModel, latents: Tensor, blocks: Tensor) -> Tensor:
    """Each transition's next latent, from as much true history as the window holds."""
    window, steering = model.sizes.window, model.predictor.steering(model.embedder(blocks))
    slid = latents.unfold(1, window, 1).movedim(-1, -2).flatten(0, 1)
    predicted = model.predict(slid, steering.unfold(2, window, 1).movedim(-1, -2).flatten(1, 2))
    predicted = predicted.reshape(len(latents), -1, *predicted.shape[1:])
    return torch.cat([predicted[:, 0], predicted[:, 1:, -1]], dim=1)


def loss_terms(model: WorldModel, probe: nn.Module, batch: Batch) -> dict[str, Tensor]:
    latents = model.encode(batch.images.flatten(0, 1)).reshape(*batch.images.shape[:2], -1)
    now, following, previous = latents[:, :-1], latents[:, 1:], model.embedder(batch.previous)

    def surprise(intent: Tensor) -> Tensor:
        mean, log_std = model.actor(now, intent, previous)
        return torch.mean(0.5 * ((batch.blocks - mean) / log_std.exp()) ** 2 + log_std)

    return {
        "prediction": F.mse_loss(predict_each(model, now, batch.blocks), following),
        "sigreg": sigreg(latents),
        "local": surprise(following - now),
        "goal": surprise(latents[:, -1:].detach() - now),
        "pose": F.mse_loss(probe(latents), batch.poses),
    }
