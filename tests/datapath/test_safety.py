"""No byte is ever wrong, whatever else happens."""

import os
import re
import signal
import socket
import struct

import pytest
from traffic import (connection, datagrams, look_alike, open_socket, receive, stripper,
                     until_stripped)

from lab.load import request
from lab.network import ATTACKER, SERVER, VERIFIER
from lab.processes import BIN, LabError, run, wait_until


def carries(near, far, data):
    near.sendall(data)
    return receive(far, len(data)) == data


@pytest.mark.parametrize("host", ["legacy", "client"])
def test_data_that_looks_like_a_trailer_arrives_whole(running, host):
    with connection(running, getattr(running.network, host), SERVER[0]) as (near, far):
        for size in (0, 1, 500):
            assert carries(near, far, look_alike(size))
    assert stripper(running)["look-alikes-passed"] == (3 if host == "legacy" else 0)


def test_other_ports_are_left_alone_at_both_ends(running):
    client = running.network.client
    with connection(running, client, SERVER[0], port=9002) as (near, far):
        assert carries(near, far, b"hello")
    with datagrams(running, client, SERVER[0], port=54) as send:
        assert send(look_alike(10)) == look_alike(10)
    assert not any(running.agent()["packets"].values())


def test_ports_that_only_the_agents_policy_has_stay_plain(running):
    running.edit_policy("443, 9000-9001\nudp = 53,", "443\nudp =")
    running.strip("install")
    with connection(running, running.network.client, SERVER[0]) as (near, far):
        assert carries(near, far, b"hello")
    with datagrams(running, running.network.client, SERVER[0]) as send:
        assert all(send(b"hello") == b"hello" for _ in range(50))
    assert running.agent()["packets"]["annotated"] == 1
    assert stripper(running)["tcp-stripped"] == 0


def test_a_fin_that_carries_data(running):
    with connection(running, running.network.client, SERVER[1]) as (near, far):
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        near.sendall(b"last words")
        near.shutdown(socket.SHUT_WR)
        assert receive(far) == b"last words"
        assert stripper(running)["tcp-stripped"] >= 4  # SYN, ACK, data, FIN


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_a_connection_outlives_the_agent(running, ending):
    agent = running.daemons.pop("agent").process
    with connection(running, running.network.client, SERVER[0]) as (near, far):
        assert carries(near, far, os.urandom(20_000))
        agent.send_signal(ending)
        assert carries(near, far, os.urandom(20_000))
        agent.kill()
        agent.wait()
        left = running.network.client.run("tc", "filter", "show", "dev", "eth0", "egress")
        assert ("assayer" in left) == (ending != signal.SIGTERM)
        running.start("agent")
        running.wait_for_token()
        assert carries(near, far, os.urandom(20_000))
    assert request(running.network.client, running.web, SERVER[0]).intact
    assert running.agent()["packets"]["annotated"] > 0


def test_a_connection_outlives_its_token(running):
    running.configure("verifier", "token-lifetime", "4 s")
    running.start("verifier")
    running.start("agent")
    running.wait_for_token()
    with connection(running, running.network.client, SERVER[0]) as (near, far):
        running.stop("verifier")

        def expired():
            assert carries(near, far, os.urandom(5000))
            return running.agent()["state"] == "plain"

        wait_until(expired, "the token to expire")
        assert carries(near, far, os.urandom(20_000))
    assert stripper(running)["flows-confirmed"] == 1


def test_a_connection_outlives_the_filter_and_an_upgrade_of_the_stripper(running):
    with connection(running, running.network.client, SERVER[1]) as (near, far):
        running.stop("filter")
        running.network.bypass_filter()
        running.edit_policy(", 9000-9001", "")
        running.strip("install")
        assert carries(near, far, os.urandom(100_000))
    assert stripper(running)["tcp-stripped"] > 70


def test_an_upgrade_keeps_the_counters_and_the_udp_ports_in_use(running):
    with datagrams(running, running.network.client, SERVER[0]) as send:
        until_stripped(running, send)
        running.edit_policy("udp = 53, 443", "udp = 50-60, 443")
        running.strip("install")
        assert stripper(running)["probes-answered"] == 1
        running.edit_policy("udp = 50-60, 443", "udp = 443")
        with pytest.raises(LabError, match="lacks UDP ports"):
            running.strip("install")
        assert send(b"hello") == b"hello"


def test_a_path_that_loses_annotated_data_costs_only_priority(running):
    running.network.nat.run(
        "nft", "add rule inet lab strict meta length > 300 tcp option 254 exists drop")
    with connection(running, running.network.client, SERVER[0]) as (near, far):
        assert carries(near, far, os.urandom(100_000))
    assert running.agent()["packets"]["plain-retried"] > 0


def test_two_sites_agents_with_the_same_prefix_share_an_interface(running):
    other = running.scratch / "other"
    run(BIN / "assayer", "init", other, "--prefix", SERVER[0], "--rate", "1G", "--tpm",
        running.tpm.tcti, "--verifier", f"{VERIFIER}:7480", "--ca", f"{VERIFIER}:7481",
        "--ek-roots", running.maker.roots())
    for name in ("ca", "verifier", "agent"):
        daemon = running.daemons[f"other-{name}"] = running.host_of(name).start(
            other / f"{name}.log", BIN / f"assayer-{name}", "--config", other / f"{name}.conf")
        daemon.wait_for_line(": ready")
    wait_until(lambda: "annotating" in run(BIN / "assayer", "status", "--socket",
                                           other / "agent.sock"), "the other token")
    assert request(running.network.client, running.web, SERVER[0], b"hello", give_up=20).intact


def test_the_filter_runs_with_the_config_that_init_wrote(site):
    path = site.folder / "filter.conf"
    path.write_text(re.sub(r"(replay-rate|queue-packets) = .*", "", path.read_text()))
    site.start("filter")
    assert request(site.network.legacy, site.web, SERVER[0], give_up=20).intact
    # Whether this machine runs NTP is no matter of the config.
    assert not re.search("warning: (?!the clock is not)", site.daemons["filter"].output())
    site.network.filter.run("ethtool", "-K", "outside", "gro", "on")
    assert "ethtool -K outside gro off" in site.start("filter").output()


def test_small_frames_are_charged_as_on_a_wire(running):
    before = running.zone()
    with datagrams(running, running.network.legacy, SERVER[0]) as send:
        for _ in range(100):
            send(b"x")
    assert running.zone()["bytes-in"] - before["bytes-in"] >= 100 * 84


def test_a_restarted_filter_trusts_no_trailer_at_first(running):
    running.start("filter")
    assert request(running.network.client, running.web, SERVER[0]).intact
    verdicts = running.zone()["verdicts"]
    assert verdicts["stale"] > 0


def test_a_marked_segment_that_lost_its_shape_is_dropped(running):
    header = struct.pack(">HHIIBBHHH", 5000, 9000, 1, 1, 6 << 4, 0x10, 1000, 0, 0) + b"\xfe\4AS"
    with running.network.attacker.inside():
        raw = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
    with raw:
        raw.settimeout(10)
        raw.bind((ATTACKER[0], 0))
        with running.network.server.inside():
            watcher = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
        with watcher:
            watcher.settimeout(10)
            raw.sendto(header + look_alike(5) + look_alike(5), (SERVER[0], 0))
            raw.sendto(header + look_alike(5), (SERVER[0], 0))
            assert watcher.recv(2000)[40:] == b"\1\1\1\1" + bytes(5)
    assert stripper(running)["mangled-dropped"] == 1


def test_the_stripper_is_drained_before_it_is_removed(running):
    client = running.network.client
    with connection(running, client, SERVER[0]) as (near, far):
        running.strip("drain")
        assert carries(near, far, b"an old connection is still stripped")
    assert request(client, running.web, SERVER[0], b"a new one is plain").intact
    with datagrams(running, client, SERVER[0]) as send:
        assert all(send(b"hello") == b"hello" for _ in range(50))
    status = stripper(running)
    assert status["state"] == "draining"
    assert (status["flows-confirmed"], status["udp-stripped"]) == (1, 0)
    with pytest.raises(LabError, match="agents used the stripper in the last 30 s"):
        running.strip("remove")
    running.strip("remove", "--force")
    assert "xdp" not in running.network.server.run("ip", "link", "show", "eth0")
    assert running.network.server.run("tc", "filter", "show", "dev", "eth0", "egress") == ""


def test_udp_keeps_its_priority_under_an_ipv6_flood(running):
    with datagrams(running, running.network.client, SERVER[1]) as send:
        until_stripped(running, send)
        running.flood(10 * running.rate, 30, f"[{SERVER[1]}]:443")
        assert all(send(bytes([n]) * 100) == bytes([n]) * 100 for n in range(200))


def test_traffic_to_other_addresses_passes_the_filter_unchecked(running):
    running.network.server.ip("address add 192.0.2.2/32 dev eth0")
    running.network.isp.ip("route add 192.0.2.2 dev edge")
    with open_socket(running.network.server, "", socket.SOCK_DGRAM) as far, \
            open_socket(running.network.client, "", socket.SOCK_DGRAM) as near:
        far.bind(("192.0.2.2", 53))
        near.sendto(look_alike(3), ("192.0.2.2", 53))
        assert far.recv(100) == look_alike(3)
    assert running.zone()["verdicts"]["expired"] == 0
    assert not any(running.agent()["packets"].values())
