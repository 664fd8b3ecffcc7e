"""What was stored with bundles of format 1 still works."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from common import case_for
from harness import ROOT, chanter, edit_json, infer, ledger, result

RELEASED = ROOT / "tests/vectors/released"


@pytest.mark.parametrize("settings", [{}, {"ccr": False}, {"guidance": "none"}, {"guidance": "none", "ccr": False}])
def test_the_builtin_vla_gives_the_actions_that_it_gave_in_format_1(settings):
    case = case_for(RELEASED / "cofactvla-mini") | {"settings": settings}
    old, new = (infer(bundle, case)["actions"] for bundle in (RELEASED / "cofactvla-mini", "builtin:cofactvla-mini"))
    assert np.abs(np.subtract(old, new)).max() < 1e-5


@pytest.mark.parametrize("out", [[], ["--out", "runs/vla_study-20270101-120000"]])
def test_a_study_that_froze_them_resumes_with_its_bank_and_ends_as_it_did(out):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    lines = Path("vla_study.jsonl").read_text().splitlines(keepends=True)
    folder = Path("runs/vla_study-20270101-120000")
    folder.mkdir(parents=True)
    (folder / "trials.jsonl").write_text("".join(lines[:3]))

    report = result("trials", "vla_study.toml", *out)
    assert report["complete"] and Path(report["out"]) == folder
    for now, then in zip(ledger(folder), map(json.loads, lines[1:]), strict=True):
        assert [now[key] for key in ("policy", "layout", "success")] == [
            then[key] for key in ("policy", "layout", "success")
        ]
        assert now["final_distance"] == pytest.approx(then["final_distance"], abs=2e-3)
        if now["policy"] == "builtin":
            assert now["novelty"]["start"] == pytest.approx(then["novelty"]["start"], rel=1e-3)


def test_a_bundle_with_other_weights_does_not_take_their_place():
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    Path("out").mkdir()
    shutil.copy("vla_study.jsonl", "out/trials.jsonl")
    shutil.rmtree("cofactvla-mini")
    shutil.copytree(ROOT / "policies/bundles/cofactvla-mini", "cofactvla-mini")
    edit_json("cofactvla-mini/bundle.json", lambda manifest: manifest.pop("replaces"))
    assert "policies.folder.bundle was" in chanter("trials", "vla_study.toml", "--out", "out", status=2).stderr
