"""Webcams, against the kernel's own virtual video driver in QEMU."""

import io
import json
import tomllib
from pathlib import Path

import pytest
from guest import DEBIAN, report, run_guest
from harness import Episode
from PIL import Image

pytestmark = pytest.mark.all

BY_ID = "v4l2:/dev/v4l/by-id/usb-Webcam-video-index0"
BY_PORT = [f"v4l2:/dev/v4l/by-path/port{port}-video-index0" for port in (1, 2)]
LAUNCH = f"""
arm.bus = "sim"
network.listen = "off"
cameras.overhead = {{ source = "{BY_ID}", width = 320, height = 180 }}
cameras.wrist = {{ source = "v4l2:/dev/video2", width = 320, height = 180, depth = false }}
policies.expert.bundle = "builtin:expert"
tasks.reach = {{}}
"""
# The driver's standard picture: eight bars, at three quarters of full brightness.
BARS = [(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1), (0, 0, 0)]


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    programs = {"v4l2-ctl": DEBIAN / "usr/bin/v4l2-ctl"}
    return run_guest(tmp_path_factory.mktemp("guest"), "webcam_guest.sh", programs, LAUNCH)


def findings(steps, name, status):
    """All that doctor says of each camera."""
    found = {}
    for check in report(steps, name, status)["checks"]:
        found[check["name"]] = f"{found.get(check['name'], '')}{check['status']}: {check['detail']}\n"
    return found


def assert_shows_the_bars(data, size):
    image = Image.open(io.BytesIO(data))
    assert image.size == size
    for index, bar in enumerate(BARS):
        seen = image.getpixel(((2 * index + 1) * size[0] // 16, size[1] // 2))
        assert seen == pytest.approx([191 * level for level in bar], abs=4)


def test_cameras_lists_each_webcam_once_with_a_snapshot_and_lines_that_work(steps):
    assert report(steps, "none") == {"cameras": []}
    listed = tomllib.loads(steps["listed"][1])["cameras"]
    assert [camera["source"] for camera in listed.values()] == [BY_ID, BY_PORT[1]]
    assert_shows_the_bars(steps["snapshot"], (640, 480))
    pasted = findings(steps, "pasted", 0)
    assert all(pasted[f"camera {name}"].startswith("ok: vivid") for name in listed), pasted


def test_two_webcams_of_one_model_without_serials_are_named_by_their_ports(steps):
    assert [camera["source"] for camera in report(steps, "twins")["cameras"]] == BY_PORT


def test_a_user_outside_the_video_group_is_told_so(steps):
    problems = [camera["problem"] for camera in report(steps, "forbidden")["cameras"]]
    assert len(problems) == 2 and all("usermod -aG video" in problem for problem in problems)


@pytest.mark.parametrize(
    ("step", "camera", "words"),
    [
        ("wrong_size", "overhead", "only [320x180, 640x360, 640x480, 1280x720]"),
        ("wrong_size", "wrist", "/dev/video1 gives no MJPG or YUYV"),
        ("no_camera", "overhead", "cannot open /dev/video9"),
        ("no_camera", "wrist", "/dev/null is not a camera"),
        ("busy", "overhead", "it has no control for exposure_ms"),
        ("busy", "wrist", "it is in use"),
    ],
)
def test_a_webcam_that_cannot_be_used_is_explained(steps, step, camera, words):
    assert words in findings(steps, step, 1)[f"camera {camera}"]


def test_one_webcam_under_two_names_is_refused(steps):
    assert steps["same_camera"][0] == 2 and "`overhead` has this source too" in steps["same_camera"][1]


def test_a_webcam_that_was_unplugged_or_silent_reconnects_and_is_recorded(steps):
    assert report(steps, "returned")["fault"] is None
    for camera in ("overhead", "wrist"):
        assert f'camera "{camera}": its frames stopped' in steps["returned"][1]
    Path("episode.mcap").write_bytes(steps["episode"])
    episode = Episode("episode.mcap")
    assert_shows_the_bars(episode.topics["/camera/overhead/image"][-1].data, (320, 180))
    device = json.loads(episode.metadata["chanter.episode"]["context"])["devices"]["overhead"]
    assert (device["format"], device["rate"]) == ("YUYV", 30)
    # Nothing is known of its lens until it has been calibrated.
    assert "/camera/overhead/calibration" not in episode.topics


def test_a_webcam_that_is_unplugged_during_a_run_holds_the_arm(steps):
    assert report(steps, "unplugged", 1)["fault"].startswith('camera "wrist": newest frame is')
