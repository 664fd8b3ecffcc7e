"""Studies that an operator runs, from a terminal and through the console's requests."""

import json
import re
import signal
from pathlib import Path

import cv2
import numpy as np
from harness import ROOT, Episode, chanter, free_endpoint, ledger, result, sets, wait_for
from studies import SECRETS, Page, address_of, events, write_blind_study
from test_network import client
from wiretap import Terminal

from calibration import lens, stored_pose

SIZE = {"width": 640, "height": 480}


def test_a_whole_study_runs_from_a_terminal_and_its_results_need_unblinding(wiretap, start):
    terminal = Terminal(start, "trials", write_blind_study(), "--out", "out", "--json", *wiretap.bus)

    def press(words, key):
        terminal.expect(words)
        terminal.type(key)

    terminal.expect("turn the motors on")
    wiretap.assert_only_queries_were_sent()
    terminal.type("y")
    press("Open the gripper", "o")
    for scores in (["1", "s"], ["v", "2"], ["f"]):
        press("Move the arm to the start", "h")
        press("Hands clear", "\n")
        terminal.expect("Score trial")
        for key in scores:
            press("Quit; the arm holds", key)
    press("The study is complete", "q")
    assert terminal.result() == {"planned": 2, "trials": 2, "complete": True, "out": "out"}
    names = " ".join(map(str, Path("out").rglob("*")))
    # Before that, it lists the policies that it has loaded.
    assert not any(secret in terminal.printed.partition("Check the arm")[2] + names for secret in SECRETS)
    wiretap.assert_nothing_dangerous_was_sent()

    # Whichever policy it is, and however slow, the arm first moves at the same tick.
    trials = [line for line in ledger("out") if line["event"] == "trial"]
    poses = [[state["executed"]["joints"] for state in Episode(Path("out", one["episode"])).states] for one in trials]
    assert len({next(tick for tick, pose in enumerate(own) if pose != own[0]) for own in poses}) == 1

    for command in (["report", "out"], ["episodes", "list", "out"], ["episodes", "list", "out/episodes"]):
        assert "Pass --unblind" in chanter(*command, status=2).stderr
    assert "unblind" not in events()
    report = result("report", "out", "--unblind")
    assert events()[-1] == "unblind"
    assert {cell["policy"]: cell["successes"] for cell in report["cells"]} == {
        trials[0]["policy"]: 1,
        trials[1]["policy"]: 0,
    }
    assert trials[0]["milestones"] == {"set off": True, "came near": False}
    assert [(void["policy"], void["reason"]) for void in report["voids"]] == [
        (trials[1]["policy"], "someone or something interfered")
    ]
    listed = result("episodes", "list", "out", "--unblind")["episodes"]
    assert [episode["ending"] for episode in listed] == ["success", "stopped", "failure"]
    exported = result("episodes", "export", "out", "dataset", "--unblind", "--stopped", "--failures")
    assert "a void trial" in [episode["reason"] for episode in exported["left_out"]]


def test_nothing_that_is_published_tells_the_policy_and_a_lost_console_or_bus_voids_the_trial(wiretap, start):
    endpoint, samples = free_endpoint(), []
    flags = [*wiretap.bus, *sets({"network.listen": endpoint})]
    process = start("trials", write_blind_study(seconds=60), "--out", "out", *flags)
    page = Page(address_of(process))
    with client(endpoint) as session:
        session.declare_subscriber("chanter/**", samples.append)
        page.go_to_set_up()
        page.answer("Set up", "\n")
        wait_for(lambda: page.look()["state"]["tick"] > 8, "some ticks")
        # This page now says nothing, and another one's requests do not stand in for it.
        wait_for(lambda: page.request("state", page="b") and "void" in events(), "the void")
        assert ledger("out")[-1]["reason"] == "the console was lost"
        assert wiretap.targets()[-1] == wiretap.targets()[-2]
    states = [json.loads(sample.payload.to_bytes()) for sample in samples]
    assert any(state["mode"] == "running" for state in states)
    assert all(state["inference_ms"] is None and not state["starved"] for state in states)
    assert all(state["requested"] == state["executed"] and not state.get("diagnostics") for state in states)
    assert not any(secret in str(page.received) + str(states) for secret in SECRETS)

    page.go_to_set_up()
    page.answer("Set up", "\n")
    page.expect("is running")
    wiretap.unplug()
    assert "the attempt is void" in process.communicate()[1] and process.returncode == 1
    first, second = (line for line in ledger("out") if line["event"] == "void")
    assert first["policy"] == second["policy"] and "trial" not in events()


def test_the_console_takes_only_its_own_requests_and_stops_a_run(start):
    process = start("run", "expert.toml", "--out", "out", "--json", *sets())
    page = Page(address_of(process))
    wait_for(lambda: (page.look()["state"] or {}).get("tick"), "ticks")
    for wrong in [
        {"token": ""},
        {"token": page.token[::-1]},
        {"headers": {"Host": "example.org"}},
        {"headers": {"Origin": "http://example.org"}},
    ]:
        assert page.request("stop", "POST", **wrong) == page.request("camera", camera=0, **wrong) == 403
    assert page.request("stop") == 404 and page.look()["state"]["mode"] == "running"
    assert page.request("camera", camera=0) == 200
    assert cv2.imdecode(np.frombuffer(page.received[-1], np.uint8), cv2.IMREAD_COLOR).shape[2] == 3
    assert page.request("stop", "POST", headers={"Origin": page.base}) == 204
    assert json.loads(process.communicate()[0])["stopped"]


def test_markers_are_where_opencv_projects_the_seeded_places(start):
    chanter("calibrate", ROOT / "launch/calibration.toml", "--out", "measured", *sets())
    launch = write_blind_study(rest='objects = ["apple", "plate"]\narea = [0.2, -0.1, 0.35, 0.1]')
    assert "markers need a calibrated overhead camera" in chanter("trials", launch, status=2).stderr
    sizes = {f"cameras.{name}.{side}": size for name in ("overhead", "wrist") for side, size in SIZE.items()}
    process = start("trials", launch, *sets({"calibration": "measured/calibration.json", "limits.speed": 2} | sizes))
    prompt = Page(address_of(process)).go_to_set_up()["prompt"]
    process.send_signal(signal.SIGINT)

    camera = json.loads(Path("measured/calibration.json").read_text())["cameras"]["overhead"]
    seen_from = np.linalg.inv(stored_pose(camera["mount_from_camera"]))
    for marker in prompt["markers"]:
        x, y = re.search(rf"{marker['label']} at x (\S+), y (\S+) cm", prompt["lines"][-1]).groups()
        place = np.array([[float(x) / 100, float(y) / 100, 0.0]])
        pixel = cv2.projectPoints(
            place, cv2.Rodrigues(seen_from[:3, :3])[0], seen_from[:3, 3], lens(camera["pinhole"]), None
        )[0]
        # The words round to centimetres.
        assert np.abs(pixel.ravel() - np.multiply(marker["at"], [*SIZE.values()])).max() < 7
    assert [marker["label"] for marker in prompt["markers"]] == ["apple", "plate"]
