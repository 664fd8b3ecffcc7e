import pytest
from harness import chanter, result, sets

STAGES = ["capture", "preprocess", "encode", "plan", "answer", "guard", "bus"]


@pytest.mark.parametrize("subject", [[], ["builtin:cofactvla-mini"]])
def test_every_stage_is_timed_for_any_family(subject):
    report = result("bench", *subject, "--seconds", 1)
    assert list(report["stages_ms"]) == STAGES and report["provider"] == "cpu" and report["peak_memory_mb"] > 0
    assert all(0 <= times["p50"] <= times["p99"] <= times["max"] > 0 for times in report["stages_ms"].values())


def test_it_says_when_a_policy_cannot_keep_up_and_never_touches_the_arm(wiretap):
    slow = {"planner": "cem", "rounds": 1000, "deadline_ms": 300, "timeout_ms": 100}
    flags = sets({f"policies.intact.{key}": value for key, value in slow.items()})
    assert (
        "CANNOT keep 10 Hz here: an answer took"
        in chanter("bench", "demo.toml", "--seconds", 1, *flags, *wiretap.bus).stdout
    )
    assert not wiretap.sent
