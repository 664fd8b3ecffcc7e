"""Direct, Guarded A and CEM at the paper's size, with random weights: Chanter beside PyTorch.

The baseline does the work of the authors' code: it encodes both images for each round, and keeps nothing between steps.
With a GPU both run there; run `chanter setup --gpu` first.
"""

import argparse
import json
import tempfile
from pathlib import Path

import random_models
import torch
from chanter_models.intact.export import export
from common import case_for, result
from pytorch_baselines import Authors, median_ms


def main(scratch: Path, arguments: argparse.Namespace) -> None:
    policy, gpu = random_models.intact(), torch.cuda.is_available()
    export(policy, scratch / "bundle")
    authors = Authors(policy.model, "cuda" if gpu else "cpu")
    torch.set_num_threads(arguments.threads)
    median_ms(authors.guarded, 1)
    for planner in arguments.planners:
        repeat = 30 if gpu else {"direct": 40, "guarded": 5, "cem": 1}[planner]
        (scratch / "case.json").write_text(json.dumps(case_for(scratch / "bundle") | {"planner": planner}))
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
