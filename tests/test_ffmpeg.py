"""Exporting with the builds of ffmpeg that workstations have."""

import json
import shutil
from pathlib import Path

import av
import pytest
from harness import SCRIPTED, SYSTEM, chanter, sets

pytestmark = pytest.mark.all


@pytest.fixture(autouse=True)
def episodes(scratch_folder):
    chanter("teleop", "teleop.toml", "--episodes", 1, "--out", "out", *sets(SCRIPTED))


def ffmpeg_without(encoders):
    """The real one, to which those encoders are unknown. Returns the environment that finds it."""
    wrapper = Path("bin/ffmpeg")
    wrapper.parent.mkdir()
    hide = "".join(f'set -- "${{@/#{name}/absent-{name}}}"\n' for name in encoders)
    wrapper.write_text(f'#!/bin/bash\n{hide}exec "{shutil.which("ffmpeg")}" "$@"\n')
    wrapper.chmod(0o755)
    return {"PATH": str(wrapper.parent.resolve())}


def export_and_check(codec, env=None):
    """That the dataset's videos are whole, and have the codec that it and the result name."""
    done = chanter("episodes", "export", "out", "dataset", "--json", env=env)
    exported = json.loads(done.stdout)
    features = json.loads(Path("dataset/meta/info.json").read_text())["features"]
    assert exported["codec"] == codec
    for key in ("observation.images.overhead", "observation.images.wrist"):
        (path,) = Path("dataset/videos", key).rglob("*.mp4")
        with av.open(path) as video:
            assert video.streams.video[0].codec.canonical_name == features[key]["info"]["video.codec"] == codec
            times = [frame.time for frame in video.decode()]
        assert times == pytest.approx([frame / 10 for frame in range(exported["frames"])])
    assert not list(Path().glob(".unfinished*"))
    return done.stderr


def test_av1_is_used_where_it_works():
    assert "H.264" not in export_and_check("av1")


def test_an_ffmpeg_with_no_av1_encoder_as_on_ubuntu_22_04_gives_h264():
    said = export_and_check("h264", ffmpeg_without(["libsvtav1"]))
    assert "starting again with H.264" in said and "Unknown encoder" in said


def test_an_av1_encoder_that_fails_on_its_last_frames_gives_h264():
    # This is ffmpeg 6.1.1 with SVT-AV1 2.1.2.
    assert "starting again with H.264" in export_and_check("h264", {"PATH": str(SYSTEM / "older/bin")})


def test_a_codec_asked_for_by_name_is_never_replaced():
    env = ffmpeg_without(["libsvtav1"])
    said = chanter("episodes", "export", "out", "dataset", "--codec=av1", env=env, status=1).stderr
    assert "Unknown encoder" in said and "--codec h264" in said
    assert not list(Path().glob("*dataset*"))


def test_an_ffmpeg_with_neither_encoder_leaves_nothing_and_suggests_images():
    env = ffmpeg_without(["libsvtav1", "libx264"])
    error = chanter("episodes", "export", "out", "dataset", env=env, status=1).stderr.splitlines()[-1]
    assert "libx264" in error and "--images" in error and "--codec h264" not in error
    assert not list(Path().glob("*dataset*"))
