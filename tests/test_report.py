"""`chanter report`, against SciPy and statsmodels."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, chanter, ledger, result
from scipy.stats import binomtest, fisher_exact
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep

HEADER = "task,condition,policy,success,layout\n"


def near(value):
    return pytest.approx(value, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("is_paired", [True, False])
def test_random_tables_give_the_figures_of_scipy_and_statsmodels(is_paired):
    random, outcomes, rows = np.random.default_rng(6), {}, []
    for task in (f"task{index}" for index in range(60)):
        layouts = random.integers(1, 300)
        for key in [(task, condition, policy) for condition in ("standard", "dark") for policy in "abc"]:
            count = layouts if is_paired else random.integers(1, 300)
            outcomes[key] = random.random(count) < random.uniform(-0.1, 1.1)
            rows += [f"{','.join(key)},{int(won)},{at if is_paired else ''}\n" for at, won in enumerate(outcomes[key])]
    Path("hand.csv").write_text(HEADER + "".join(random.permutation(rows)))
    report = result("report", "hand.csv")

    assert [len(report[part]) for part in ("cells", "comparisons", "drops")] == [360, 360, 180]
    for cell in report["cells"]:
        own = outcomes[cell["task"], cell["condition"], cell["policy"]]
        assert cell["interval"] == near(list(binomtest(int(own.sum()), len(own)).proportion_ci(method="wilson")))
    for family in (report["comparisons"], report["drops"]):
        for one in family:
            sides = (one["a"], one["b"])
            a, b = (outcomes[one["task"], one.get("condition", side), one.get("policy", side)] for side in sides)
            assert one["difference"] == near(a.mean() - b.mean())
            if is_paired:
                assert one["p"] == near(mcnemar([[0, (a > b).sum()], [(a < b).sum(), 0]], exact=True).pvalue)
            else:
                assert one["p"] == near(fisher_exact([[own.sum(), (~own).sum()] for own in (a, b)]).pvalue)
                limits = confint_proportions_2indep(a.sum(), len(a), b.sum(), len(b), method="newcomb")
                assert one["interval"] == near(list(limits))
        separated, adjusted, *_ = multipletests([one["p"] for one in family], method="holm")
        assert [one["p_adjusted"] for one in family] == near(list(adjusted))
        assert [one["separated"] for one in family] == list(separated)


def test_a_small_gap_is_called_not_separated_and_names_stay_text():
    names = {"=1+1": 75, "<script>50%_</script>": 67}
    rows = [
        f"stack,standard,{name},{'yes' if at < wins else 'no'},\n" for name, wins in names.items() for at in range(100)
    ]
    Path("hand.csv").write_text(HEADER + "".join(rows))
    assert "not separated" in chanter("report", "hand.csv").stdout
    page, table = (Path("hand-report", name).read_text() for name in ("report.html", "table.tex"))
    assert "not separated" in page and "&lt;script&gt;50%_" in page and "<script>50" not in page
    assert r"50\%\_" in table and r"75/100, 75\% [66, 82]" in table
    assert next(csv.DictReader(Path("hand-report/rates.csv").read_text().splitlines()))["policy"] == "'=1+1"


def test_a_ledger_of_format_1_is_reported_whole():
    Path("old").mkdir()
    shutil.copy(ROOT / "tests/vectors/released/trials.jsonl", "old")
    cells, trials = result("report", "old")["cells"], ledger("old")
    assert sum(cell["trials"] for cell in cells) == len(trials) > 0
    assert sum(cell["successes"] for cell in cells) == sum(trial["success"] for trial in trials)
