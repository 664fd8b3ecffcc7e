import subprocess
from pathlib import Path

import pytest
from harness import ROOT, TARGET


@pytest.mark.all
def test_the_committed_project_installs_and_runs_its_demo_in_an_empty_folder(tmp_path):
    # Cargo reuses what is in the shared build folder, so this proves that the commit builds only in a clean clone.
    install = [
        "cargo",
        "install",
        "--locked",
        "--git",
        ROOT.as_uri(),
        "--root",
        tmp_path,
        "--target-dir",
        TARGET,
        "chanter",
    ]
    subprocess.run(install, check=True)

    Path("empty").mkdir()
    for arguments in (["init"], ["trials", "demo.toml", "--set", "network.listen=off"]):
        done = subprocess.run(
            [tmp_path / "bin/chanter", *arguments], cwd="empty", check=True, capture_output=True, text=True
        )
    assert "125 simulated trials" in done.stdout
    assert len(list(Path("empty").glob("runs/*/episodes/*.mcap"))) == 125
