"""Goal images and start poses, which a user makes outside Chanter and which must not be misread in silence."""

from pathlib import Path

import numpy as np
import pytest
from harness import chanter, infer
from PIL import ExifTags, Image

POLICY = "builtin:intact-reach"
# How the pixels are stored under each EXIF orientation.
STORED = {3: Image.Transpose.ROTATE_180, 6: Image.Transpose.ROTATE_90, 8: Image.Transpose.ROTATE_270}
VIEWS = {"overhead": "views/overhead.png", "wrist": "views/wrist.png"}


@pytest.fixture
def upright():
    """The simulated overhead camera's picture, 320x240."""
    chanter("episodes", "goal", "demo.toml", "views")
    return Image.open(VIEWS["overhead"])


def plan(goal, **options):
    return infer(POLICY, {"images": VIEWS, "goal": VIEWS | {"overhead": goal}}, **options)


def dry_run(goal=VIEWS["overhead"], gripper=0.06, status=0):
    """A study on a real rig. A dry run opens none of its devices."""
    Path("real.toml").write_text(f"""
arm.bus = "slcan:absent"
network.listen = "off"
cameras.overhead.source = "realsense:1"
cameras.wrist.source = "realsense:2"
policies.intact.bundle = "{POLICY}"
[tasks.reach]
goal = {{ overhead = "{goal}", wrist = "{VIEWS["wrist"]}" }}
start = [0, 1.2, -1.0, 0, 1.0, 0, {gripper}]
""")
    return chanter("trials", "real.toml", "--dry-run", status=status).stderr


def save_turned(image, path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image.transpose(STORED[orientation]).save(path, exif=exif, quality=100, subsampling=0)


@pytest.mark.parametrize("orientation", STORED)
def test_a_goal_with_an_exif_rotation_gives_the_upright_ones_plan(upright, orientation):
    expected = plan(VIEWS["overhead"])
    for name in ("turned.png", "turned.jpg"):
        save_turned(upright, name, orientation)
    assert plan("turned.png")["actions"] == expected["actions"]

    # JPEG changes the pixels a little, so its measure is the error that a picture on its head makes.
    upright.rotate(180).save("inverted.png")
    turned, inverted = (
        np.linalg.norm(np.subtract(plan(name)["goal_latent"], expected["goal_latent"]))
        for name in ("turned.jpg", "inverted.png")
    )
    assert turned < inverted / 10
    dry_run("turned.jpg")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        pytest.param(lambda image: image.convert("L"), "goal.png is a grey image", id="grey"),
        pytest.param(lambda image: image.convert("L").convert("RGB"), "goal.png is a grey image", id="grey as RGB"),
        pytest.param(lambda image: image.crop((40, 0, 280, 240)), "240x240, which has other proportions", id="square"),
        pytest.param(lambda image: image.crop((0, 30, 320, 210)), "320x180, which has other proportions", id="wide"),
    ],
)
def test_a_goal_that_the_camera_could_not_have_taken_is_refused(upright, change, words):
    change(upright).save("goal.png")
    assert words in plan("goal.png", status=2)
    assert words in dry_run("goal.png", status=2)


def test_a_goal_of_another_size_or_under_a_wrong_extension_is_accepted(upright):
    upright.resize((427, 320)).save("goal.png", format="JPEG")
    assert plan("goal.png")["actions"]
    dry_run("goal.png")


def test_a_start_that_opens_the_gripper_by_metres_is_refused(upright):
    assert "start opens the gripper to 3.2 m" in dry_run(gripper=3.2, status=2)
    # An opening that was copied from `chanter arm status` may be slightly over the range.
    dry_run(gripper=0.072)
