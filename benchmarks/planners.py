"""Direct, Guarded A and CEM at the paper's size, with random weights: Chanter beside PyTorch.

The baseline does the work of the authors' code: it encodes both images for each round, and keeps nothing between steps.
With a GPU both run there; run `chanter setup --gpu` first.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from chanter_models.intact.encoders import Vit
from chanter_models.intact.export import TrainedPolicy, export
from chanter_models.intact.network import Sizes, WorldModel
from chanter_models.intact.rollout import roll_out_plainly
from chanter_models.robot import recorded_convention
from common import result
from PIL import Image
from torch import Tensor

HORIZON = 5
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


class Authors:
    def __init__(self, model: WorldModel, device: str) -> None:
        self.model, self.device = model.to(device), device
        self.images = torch.randn(2, 1, 1, 3, 224, 224, device=device)

    def direct(self) -> Tensor:
        model, blocks = self.model, torch.zeros(1, 1, PAPER.block_width, device=self.device)
        assert model.actor
        latents, goal = model.encode(self.images[0])[:, None], model.encode(self.images[1])
        for _ in range(HORIZON):
            block = model.actor(latents[:, -1], goal - latents[:, -1], model.embedder(blocks[:, -1]))[0]
            blocks, window = torch.cat([blocks, block[:, None]], dim=1), latents[:, -PAPER.window :]
            steering = model.predictor.steering(model.embedder(blocks[:, -window.shape[1] :]))
            latents = torch.cat([latents, model.predict(window, steering)[:, -1:]], dim=1)
        return blocks[0, 1:]

    def costs(self, plans: Tensor) -> Tensor:
        latent, goal = map(self.model.encode, self.images)
        return (roll_out_plainly(self.model, latent, plans)[-1] - goal).square().sum(-1)

    def search(self, mean: Tensor, spread: float, samples: int, rounds: int, elites: int) -> Tensor:
        std = torch.full_like(mean, spread)
        for _ in range(rounds):
            plans = mean + std * torch.randn(samples, *mean.shape, device=self.device)
            std, mean = torch.std_mean(plans[self.costs(plans).topk(elites, largest=False).indices], dim=0)
        return mean

    def guarded(self) -> Tensor:
        return self.costs(self.search(self.direct(), 0.25, 128, 3, 16)[None])

    def cem(self) -> Tensor:
        return self.search(torch.zeros(HORIZON, PAPER.block_width, device=self.device), 1.0, 300, 30, 30)


@torch.inference_mode()
def median_ms(plan: Callable[[], Tensor], repeat: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        plan().cpu()
        return 1000 * (time.perf_counter() - began)

    return float(np.median([once() for _ in range(repeat)]))


def paper_model() -> WorldModel:
    model = WorldModel(Vit(224, 14, 192, 12, 3, 768), PAPER).eval()
    for name, weights in model.named_parameters():
        # These start at zero, and actions would then do nothing.
        if "steering" in name:
            torch.nn.init.normal_(weights, std=0.02)
    return model


def main(scratch: Path, arguments: argparse.Namespace) -> None:
    model, action, gpu = paper_model(), {"mean": [0.0] * 7, "std": [0.001] * 7}, torch.cuda.is_available()
    export(TrainedPolicy(["overhead"], 224, action, {}, recorded_convention(10), model=model), scratch / "bundle")
    Image.effect_noise((640, 480), 60).convert("RGB").save(scratch / "frame.png")
    authors = Authors(model, "cuda" if gpu else "cpu")
    torch.set_num_threads(arguments.threads)
    median_ms(authors.guarded, 1)
    for planner in arguments.planners:
        repeat, views = 30 if gpu else {"direct": 40, "guarded": 5, "cem": 1}[planner], {"overhead": "frame.png"}
        (scratch / "case.json").write_text(json.dumps({"images": views, "goal": views, "planner": planner}))
        answer = result(
            "infer", scratch / "bundle", scratch / "case.json", "--repeat", repeat, "--threads", arguments.threads
        )
        ours, theirs = answer["inference_ms"]["p50"], median_ms(getattr(authors, planner), repeat)
        print(f"{planner} on {answer['provider']}, {arguments.threads} threads: {ours:.1f} ms; ", end="")
        print(f"PyTorch {theirs:.1f} ms ({theirs / ours:.2f}x)", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--planners", nargs="+", default=["direct", "guarded", "cem"], help="which to time")
    parser.add_argument("--threads", type=int, default=2, help="on the CPU")
    parser.add_argument("--keep", type=Path, help="a new folder for the bundle")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (options.keep or Path(folder)).mkdir(exist_ok=True)
        main(options.keep or Path(folder), options)
