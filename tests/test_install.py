import os
import subprocess
import tomllib
from pathlib import Path

import pytest
from harness import ROOT, TARGET, sets

MANIFESTS = [ROOT / "Cargo.toml", *ROOT.glob("*/Cargo.toml"), *ROOT.glob("drivers/*/Cargo.toml")]


@pytest.mark.all
def test_the_committed_project_installs_and_runs_its_demo_in_an_empty_folder(tmp_path):
    # Cargo reuses what is in the shared build folder, so this proves that the commit builds only in a clean clone.
    install = ["cargo", "install", "--locked", "--git", ROOT.as_uri(), "--root", tmp_path, "--target-dir", TARGET]
    # The profile is the one that has been built. Our own crates are compiled again, and optimising them takes minutes.
    own = [tomllib.loads(path.read_text())["package"]["name"] for path in MANIFESTS]
    quick = ["--profile=checked", *(f"--config=profile.checked.package.{name}.opt-level=0" for name in own)]
    subprocess.run([*install, *quick, "chanter"], check=True, env=os.environ | {"RUSTC_WORKSPACE_WRAPPER": ""})

    Path("empty").mkdir()
    for arguments in (["init"], ["trials", "demo.toml", *sets({"trials.layouts": 1, "tasks.reach.seconds": 1})]):
        done = subprocess.run(
            [tmp_path / "bin/chanter", *arguments], cwd="empty", check=True, capture_output=True, text=True
        )
    assert "5 simulated trials" in done.stdout
    assert len(list(Path("empty").glob("runs/*/episodes/*.mcap"))) == 5
