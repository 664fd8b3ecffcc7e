"""Studies that are unfinished, resumed, amended, corrected or joined."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from harness import SMALL, chanter, ledger, result, sets, wait_for
from statsmodels.stats.inter_rater import cohens_kappa
from studies import Page, address_of, events, write_blind_study
from wiretap import Terminal

# The quick policy always succeeds, and the late one never does.
STUDY = """
arm.bus = "sim"
cameras.overhead = { source = "sim", width = 64, height = 48 }
policies.quick = { bundle = "builtin:expert" }
policies.late = { bundle = "builtin:expert", delay_ms = 4800 }
tasks.reach = {}
conditions.standard = {}
trials.layouts = 6
"""


def study(*flags, settings=None, text=STUDY, **options):
    Path("s.toml").write_text(text)
    arguments = ["trials", "s.toml", *flags, *sets(settings)]
    return chanter(*arguments, **options).stderr if options else result(*arguments)


def keep_lines(folder, count):
    path = Path(folder, "trials.jsonl")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[: 1 + count]))


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_an_unfinished_study_declares_no_winner_on_six_pairs_and_is_marked_everywhere():
    assert study("--out", "done")["comparisons"][0]["separated"]
    study("--out", "out", settings={"trials.layouts": 10})
    keep_lines("out", 12)
    report = result("report", "out")
    (found,) = report["comparisons"]
    assert report["interim"] and (found["pairs"], found["test"], found["separated"]) == (6, "betting", False)
    assert "INTERIM: 12 of 20" in chanter("report", "out").stdout and "interim report" in report["methods"]
    for file in Path("out/report").iterdir():
        if file.suffix == ".csv":
            assert all(row["interim"] == "true" for row in rows(file))
        else:
            assert "interim" in file.read_text().lower(), file
    # Its own trials.csv is no way round that.
    again = result("report", "out/report/trials.csv", "--out", "again")
    assert again["interim"] and again["comparisons"][0]["p"] == pytest.approx(found["p"])
    assert "nterim" not in Path("done/report/table.tex").read_text() + Path("done/report/report.html").read_text()


def test_an_unfinished_study_is_corrected_over_the_comparisons_that_were_planned():
    study("--out", "out", settings={"conditions.dim.brightness": 0.5, "trials.layouts": 8, "trials.batch": 8})
    keep_lines("out", 16)
    report = result("report", "out")
    (found,) = report["comparisons"]
    assert found["p"] < 0.05 < found["p_adjusted"] == 2 * found["p"] and not report["pooled"]["differences"]


def test_a_guard_that_costs_the_successes_is_named_at_the_top_and_in_the_methods():
    assert not study("--out", "usual")["notices"]
    slow = SMALL | {"limits.speed": 0.05, "trials.layouts": 2}
    printed = chanter("trials", "demo.toml", "--out", "slow", *sets(slow)).stdout
    report, page = json.loads(Path("slow/results.json").read_text()), Path("slow/report/report.html").read_text()
    assert report["cells"][0]["successes"] == 0
    for text in (printed, report["methods"], page.partition("<nav>")[0]):
        assert "The guard limited the motion of intact" in text and "limits.speed = 0.05" in text


def test_progress_and_time_to_success_follow_from_the_ledger():
    report = study("--out", "out", text=STUDY.replace("tasks.reach", "tasks.pick"))
    trials = [trial for trial in ledger("out") if trial["policy"] == "quick"]
    assert all(trial["success"] and 1 < trial["seconds_to_done"] < 9 for trial in trials)
    assert trials[0]["mistakes"] == ["ended at a wrong object"]
    seconds = report["seconds_to_success"]
    assert seconds["means"]["quick"]["mean"] == pytest.approx(sum(trial["seconds_to_done"] for trial in trials) / 6)
    assert seconds["means"]["late"]["mean"] == 10 and seconds["differences"][0]["separated"]

    # Of three steps: two milestones and success.
    for reached, progress in [(["got to the block"], 1 / 3), (["lifted it", "ended at a wrong object"], 0)]:
        flags = [part for name in reached for part in ("--milestone", name)]
        chanter("scores", "set", "out", trials[0]["attempt"], "failure", "--reason", "=seen again", *flags)
        assert result("report", "out")["progress"]["means"]["quick"]["mean"] == pytest.approx((5 + progress) / 6)
    row = rows("out/report/trials.csv")[trials[0]["attempt"]]
    assert (row["milestones"], row["mistakes"], row["correction"]) == ("lifted it", reached[1], "'=seen again")
    assert Path("out", row["episode"]).exists() and row["date"] == trials[0]["time"] and row["seconds"] == "10"


def test_a_study_grows_only_by_an_amendment_which_keeps_its_trials_and_changes_its_tests():
    out = study()["out"]
    before, frames = ledger(out), {path: path.read_bytes() for path in Path(out, "frames").iterdir()}
    more = {"trials.layouts": 8, "policies.third.bundle": "builtin:expert", "conditions.dim.brightness": 0.5}
    more["tasks.go_to.seconds"] = 4
    assert "pass --amend" in study("--out", out, settings=more, status=2)
    assert "adds no layout" in study("--amend", "why", status=2)
    for change in [{"limits.speed": 1}, {"trials.layouts": 5}, {"policies.late.delay_ms": 0}]:
        assert "can only add" in study("--amend", "why", settings=more | change, status=2)
    assert ledger(out) == before

    report = study("--amend", "a reviewer asked", settings=more)
    assert (report["out"], report["trials"], report["complete"]) == (out, 96, True) and ledger(out)[:12] == before
    assert all(path.read_bytes() == old for path, old in frames.items())
    assert len(list(Path(out, "frames").iterdir())) == len(list(Path(out, "episodes").iterdir())) == 96
    assert {one["test"] for one in report["comparisons"] + report["pooled"]["differences"]} == {"betting"}
    for words in ["results so far had been seen", "a reviewer asked", "third came later and was not interleaved"]:
        assert words in report["methods"]
    assert study("--amend", "a reviewer asked", settings=more)["amendments"] == report["amendments"]


def test_a_policy_that_is_added_leaves_the_others_comparison_as_it_was():
    (before,) = study("--out", "out")["comparisons"]
    after = study("--out", "out", "--amend", "why", settings={"policies.third.bundle": "builtin:expert"})["comparisons"]
    assert (after[0]["test"], after[0]["p"], after[0]["p_adjusted"]) == ("mcnemar", before["p"], 3 * before["p"])
    for score in ["failure", "success", "failure"]:
        quick = next(line for line in ledger("out") if line["policy"] == "quick")
        chanter("scores", "set", "out", quick["attempt"], score, "--reason", "the same")
    assert result("report", "out")["cells"][0]["successes"] == 5


def test_two_studies_are_paired_only_in_the_same_scenes():
    without = {name: STUDY.replace(f"policies.{name}", "# ") for name in ("late", "quick")}
    study("--out", "a", text=without["late"])
    study("--out", "b", text=without["quick"])
    study("--out", "c", text=without["quick"], settings={"trials.seed": 2})
    for other, pairs, test in [("b", 6, "mcnemar"), ("c", None, "fisher")]:
        joined = result("report", "a", other)
        Path("both.csv").write_text("".join(Path(name, "report/trials.csv").read_text() for name in ("a", other)))
        for report in (joined, result("report", "both.csv")):
            assert [(one["pairs"], one["test"]) for one in report["comparisons"]] == [(pairs, test)]
    assert "trials.seed is 1 in a and 2 in c" in joined["plan_differences"]

    # One policy in new layouts is pooled. In the same ones, or with other settings, it is kept apart.
    assert [(cell["policy"], cell["trials"]) for cell in result("report", "b", "c")["cells"]] == [("late", 12)]
    study("--out", "d")
    assert [cell["policy"] for cell in result("report", "a", "d")["cells"]] == ["quick (a)", "quick (d)", "late"]
    shutil.copytree("a", "copy")
    assert "copies of one study" in chanter("report", "a", "copy", status=2).stderr


def test_a_ledger_reads_the_same_as_an_editor_saves_it_and_two_results_for_one_trial_are_refused():
    cells = study("--out", "out")["cells"]
    path = Path("out/trials.jsonl")
    text = path.read_text()
    for saved in ["\ufeff" + text, text.replace("\n", "\r\n"), text + text, text.rstrip()]:
        path.write_bytes(saved.encode())
        assert result("report", "out")["cells"] == study("--out", "out")["cells"] == cells
    assert path.read_text() == text
    path.write_text(text + json.dumps(ledger("out")[0] | {"attempt": 99}) + "\n")
    assert "trials.jsonl:14: an earlier line has another result" in chanter("report", "out", status=2).stderr


def score_two(start, *flags):
    """Begins or resumes the blind study, and scores a success and a failure."""
    process = start("trials", "blind.toml", "--json", *flags, *sets({"limits.speed": 2}))
    page = Page(address_of(process))
    for key in "sf":
        page.go_to_set_up()
        page.answer("Set up", "\n")
        page.answer("Score", key)
    wait_for(lambda: "Score" not in page.look()["prompt"]["heading"], "the next question")
    page.answer("", "q")
    return Path(json.loads(process.communicate()[0])["out"])


def test_an_operators_study_is_resumed_only_where_there_is_no_doubt(start):
    write_blind_study(layouts=3)
    out = score_two(start)

    def refusal():
        return chanter("trials", "blind.toml", *sets({"limits.speed": 2}), status=2).stderr

    twin = shutil.copytree(out, "runs/blind-20990101-000000")
    assert "copies of one study" in refusal()
    Path(twin).rename(f"{out}-20990105")
    whole = (out / "trials.jsonl").read_bytes()
    (out / "trials.jsonl").write_bytes(whole[:-90] + bytes(20) + whole[-70:])
    assert "That may be the study to resume" in refusal()
    (out / "trials.jsonl").write_bytes(whole)
    assert score_two(start) == out and events(out).count("trial") == 4


def test_an_operators_study_of_format_2_resumes_with_its_photos_and_can_be_amended(start):
    write_blind_study()
    score_two(start, "--out", "out")
    header, *lines = map(json.loads, Path("out/trials.jsonl").read_text().splitlines())
    design = header["study"]["design"]
    # That format froze the keys that were typed, and had no secret, no times and one photo for each layout.
    typed = ["source", "width", "height", "bundle", "secret_b.delay_ms", "layouts", "judge", "standard.setup"]
    typed += ["instruction", "reach.seconds", "milestones", "limits.speed", "rig"]
    design["settings"] = {key: value for key, value in design["settings"].items() if key.endswith(tuple(typed))}
    design["settings"] |= {"limits.speed": 2, "tasks.reach.seconds": 1, "policies.secret_b.delay_ms": 300}
    del header["study"]["secret"], design["settings"]["limits.table_height"]
    lines = [{key: value for key, value in line.items() if "seconds" not in key} for line in lines[:3]]
    Path("out/trials.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in [header | {"format": 2}, *lines]))
    for later in Path("out").glob("*/00001*"):
        later.unlink()
    for photo in Path("out/layouts/reach/standard").iterdir():
        photo.rename(f"out/layouts/reach-{photo.name}")

    process = start("trials", "blind.toml", "--out", "out", *sets({"limits.speed": 2}))
    assert "layouts/reach-0-overhead.jpg" in Page(address_of(process)).go_to_set_up()["prompt"]["lines"][-1]
    process.terminate()
    process.communicate()
    write_blind_study(layouts=2)
    score_two(start, "--out", "out", "--amend", "more")
    report = result("report", "out", "--unblind")
    assert sum(cell["trials"] for cell in report["cells"]) == 3 and report["progress"] is None
    assert "which the operator could know" in report["methods"] and not report["voids"]


def test_a_blind_study_is_watched_and_scored_again_without_unblinding_it(start):
    write_blind_study(layouts=2)
    for _ in range(2):
        score_two(start, "--out", "out")
    listed = result("scores", "list", "out")["trials"]
    assert [trial["success"] for trial in listed] == [True, False] * 2 and "secret" not in str(listed)
    video = Path(result("scores", "watch", "out", listed[0]["id"].split("-")[1].lower())["video"])
    assert b"ftyp" in video.read_bytes()[:12] and b"secret" not in video.read_bytes()

    for trial, score in zip(listed[:3], ["success", "failure", "failure"], strict=True):
        chanter("scores", "review", "out", trial["id"], score, "--by", "second")
    terminal = Terminal(start, "scores", "review", "out", "--by", "second", "--json")
    terminal.expect(f"{listed[3]['id']}.mp4")
    terminal.type("f\n")
    assert terminal.result() == {"reviewed": 1, "left": 0}
    chanter("scores", "set", "out", listed[2]["id"], "failure", "--reason", "the second scorer was right")
    assert "no trial that counts" in chanter("scores", "set", "out", 77, "failure", "--reason", "x", status=2).stderr
    assert "copies" in chanter("report", "out", shutil.copytree("out", "copy"), "--unblind", status=2).stderr
    assert "unblind" not in events()

    report = result("report", "out", "--unblind")
    (agreement,) = report["agreement"]
    assert (agreement["agreed"], agreement["trials"], agreement["before_results"]) == (3, 4, 4)
    assert agreement["kappa"] == pytest.approx(cohens_kappa([[1, 1], [0, 2]]).kappa)
    assert sum(cell["successes"] for cell in report["cells"]) == 1 and "Scores corrected later" in report["methods"]


def test_a_study_on_the_emulator_is_not_the_real_one_and_its_frozen_drive_can_be_voided(wiretap, start):
    flags = [write_blind_study(seconds=30), "--out", "out", *wiretap.bus]
    process = start("trials", *flags)
    page = Page(address_of(process))
    page.go_to_set_up()
    frozen = {}
    wiretap.tamper = lambda line: frozen.setdefault(line[:4], line) if line[:4] in (b"t2A5", b"t2A6", b"t2A7") else line
    page.answer("Set up", "\n")
    assert "did not follow" in page.answer("Score", "v")["prompt"]["lines"][0]
    page.answer("Why is it void", "3")
    wait_for(lambda: "void" in events(), "the void")
    process.terminate()
    process.communicate()
    methods = result("report", "out", "--unblind")["methods"]
    assert "on an emulated arm" in methods and "AgileX" not in methods

    # With two letters of "emulated" blanked in its firmware text, this is a real arm.
    wiretap.tamper = lambda line: line.replace(b"756C", b"2020") if line[:4] == b"t4AF" else line
    assert 'rig was "emulated" and is "real"' in chanter("trials", *flags, status=2).stderr
