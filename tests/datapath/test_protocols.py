"""TCP, UDP and ping, on IPv4 and IPv6, from behind a NAT to the server."""

import json
import os

import pytest
from traffic import connection, datagrams, receive, stripper, until_stripped

from lab.load import request
from lab.network import SERVER
from lab.processes import wait_until

pytestmark = pytest.mark.parametrize("address", SERVER)


def invalid_at_nat(site):
    rules = json.loads(site.network.nat.run("nft", "--json", "list chain inet lab strict"))
    return rules["nftables"][-1]["rule"]["expr"][1]["counter"]["packets"]


def test_tcp(running, address):
    client = running.network.client
    assert request(client, running.web, address).intact
    assert request(client, running.web, address, os.urandom(2_000_001), give_up=30).intact
    with connection(running, client, address) as (near, far):
        for size in range(1, 70):
            near.sendall(data := os.urandom(size))
            assert receive(far, size) == data

    packets, verdicts = running.agent()["packets"], running.zone()["verdicts"]
    assert packets.pop("annotated") > 1400 and verdicts.pop("valid") > 1400
    assert packets.pop("plain-retried") < 10  # the upload fills the queue, and loses a few
    assert not any(packets.values())
    assert verdicts.pop("legacy") > 0 == sum(verdicts.values())  # the enrolment
    assert stripper(running)["flows-confirmed"] == 3
    assert invalid_at_nat(running) == 0


def test_udp(running, address):
    with datagrams(running, running.network.client, address) as send:
        until_stripped(running, send)
        largest = 1500 - 44 - (48 if ":" in address else 28)
        until_stripped(running, send, bytes(largest))
        before = stripper(running)["udp-stripped"], running.zone()["verdicts"]["valid"]
        fitting = [0, 1, 2, 15, 16, 17, 999, largest]
        for size in fitting + [largest + 1, largest + 44, 5000]:
            data = os.urandom(size)
            assert send(data) == data
    assert stripper(running)["udp-stripped"] - before[0] == len(fitting)
    assert running.zone()["verdicts"]["valid"] - before[1] >= len(fitting)


def test_ping(running, address):
    def ping(size):
        said = running.network.client.run("ping", "-n", "-c1", "-W10", "-s", str(size), address)
        assert f"\n{size + 8} bytes from" in said and "wrong" not in said
        return stripper(running)["ping-stripped"]

    before = wait_until(lambda: ping(56), "a stripped ping")
    assert [ping(size) - before for size in (0, 57, 1001, 1450, 3000)] == [1, 2, 3, 3, 3]
    assert running.zone()["verdicts"]["valid"] > 4


@pytest.mark.parametrize("where", ["path", "first link"])
def test_a_small_mtu(running, address, where):
    if where == "path":
        running.network.nat.ip("link set wan mtu 1400")
        running.network.internet.ip("link set to-nat mtu 1400")
    else:
        running.network.nat.ip("link set lan mtu 1400")
        running.network.client.ip("link set eth0 mtu 1400")
    with connection(running, running.network.client, address) as (near, far):
        near.sendall(data := os.urandom(40_000))
        assert receive(far, len(data)) == data
    packets = running.agent()["packets"]
    assert packets["annotated"] > 30 and packets["plain-retried"] == 0


def test_a_server_with_no_stripper(running, address):
    running.strip("remove")
    client = running.network.client
    assert request(client, running.web, address, os.urandom(100_000), give_up=30).intact
    syns = running.agent()["packets"]["annotated"]
    assert 1 <= syns <= 2
    with datagrams(running, client, address) as send:
        for size in range(50):
            assert send(bytes(size)) == bytes(size)
    assert running.zone()["verdicts"]["valid"] >= 2  # and a probe
    assert running.agent()["packets"]["annotated"] == syns
