"""One two-branch CofactVLA chunk at full width, with random weights: Chanter beside what the official code does.

Two views, 50 actions, 10 steps. With a GPU it runs in bf16 there; run `chanter setup --gpu` first.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import BINARY, ROOT, VLA_VECTORS
from safetensors.torch import save_file

CASE = VLA_VECTORS / "cases/full_basic.json"


def baseline(checkpoint: Path, case: dict[str, Any], arguments: argparse.Namespace) -> tuple[float, Any]:
    """Saves the checkpoint too. In a process of its own, so that its memory is free afterwards."""
    from lerobot_pi05 import Reference, Shape, opg

    torch.manual_seed(0)
    torch.set_num_threads(arguments.threads)
    shape, layers = Shape(arguments.depth, arguments.depth * 3 // 2), (arguments.depth - 3, arguments.depth - 2)
    reference = Reference(checkpoint, shape, **{"device": "cuda", "dtype": "bfloat16"} if arguments.gpu else {})
    reference.add_to_config(opg_scale=2.0, use_ccr=True, ccr_layers=layers)
    weights = {name: tensor for name, tensor in reference.policy.state_dict().items() if "lm_head" not in name}
    save_file(weights, checkpoint / "model.safetensors")
    os.sync()
    print(f"{sum(tensor.numel() for tensor in weights.values()) / 1e9:.2f} B parameters, {shape}", flush=True)

    times = []
    for _ in range(1 + arguments.repeat):
        batch = reference.batch(case)
        began = time.perf_counter()
        actions = reference.actions(reference.two_branches(batch, torch.tensor([case["noise"]]), layers, opg))
        times.append(1000 * (time.perf_counter() - began))
    return float(np.median(times[1:])), actions


def measured(what: str, *command: object) -> bytes:
    began = time.monotonic()
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE) as process:
        assert process.stdout
        printed, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{what} failed")
    print(f"{what}: {time.monotonic() - began:.0f} s, peak resident memory {usage.ru_maxrss / 1e6:.1f} GB", flush=True)
    return printed


def main(scratch: Path, arguments: argparse.Namespace) -> None:
    case = json.loads(CASE.read_text())
    case["images"] = {name: str(CASE.with_name(file)) for name, file in case["images"].items()}
    (scratch / "case.json").write_text(json.dumps(case))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        theirs, expected = pool.submit(baseline, scratch / "checkpoint", case, arguments).result()

    export = [Path(sys.executable).with_name("chanter-models"), "export", scratch / "checkpoint", scratch / "bundle"]
    measured("export", *export, "--precision", "bf16" if arguments.gpu else "f32")
    os.sync()
    infer = [BINARY, "infer", scratch / "bundle", scratch / "case.json", "--json", "--repeat", arguments.repeat]
    provider = arguments.provider if arguments.gpu else "cpu"
    answer = json.loads(measured("load and run", *infer, "--threads", arguments.threads, "--provider", provider))
    ours, difference = answer["inference_ms"]["p50"], np.abs(np.array(answer["actions"]) - expected).max()
    print(f"{answer['provider']}, {arguments.threads} threads: {ours:.1f} ms; ", end="")
    print(f"PyTorch {theirs:.1f} ms ({theirs / ours:.2f}x)")
    print(f"the actions differ by at most {difference:.1e}")


if __name__ == "__main__":
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--depth", type=int, default=18, choices=range(4, 19), metavar="LAYERS", help="4 to 18")
    parser.add_argument("--threads", type=int, default=min(os.cpu_count() or 1, 8), help="on the CPU")
    parser.add_argument("--repeat", type=int, default=50 if gpu else 3, help="timed chunks, after one that is not")
    parser.add_argument("--provider", default="auto", help="Chanter's, on a GPU")
    parser.add_argument("--cpu", dest="gpu", action="store_false", default=gpu, help="leave the GPU unused")
    parser.add_argument("--keep", type=Path, help="a new folder for the checkpoint and the bundle, 15 GB each in f32")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        (options.keep or Path(folder)).mkdir(exist_ok=True)
        main(options.keep or Path(folder), options)
