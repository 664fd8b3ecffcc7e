"""Hand-eye accuracy on rendered images, perfect and imperfect, beside OpenCV on the same detections."""

import argparse
import json
import shutil
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from common import ROOT, result
from numpy.typing import NDArray
from piper_sdk import C_PiperForwardKinematics
from scipy.spatial.transform import Rotation

Matrix = NDArray[np.float64]

LAUNCH = ROOT / "launch/calibration.toml"
METHODS = ["TSAI", "PARK", "HORAUD", "ANDREFF", "DANIILIDIS"]
BOARD = cv2.aruco.CharucoBoard((7, 5), 0.036, 0.027, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50))
# What OpenCV's calibrateCamera holds fixed in each of its runs, which start from any intrinsics that are reported.
LENS_MODELS = {
    "pinhole": cv2.CALIB_FIX_K1 | cv2.CALIB_FIX_K2 | cv2.CALIB_FIX_K3 | cv2.CALIB_FIX_TANGENT_DIST,
    "radial": cv2.CALIB_FIX_K3 | cv2.CALIB_FIX_TANGENT_DIST,
    "four coefficients": cv2.CALIB_FIX_K3,
    "five coefficients": 0,
}
NO_DISTORTION = (0.0, 0.0, 0.0, 0.0, 0.0)
# A real D455's, and a wide webcam's barrel.
D455 = (-0.0565, 0.0682, 0.00037, 0.00069, -0.0218)
BARREL = (-0.3, 0.1, 0.001, -0.001, 0.0)
BLUR_PX, NOISE_LEVELS = 1.0, 2.0


@dataclass(frozen=True)
class Case:
    # The shape of what is added to the joint angles of 20 views, in units of 0.1 degree.
    joint_error: tuple[int, int] | None = None
    # With a distortion, the images are also blurred, and fx, fy, cx and cy are each reported 1% wrong.
    distortion: tuple[float, ...] | None = None
    # The distortion that the camera reports. None if it reports no intrinsics at all.
    reported: tuple[float, ...] | None = NO_DISTORTION


CASES = {
    "exact joints": Case(),
    "0.1 degree in each view": Case(joint_error=(20, 6)),
    "0.1 degree in each zero": Case(joint_error=(1, 6)),
    "distortion reported": Case(distortion=D455, reported=D455),
    "distortion not reported": Case(distortion=D455),
    "webcam": Case(distortion=BARREL, reported=None),
    "distortion reported, 0.1 degree in each view": Case(joint_error=(20, 6), distortion=D455, reported=D455),
}


def transform(rotation: Any, translation: Any) -> Matrix:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, np.ravel(translation)
    return matrix


def stored_pose(pose: dict[str, list[float]]) -> Matrix:
    return transform(Rotation.from_quat(pose["quaternion_xyzw"]).as_matrix(), pose["translation"])


def base_from_flange(joints: list[float]) -> Matrix:
    """By the vendor's SDK."""
    pose = np.array(C_PiperForwardKinematics().CalFK(joints)[-1])
    return transform(Rotation.from_euler("xyz", pose[3:], degrees=True).as_matrix(), pose[:3] / 1000)


def lens(pinhole: dict[str, float]) -> Matrix:
    return np.array([[pinhole["fx"], 0, pinhole["cx"]], [0, pinhole["fy"], pinhole["cy"]], [0, 0, 1]])


def distance(truth: Matrix, found: Matrix) -> tuple[float, float]:
    """In millimetres and degrees."""
    error = np.linalg.inv(truth) @ found
    return 1000 * float(np.linalg.norm(error[:3, 3])), float(
        np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude())
    )


def opencv_solutions(camera: dict[str, Any]) -> dict[str, Matrix]:
    """Each of its hand-eye methods, with the reported intrinsics and with each result of its own calibrateCamera."""
    views = camera["views"]
    points = [np.array(BOARD.getChessboardCorners())[[corner["id"] for corner in view["corners"]]] for view in views]
    pixels = [np.array([corner["pixel"] for corner in view["corners"]], np.float32) for view in views]
    guess = lens(camera["pinhole"]) if camera["pinhole"] else cv2.initCameraMatrix2D(points, pixels, (640, 480))
    distortion = np.array(camera["distortion"])
    lenses: dict[str, Any] = {"reported": (guess, distortion)}
    for name, fixed in LENS_MODELS.items():
        flags = cv2.CALIB_USE_INTRINSIC_GUESS | fixed
        lenses[name] = cv2.calibrateCamera(points, pixels, (640, 480), guess.copy(), distortion.copy(), flags=flags)[
            1:3
        ]

    arms = [base_from_flange(view["joints"]) for view in views]
    arms = arms if camera["mount"] == "wrist" else [np.linalg.inv(arm).astype(np.float64) for arm in arms]
    solutions = {}
    for name, intrinsics in lenses.items():
        seen = [
            cv2.solvePnP(board.astype(float), image.astype(float), *intrinsics)
            for board, image in zip(points, pixels, strict=True)
        ]
        _, rotations, translations = zip(*seen, strict=True)
        stations = [arm[:3, :3] for arm in arms], [arm[:3, 3] for arm in arms], rotations, translations
        for method in METHODS:
            found = cv2.calibrateHandEye(*stations, method=getattr(cv2, f"CALIB_HAND_EYE_{method}"))
            solutions[f"{name}, {method}"] = transform(*found)
    return solutions


@cache
def bending(pinhole: tuple[float, ...], distortion: tuple[float, ...]) -> NDArray[np.float32]:
    """For each pixel behind OpenCV's model of a lens, its column and its row without the lens."""
    matrix, enough = np.reshape(pinhole, (3, 3)), (cv2.TERM_CRITERIA_COUNT, 30, 0.0)
    grid = np.stack(np.meshgrid(np.arange(640.0), np.arange(480.0)), axis=-1).reshape(-1, 1, 2)
    sources = cv2.undistortPointsIter(grid, matrix, np.array(distortion), np.eye(3), matrix, enough)
    # remap rounds to a 32nd of a pixel. Without this dither, that would shift whole corners.
    dithered = sources.astype(np.float64) + np.random.default_rng(0).uniform(-1 / 64, 1 / 64, (len(grid), 1, 2))
    return dithered.reshape(480, 640, 2).transpose(2, 0, 1).astype(np.float32, order="C")


def degrade(images: Path, matrix: Matrix, distortion: tuple[float, ...], random: np.random.Generator) -> None:
    """Bends each image in a folder, blurs it, and adds noise."""
    columns, rows = bending(tuple(matrix.ravel()), distortion)
    for path in sorted(images.glob("*.png")):
        sharp = np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), np.float32)
        bent = cv2.remap(sharp, columns, rows, cv2.INTER_LINEAR, borderValue=(128,))
        noisy = cv2.GaussianBlur(bent, (0, 0), BLUR_PX) + random.normal(0, NOISE_LEVELS, bent.shape)
        cv2.imwrite(str(path), noisy.round().clip(0, 255).astype(np.uint8))


def prepare(exact: Path, folder: Path, case: Case, random: np.random.Generator) -> Path:
    """Copies a simulated calibration's views, and spoils them as the case says."""
    shutil.copytree(exact, folder)
    views = json.loads((folder / "views.json").read_text())
    for name, camera in views["cameras"].items():
        if case.joint_error:
            added = np.broadcast_to(np.radians(0.1) * random.standard_normal(case.joint_error), (20, 6))
            for view, error in zip(camera["views"], added, strict=True):
                view["joints"] = list(view["joints"] + error)
        if case.distortion:
            degrade(folder / name, lens(camera["pinhole"]), case.distortion, random)
            for key in ("fx", "fy", "cx", "cy"):
                camera["pinhole"][key] *= 1 + random.choice([-0.01, 0.01])
            camera.update({"distortion": case.reported} if case.reported else {"pinhole": None})
    (folder / "views.json").write_text(json.dumps(views))
    return folder


def measure(seeds: range, cases: list[str], scratch: Path) -> dict[tuple[str, str], tuple[Matrix, Matrix]]:
    """For each case and camera, the median error of Chanter and of whichever OpenCV method is best at each figure.

    It fails if Chanter refuses any of the views, or takes any of these healthy arms for one with a slipped zero.
    """
    errors: dict[tuple[str, str], dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        # Each seed has its own poses, noise and camera mounts.
        mounts = {"camera_shift": 0.03, "camera_turn_deg": 3, "wrist_camera_turn_deg": 3}
        settings = [f"trials.seed={seed}", *(f"conditions.standard.{key}={value}" for key, value in mounts.items())]
        exact = scratch / str(seed) / "exact"
        first = result("calibrate", LAUNCH, "--out", exact, *(part for one in settings for part in ("--set", one)))
        for case in cases:
            solved, report = exact, first
            if CASES[case] != Case():
                random = np.random.default_rng([seed, list(CASES).index(case)])
                spoiled = prepare(exact, exact.with_name(f"{case} views"), CASES[case], random)
                solved = exact.with_name(case)
                report = result("calibrate", LAUNCH, "--from", spoiled, "--out", solved)
            for name, camera in json.loads((solved / "views.json").read_text())["cameras"].items():
                truth = stored_pose(first["cameras"][name]["truth"]["mount_from_camera"])
                ours = {"chanter": stored_pose(report["cameras"][name]["mount_from_camera"])}
                for method, found in (ours | opencv_solutions(camera)).items():
                    errors[case, name][method].append(distance(truth, found))
        shutil.rmtree(exact.parent)
    return {
        key: (np.median(by.pop("chanter"), axis=0), np.min([np.median(found, axis=0) for found in by.values()], axis=0))
        for key, by in errors.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    with tempfile.TemporaryDirectory() as folder:
        for (case, name), (ours, theirs) in measure(
            range(parser.parse_args().seeds), list(CASES), Path(folder)
        ).items():
            figures = [f"{error[0]:.3f} mm {error[1]:.4f} deg" for error in (ours, theirs)]
            print(f"{case}, {name}: Chanter {figures[0]}; OpenCV {figures[1]}; ratio {np.round(ours / theirs, 2)}")
