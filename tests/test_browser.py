"""An operator's block in headless Chromium. With CHANTER_SCREENSHOTS set to a folder, pictures are kept there."""

import os
from pathlib import Path

import pytest
from harness import SYSTEM, chanter, ledger, result, wait_for
from studies import INSTRUCTION, SECRETS, address_of, events, write_blind_study

pytestmark = pytest.mark.all

LIBRARIES = SYSTEM / "debian/usr/lib"
SIZES = {"laptop": (1366, 768), "tablet": (820, 1180)}


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    folders = ["x86_64-linux-gnu", "x86_64-linux-gnu/pulseaudio", "chromium"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=LIBRARIES / "chromium/chromium-headless-shell",
            args=[f"--disable-{feature}" for feature in quiet],
            chromium_sandbox=os.geteuid() != 0,
            env=os.environ | {"LD_LIBRARY_PATH": ":".join(str(LIBRARIES / folder) for folder in folders)},
        )
        page = browser.new_page()
        page.set_default_timeout(60_000)
        page.requests, page.errors = [], []
        page.on("request", lambda request: page.requests.append(request.url))
        page.on("pageerror", lambda error: page.errors.append(error))
        yield page
        browser.close()
    assert not page.errors


def look(page, name):
    for device, (width, height) in SIZES.items():
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("CHANTER_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{device}.png", full_page=name == "report")


def test_a_block_with_a_stop_an_undo_a_reload_and_a_kill_counts_each_trial_once(page, wiretap, start):
    def launch():
        process = start("trials", write_blind_study(seconds=60), "--out", "out", *wiretap.bus)
        page.goto(address_of(process))
        page.get_by_role("button", name="turn the motors on").click()
        return process

    def at(heading):
        page.get_by_role("heading", name=heading).wait_for()
        assert not any(secret in page.content() for secret in SECRETS)

    def begin_trial():
        page.get_by_role("button", name="Move the arm to the start").click()
        at("Set up trial")
        assert INSTRUCTION in page.inner_text("#lines") and "Clear the table." in page.inner_text("#lines")
        wait_for(lambda: page.evaluate("[...document.images].every((image) => image.naturalWidth == 320)"), "pictures")
        look(page, "set-up")
        references, held = page.locator(".reference").count(), wiretap.targets()[-1]
        page.keyboard.press("Enter")
        wait_for(lambda: abs(wiretap.targets()[-1][0] - held[0]) > 3, "the policy to move")
        return references

    process = launch()
    page.get_by_role("button", name="Open the gripper").click()
    assert begin_trial() == 0
    page.reload()
    at("is running")
    page.keyboard.press("e")
    at("Score trial")
    page.keyboard.press("f")
    page.get_by_role("button", name="Move the arm to the start").wait_for()
    page.keyboard.press("u")
    at("Score trial")
    page.keyboard.press("1")
    page.get_by_role("button", name="set off", pressed=True).wait_for()
    look(page, "score")
    page.keyboard.press("s")

    assert begin_trial() == 2
    process.kill()
    process.wait()
    at("Not connected")
    process = launch()
    assert begin_trial() == 2
    page.click("#stop")
    at("Score trial")
    assert page.get_by_role("button", name="Success").count() == 0
    page.keyboard.press("f")
    at("The study is complete")
    assert "unblinded" not in result("report", "out", "--unblind")["methods"]
    page.keyboard.press("u")
    at("Score trial")
    page.keyboard.press("f")
    at("The study is complete")
    page.keyboard.press("q")
    assert process.wait() == 0

    first = ["started", "ended", "trial", "undo", "trial"]
    assert events() == [*first, "started", "void", "started", "ended", "trial", "unblind", "undo", "trial"]
    assert "after the results were unblinded" in result("report", "out", "--unblind")["methods"]
    assert ledger("out")[-2]["failure"] == "it had to be stopped"
    cells = {
        cell["policy"]: (cell["successes"], cell["trials"]) for cell in result("report", "out", "--unblind")["cells"]
    }
    assert cells == {ledger("out")[0]["policy"]: (1, 1), ledger("out")[5]["policy"]: (0, 1)}
    assert all(url.removeprefix("blob:").startswith("http://127.0.0.1:") for url in page.requests)
    assert not any(secret in url for url in page.requests for secret in SECRETS) and page.title() == "station"


def test_the_report_needs_no_other_file(page):
    settings = ["trials.layouts=6", "policies.expert.bundle=builtin:expert", "network.listen=off"]
    chanter("trials", "demo.toml", "--out", "demo", *(f"--set={setting}" for setting in settings))
    page.goto(Path("demo/report/report.html").rename("alone.html").resolve().as_uri())
    look(page, "report")
    assert "not separated" in page.inner_text("body")
    page.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")
    page.locator("img").last.scroll_into_view_if_needed()
    wait_for(lambda: page.evaluate("document.images.length == 60 && document.images[59].naturalWidth"), "pictures")
    assert [url for url in page.requests if not url.startswith("data:")] == [page.url]
