"""The real CUDA provider over a stand-in CUDA. The provider's kernels compute nothing, so no number is checked here."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import random_models
from chanter_models.cofactvla.export import export as export_vla
from chanter_models.intact.export import export as export_intact
from common import case_for
from harness import ROOT, VLA_VECTORS, chanter, export, ledger, result, sets
from test_dila import codec, save_dila_checkpoint
from test_vla_policy import launch, stated
from without_gpu import standin

pytestmark = pytest.mark.all
LOG = Path("standin.log")


def on_cuda(*arguments, env=None):
    """The result, and what was asked of CUDA."""
    answer = result(*arguments, env=standin.environment(LOG) | (env or {}))
    return answer, standin.summarise(LOG)


def study_on_cuda(name):
    """A shipped launch file, with lenient copies of its bundles and short trials."""
    text = Path(name).read_text()
    for bundle in set(re.findall(r'"builtin:([\w-]+)"', text)):
        standin.lenient_copy(ROOT / "policies/bundles" / bundle, Path(bundle))
    Path(name).write_text(re.sub(r'"builtin:([\w-]+)"', r'"\1"\nprovider = "cuda"', text))
    seconds = {f"tasks.{task}.seconds": 1 for task in re.findall(r"^\[tasks\.(\w+)\]", text, re.MULTILINE)}
    return ["trials", name, "--out", "out", *sets(seconds | {"trials.layouts": 1})]


def assert_ran_on_cuda(report, summary):
    assert report["complete"] and {policy["settings"]["provider"] for policy in report["policies"]} == {"cuda"}
    assert not any(trial["failure"] for trial in ledger("out"))
    assert summary.hazards == [] and summary.replays


def one_answer(bundle, case):
    """Launches, waits and the graphs that were replayed, by the difference between one answer and two."""
    Path("case.json").write_text(json.dumps(case))
    one, two = (on_cuda("infer", bundle, "case.json", "--provider", "cuda", "--repeat", count)[1] for count in (0, 1))
    assert two.hazards == [] and two.allocations == one.allocations and len(two.graphs) == len(one.graphs)
    graphs = [two.graphs[graph] for graph in two.replays[len(one.replays) :]]
    return two.launches - one.launches, two.waits - one.waits, graphs


@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_the_18_layer_checkpoint_drives_a_study(precision):
    assert export(VLA_VECTORS / "checkpoint", "bundle", "--precision", precision) == 0
    bundle = standin.lift_tolerance(Path("bundle"))
    assert_ran_on_cuda(
        *on_cuda("trials", *launch(*stated(bundle), 'provider = "cuda"', rest="[tasks.go_to]\nseconds = 1"))
    )


@pytest.mark.parametrize("name", ["ablation.toml", "planners.toml", "dila.toml"])
def test_a_shipped_study_runs_with_no_hazard(name):
    assert_ran_on_cuda(*on_cuda(*study_on_cuda(name)))


def test_a_vla_of_format_1_and_a_novelty_monitor_run():
    standin.lenient_copy(ROOT / "tests/vectors/released/cofactvla-mini", Path("old"))
    standin.lenient_copy(ROOT / "policies/bundles/cofactvla-mini", Path("new"))
    bank = f'novelty.bank = "{ROOT}/tests/vectors/released/bank.safetensors"'
    other = f'[policies.new]\nbundle = "new"\nprovider = "cuda"\n{bank}\n[tasks.go_to]\nseconds = 1'
    assert_ran_on_cuda(*on_cuda("trials", *launch('bundle = "old"', 'provider = "cuda"', rest=other)))


def test_a_newly_exported_dila_runs(tmp_path):
    save_dila_checkpoint(tmp_path)
    assert export("dila.pt", "bundle", *codec(tmp_path)) == 0
    assert one_answer(standin.lift_tolerance(Path("bundle")), case_for(Path("bundle")) | {"rounds": 1})[0] > 0


def test_the_standin_catches_tensors_in_a_captured_graphs_scratch_space():
    _, summary = on_cuda(*study_on_cuda("ablation.toml"), env={"STANDIN_ARENA_FAULT": "1"})
    assert {hazard.split()[1] for hazard in summary.hazards} == {"overwrite", "upload"}


def test_a_two_branch_chunk_keeps_its_budget_and_uses_flash_attention():
    """At full depth. The MLPs and the prefix's stream are narrow, which changes the size of products and no count."""
    sizes = replace(random_models.PI05, width=64, hidden=64, vision_hidden=64, expert_hidden=64)
    export_vla(random_models.cofactvla(sizes), Path("bundle"), "bf16")
    launches, waits, graphs = one_answer(standin.lift_tolerance(Path("bundle")), case_for(Path("bundle")))
    assert launches <= 2750 and waits <= 16

    flash = [sum("flash_fwd" in work and "combine" not in work for work in graph) for graph in graphs]
    assert (flash[0], sum(flash[1:])) == (27, 17)
    assert [sum("chanter_shares" in work for work in graph) for graph in graphs[-10:]] == [18] * 10


def test_intact_keeps_its_budgets():
    export_intact(random_models.intact(), Path("bundle"))
    bundle, case = standin.lift_tolerance(Path("bundle")), case_for(Path("bundle"))
    launches, waits, _ = one_answer(bundle, case)
    assert launches <= 400 and waits == 2
    _, waits, (_, *rounds) = one_answer(bundle, case | {"planner": "cem", "rounds": 3})
    assert len(rounds) == 3 and len(rounds[0]) <= 560 and waits == 4

    export_intact(random_models.intact(), Path("bf16"), "bf16")
    _, _, (encode, direct, *rounds) = one_answer(standin.lift_tolerance(Path("bf16")), case | {"planner": "guarded"})
    assert any("flash_fwd" in work for work in encode) and len(encode + direct) <= 450 and len(rounds[0]) <= 290


def test_wrong_numbers_are_refused_by_name_and_are_a_warning_under_auto():
    command, env = ["run", "ablation.toml", "--seconds", 0.2], standin.environment(LOG)
    refused = chanter(*command, *sets({"policies.cofact.provider": "cuda"}), env=env, status=1).stderr
    assert re.search(r"provider cuda cannot run .* a chunk differs from PyTorch's in f32 by [\d.]+ degrees", refused)

    warned = chanter(*command, *sets(), env=env).stderr
    assert re.search(
        r"WARN there is a GPU, but policy cofact .* runs on cpu, not tensorrt: .*; nor on cuda: a chunk", warned
    )
    checks = result("doctor", "demo.toml", *sets(), env=env)["checks"]
    assert any(check["status"] == "warn" and "nor on cuda: encode.onnx" in check["detail"] for check in checks)


def test_a_study_on_a_gpu_takes_one_job():
    errors = chanter(*study_on_cuda("dila.toml"), "--jobs", 2, env=standin.environment(LOG), status=2).stderr
    assert "Leave --jobs out" in errors and not Path("out").exists()


def test_a_server_captures_nothing_more_for_a_station_that_comes_again(serve):
    bundle = standin.lenient_copy(ROOT / "policies/bundles/cofactvla-mini", Path("bundle"))
    server = serve(bundle, None, "--provider", "cuda", env=os.environ | standin.environment(LOG))
    captured = []
    for _ in range(3):
        flags = sets({"policies.cofact.server": server.endpoint, "policies.cofact.bundle": bundle})
        assert result("run", "ablation.toml", "--seconds", 0.2, *flags)["provider"] == "cuda"
        captured.append(len(standin.summarise(LOG).graphs))
    assert len(set(captured)) == 1 and standin.summarise(LOG).hazards == []


def test_the_gpu_benchmark_runs_through_without_the_packages_that_an_offline_host_lacks():
    absent = ["PIL", "av", "huggingface_hub", "lerobot", "mcap", "mcap_protobuf", "pyarrow", "transformers"]
    script = f"""
import runpy, sys
sys.modules |= dict.fromkeys({absent})
sys.path.insert(0, "{ROOT}/benchmarks")
sys.argv[1:] = ["--rehearse"]
runpy.run_path("{ROOT}/benchmarks/gpu.py", run_name="__main__")
"""
    printed = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert printed.count("differs from the CPU") == 5 and "ablation.toml ends" in printed
    assert "intact-bf16 direct on cuda" in printed and "CofactVLA chunk in bf16 on cuda" in printed
