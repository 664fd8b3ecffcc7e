"""Hand-eye accuracy on rendered images, beside OpenCV's calibrateHandEye on the same detections."""

import json
import shutil
import tempfile
from collections import defaultdict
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
# What is added to the joint angles of 20 views, in units of 0.1 degree: its shape, or None for nothing.
JOINT_ERRORS = {"exact joints": None, "0.1 degree in each view": (20, 6), "0.1 degree in each zero": (1, 6)}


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
    arms, rotations, translations = [], [], []
    for view in camera["views"]:
        points = np.array(BOARD.getChessboardCorners(), float)[[corner["id"] for corner in view["corners"]]]
        pixels = np.array([corner["pixel"] for corner in view["corners"]])
        _, rotation, translation = cv2.solvePnP(points, pixels, lens(camera["pinhole"]), np.zeros(5))
        arm = base_from_flange(view["joints"])
        arms.append(arm if camera["mount"] == "wrist" else np.linalg.inv(arm))
        rotations.append(rotation)
        translations.append(translation)
    stations = [arm[:3, :3] for arm in arms], [arm[:3, 3] for arm in arms], rotations, translations
    return {
        name: transform(*cv2.calibrateHandEye(*stations, method=getattr(cv2, f"CALIB_HAND_EYE_{name}")))
        for name in METHODS
    }


def measure(seeds: range, scratch: Path) -> dict[tuple[str, str], tuple[Matrix, Matrix]]:
    """For each case and camera, the median error of Chanter and of whichever OpenCV method is best at each figure."""
    errors: dict[tuple[str, str], dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        # Each seed has its own poses, noise and camera mounts.
        mounts = {"camera_shift": 0.03, "camera_turn_deg": 3, "wrist_camera_turn_deg": 3}
        settings = [f"trials.seed={seed}", *(f"conditions.standard.{key}={value}" for key, value in mounts.items())]
        exact = scratch / str(seed) / "exact"
        first = result("calibrate", LAUNCH, "--out", exact, *(part for one in settings for part in ("--set", one)))
        recorded, random = (exact / "views.json").read_text(), np.random.default_rng(seed)
        for case, shape in JOINT_ERRORS.items():
            views, report = json.loads(recorded), first
            if shape:
                for camera in views["cameras"].values():
                    added = np.broadcast_to(np.radians(0.1) * random.standard_normal(shape), (20, 6))
                    for view, error in zip(camera["views"], added, strict=True):
                        view["joints"] = list(view["joints"] + error)
                (exact / "views.json").write_text(json.dumps(views))
                report = result("calibrate", LAUNCH, "--from", exact, "--out", exact.with_name(case))
            for name, camera in views["cameras"].items():
                truth = stored_pose(first["cameras"][name]["truth"]["mount_from_camera"])
                ours = {"chanter": stored_pose(report["cameras"][name]["mount_from_camera"])}
                for method, found in (ours | opencv_solutions(camera)).items():
                    errors[case, name][method].append(distance(truth, found))
        shutil.rmtree(exact.parent)
    return {
        key: (np.median(by["chanter"], axis=0), np.min([np.median(by[name], axis=0) for name in METHODS], axis=0))
        for key, by in errors.items()
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for (case, name), (ours, theirs) in measure(range(50), Path(folder)).items():
            figures = [f"{error[0]:.3f} mm {error[1]:.4f} deg" for error in (ours, theirs)]
            print(f"{case}, {name}: Chanter {figures[0]}; OpenCV {figures[1]}; ratio {np.round(ours / theirs, 2)}")
