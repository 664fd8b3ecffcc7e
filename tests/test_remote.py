"""Policies on a server: the same actions, the same safety, and a lost link told from a slow model."""

import json
import shutil
import signal
import stat
import time
from pathlib import Path

import pytest
from bad_link import SERVER, STATION, BadLink
from counting_relay import CountingRelay
from harness import SCRIPTED, Episode, chanter, free_endpoint, ledger, outcomes, result, sets, wait_for, wait_for_ticks
from studies import Page, address_of, events, write_blind_study
from test_network import bound_addresses, client

REACH = "builtin:intact-reach"


def remote(endpoint, **settings):
    return sets({f"policies.intact.{key}": value for key, value in ({"server": endpoint} | settings).items()})


def chunks(folder):
    return [Episode(path).topics["/chunk"] for path in sorted(Path(folder, "episodes").iterdir())]


def assert_ends_in_a_hold(episode):
    states = Episode(episode).states
    assert states[-1]["mode"] == "fault" and "link to the policy's server is lost" in states[-1]["fault"]
    assert states[-1]["executed"]["joints"] == pytest.approx(states[-1]["joints"], abs=0.05)


@pytest.mark.parametrize(
    ("bundle", "first", "second", "task"),
    [
        (REACH, "", 'planner = "mppi"\nsamples = 8\nrounds = 2', "tasks.reach = { seconds = 2, subgoal_count = 1 }"),
        ("builtin:cofactvla-mini", "delay_ms = 150", "ccr = false", "tasks.go_to.seconds = 2"),
        ("builtin:dila-reach", "samples = 8", "samples = 4", "tasks.reach.seconds = 1"),
    ],
)
def test_stations_that_share_a_server_get_the_actions_that_they_would_get_alone(serve, bundle, first, second, task):
    server = serve(bundle)
    assert bound_addresses(server.pid) == {"0100007F"}
    for out, origin in [("local", f'bundle = "{bundle}"'), ("remote", f'server = "{server.endpoint}"')]:
        Path("study.toml").write_text(f"""
            arm.bus = "sim"
            cameras.wrist = {{ source = "sim", width = 200, height = 150 }}
            cameras.overhead = {{ source = "sim", width = 320, height = 180 }}
            {task}
            trials.layouts = 2
            [policies.a]\n{origin}\n{first}
            [policies.b]\n{origin}\n{second}""")
        chanter("trials", "study.toml", "--out", out, "--jobs", 2, *sets())
    assert chunks("remote") == chunks("local") and outcomes("remote") == outcomes("local")
    assert len({json.loads(Path(out, "results.json").read_text())["plan_hash"] for out in ("local", "remote")}) == 1


def test_a_server_with_another_bundle_or_provider_or_none_is_refused_before_anything_moves(serve, wiretap):
    for flags, words in [
        (remote(serve("builtin:intact-push").endpoint), "it serves the bundle with SHA-256"),
        (remote(serve().endpoint, provider="cuda"), "Start it with --provider cuda"),
        (remote(free_endpoint()), "cannot be reached"),
    ]:
        assert words in chanter("run", "demo.toml", "--yes", *flags, *wiretap.bus, status=1).stderr
    wiretap.assert_only_queries_were_sent()


def test_beyond_loopback_both_ends_need_certificates():
    for listen, words in [
        ("tcp/0.0.0.0:7500", "needs tls/"),
        ("tls/0.0.0.0:7500", "needs certificates"),
        ("7500", "no endpoint"),
    ]:
        assert words in chanter("serve", REACH, "--listen", listen, status=2).stderr
    assert "needs tls/" in chanter("trials", "demo.toml", "--dry-run", *remote(f"tcp/{SERVER}:7500"), status=2).stderr


def test_only_a_station_with_the_servers_own_certificates_is_served(serve):
    for folder in ("ours", "theirs"):
        chanter("certificates", folder, "127.0.0.1")
    assert stat.S_IMODE(Path("ours/station/station-key.pem").stat().st_mode) == 0o600
    assert "nothing is overwritten" in chanter("certificates", "ours", "127.0.0.1", status=2).stderr
    endpoint = serve(REACH, free_endpoint().replace("tcp", "tls"), "--certificates", "ours/server").endpoint
    assert result("run", "demo.toml", "--seconds", 0.5, *remote(endpoint, certificates="ours/station"))["fault"] is None

    # This one trusts the server, and the server does not trust it.
    shutil.copy("ours/station/authority.pem", "theirs/station")
    flags = remote(endpoint, certificates="ours/server")
    assert "Name the station folder" in chanter("run", "demo.toml", *flags, status=2).stderr
    for name in ("", "-key"):
        shutil.copy(f"ours/server/server{name}.pem", f"ours/server/station{name}.pem")
    for folder in ("theirs/station", "ours/server"):
        assert "TLS failed" in chanter("run", "demo.toml", *remote(endpoint, certificates=folder), status=1).stderr


def test_tls_has_no_writing_thread_beside_the_reading_one(serve):
    """The two would race inside zenoh, which only many large messages show."""
    chanter("certificates", "keys", "127.0.0.1")
    server = serve(REACH, free_endpoint().replace("tcp", "tls"), "--certificates", "keys/server")
    chanter("run", "demo.toml", "--seconds", 0.3, *remote(server.endpoint, certificates="keys/station"))
    names = [name.read_text() for name in Path(f"/proc/{server.pid}/task").glob("*/comm")]
    assert {name[:3] for name in names if name[1:3] == "x-"} == {"rx-"}


def test_another_client_can_neither_overhear_nor_answer_nor_upset_the_server(serve):
    server, heard = serve(), []
    with client(server.endpoint) as session:
        for payload in (b"", b"\xff" * 100, b"\x01\0\0\0\x02", bytes(65 << 20)):
            (reply,) = session.get("chanter/policy/2", payload=payload)
            assert b"damaged, or over 64 MB" in reply.ok.payload.to_bytes()
        for key in ("**", "chanter/policy/2"):
            session.declare_queryable(key, heard.append, complete=True)
        report = result("run", "demo.toml", "--seconds", 1, *remote(server.endpoint))
    assert report["inference_ms"]["max"] > 0 and report["fault"] is None and not heard


def test_a_restarted_server_holds_the_arm(serve, start):
    server = serve()
    process = start("run", "demo.toml", "--out", "out", *remote(server.endpoint, replan_ticks=20))
    wait_for_ticks("out/episode.mcap")
    server.kill()
    server.wait()
    serve(REACH, server.endpoint)
    assert process.wait() == 1
    assert_ends_in_a_hold("out/episode.mcap")


def test_a_lost_link_voids_the_trial_and_its_late_answer_moves_nothing(serve, start):
    server = serve()
    settings = {"bundle": REACH, "server": server.endpoint, "timeout_ms": 600}
    flags = sets({f"policies.secret_{name}.{key}": value for name in "ab" for key, value in settings.items()})
    process = start("trials", write_blind_study(seconds=30), "--out", "out", *flags)
    page = Page(address_of(process))
    page.go_to_set_up()
    page.answer("Set up", "\n")
    wait_for(lambda: page.look()["state"]["tick"] > 8 and page.look()["prompt"]["is_moving"], "some ticks")
    server.send_signal(signal.SIGSTOP)
    wait_for(lambda: page.look()["state"]["mode"] == "fault", "the hold")
    server.send_signal(signal.SIGCONT)
    assert "the attempt is void" in process.communicate()[1] and events() == ["started", "void"]
    assert "link to the policy's server is lost" in ledger("out")[-1]["reason"]
    states = Episode(Path("out", ledger("out")[-1]["episode"])).states
    assert states[-1]["mode"] == "fault" and not any(state["inference_ms"] for state in states[-5:])


def test_a_model_that_turns_slow_is_the_policys_fault(serve, start):
    server, slow = serve(), {"planner": "cem", "deadline_ms": 60_000, "timeout_ms": 2000}
    process = start("run", "demo.toml", "--out", "out", *remote(server.endpoint, **slow))
    wait_for_ticks("out/episode.mcap")
    # The server gets enough time to answer pings, and too little to search.
    while process.poll() is None:
        server.send_signal(signal.SIGSTOP)
        time.sleep(0.3)
        server.send_signal(signal.SIGCONT)
        time.sleep(0.005)
    assert process.returncode == 1 and "the policy gave no answer in 2000 ms" in process.stderr.read()


def test_a_served_vla_is_sent_only_the_pixels_of_its_views(serve):
    server = serve("builtin:cofactvla-mini")
    cameras = {f"cameras.{name}.{side}": 640 for name in ("overhead", "wrist") for side in ("width", "height")}
    with CountingRelay(server.endpoint) as relay:
        settings = cameras | {"policies.cofact.server": relay.endpoint, "policies.cofact.replan_ticks": 1}
        report = result("run", "ablation.toml", "--seconds", 1, "--out", "out", *sets(settings))
    # The policy is also asked once before the motors go on.
    requests, views = len(Episode("out/episode.mcap").topics["/chunk"]) + 1, 2 * 64 * 64 * 3 * 4
    assert report["fault"] is None and requests * views < relay.sent < (report["ticks"] + 4) * views * 1.1


def test_waiting_behind_another_station_is_no_failure_and_its_search_ends_with_it(serve, start):
    server, endless = serve(), {"planner": "cem", "samples": 4096, "rounds": 1000}
    process = start("run", "demo.toml", "--out", "out", *remote(server.endpoint))
    wait_for_ticks("out/episode.mcap")
    other = start("trials", "demo.toml", "--jobs", 1, *remote(server.endpoint, **endless))
    assert "busy with other stations" in process.communicate()[1]
    other.kill()
    assert result("run", "demo.toml", "--seconds", 0.5, *remote(server.endpoint))["inference_ms"]["max"] > 0


def test_a_simulated_study_reports_the_trial_that_a_lost_server_voided(serve, start):
    server = serve()
    command = ["trials", "demo.toml", "--out", "out", "--jobs", 1, "--set=trials.layouts=3", *remote(server.endpoint)]
    process = start(*command)
    wait_for(lambda: Path("out/trials.jsonl").exists() and ledger("out"), "a trial")
    server.kill()
    assert "is void" in process.communicate()[1] and process.returncode == 1

    # Without it, only what needs the policy is refused.
    Path("served.toml").write_text(Path("teleop.toml").read_text() + f'\n[policies.mine]\nserver = "{server.endpoint}"')
    chanter("teleop", "served.toml", "--episodes", 1, *sets(SCRIPTED))
    checks = result("doctor", "served.toml", *sets(), status=1)["checks"]
    assert checks[0]["name"] == "server" and "cannot be reached" in checks[0]["detail"] and len(checks) > 5

    serve(REACH, server.endpoint)
    report = result(*command)
    assert report["trials"] == 15 and len(report["voids"]) == 1


@pytest.mark.all
def test_across_namespaces_it_reaches_through_delay_jitter_and_loss_and_holds_in_a_partition(serve, start):
    link = BadLink(delay=0.05, jitter=0.01, loss=0.01)
    chanter("certificates", "keys", SERVER)
    serve(REACH, f"tls/{SERVER}:7500", "--certificates", "keys/server", **link.end(SERVER))
    flags = remote(f"tls/{SERVER}:7500", certificates="keys/station", timeout_ms=5000)

    process = start("run", "demo.toml", "--seconds", 9, "--json", *flags, **link.end(STATION))
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    report = json.loads(printed)
    assert report["verdict"]["success"] and report["inference_ms"]["p50"] > 80 and link.lost

    process = start("run", "demo.toml", "--out", "cut", *flags, **link.end(STATION))
    wait_for(
        lambda: Path("cut/episode.mcap").exists() and b'"rows"' in Path("cut/episode.mcap").read_bytes(), "a chunk"
    )
    link.loss = 1
    assert process.wait() == 1
    assert_ends_in_a_hold("cut/episode.mcap")
    link.is_closed = True
