"""The binary built with `--features realsense`, on a recording that librealsense makes and plays."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import FULL_BINARY, ROOT, SYSTEM, Episode, chanter, result, sets
from PIL import Image

pytestmark = pytest.mark.all

LIBRARY = {"LD_LIBRARY_PATH": str(SYSTEM / "realsense/lib")}
LINKED = {"binary": FULL_BINARY, "env": LIBRARY}


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("bag") / "four seconds.bag"
    subprocess.run([sys.executable, ROOT / "tests/make_bag.py", path], env=os.environ | LIBRARY, check=True)
    return path


def rig(source, depth="false"):
    return sets({"cameras.side": f'{{source = "{source}", mount = "overhead", depth = {depth}}}'})


def test_a_bag_is_played_recorded_with_its_depth_and_its_end_holds_the_arm(bag):
    report = result("run", "expert.toml", "--out", "out", *rig(f"bag:{bag}", "true"), status=1, **LINKED)
    assert report["fault"].startswith('camera "side": newest frame is') and report["verdict"] is None

    episode = Episode("out/episode.mcap")
    numbers = [stamp["number"] for stamp in episode.topics["/camera/side/sensor"]]
    # Each tick takes the newest of three frames.
    assert np.median(np.diff(numbers)) == 3 and numbers[-1] > 110
    for number, image in zip(numbers, episode.topics["/camera/side/image"], strict=True):
        assert Image.open(io.BytesIO(image.data)).getpixel((100, 100)) == pytest.approx((200, number, 20), abs=3)
    assert list(episode.topics["/camera/side/calibration"][0].K[:6]) == [305, 0, 161, 0, 305, 118]
    assert set(np.frombuffer(episode.topics["/camera/side/depth"][-1].data, "<u2")) == {750}
    assert episode.topics["/camera/side/depth_calibration"][0].K[0] == 192


def test_doctors_snapshot_becomes_the_goal_of_a_policy_on_a_real_camera(bag):
    launch = (
        Path("demo.toml").read_text().replace('source = "sim"\nwidth = 320\nheight = 240', f'source = "bag:{bag}"', 1)
    )
    Path("lab.toml").write_text(launch)
    shown = chanter("doctor", "lab.toml", "--snapshots", "goal", *sets(), status=1, **LINKED).stdout
    assert "424242, a recording, 320x240" in shown and "needs a goal image for the camera `overhead`" in shown
    goal = sets({"tasks.reach.goal.overhead": "goal/overhead.png", "tasks.reach.start": [0, 1.3, -1, 0, 1, 0, 0.06]})
    report = result("run", "lab.toml", "--seconds", 0.5, "--out", "out", *goal, **LINKED)
    assert report["provider"] == "cpu"
    assert Episode("out/episode.mcap").states[0]["joints"] == pytest.approx([0, 1.3, -1, 0, 1, 0], abs=0.01)


def test_a_missing_camera_and_a_file_that_is_no_bag_are_explained():
    assert (
        "no RealSense is connected" in chanter("run", "expert.toml", *rig("realsense:123"), status=1, **LINKED).stderr
    )
    assert "cannot be played" in chanter("run", "expert.toml", *rig("bag:demo.toml"), status=1, **LINKED).stderr
