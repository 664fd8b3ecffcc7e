"""Everything that needs a GPU, in one command: parity with the CPU, and then full-size timings beside PyTorch.

It needs the binary, a GPU build of ONNX Runtime, and PyTorch with numpy, onnx, safetensors and tokenizers. It needs no
network, no LeRobot and no installed chanter-models. With ORT_DYLIB_PATH set, it uses the CUDA libraries of PyTorch.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

sys.path += [str(Path(__file__).resolve().parents[1] / folder) for folder in ("policies/models", "tests")]

import numpy as np
import random_models
import torch
from chanter_models.cofactvla.export import export as export_vla
from chanter_models.intact.export import export as export_intact
from common import BINARY, ROOT, case_for
from pytorch_baselines import Authors, OfficialVla, Replayed, median_ms
from without_gpu import standin

# Of an action, in the checkpoint's units. It is what the reference vectors allow.
TOLERANCE = 5e-4
# A rounding difference can tip a trial that was close.
DIFFERENT_OUTCOMES = 0.1
GOALS_MS = {"chunk": 25, "direct": 1.4, "guarded": 10, "cem": 50}


class Benchmark:
    def __init__(self, scratch: Path, arguments: argparse.Namespace) -> None:
        self.scratch, self.provider, self.is_rehearsal = scratch, arguments.provider, arguments.rehearse
        self.device, self.repeat = ("cpu", 1) if self.is_rehearsal else ("cuda", 50)
        self.failures: list[str] = []
        self.tunes_pytorch = not (self.is_rehearsal or arguments.eager_only)
        self.environment = dict(os.environ)
        if self.is_rehearsal:
            self.environment |= standin.environment(scratch / "standin.log")
        elif "ORT_DYLIB_PATH" in os.environ:
            nvidia = Path(torch.__file__).parents[1] / "nvidia"
            folders = [os.environ.get("LD_LIBRARY_PATH"), f"{nvidia}/cu13/lib", f"{nvidia}/cudnn/lib"]
            self.environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))

    def chanter(self, *arguments: object) -> Any:
        command = [str(BINARY), *map(str, arguments), "--json"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, env=self.environment, check=True).stdout)

    def infer(self, bundle: Path, case: dict[str, Any], provider: str, repeat: int = 0) -> Any:
        (self.scratch / "case.json").write_text(json.dumps(case))
        return self.chanter("infer", bundle, self.scratch / "case.json", "--provider", provider, "--repeat", repeat)

    def builtin(self, name: str) -> Path:
        bundle, copy = ROOT / "policies/bundles" / name, self.scratch / name
        if not self.is_rehearsal:
            return bundle
        return copy if copy.exists() else standin.lenient_copy(bundle, copy)

    def judge(self, finding: str, holds: bool) -> None:
        """The stand-in's kernels compute nothing, so a rehearsal judges no number."""
        verdict = "not judged in a rehearsal" if self.is_rehearsal else "ok" if holds else "FAILED"
        self.failures += [finding] * (verdict == "FAILED")
        print(f"{finding}: {verdict}", flush=True)

    def builtins(self) -> None:
        for name in sorted(folder.name for folder in (ROOT / "policies/bundles").iterdir()):
            bundle = self.builtin(name)
            case = case_for(bundle)
            found, expected = (self.infer(bundle, case, provider)["actions"] for provider in (self.provider, "cpu"))
            difference = np.abs(np.subtract(found, expected)).max()
            self.judge(f"{name} differs from the CPU by {difference:.1e}", difference < TOLERANCE)

    def ablation(self) -> None:
        """Its policies share their bundles, which is where one could overwrite another's tensors."""
        bundles = {"cofact": "cofactvla-mini", "cofact_no_ccr": "cofactvla-mini"}
        bundles |= {"plain": "pi05-mini", "plain_ccr": "pi05-mini"}
        settings = [f"policies.{policy}.bundle={self.builtin(bundle)}" for policy, bundle in bundles.items()]
        settings += ["network.listen=off", "recording.enabled=false", f"trials.layouts={1 if self.is_rehearsal else 5}"]
        outcomes = []
        for provider in (self.provider, "cpu"):
            chosen = [*settings, *(f"policies.{policy}.provider={provider}" for policy in bundles)]
            out = self.scratch / f"ablation-{provider}"
            self.chanter("trials", ROOT / "launch/ablation.toml", "--out", out, *(f"--set={one}" for one in chosen))
            outcomes.append(
                [json.loads(line)["success"] for line in (out / "trials.jsonl").read_text().splitlines()[1:]]
            )
        different, count = np.not_equal(outcomes[0], outcomes[1]).sum(), len(outcomes[0])
        finding = f"ablation.toml ends otherwise than on the CPU in {different} of {count} trials"
        self.judge(finding, different <= DIFFERENT_OUTCOMES * count)

    def time(self, what: str, bundle: Path, case: dict[str, Any], pytorch_ms: dict[str, float], goal_ms: float) -> None:
        if self.is_rehearsal:
            standin.lift_tolerance(bundle)
        answer = self.infer(bundle, case, self.provider, self.repeat)
        ours, slowest, share = answer["inference_ms"]["p50"], answer["inference_ms"]["max"], answer["check"]["share"]

        def verdict(is_met: bool) -> str:
            return "not judged in a rehearsal" if self.is_rehearsal else "met" if is_met else "MISSED"

        print(f"{what} on {answer['provider']}: {ours:.2f} ms, and {slowest:.2f} at worst")
        print(f"  the goal of {goal_ms} ms: {verdict(ours <= goal_ms)}")
        for how, theirs in pytorch_ms.items():
            print(f"  PyTorch, {how}: {theirs:.2f} ms, or {theirs / ours:.2f}x; 2x: {verdict(theirs >= 2 * ours)}")
        print(f"  its check differs from f32 by {share:.1e} of the output's size", flush=True)

    def full_size_intact(self) -> None:
        policy = random_models.intact()
        for precision in ("f32", "bf16"):
            export_intact(policy, self.scratch / f"intact-{precision}", precision)
        authors = Authors(policy.model, self.device, cem_rounds=1 if self.is_rehearsal else 30)
        tuned = Authors(policy.model, self.device, is_tuned=self.tunes_pytorch)
        for planner in ("direct", "guarded", "cem"):
            theirs = {"eager": median_ms(getattr(authors, planner), min(self.repeat, 10))}
            if self.tunes_pytorch:
                theirs["tuned"] = median_ms(Replayed(getattr(tuned, planner)), self.repeat)
            for bundle in (self.scratch / f"intact-{precision}" for precision in ("f32", "bf16")):
                case = case_for(bundle) | {"planner": planner}
                self.time(f"{bundle.name} {planner}", bundle, case, theirs, GOALS_MS[planner])

    def full_size_vla(self) -> None:
        shallow = replace(random_models.PI05, depth=3, vision_depth=1, hidden=256)
        policy, bundle = (
            random_models.cofactvla(shallow if self.is_rehearsal else random_models.PI05),
            self.scratch / "vla",
        )
        export_vla(policy, bundle, "bf16")
        theirs = {"eager": median_ms(OfficialVla(policy, self.device).chunk, min(self.repeat, 10))}
        if self.tunes_pytorch:
            theirs["tuned"] = median_ms(OfficialVla(policy, self.device, is_tuned=True).chunk, self.repeat)
        self.time("a two-branch CofactVLA chunk in bf16", bundle, case_for(bundle), theirs, GOALS_MS["chunk"])


def main(scratch: Path, arguments: argparse.Namespace) -> int:
    benchmark = Benchmark(scratch, arguments)
    # Time on a GPU may be short, so a part that fails does not cost the others.
    for part in (benchmark.builtins, benchmark.ablation, benchmark.full_size_intact, benchmark.full_size_vla):
        began = time.monotonic()
        try:
            part()
        except Exception as error:
            traceback.print_exc()
            benchmark.failures.append(f"{part.__name__}: {error}")
        print(f"{part.__name__} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    if arguments.rehearse:
        benchmark.failures += standin.summarise(scratch / "standin.log").hazards
        print("This was a rehearsal on the stand-in. Its times and differences mean nothing.")
    print(*(f"FAILED: {failure}\n" for failure in benchmark.failures), sep="", end="")
    return int(bool(benchmark.failures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--provider", choices=["cuda", "tensorrt"], default="cuda", help="default: %(default)s")
    parser.add_argument("--rehearse", action="store_true", help="with no GPU: on the stand-in, with a small VLA")
    parser.add_argument("--eager-only", action="store_true", help="do not compile PyTorch, which takes minutes")
    options = parser.parse_args()
    if not options.rehearse and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU. Pass --rehearse to try the steps without one")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder), options))
