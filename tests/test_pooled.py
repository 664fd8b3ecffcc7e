"""The pooled figures, against SciPy and statsmodels."""

from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from harness import result
from scipy.stats import permutation_test, ttest_rel
from statsmodels.stats.proportion import proportion_confint

CONDITIONS = ["standard", "dark", "cluttered"]


def near(value):
    return pytest.approx(value, rel=1e-7, abs=1e-10)


def write_sheet(scores, first_layouts=(0, 0), is_kept=lambda *_: True):
    """`scores` is by policy, task, condition and layout."""
    rows = [
        f"{'ab'[policy]},t{task},{CONDITIONS[condition]},{first_layouts[policy] + layout},{float(score)}\n"
        for (policy, task, condition, layout), score in np.ndenumerate(scores)
        if is_kept(policy, task, condition, layout)
    ]
    Path("hand.csv").write_text("policy,task,condition,layout,success\n" + "".join(rows))


def draw(seed, layouts):
    random = np.random.default_rng(seed)
    chances = np.reshape([0.6, 0.45], (2, 1, 1, 1)) + random.uniform(-0.3, 0.3, (2, 1, 1, layouts))
    return (random.random((2, 2, 3, layouts)) < chances).astype(float)


def clustered_mean(values):
    """The last axis is the layout."""
    groups = np.broadcast_to(np.arange(values.shape[-1]), values.shape).ravel()
    return sm.OLS(values.ravel(), np.ones(values.size)).fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)


@pytest.mark.parametrize("seed", range(6))
def test_the_headline_the_rates_and_the_drops(seed):
    scores = draw(seed, 10 + seed)
    write_sheet(scores)
    pooled = result("report", "hand.csv")["pooled"]

    (headline,), leads = pooled["differences"], scores[0] - scores[1]
    fit = clustered_mean(leads)
    assert [headline["difference"], *headline["interval"]] == near([fit.params[0], *fit.conf_int()[0]])
    exact = permutation_test([leads.sum((0, 1))], np.sum, permutation_type="samples", n_resamples=np.inf)
    assert (headline["test"], headline["p"]) == ("sign_flip", near(exact.pvalue))

    drops = scores[:, :, 0].mean(1) - scores[:, :, 1:].mean((1, 2))
    for rates, own, drop in zip(pooled["rates"], scores, drops, strict=True):
        for part, values in [("overall", own), ("in_distribution", own[:, 0]), ("out_of_distribution", own[:, 1:])]:
            rate = values.mean()
            size = np.clip(rate * (1 - rate) / clustered_mean(values).bse[0] ** 2, values.shape[-1], values.size)
            expected = [rate, *proportion_confint(rate * size, size, method="wilson")]
            assert [rates[part]["mean"], *rates[part]["interval"]] == near(expected)
        assert rates["drop"]["interval"] == near(list(clustered_mean(drop).conf_int()[0]))
    (found,), test = pooled["drop_differences"], ttest_rel(*drops)
    assert [found["p"], *found["interval"]] == near([test.pvalue, *test.confidence_interval()])


def test_progress_is_compared_by_the_paired_t_test_over_layouts():
    scores = np.random.default_rng(1).integers(0, 5, (2, 2, 3, 20)) / 4
    write_sheet(scores)
    progress = result("report", "hand.csv")["progress"]
    (found,), test = progress["differences"], ttest_rel(*scores.mean((1, 2)))
    assert [found["p"], *found["interval"]] == near([test.pvalue, *test.confidence_interval()])
    assert progress["means"]["a"]["interval"] == near(list(clustered_mean(scores[0]).conf_int()[0]))


def test_policies_in_different_layouts_are_compared_within_each_task_and_condition():
    scores = draw(7, 30)
    # One of them met the first task less often, which must not count for or against it.
    kept = np.ones(scores.shape, bool)
    kept[0, 0, :, 8:] = False
    write_sheet(scores, (0, 100), lambda *place: kept[place])
    (found,) = result("report", "hand.csv")["pooled"]["differences"]

    policy, task, condition, layout = (index[kept] for index in np.indices(scores.shape))
    design = np.column_stack([policy == 0, np.eye(6)[3 * task + condition]])
    options = {"groups": 100 * policy + layout, "use_correction": False}
    fit = sm.OLS(scores[kept], design).fit(cov_type="cluster", cov_kwds=options, use_t=True)
    reach = np.diff(fit.conf_int()[0])[0] / 2 * np.sqrt(60 / 59)
    assert (found["pairs"], found["test"]) == (None, "clustered_t")
    assert found["interval"] == near([fit.params[0] - reach, fit.params[0] + reach])
