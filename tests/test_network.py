import json
import signal
import socket
from pathlib import Path

import pytest
import zenoh
from harness import Episode, chanter, free_endpoint, result, sets, wait_for, wait_for_ticks


def client(endpoint):
    config = {"mode": "client", "connect": {"endpoints": [endpoint]}, "scouting": {"multicast": {"enabled": False}}}
    return zenoh.open(zenoh.Config.from_json5(json.dumps(config)))


def bound_addresses(pid):
    """Of the process's listening TCP sockets and all its UDP ones, in the kernel's hex."""
    own = {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [table for table in Path("/proc/net").iterdir() if table.name in ("tcp", "tcp6", "udp", "udp6")]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {row[1].split(":")[0] for row in rows if f"socket:[{row[9]}]" in own}


def test_zenohs_python_client_reads_the_state_of_every_tick(start):
    endpoint, samples = free_endpoint(), []
    process = start("run", "demo.toml", "--out", "out", *sets({"network.listen": endpoint, "name": "left"}))
    wait_for_ticks("out/episode.mcap")
    assert bound_addresses(process.pid) == {"0100007F"}
    with client(endpoint) as session:
        subscriber = session.declare_subscriber("chanter/*/state", samples.append)
        wait_for(lambda: len(samples) >= 10, "states")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
        wait_for(lambda: b"holding" in samples[-1].payload.to_bytes(), "the last state")
        subscriber.undeclare()

    assert {(str(sample.key_expr), str(sample.encoding)) for sample in samples} == {
        ("chanter/left/state", "application/json")
    }
    states = [json.loads(sample.payload.to_bytes()) for sample in samples]
    assert states == Episode("out/episode.mcap").states[-len(states) :]
    assert states[0]["mode"] == "running" and len(states[0]["joints"]) == 6 and 0 < states[0]["gripper"] < 0.07


def test_a_port_in_use_stops_a_run_but_not_a_simulated_study():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = sets({"network.listen": f"tcp/127.0.0.1:{taken.getsockname()[1]}", "trials.layouts": 1})
        assert "Address already in use" in chanter("run", "expert.toml", *settings, status=1).stderr
        assert result("trials", "expert.toml", *settings)["complete"]


@pytest.mark.parametrize("how", ["put", "command"])
def test_the_network_can_stop_a_run_and_looking_does_not(start, how):
    endpoint = free_endpoint()
    process = start("run", "demo.toml", "--out", "out", "--json", *sets({"network.listen": endpoint}))
    wait_for_ticks("out/episode.mcap")
    with client(endpoint) as session:
        assert list(session.get("**")) == []
        with session.declare_subscriber("chanter/station/state") as states:
            assert {json.loads(states.recv().payload.to_bytes())["mode"] for _ in range(3)} == {"running"}
        if how == "put":
            session.put("chanter/station/stop", "")
        else:
            assert '"station" is stopping' in chanter("stop", "--connect", endpoint).stdout
        assert json.loads(process.communicate()[0])["stopped"]
    assert "nothing was stopped" in chanter("stop", "--connect", endpoint, status=1).stderr
