"""The binary built with `--features realsense`, on a recording that librealsense makes and plays."""

import io
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from harness import FULL_BINARY, ROOT, SYSTEM, Episode, chanter, ledger, result, sets, wait_for_ticks
from PIL import Image
from studies import Page, address_of

pytestmark = pytest.mark.all

LIBRARY = {"LD_LIBRARY_PATH": str(SYSTEM / "realsense/lib")}
LINKED = {"binary": FULL_BINARY, "env": LIBRARY}


def record_bag(folder, seconds, rate=30):
    path = folder / f"{seconds} seconds.bag"
    subprocess.run(
        [sys.executable, ROOT / "tests/make_bag.py", path, str(seconds), str(rate)],
        env=os.environ | LIBRARY,
        check=True,
    )
    return path


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return record_bag(tmp_path_factory.mktemp("bag"), 4)


@pytest.fixture(scope="module")
def long_bag(tmp_path_factory):
    return record_bag(tmp_path_factory.mktemp("bag"), 25)


@pytest.fixture
def lab(long_bag):
    """A launch file with no simulated camera, and a task that the simulator does not know."""
    Image.new("RGB", (320, 240), (200, 90, 20)).save("goal.png")
    Path("lab.toml").write_text(f"""
arm.bus = "can0"
cameras.overhead = {{ source = "bag:{long_bag}", depth = false }}
cameras.wrist = {{ source = "bag:{long_bag}", depth = false }}
policies.intact.bundle = "builtin:intact-reach"
trials.layouts = 2
[tasks.wipe]
instruction = "wipe the table"
seconds = 1
start = [0, 0.6, -0.6, 0, 0.5, 0, 0.03]
goal = {{ overhead = "goal.png", wrist = "goal.png" }}
""")
    return "lab.toml"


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


def test_a_recording_has_the_lens_that_librealsense_projects_through(bag):
    chanter("run", "expert.toml", "--seconds", 0.3, "--out", "out", *rig(f"bag:{bag}"), **LINKED)
    (recorded,) = Episode("out/episode.mcap").topics["/camera/side/calibration"]
    points = [[x, y, 1] for x in np.linspace(-0.53, 0.53, 9).tolist() for y in np.linspace(-0.4, 0.4, 7).tolist()]
    script = f"""
import pyrealsense2 as rs
streams = rs.context().load_device({str(bag)!r}).query_sensors()
colour = next(profile for sensor in streams for profile in sensor.profiles if profile.stream_type() == rs.stream.color)
print([rs.rs2_project_point_to_pixel(colour.as_video_stream_profile().intrinsics, point) for point in {points}])
"""
    theirs = json.loads(subprocess.check_output([sys.executable, "-c", script], env=os.environ | LIBRARY))

    def miss(distortion):
        ours, _ = cv2.projectPoints(
            np.array(points), np.zeros(3), np.zeros(3), np.reshape(recorded.K, (3, 3)), distortion
        )
        return np.abs(ours[:, 0] - theirs).max()

    assert recorded.distortion_model == "plumb_bob" and miss(np.array(recorded.D)) < 0.03 and miss(None) > 2


def test_calibration_takes_a_camera_with_distortion(long_bag):
    quick = sets({"limits.speed": 1.5, "limits.acceleration": 5})
    Path("lab.toml").write_text(f'arm.bus = "sim"\ncameras.wrist.source = "bag:{long_bag}"')
    refusal = chanter("calibrate", "lab.toml", "--poses", 8, "--out", "out", *quick, status=1, **LINKED).stderr
    assert "the board was seen in 0 poses" in refusal
    distortion = json.loads(Path("out/views.json").read_text())["cameras"]["wrist"]["distortion"]
    assert distortion == pytest.approx([-0.0565, 0.0682, 0.00037, 0.00069, -0.0218])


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


def test_an_operators_study_on_real_cameras_runs_no_simulator_and_an_unscored_trial_is_not_usable(lab, wiretap, start):
    process = start("trials", lab, "--out", "out", *wiretap.bus, binary=FULL_BINARY, env=os.environ | LIBRARY)
    page = Page(address_of(process))
    for key in "sq":
        page.go_to_set_up()
        page.answer("Set up", "\n")
        page.expect("Score trial")
        threads = [task.joinpath("comm").read_text() for task in Path(f"/proc/{process.pid}/task").iterdir()]
        assert not [name for name in threads if name.startswith("sim-")]
        page.answer("Score trial", key)
    process.communicate(timeout=30)
    wiretap.assert_nothing_dangerous_was_sent()

    (trial,) = [line for line in ledger("out") if line["event"] == "trial"]
    episode = Episode(Path("out", trial["episode"]))
    assert trial["success"] and len(episode.topics["/camera/wrist/sensor"]) == len(episode.states) >= 10
    assert json.loads(episode.metadata["chanter.episode"]["context"])["task"] == {"name": "wipe", "settings": None}
    listed = result("episodes", "list", "out", "--unblind")["episodes"]
    assert [episode["usable"] for episode in listed] == [True, False]


def test_a_run_on_real_cameras_that_was_stopped_is_no_demonstration(lab, wiretap, start):
    flags = ["--yes", "--seconds", 20, "--out", "out", *wiretap.bus]
    process = start("run", lab, *flags, binary=FULL_BINARY, env=os.environ | LIBRARY)
    wait_for_ticks("out/episode.mcap")
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=30)
    (episode,) = result("episodes", "list", "out")["episodes"]
    assert (episode["ending"], episode["usable"]) == ("stopped", False)
    assert "--stopped" in chanter("episodes", "export", "out", "dataset", status=2).stderr
    assert not Path("dataset").exists()


def test_doctor_fails_a_camera_whose_frames_come_too_slowly(tmp_path):
    slow = rig(f"bag:{record_bag(tmp_path, 5, rate=6)}")
    shown = chanter("doctor", "expert.toml", *slow, status=1, **LINKED).stdout
    assert re.search(r"FAIL.*side.* at [4-8] fps", shown), shown
