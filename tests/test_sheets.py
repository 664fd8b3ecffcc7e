"""`chanter report` on sheets as labs keep them."""

from pathlib import Path

import pytest
from harness import chanter, result

HEADER = "task,condition,policy,success,layout\n"
WINS = {"baseline": [1, 0, 0, 0, 0, 0, 0, 1, 0, 0], "ours": [1, 1, 1, 1, 1, 1, 1, 1, 1, 0]}
TRIALS = [(policy, won, at) for policy, wins in WINS.items() for at, won in enumerate(wins)]
PAIRS = list(enumerate(zip(*WINS.values(), strict=True)))
# Each policy has 50 layouts under each of two conditions, and they share 10.
BARELY_SHARED = "".join(
    f"t,{condition},{policy},1,{first + at}\n"
    for condition in ("standard", "dark")
    for policy, first in [("a", 0), ("b", 40)]
    for at in range(50)
)


def report(text, *flags):
    Path("hand.csv").write_bytes(text.encode())
    return result("report", "hand.csv", *flags)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("policy,success,layout\n" + "".join(f"{policy},{won},{at}\n" for policy, won, at in TRIALS), []),
        (
            "Model;Done?;seed;episode\n" + "".join(f"{name};{won};{at % 2};{at // 2}\n" for name, won, at in TRIALS),
            ["--columns", "policy=model,success=Done?,layout=seed+episode"],
        ),
        ("seed,episode,baseline_success,ours_success\n" + "".join(f"0,{at},{a},{b}\n" for at, (a, b) in PAIRS), []),
        ("Success (baseline),Success (ours)\n" + "".join(f"{a},{b}\n" for _, (a, b) in PAIRS), []),
        ("baseline,ours\n" + "".join(f"{a},{b}\n" for _, (a, b) in PAIRS), ["--columns", "success=baseline+ours"]),
        (
            "policy,success,layout,notes\n"
            + "".join(f'{policy},{won},{at},"slipped,\nthen, at last, held"\n' for policy, won, at in TRIALS),
            [],
        ),
    ],
)
def test_each_way_of_keeping_the_same_trials_gives_the_same_paired_result(text, flags):
    (found,) = report(text, *flags)["pooled"]["differences"]
    assert (found["a"], found["b"], found["pairs"], found["difference"]) == ("baseline", "ours", 10, -0.7)
    assert found["p"] == pytest.approx(2 / 2**7)


def test_scores_between_0_and_1_are_compared_as_progress_and_only_1_is_a_success():
    found = report("policy;success;layout\na;1;1\na;0,5;2\na;75%;3\nb;0;1\nb;0.25;2\nb;no;3\n")
    assert [cell["successes"] for cell in found["cells"]] == [1, 0]
    assert found["progress"]["means"]["a"]["mean"] == 0.75
    assert found["progress"]["differences"][0]["difference"] == pytest.approx(2 / 3)
    assert "In mean score" in found["finding"] and "Only a score of 1" in found["notices"][-1]


def test_policies_that_share_few_layouts_are_compared_on_all_their_trials():
    # Each has a partner in every layout, but a and b share only the ten in which b alone succeeds.
    rows = [f"{policy},{int(at < 40)},{at}\n" for policy in ("a", "a2") for at in range(50)]
    rows += [f"{policy},{int(at < 50)},{at}\n" for policy in ("b", "b2") for at in range(40, 90)]
    found = report("policy,success,layout\n" + "".join(rows))["comparisons"][1]
    assert (found["a"], found["b"], found["test"]) == ("a", "b", "fisher")
    assert found["difference"] == pytest.approx(0.6)


def test_pooled_rates_over_different_tasks_come_with_a_notice():
    wins = {("a", "easy"): 8, ("b", "easy"): 10, ("b", "hard"): 0}
    rows = [f"{policy},{task},{int(at < won)},{at}\n" for (policy, task), won in wins.items() for at in range(10)]
    found = report("policy,task,success,layout\n" + "".join(rows))
    assert found["pooled"]["differences"][0]["difference"] == pytest.approx(-0.2)
    assert "pooled rates cannot be compared" in found["notices"][0]


@pytest.mark.parametrize("first", [28, 30])
def test_a_drop_is_found_whether_its_conditions_share_a_few_layouts_or_none(first):
    rows = [f"standard,1,1,{at}\n" for at in range(30)] + [f"dim,{int(at < 5)},1,{first + at}\n" for at in range(30)]
    (found,) = report("condition,a_success,b_success,layout\n" + "".join(rows))["pooled"]["drop_differences"]
    assert found["separated"] and found["difference"] == pytest.approx(25 / 30)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("policy,wins\na,3\n", "--columns policy=HEADER,success=HEADER"),
        (HEADER + "t,c,a,1,1\n\n\nt,c,a,1.5,2\n", 'hand.csv:5: success is "1.5"'),
        (HEADER + "t,c,a,1,1\nt,c,a,,2\n", "hand.csv:3: it has no success"),
        (HEADER + "t,c,a,1,1\nt,c,a,0,1\n", "line 2 has a in this layout too"),
        (HEADER + BARELY_SHARED, "hand.csv:2: no other policy has its layout"),
        (HEADER.replace("layout", "Layout ID") + "t,c,a,1,1\n", '--columns "layout=layout id"'),
        ("task_name,policy,success\nt,a,1\n", '--columns "task=task_name"'),
        (HEADER + "t,c,a,1,1\nt,c,b,0,#N/A\n", "it has no layout, and other rows have"),
        ('policy,success,notes\na,1,\na,0,"almost\nb,1,\nb,1,\n', 'hand.csv:3: the quote before "almost"'),
        ("seed,a_success,b_success\n0,1,0\n1,0,0\nmean,0.5,0\n", "hand.csv:4: it is a row for the mean"),
        ("seed,episode,a_success,b_success\n0,0,1,0\n0,0,1,0\n", "line 2 has a in this layout too"),
        ("policy,success\na,0.73\nb,0.61\n", "looks like a rate"),
        ("policy,success\n" + "".join(f"run{at},1\n" for at in range(4000)), "hand.csv:102: it makes over 100"),
        ("task,policy,success\n" + "".join(f"t{at // 100},p{at % 100},1\n" for at in range(4000)), "the limit is"),
        ("task,condition,policy,layout,success,novelty\nt,c,a,0,1,\n" * 2, "chanter report A B"),
    ],
    ids=lambda value: value[:30],
)
def test_a_doubtful_sheet_is_refused(text, words, end):
    Path("hand.csv").write_bytes(text.replace("\n", end).encode())
    assert words in chanter("report", "hand.csv", status=2).stderr and not Path("hand-report").exists()
