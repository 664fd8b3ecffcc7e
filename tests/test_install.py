import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from common import case_for
from harness import ROOT, TARGET, VECTORS, VLA_VECTORS, infer, sets
from test_dila import codec, save_dila_checkpoint

MANIFESTS = [ROOT / "Cargo.toml", *ROOT.glob("*/Cargo.toml"), *ROOT.glob("drivers/*/Cargo.toml")]
OWN_CRATES = [tomllib.loads(path.read_text())["package"]["name"] for path in MANIFESTS]
# The profile is the one that has been built. Our own crates are compiled again, and optimising them takes minutes.
QUICK = ["--profile=checked", *(f"--config=profile.checked.package.{name}.opt-level=0" for name in OWN_CRATES)]
# Cargo reuses what is in the shared build folder, so this proves that the commit builds only in a clean clone.
SHARED_BUILD = {"CARGO_TARGET_DIR": str(TARGET), "RUSTC_WORKSPACE_WRAPPER": ""}


def run_the_demo_in_an_empty_folder(binary):
    Path("empty").mkdir()
    for arguments in (["init"], ["trials", "demo.toml", *sets({"trials.layouts": 1, "tasks.reach.seconds": 1})]):
        done = subprocess.run([binary, *arguments], cwd="empty", check=True, capture_output=True, text=True)
    assert "5 simulated trials" in done.stdout
    assert len(list(Path("empty").glob("runs/*/episodes/*.mcap"))) == 5


@pytest.fixture(scope="module")
def installed_by_pip(tmp_path_factory):
    """An environment with the committed project, from a git URL."""
    folder = tmp_path_factory.mktemp("pip")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    env = os.environ | SHARED_BUILD | {"MATURIN_PEP517_ARGS": " ".join(QUICK)}
    subprocess.run([folder / "bin/pip", "install", f"git+{ROOT.as_uri()}"], check=True, env=env)
    return folder


@pytest.mark.all
def test_pip_installs_the_committed_project_with_no_other_package(installed_by_pip):
    listed = json.loads(subprocess.check_output([installed_by_pip / "bin/pip", "list", "--format=json"]))
    assert {package["name"] for package in listed} - {"pip", "setuptools"} == {"chanter"}
    run_the_demo_in_an_empty_folder(installed_by_pip / "bin/chanter")


@pytest.mark.all
def test_cargo_installs_the_committed_project(installed_by_pip, tmp_path):
    # Cargo never takes a git checkout to have changed, so it would reuse an older build. pip's replaces that one.
    install = ["cargo", "install", "--locked", "--git", ROOT.as_uri(), "--root", tmp_path, *QUICK, "chanter"]
    subprocess.run(install, check=True, env=os.environ | SHARED_BUILD)
    run_the_demo_in_an_empty_folder(tmp_path / "bin/chanter")


@pytest.mark.all
def test_the_python_package_installs_with_no_pins_and_exports_each_family(tmp_path):
    # pip builds inside the folder that it is given.
    source = shutil.copytree(ROOT / "policies/models", "source", ignore=shutil.ignore_patterns("build", "*.egg-info"))
    subprocess.run([sys.executable, "-m", "venv", "fresh"], check=True)
    subprocess.run(["fresh/bin/pip", "install", "--quiet", "--no-compile", f"./{source}"], check=True)
    save_dila_checkpoint(tmp_path)
    checkpoints = {
        "cofactvla": [VLA_VECTORS / "checkpoint"],
        "intact": [VECTORS / "checkpoint"],
        "dila": ["dila.pt", *codec(tmp_path)],
        "encoder": ["codec"],
    }
    for family, (checkpoint, *options) in checkpoints.items():
        subprocess.run(["fresh/bin/chanter-models", "export", checkpoint, family, *options], check=True)
        manifest = json.loads(Path(family, "bundle.json").read_text())
        assert manifest["family"] == family
        # Loading a bundle checks it against PyTorch.
        case = case_for(Path(family))
        assert infer(family, {"images": case["images"]} if family == "encoder" else case)["check"]["share"] < 5e-4
    shutil.rmtree("fresh")
