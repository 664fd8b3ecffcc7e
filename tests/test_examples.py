"""The library's examples, which `cargo test` builds, run as their comments say."""

import io
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, TARGET, Episode, ledger
from PIL import Image


def run_example(name):
    assert len((ROOT / f"station/examples/{name}.rs").read_text().splitlines()) < 60
    done = subprocess.run([TARGET / "checked/examples" / name], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    (folder,) = Path("runs").iterdir()
    return done.stdout, folder


def test_a_policy_of_ones_own_drives_the_arm_in_a_study():
    printed, folder = run_example("own_policy")
    assert "expert: 4 of 4" in printed and "turn: 0 of 4" in printed
    trial = next(trial for trial in ledger(folder) if trial["policy"] == "turn")
    base = [state["joints"][0] for state in Episode(folder / trial["episode"]).states]
    assert np.diff(base)[10:] == pytest.approx(0.01, abs=1e-3)


def test_a_camera_of_ones_own_is_recorded_in_a_study():
    _, folder = run_example("own_camera")
    trials = ledger(folder)
    assert [trial["success"] for trial in trials] == [True] * 4
    images = Episode(folder / trials[0]["episode"]).topics["/camera/side/image"]
    first, last = (np.asarray(Image.open(io.BytesIO(images[index].data))) for index in (0, -1))
    assert first.shape == (48, 64, 3) and last[..., 0].mean() > first[..., 0].mean() + 200
