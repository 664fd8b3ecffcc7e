import json
import os
import shutil
import struct
from pathlib import Path

import cv2
import numpy as np
import pypdfium2
import pytest
from harness import ROOT, Episode, chanter, edit_json, result, sets, wait_for
from wiretap import Terminal

from calibration import BOARD, CASES, base_from_flange, distance, lens, measure, prepare, stored_pose, transform

LAUNCH = ROOT / "launch/calibration.toml"
WORK = {"policies.expert.bundle": "builtin:expert", "tasks.reach.seconds": 1}


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """The folder of a simulated calibration. Do not change it."""
    folder = tmp_path_factory.mktemp("calibrated") / "out"
    result("calibrate", LAUNCH, "--out", folder)
    return folder


def edit_views(calibrated, change):
    shutil.copytree(calibrated, "edited")
    views = json.loads(Path("edited/views.json").read_text())
    change(views["cameras"]["wrist"]["views"])
    Path("edited/views.json").write_text(json.dumps(views))
    return "edited"


def test_both_cameras_are_found_more_exactly_than_by_opencv(tmp_path):
    for (case, camera), (ours, theirs) in measure(range(3), list(CASES)[:3], tmp_path).items():
        if case == "exact joints":
            assert ours[0] < 1 and ours[1] < 0.1 and ours[0] < theirs[0]
            # For the wrist camera's rotation, both are down to the rounding in the arm's feedback.
            assert ours[1] < (theirs[1] / 2 if camera == "overhead" else 0.003)
        else:
            # Three seeds are too few to rank the two; benchmarks/calibration.py does that.
            assert ours[0] < 3 and ours[1] < 0.4


@pytest.mark.all
def test_imperfect_images_give_both_cameras_to_a_millimetre_and_a_tenth_of_a_degree(tmp_path):
    for key, (ours, _) in measure(range(1), ["distortion reported", "distortion not reported"], tmp_path).items():
        assert ours[0] < 1 and ours[1] < 0.1, key


def test_right_intrinsics_are_kept(calibrated):
    stored, seen = (
        json.loads((calibrated / name).read_text())["cameras"] for name in ("calibration.json", "views.json")
    )
    for name, camera in stored.items():
        assert (camera["pinhole"], camera["distortion"]) == (seen[name]["pinhole"], [0] * 5)


@pytest.mark.parametrize(("case", "origin"), [("distortion not reported", "refined"), ("webcam", "estimated")])
def test_wrong_or_unknown_intrinsics_are_found_and_recordings_carry_them(calibrated, case, origin):
    truth = json.loads((calibrated / "calibration.json").read_text())["cameras"]["wrist"]
    spoiled = prepare(calibrated, Path("spoiled"), CASES[case], np.random.default_rng(0))
    found = result("calibrate", LAUNCH, "--from", spoiled, "--camera", "wrist", "--out", "out")["cameras"]["wrist"]
    assert found["intrinsics"] == origin and found["pinhole"] == pytest.approx(truth["pinhole"], abs=0.5)
    assert found["distortion"][0] == pytest.approx(CASES[case].distortion[0], abs=0.01)
    millimetres, degrees = distance(*(stored_pose(camera["mount_from_camera"]) for camera in (truth, found)))
    assert found["views"] == 20 and millimetres < 1 and degrees < 0.1

    chanter("run", LAUNCH, "--seconds", 0.3, "--out", "run", *sets(WORK | {"calibration": "out/calibration.json"}))
    (recorded,) = Episode("run/episode.mcap").topics["/camera/wrist/calibration"]
    assert (list(recorded.K), list(recorded.D)) == (list(lens(found["pinhole"]).ravel()), found["distortion"])


def test_a_calibration_and_views_of_format_1_still_open(calibrated):
    released = sets({"calibration": ROOT / "tests/vectors/released/calibration.json"})
    assert result("calibrate", LAUNCH, "--check", *released)["finding"] == "unchanged"

    def as_format_1(views):
        views["format"] = 1
        for camera in views["cameras"].values():
            del camera["distortion"]

    edit_json(shutil.copytree(calibrated, "old") + "/views.json", as_format_1)
    assert result("calibrate", LAUNCH, "--from", "old", "--camera", "wrist")["cameras"]["wrist"]["held_out_px"] < 0.1


def test_opencv_reads_the_printed_board_and_it_is_to_scale():
    chanter("calibrate", LAUNCH, "--board", "board.pdf")
    page = pypdfium2.PdfDocument("board.pdf")[0]
    assert np.array(page.get_size()) * 25.4 / 72 == pytest.approx([297, 210], abs=0.01)
    corners, ids, *_ = cv2.aruco.CharucoDetector(BOARD).detectBoard(page.render(scale=5 * 25.4 / 72).to_numpy())
    assert list(ids.ravel()) == list(range(24))
    assert (corners[23] - corners[0]).ravel() / 5 == pytest.approx([5 * 36, 3 * 36], abs=0.2)


def test_a_board_drawn_and_projected_by_opencv_gives_the_camera_back(calibrated):
    """Nothing of ours makes these images: they are blurred and noisy, with the SDK's kinematics."""
    folder = Path(shutil.copytree(calibrated, "theirs"))
    camera = json.loads((folder / "views.json").read_text())["cameras"]["wrist"]
    nominal = stored_pose(
        json.loads((folder / "calibration.json").read_text())["cameras"]["wrist"]["mount_from_camera"]
    )
    truth = nominal @ transform(cv2.Rodrigues(np.array([0.03, -0.02, 0.05]))[0], [0.004, -0.006, 0.01])
    base_from_board = transform([[0, 1, 0], [1, 0, 0], [0, 0, -1]], [0.23, -0.126, 0])
    # 160 pixels to a square, and a margin of 60.
    drawing, metres = BOARD.generateImage((1240, 920), marginSize=60), 0.036 / 160
    from_drawing = np.array([[metres, 0, -59.5 * metres], [0, metres, -59.5 * metres], [0, 0, 1]])
    enlarge, random = np.array([[3, 0, 1], [0, 3, 1], [0, 0, 1]]), np.random.default_rng(0)
    for index, view in enumerate(camera["views"]):
        plane = (np.linalg.inv(base_from_flange(view["joints"]) @ truth) @ base_from_board)[:3, [0, 1, 3]]
        large = cv2.warpPerspective(
            drawing, enlarge @ lens(camera["pinhole"]) @ plane @ from_drawing, (1920, 1440), borderValue=120
        )
        image = cv2.GaussianBlur(cv2.resize(large, (640, 480), interpolation=cv2.INTER_AREA), (0, 0), 1.0)
        image = 30 + image * np.linspace(0.45, 0.8, 640) + random.normal(0, 3, image.shape)
        cv2.imwrite(str(folder / f"wrist/{index}.png"), image.round().astype(np.uint8))

    found = result("calibrate", LAUNCH, "--from", folder, "--camera", "wrist")["cameras"]["wrist"]
    millimetres, degrees = distance(truth, stored_pose(found["mount_from_camera"]))
    assert found["views"] >= 18 and millimetres < 0.3 and degrees < 0.05


def test_errors_in_the_joints_zeros_are_found_and_do_not_spoil_the_check():
    degrees = [0, 0.4, -0.3, 0.2, 0.3, 0]
    crooked = {"sim.zero_slip_deg": degrees}
    for camera in result("calibrate", LAUNCH, "--out", "out", *sets(crooked))["cameras"].values():
        assert np.degrees(camera["joint_offsets"]) == pytest.approx(degrees, abs=0.02)
        assert camera["truth"]["error_mm"] < 0.2 and camera["held_out_px"] < 0.1
    checked = result("calibrate", LAUNCH, "--check", *sets(crooked | {"calibration": "out/calibration.json"}))
    assert checked["finding"] == "unchanged"
    chanter("run", LAUNCH, "--seconds", 0.3, *sets(WORK | crooked | {"calibration": "out/calibration.json"}))


def joint_zeros(settings, status=0):
    checks = result("doctor", LAUNCH, *sets(settings), status=status)["checks"]
    return next(check for check in checks if check["name"] == "joint zeros")


def test_a_calibration_that_found_a_slipped_zero_moves_the_arm_only_to_park_or_calibrate():
    slipped, named = slip(2, 3), {"calibration": "out/calibration.json"}
    words = "joint 2 was 3.0 degrees from where it reads"
    assert words in chanter("calibrate", LAUNCH, "--camera", "wrist", "--out", "out", *sets(slipped), status=1).stderr
    checked = result("calibrate", LAUNCH, "--check", *sets(slipped | named), status=1)
    assert (checked["finding"], checked["joint"], round(checked["degrees"], 1)) == ("zero_slipped", 2, 3)
    finding = joint_zeros(slipped | named, status=1)
    assert finding["status"] == "fail" and words in finding["detail"]
    for command in (
        ["run", "--seconds", 1],
        ["episodes", "replay", ROOT / "tests/vectors/released/episode.mcap"],
        ["trials", "--set", "trials.layouts=1"],
        ["teleop", "--set", "teleop.device=scripted", "--episodes", 1],
    ):
        assert words in chanter(*command, LAUNCH, *sets(WORK | slipped | named), status=1).stderr

    chanter("arm", "park", LAUNCH, *sets(slipped | named))
    # From here on the slip is gone, as after a reset.
    assert result("calibrate", LAUNCH, "--check", *sets(named), status=1)["finding"] == "made_with_slip"
    chanter("calibrate", LAUNCH, "--camera", "wrist", "--out", "again", *sets(named))
    assert joint_zeros({"calibration": "again/calibration.json"})["status"] == "ok"


def test_an_offset_too_small_to_refuse_raises_the_guards_table_by_what_it_lowers_the_tool(calibrated):
    shutil.copy(calibrated / "calibration.json", "off.json")
    edit_json(
        "off.json", lambda stored: stored["cameras"]["wrist"].update(joint_offsets=[0, np.radians(0.9), 0, 0, 0, 0])
    )
    # At full stretch the fingertips are 0.76 m from the axis of joint 2.
    assert "keeps 11.9 mm further from the table" in joint_zeros({"calibration": "off.json"})["detail"]

    chanter("run", LAUNCH, "--seconds", 1, "--out", "out", *sets(WORK))
    poses = [state["executed"]["joints"] for state in Episode("out/episode.mcap").states]
    lowest = min((base_from_flange(pose) @ [0, 0, 0.1358, 1])[2] for pose in poses)
    replay = ["episodes", "replay", "out/episode.mcap", LAUNCH, *sets({"limits.table_height": lowest - 0.01})]
    chanter(*replay, "--set", f"calibration={calibrated}/calibration.json")
    assert "the tool would reach the table" in chanter(*replay, "--set", "calibration=off.json", status=2).stderr


def turn_only_the_last_joint(views):
    for index, view in enumerate(views):
        view["joints"] = [*views[0]["joints"][:5], index / 10]


def swap_two_poses(views):
    views[0]["joints"], views[9]["joints"] = views[9]["joints"], views[0]["joints"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (turn_only_the_last_joint, "about one axis"),
        (lambda views: views.__delitem__(slice(5, None)), "seen in 5 poses"),
        (swap_two_poses, "Check that the board is flat and did not shift"),
    ],
)
def test_views_that_cannot_give_a_calibration_are_refused(calibrated, change, words):
    edited = edit_views(calibrated, change)
    assert words in chanter("calibrate", LAUNCH, "--from", edited, "--camera", "wrist", "--out", "out", status=1).stderr
    assert not Path("out/calibration.json").exists() and Path("out/wrist/0.png").exists()


def slip(joint, degrees):
    return {"sim.zero_slip_deg": [degrees * (number == joint) for number in range(1, 7)]}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"trials.seed": 9}, {"finding": "unchanged"}),
        ({"conditions.standard.camera_turn_deg": 1}, {"finding": "camera_moved", "camera": "overhead"}),
        ({"conditions.standard.wrist_camera_turn_deg": 1}, {"finding": "camera_moved", "camera": "wrist"}),
        *[(slip(joint, 2), {"joint": joint, "degrees": pytest.approx(2, abs=0.2)}) for joint in range(1, 7)],
    ],
)
def test_the_check_says_what_has_moved(calibrated, change, expected):
    settings = sets({"calibration": calibrated / "calibration.json"} | change)
    report = result("calibrate", LAUNCH, "--check", *settings, status=int(expected.get("finding") != "unchanged"))
    assert {key: report.get(key) for key in expected} == expected


def test_recordings_carry_the_calibration_and_one_for_other_cameras_is_refused(calibrated):
    named = {"calibration": calibrated / "calibration.json"}
    assert "calibrated as sim at 640x480" in chanter("run", "expert.toml", *sets(named), status=2).stderr
    chanter("run", LAUNCH, "--seconds", 0.3, "--out", "out", *sets(named | WORK))
    assert Episode("out/episode.mcap").attachments["calibration.json"] == (calibrated / "calibration.json").read_bytes()


def test_one_camera_can_be_redone_and_the_other_is_kept(calibrated):
    named = sets({"calibration": calibrated / "calibration.json"})
    chanter("calibrate", LAUNCH, "--camera", "overhead", "--condition", "bumped", "--out", "out", *named)
    before, after = (
        json.loads(Path(folder, "calibration.json").read_text())["cameras"] for folder in (calibrated, "out")
    )
    assert after["wrist"] == before["wrist"]
    moved = distance(*(stored_pose(cameras["overhead"]["mount_from_camera"]) for cameras in (before, after)))
    assert moved == pytest.approx((5, 1), abs=0.1)
    assert cv2.imread("out/overhead.png").shape == (1200, 2000, 3)


@pytest.mark.all
def test_a_real_arm_is_handed_the_board_only_on_a_key(wiretap, start):
    quick = ["--set", "limits.acceleration=5", "--set", "limits.speed=1.5", "--poses", 8, "--camera", "overhead"]
    assert "in a terminal" in chanter("calibrate", LAUNCH, "--yes", *wiretap.bus, *quick, status=2).stderr
    operator = Terminal(start, "calibrate", LAUNCH, "--yes", "--out", "out", "--json", *wiretap.bus, *quick)
    for question, opening in [
        ("Enter moves the arm", 0),
        ("Enter closes the gripper", 20_000),
        ("Enter starts", 0),
        ("Take hold of the board", 0),
    ]:
        operator.expect(question)
        assert struct.unpack(">i", wiretap.feedback[0x2A8][:4]) == (opening,)
        operator.type("\n")
    found = operator.result()["cameras"]["overhead"]
    assert found["mount_from_camera"]["translation"] == pytest.approx([0.78, 0, 0.76], abs=0.002)
    wiretap.assert_nothing_dangerous_was_sent()


@pytest.mark.all
def test_with_manual_poses_chanter_only_listens(calibrated, wiretap, start):
    def send(id, data):
        """As the operator's hand would move it: straight to the arm, unheard by the host."""
        os.write(wiretap.arm, b"t%03X8%s\r" % (id, data.ljust(8, b"\0").hex().encode()))

    operator = Terminal(
        start, "calibrate", LAUNCH, "--manual", "--camera", "wrist", "--poses", 8, "--json", *wiretap.bus
    )
    for count, view in enumerate(
        json.loads((calibrated / "views.json").read_text())["cameras"]["wrist"]["views"][::2][:8]
    ):
        operator.expect(f"{count} of 8 views")
        target = np.degrees(view["joints"])
        send(0x471, b"\7\2")
        send(0x151, b"\1\1\x64")
        for pair in range(3):
            send(0x155 + pair, struct.pack(">ii", *(int(1000 * angle) for angle in target[2 * pair : 2 * pair + 2])))
        wait_for(lambda target=target: np.allclose(wiretap.measured(), target, atol=0.2), "the pose")
        operator.type("\n")
    found = operator.result()["cameras"]["wrist"]
    assert found["mount_from_camera"]["translation"] == pytest.approx([-0.06, 0, 0.05], abs=0.002)
    wiretap.assert_only_queries_were_sent()
