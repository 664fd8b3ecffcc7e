"""One INTACT Direct plan at the paper's size, with random weights: Chanter beside PyTorch."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from chanter_models.intact.encoders import Vit
from chanter_models.intact.export import HORIZON, TrainedPolicy, export
from chanter_models.intact.network import Sizes, WorldModel
from chanter_models.robot import recorded_convention
from common import report_of, start_demo

PAPER = Sizes(
    features=192,
    latent=192,
    projector_hidden=2048,
    prediction_hidden=2048,
    block_width=35,
    block_mixed=35,
    window=3,
    depth=6,
    heads=16,
    head_width=64,
    mlp_hidden=2048,
    actor_hidden=1024,
    actor_depth=3,
)


@torch.inference_mode()
def pytorch_plan_ms(model: WorldModel) -> float:
    """The work of the authors' planner: both images encoded, then five steps of actor and predictor."""
    images, blocks = torch.randn(2, 1, 1, 3, 224, 224), torch.zeros(1, 1, PAPER.block_width)
    began = time.perf_counter()
    latents, goal = model.encode(images[0])[:, None], model.encode(images[1])
    for _ in range(HORIZON):
        block = model.actor(latents[:, -1], goal - latents[:, -1], model.embedder(blocks[:, -1]))[0]
        blocks, window = torch.cat([blocks, block[:, None]], dim=1), latents[:, -PAPER.window :]
        steering = model.predictor.steering(model.embedder(blocks[:, -window.shape[1] :]))
        latents = torch.cat([latents, model.predict(window, steering)[:, -1:]], dim=1)
    return 1000 * (time.perf_counter() - began)


def main(scratch: Path) -> None:
    model = WorldModel(Vit(224, 14, 192, 12, 3, 768), PAPER).eval()
    for name, weights in model.named_parameters():
        # These start at zero, and the exporter would drop what they multiply.
        if "steering" in name:
            torch.nn.init.normal_(weights, std=0.02)
    policy = TrainedPolicy(model, ["overhead"], 224, [0.0] * 7, [0.001] * 7, {}, recorded_convention(10))
    export(policy, scratch / "bundle")
    for threads in (1, 2):
        settings = [f"policies.intact.bundle={scratch / 'bundle'}", f"policies.intact.threads={threads}"]
        report = report_of(
            start_demo(
                scratch / f"run{threads}", 10, *settings, "recording.enabled=false", "policies.intact.provider=cpu"
            )
        )
        torch.set_num_threads(threads)
        ours, theirs = report["inference_ms"]["p50"], np.median([pytorch_plan_ms(model) for _ in range(50)])
        print(f"{threads} threads: {ours:.1f} ms; PyTorch {theirs:.1f} ms ({theirs / ours:.2f}x)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
