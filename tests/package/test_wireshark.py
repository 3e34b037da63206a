"""Holds the Lua dissector to the C code: to its vectors, its verdicts and its live traffic."""

import collections
import json
import os
import random
import re
import socket
import struct
import subprocess
from datetime import datetime
from pathlib import Path

import pytest
from cli.captures import ANNOTATED, KEYS, LINKS, NOW_MS, PLAIN, VECTORS, pcap
from traffic import datagrams, receive, until_stripped

from lab.load import request
from lab.network import SERVER, VERIFIER
from lab.processes import BIN, ROOT, run, wait_until
from lab.site import ASSAYER

SCRIPT = ROOT / "system/wireshark/assayer.lua"
CAPTURES_FOLDER = Path(os.environ.get("ASSAYER_CAPTURES", ROOT.parent / "shared/data/pcap"))
REAL_CAPTURES = sorted(CAPTURES_FOLDER.glob("*.pcap*"))

TCP4, UDP4, TCP6, UDP6, ECHO4, ECHO6 = ANNOTATED
MARK = bytes.fromhex("fe044153")
TIERS = {"1": "process", "2": "minivisor"}
FIGURES = ("packets", "bytes", "destinations")
CLAIM = ["trailer", "sender", "key_id", "tier", *(f"digest.{name}" for name in FIGURES)]
NOTES = ["expired", "stale", "no_trailer", "no_mark", "unknown_scheme", "cut_short", "not_stripped",
         "demoted", "refused", "verifier.refused", "verifier.malformed"]
FLOW = ["flow.nonce", "flow.kind", "flow.passed", "flow.path", "terms.kilobytes", "terms.seconds",
        "capability", "capability.time", "capability.attested", "answer.kind", "answer.count"]
NONCE, HOPS, TERMS = b"nonce!", b"\7\x80hash-1" + b"\x09\1hash-2", b"\1\2\x0a"


@pytest.fixture
def tshark(tmp_path):
    """Runs it with no preferences and no plugins of the user's, and returns what it prints."""
    def run(capture, *options, script=True):
        (tmp_path / "capture").write_bytes(capture)
        done = subprocess.run(
            ["tshark", "-n", "-r", tmp_path / "capture", *options,
             *(["-X", f"lua_script:{SCRIPT}"] if script else [])],
            env={"PATH": os.environ["PATH"], "HOME": tmp_path, "WIRESHARK_PLUGIN_DIR": tmp_path},
            capture_output=True, text=True, errors="replace", timeout=120)
        assert done.returncode == 0 and "Lua" not in done.stderr, done.stderr
        return done.stdout

    return run


@pytest.fixture
def dissect(tshark):
    """For each packet, those of the fields and of all our notes that it has. Ours go without their
    "assayer.", and Wireshark's own begin with a slash."""
    def run(capture, *names, options=()):
        full = {name[1:] if name[0] == "/" else f"assayer.{name}": name
                for name in (*names, *NOTES, "/_ws.lua.error")}
        text = tshark(capture, "-T", "json", *options, *(f"-e{name}" for name in full))
        rows = [row["_source"]["layers"] for row in json.loads(text)]
        packets = [{full[name]: ",".join(values) for name, values in row.items()} for row in rows]
        assert not [packet for packet in packets if "/_ws.lua.error" in packet]
        return packets

    return run


@pytest.fixture
def check(assayer, tmp_path):
    def run(capture, keys=KEYS):
        (tmp_path / "checked").write_bytes(capture)
        (tmp_path / "keys").write_text(keys)
        done = assayer("check", "--json", "--keys", tmp_path / "keys", tmp_path / "checked")
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def assert_same_claims(packets, lines):
    """Of tshark, and of `assayer check`."""
    assert len(packets) == len(lines)
    for packet, line in zip(packets, lines):
        assert ("trailer" in packet) == ("sender" in line), line
        if "sender" in line:
            assert [int(packet["sender"], 16), int(packet["key_id"]),
                    TIERS.get(packet["tier"], "unknown"),
                    [int(packet[f"digest.{name}"]) for name in FIGURES]] == \
                [int(line["sender"], 16), line["key_id"], line["tier"], line["digest"]]


def notes_of(packet):
    return [name for name in NOTES if name in packet]


def seconds_of(text):
    return datetime.strptime(re.sub(r"\.0+ UTC", " +0000", text), "%b %d, %Y %X %z").timestamp()


def put(frame, at, data):
    return frame[:at] + data + frame[at + len(data):]


def ipv4(protocol, payload, options=b"", fragment=0):
    size = 20 + len(options)
    start = struct.pack(">BxHHHBB", 0x40 + size // 4, size + len(payload), 1, fragment, 9, protocol)
    return UDP4[:14] + start + UDP4[24:34] + options + payload


def ipv6(protocol, payload):
    return UDP6[:18] + struct.pack(">HB", len(payload), protocol) + UDP6[21:54] + payload


def udp(port, payload):
    return ipv4(17, struct.pack(">4H", 40000, port, 8 + len(payload), 0) + payload)


def tcp(options, payload, port=9000, source=40000):
    header = struct.pack(">HHIIBBH4x", source, port, 1, 1, (20 + len(options)) // 4 << 4, 0x18, 999)
    return ipv4(6, header + options + payload)


def cut(frames, sizes):
    """A capture that has only the first bytes of each frame."""
    return pcap([]) + b"".join(struct.pack("<4I", NOW_MS // 1000, 0, size, len(frame))
                               + frame[:size] for frame, size in zip(frames, sizes))


def form(number, kind, size=0, claim=b""):
    """A trailer of the capability scheme, for a payload of that size."""
    listed = HOPS.ljust(32, b"\0") + b"\xab\xcd\0\1\0\0\0\0" + TERMS + b"\2"
    return claim + listed * (number != 4) + NONCE + struct.pack(">B5sBBH", kind, b"ASSAY", 1,
                                                                number, size)


def answer(version, kind, hops=b"", mtu=0xffff):
    body = b"ASYC" + bytes([kind]) + NONCE + TERMS + bytes([len(hops) // 8]) + hops
    if version == 4:
        return ipv4(1, struct.pack(">BB4xH", 3, 4, mtu) + UDP4[14:54] + body)
    return ipv6(58, struct.pack(">B5xH", 2, mtu) + UDP6[14:74] + body)


def test_every_field_of_the_worked_trailers(dissect):
    packets = dissect(pcap(ANNOTATED), *CLAIM, "module", "expiry", "time", "age", "nonce", "tag",
                      "version", "scheme", "length")
    assert len(packets) == len(VECTORS["packets"])
    for packet, vector in zip(packets, VECTORS["packets"]):
        def numbers(*names):
            return [int(packet[name], 0) for name in names]

        assert struct.pack(
            ">HBBIQII3B8s5sBBH", *numbers("key_id", "module", "tier"),
            int(seconds_of(packet["expiry"])), *numbers("sender", "time", "nonce", *CLAIM[-3:]),
            bytes.fromhex(packet["tag"]), b"ASSAY", *numbers("version", "scheme", "length")
        ).hex() == vector["trailer"]
        assert int(packet["age"]) == NOW_MS + 7 - vector["time_ms"]


def test_the_flag_of_an_intact_kernel(dissect, check):
    capture = pcap([put(UDP4, len(UDP4) - 41, bytes([tier])) for tier in (2, 6)])
    assert [(packet["tier"], packet["intact"]) for packet in dissect(capture, "tier", "intact")] \
        == [("2", "0"), ("2", "1")]
    assert [(line["tier"], line.get("kernel")) for line in check(capture)] \
        == [("minivisor", None), ("minivisor", "intact")]


def test_a_digest_stands_for_the_largest_count_that_has_it(dissect):
    packets = dissect(pcap([put(UDP4, len(UDP4) - 20, bytes([code] * 3)) for code in range(256)]),
                      *FIGURES)
    assert all(len({packet[name] for name in FIGURES}) == 1 for packet in packets)
    most = [int(packet["packets"]) for packet in packets]
    for count, code in VECTORS["digest_bytes"].items():
        assert (most[code - 1] if code else -1) < int(count) <= most[code]
    for code, count in enumerate(most):  # a double has 53 bits
        assert (count + 1) ** 4 <= 2 ** code < (count + 2) ** 4 or \
            (count > 2 ** 45 and count == pytest.approx(2 ** (code / 4), rel=1e-13))


def test_generated_traffic_reads_as_the_filter_reads_it(dissect, check, tmp_path):
    (tmp_path / "keys").write_text(KEYS)
    capture = b""
    for target in ("198.51.100.0/24", "2001:db8::/32"):
        run(ASSAYER, "gen", "--keys", tmp_path / "keys", "--target", target, "--count", "300",
            "--mix", "valid=4,forged,replayed,legacy", "--payload", "imix", "--claim", "700",
            "--destinations", "40", "--write", tmp_path / "mix")
        capture += (tmp_path / "mix").read_bytes()[24 if capture else 0:]
    packets, lines = dissect(capture, *CLAIM, *FIGURES), check(capture)
    assert {line["verdict"] for line in lines} == {"valid", "forged", "replayed", "legacy"}
    assert_same_claims(packets, lines)
    assert not any(map(notes_of, packets))
    assert all(700 <= int(packet["packets"]) < 700 * 1.19 and
               40 <= int(packet["destinations"]) < 40 * 1.19 for packet in packets if packet)


def test_a_signed_trailer_and_its_grant(dissect, assayer, tmp_path):
    assayer("init", tmp_path, "--prefix", "192.0.2.0/24", "--rate", "1G", "--verifier", "192.0.2.1",
            "--scheme", "asymmetric")
    run(ASSAYER, "gen", "--policy", tmp_path / "policy.conf", "--target", "192.0.2.2", "--count",
        "1", "--mix", "bad-signature", "--write", tmp_path / "signed")
    capture = (tmp_path / "signed").read_bytes()
    packet, = dissect(capture, *CLAIM, "key", "endorsement", "signature", "scheme", "/udp.length")
    line = json.loads(assayer("check", "--json", "--policy", tmp_path / "policy.conf",
                              tmp_path / "signed").stdout)
    assert_same_claims([packet], [line])
    assert (line["verdict"], packet["scheme"], packet["/udp.length"]) == ("forged", "2", "72")
    assert packet["key"] + packet["endorsement"] + packet["signature"] == capture[-170:-9].hex()
    grants = pcap([udp(7470, b"ASYV\1\x82" + bytes(size)) for size in (116, 68)])
    assert list(map(notes_of, dissect(grants))) == [[], ["verifier.malformed"]]


def test_the_three_forms_of_the_capability_scheme(dissect, tshark):
    capture = pcap([udp(9, b"data" + form(3, 1, 4)), udp(9, b"data" + form(4, 2, 4)),
                    udp(9, b"data" + form(5, 3, 4, UDP4[-44:])), tcp(MARK, form(4, 2 | 4)),
                    tcp(MARK, form(4, 2, 1)), tcp(MARK, form(7, 2))])
    long, short, annotated, *others = dissect(capture, *FLOW, "nonce", "tag", "/udp.length")
    assert short == {"flow.nonce": NONCE.hex(), "flow.kind": "2", "/udp.length": "12"}
    assert long == short | {
        "flow.kind": "1", "flow.passed": "2", "flow.path": "0xabcd,0x0001",
        "terms.kilobytes": "258", "terms.seconds": "10", "capability": HOPS.hex(",", 8),
        "capability.time": "7,9", "capability.attested": "1,0"}
    assert annotated == long | {"flow.kind": "3", "nonce": "1", "tag": UDP4[-17:-9].hex()}
    assert list(map(notes_of, others)) == [["demoted"], ["no_trailer"], ["unknown_scheme"]]
    assert f"[Assayer: demoted regular, flow {NONCE.hex()}]" in tshark(capture)


@pytest.mark.parametrize("version", [4, 6])
def test_a_destinations_answers(dissect, tshark, version):
    whole = answer(version, 1, HOPS)
    capture = pcap([whole, answer(version, 2), answer(version, 3), answer(version, 1, mtu=1400),
                    whole.replace(b"ASYC", b"ASYD")])
    grant, refusal, demotion, *others = dissect(capture, *FLOW)
    assert grant == {"answer.kind": "1", "flow.nonce": NONCE.hex(), "terms.kilobytes": "258",
                     "terms.seconds": "10", "answer.count": "2", "capability": HOPS.hex(",", 8),
                     "capability.time": "7,9", "capability.attested": "1,0"}
    assert (notes_of(refusal), notes_of(demotion), others) == (["refused"], ["demoted"], [{}, {}])
    assert "[Assayer: grant of 258 kB in 10 s, flow" in tshark(capture)

    packets = dissect(cut([whole] * len(whole), range(len(whole))), "answer.count", "capability")
    assert [len(packet) for packet in packets] == [0] * (len(whole) - 16) + [1] * 8 + [2] * 8


@pytest.mark.parametrize("number", sorted({number for number, _ in LINKS.values()}))
def test_on_every_link(dissect, check, number):
    capture = pcap([wrap(frame) for link, wrap in LINKS.values() if link == number
                    for frame in ANNOTATED], number)
    packets = dissect(capture, *CLAIM)
    assert_same_claims(packets, check(capture))
    assert all("trailer" in packet for packet in packets)


def test_what_only_looks_annotated_is_left_alone(dissect, check):
    datagram, error = UDP4[34:], bytes(7)
    frames = [
        *PLAIN, PLAIN[1] + UDP4[-44:], UDP4[:-1], UDP6[:-1], put(UDP4, 38, b"\0\x38"),
        put(UDP4, len(UDP4) - 1, b"\4"), put(UDP4, len(UDP4) - 9, b"a"),
        put(ECHO4, 34, b"\0"), put(ECHO6, 54, b"\x81"), ipv4(58, ECHO6[54:]), ipv6(1, ECHO4[34:]),
        ipv4(136, datagram), ipv4(17, datagram, options=b"\1\1\1\1"),
        ipv4(17, datagram[:8], fragment=0x2000), ipv4(17, datagram[8:], fragment=1),
        ipv4(17, datagram, fragment=0x2000), ipv6(60, b"\x11\0\1\4\0\0\0\0" + datagram),
        ipv6(44, b"\x11\0\0\0\0\0\0\1" + datagram),
        ipv4(1, b"\3" + error + UDP4[14:]), ipv4(1, b"\x0b" + error + tcp(MARK, TCP4[-44:])[14:]),
        ipv6(58, b"\2" + error + UDP6[14:]), ipv6(60, b"\x3a\0\1\4\0\0\0\0\2" + error + UDP6[14:])]
    assert {line["verdict"] for line in check(pcap(frames))} == {"legacy"}
    packets = dissect(pcap(frames), "/assayer", "/udp.length")
    assert [number for number, packet in enumerate(packets) if "/assayer" in packet] == []
    stripped = str(len(datagram) - 44)
    assert stripped not in [packet.get("/udp.length") for packet in packets[len(PLAIN) + 1:]]


def test_a_mirror_through_a_tunnel_reads_like_the_link(dissect):
    packets = dissect(pcap([udp(4789, b"\x08\0\0\0\0\0\1\0" + UDP4), ipv4(4, UDP4[14:]),
                            ipv4(47, b"\0\0\x88\xbe" + UDP4 + b"FCS!")]), "nonce", "/udp.length")
    assert [(packet["nonce"], packet["/udp.length"].split(",")[-1]) for packet in packets] == \
        [("1", "13")] * 3


def test_expired_and_stale_begin_where_the_filters_verdicts_do(dissect, check):
    sent_ms, expiry_ms = VECTORS["packets"][1]["time_ms"], int(VECTORS["token"][8:16], 16) * 1000
    times = [*(sent_ms + late for late in (-2001, -2000, 2000, 2001)), expiry_ms - 1, expiry_ms]
    capture = pcap([UDP4] * len(times), times=times)
    assert [line["verdict"] for line in check(capture)] == \
        ["stale", "valid", "replayed", "stale", "stale", "expired"]
    assert [notes_of(packet) for packet in dissect(capture)] == \
        [["stale"], [], [], ["stale"], ["stale"], ["expired", "stale"]]


def test_notes_on_marks_schemes_and_messages(dissect):
    trailer, hello = TCP4[-44:], b"ASYV\1\1" + bytes(58)
    cases = [(tcp(MARK, trailer), []), (tcp(b"\1\1\4\2" + MARK, trailer), []),
             (tcp(b"\0\1\1\1" + MARK, trailer), ["no_mark"]), (TCP4, ["no_mark"]),
             (tcp(MARK, trailer + b"more"), ["no_trailer"]), (tcp(MARK, b""), ["no_trailer"]),
             (tcp(MARK, put(trailer, 41, b"\x63")), ["unknown_scheme"]),
             (udp(9, put(trailer, 40, b"\x63")), ["unknown_scheme"]),
             (udp(7470, hello), []), (udp(7470, hello[:-1]), ["verifier.malformed"]),
             (udp(7470, put(hello, 5, b"\x63")), ["verifier.malformed"]),
             (tcp(MARK, trailer), ["cut_short"])]
    frames, notes = zip(*cases)
    capture = cut(frames, [*map(len, frames[:-1]), len(frames[-1]) - 1])
    assert [notes_of(packet) for packet in dissect(capture)] == list(notes)


def test_what_check_writes_has_no_mark_left(dissect, assayer, tmp_path):
    (tmp_path / "in").write_bytes(pcap([tcp(MARK, TCP4[-44:])]))
    (tmp_path / "keys").write_text("9 " + os.urandom(16).hex())
    assayer("check", "--keys", tmp_path / "keys", "--write", tmp_path / "out", tmp_path / "in")
    (segment,) = dissect((tmp_path / "out").read_bytes(), "/tcp.options")
    assert segment == {"/tcp.options": "01010101"}


def test_no_truncation_or_damage_is_an_error_or_makes_it_differ_from_the_filter(dissect, check):
    probe = b"ASSAYPRO\1\x11\0\x35" + bytes(18)
    messages = [b"ASYV\1" + bytes([kind]) + bytes(size - 6)
                for kind, size in enumerate((64, 50, 170, 74, 40, 46, 20), 1)]
    streams = [struct.pack(">I", len(message)) + message for message in messages]
    frames = [*ANNOTATED, tcp(MARK, TCP4[-44:]), tcp(bytes.fromhex("fe08415301000002"), b""),
              ipv4(1, ECHO4[34:42] + probe + ECHO4[-44:-1] + b"\x1e"), ipv4(1, bytes(8) + probe),
              *(udp(7470, message) for message in messages), tcp(b"", b"".join(streams), 7470)]
    shortened = [(frame, size) for frame in frames for size in range(len(frame))]
    # With a port for each, or TCP would take all but the first for a retransmission.
    shortened = [(put(frame, 34, struct.pack(">H", 20000 + size)) if frame is frames[-1] else frame,
                  size) for frame, size in shortened]
    # Lua's stack would overflow only after 200 of TCP's exceptions had passed through the shim.
    shortened = [(put(TCP6, 30, b"ASSAY"), 68)] * 300 + shortened
    packets = dissect(cut(*zip(*shortened)), "trailer", "verifier.type")
    assert len(packets) == len(shortened) and not any("trailer" in packet for packet in packets)
    assert packets[-1]["verifier.type"] == "1,2,3,4,5,6,7"

    dice = random.Random(1)
    damaged = [put(frame, at, bytes([value])) for frame in frames[:-1]
               for at in range(14, min(len(frame), 120))
               for value in (frame[at] ^ 1, dice.randrange(256))]
    damaged += [tcp(b"", put(streams[1] * 2, at, bytes([value])), 7470, 20000 + at * 256 + value)
                for at in range(64) for value in (0, 5, 255)]
    assert_same_claims(dissect(pcap(damaged), *CLAIM), check(pcap(damaged)))


@pytest.mark.skipif(not REAL_CAPTURES, reason="ASSAYER_CAPTURES names no folder of real captures")
def test_real_captures_read_as_they_do_without_it(tshark, tmp_path):
    whole, short, both = (tmp_path / name for name in ("whole", "short", "both"))
    run("mergecap", "-a", "-w", whole, *REAL_CAPTURES)
    run("editcap", "-s", "60", whole, short)
    run("mergecap", "-a", "-w", both, whole, short)
    ours, plain = (tshark(both.read_bytes(), "-P", "-V", script=script).splitlines()
                   for script in (True, False))
    assert len(ours) == len(plain) > 1000
    assert [pair for pair in zip(ours, plain) if pair[0] != pair[1]] == []


class Tap:
    """Records a link. The frames wait in the kernel, so that none is missed."""

    EVERY_PROTOCOL, TIMESTAMP, BUFFER_FORCE = 3, 29, 33

    def __init__(self, host, device):
        with host.inside():
            self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 0)
        self.socket.setsockopt(socket.SOL_SOCKET, self.BUFFER_FORCE, 1 << 26)
        self.socket.setsockopt(socket.SOL_SOCKET, self.TIMESTAMP, 1)
        self.socket.bind((device, self.EVERY_PROTOCOL))

    def finish(self):
        frames, times = [], []
        with self.socket, pytest.raises(BlockingIOError):
            while True:
                frame, [(_, _, stamp)], _, _ = self.socket.recvmsg(65536, 64)
                seconds, microseconds = struct.unpack("ll", stamp)
                frames.append(frame)
                times.append(seconds * 1000 + microseconds // 1000)
        return pcap(frames, times=times)


def owner_of(site):
    records = run(ASSAYER, "records", "a.example", "--policy", site.folder / "policy.conf")
    return re.search(r"owner=(\w+)", records)[1]


def ask_for_the_policy(site, serial):
    with site.network.legacy.inside():
        stream = socket.create_connection((VERIFIER, 7470), timeout=10)
    with stream:
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        question = struct.pack(">I6s32sQ", 46, b"ASYV\1\6", bytes.fromhex(owner_of(site)), serial)
        for piece in (question[:2], question[2:20], question[20:]):
            stream.sendall(piece)
        receive(stream, int.from_bytes(receive(stream, 4), "big"))


def record_a_visit(site, upload):
    """Returns the capture, the agent's status, and the policy that the verifier gave out."""
    site.edit_policy("[ca]", "# So long as to need several segments.\n" * 100 + "[ca]")
    policy = (site.folder / "policy.conf").read_text()
    site.network.bypass_filter()
    tap, client = Tap(site.network.isp, "edge"), site.network.client
    for name in ("ca", "verifier", "agent"):
        site.start(name)
    status = site.wait_for_token()
    with datagrams(site, client, SERVER[0], 443) as send:
        send(b"before there is a stripper")
    wait_until(lambda: re.search(r"IcmpOutEchoReps +1", site.network.server.run(
        "nstat", "--ignore", "--noupdate", "IcmpOutEchoReps")), "the probe's answer")
    site.strip("install")
    for address in SERVER:
        assert request(client, site.web, address, upload, give_up=20).intact
        with datagrams(site, client, address) as send:
            until_stripped(site, send)
            until_stripped(site, send, bytes(1300))
    for serial in (0, 2):
        ask_for_the_policy(site, serial)
    run(ASSAYER, "revoke", "--sender", status["sender"], "--key", site.folder / "owner.key",
        site.folder / "policy.conf")
    run(ASSAYER, "reload", "--socket", site.folder / "verifier.sock")
    (site.folder / "policy.conf").write_text(policy)
    site.start("agent")
    wait_until(lambda: site.agent()["failures"], "a refusal")
    return tap.finish(), status, policy


def test_the_real_agent_filter_and_receiver(site, dissect):
    site.edit_policy("[protect main]\n", "[protect main]\ncapabilities = server\n")
    (site.folder / "receiver.conf").write_text(
        "[receiver]\ninterface = eth0\n[site lab]\npolicy = policy.conf\nowner = owner.pub\n")
    site.configure("agent", "tpm", "none")
    # With no more rights than its unit gives it.
    rights = re.findall(r"(?m)^CapabilityBoundingSet=(.*)", "".join(
        (ROOT / "system/units" / name).read_text()
        for name in ("daemon.inc", "assayer-receiver.service")))
    site.commands["receiver"] = [
        "setpriv", "--bounding-set=-all," + ",".join(rights).replace(" ", ",").replace(
            "CAP_", "+").lower(), BIN / "assayer-receiver"]
    site.strip("install")
    for name in ("filter", "receiver", "agent"):
        site.start(name)
    site.wait_for_filter()
    wait_until(lambda: request(site.network.client, site.web, SERVER[0], b"a", give_up=20).intact
               and site.agent()["capabilities"]["grants"], "a grant")
    tap, upload = Tap(site.network.isp, "edge"), os.urandom(10000).hex().encode()
    assert request(site.network.client, site.web, SERVER[1], upload, give_up=20).intact
    packets = dissect(tap.finish(), *FLOW, "scheme", "/http.file_data")

    asking = next(packet for packet in packets if packet.get("flow.kind") == "1")
    grant = next(packet for packet in packets if packet.get("answer.kind") == "1")
    showing = next(packet for packet in packets if packet.get("flow.kind") == "2")
    assert asking["flow.nonce"] == grant["flow.nonce"] and "capability" not in asking
    assert [showing[name] for name in ("flow.nonce", "capability", "terms.kilobytes")] == \
        [grant["flow.nonce"], grant["capability"], "32"]
    assert upload.decode() in [packet.get("/http.file_data") for packet in packets]


def test_the_real_agent_stripper_and_verifier(site, dissect, check):
    upload = os.urandom(10000).hex().encode()
    capture, status, policy = record_a_visit(site, upload)
    packets = dissect(
        capture, *CLAIM, "expiry", "mark", "confirmation.version", "confirmation.schemes",
        *(f"probe.{name}" for name in ("protocol", "port", "schemes", "challenge", "padding")),
        *(f"verifier.{name}" for name in ("type", "site", "nonce", "cookie.time", "cookie.mac",
                                          "module_key", "enrol_again", "serial", "policy")),
        "/frame.time_epoch", "/tcp.srcport", "/tcp.flags", "/tcp.checksum.status",
        "/udp.checksum.status", options=["-otcp.check_checksum:true", "-oudp.check_checksum:true"])

    def having(name):
        return [packet for packet in packets if name in packet]

    def values(name):
        return [packet[name] for packet in having(name)]

    lines = check(capture, (site.folder / "verifier.keys").read_text())
    assert_same_claims(packets, lines)
    assert {line["verdict"] for line in lines if "sender" in line} == {"valid"}
    assert set(values("sender")) == {f"0x{status['sender']}"}
    assert set(map(seconds_of, values("expiry"))) == \
        {int(run("date", "+%s", "--date", status["token-expires"]))}
    assert {note for packet in packets for note in notes_of(packet)} == \
        {"not_stripped", "verifier.refused"}

    assert [packet for packet in having("trailer") if "/tcp.flags" in packet] == having("mark")
    assert [(packet["/tcp.flags"], packet["confirmation.version"], packet["confirmation.schemes"])
            for packet in having("confirmation.version")] == [("0x0012", "1", "0x003e")] * 2
    assert {packet.get("/tcp.checksum.status") or packet["/udp.checksum.status"]
            for packet in having("trailer") if "probe.port" not in packet} == {"1"}

    probes = collections.defaultdict(set)
    for packet in having("probe.challenge"):
        probes[packet["probe.protocol"], packet["probe.port"], "probe.padding" in packet].add(
            ("trailer" in packet, packet["probe.schemes"], "not_stripped" in packet))
    asked = (True, "0x0000", False)
    assert probes == {("17", "443", False): {asked, (False, "0x0000", True)},
                      ("17", "53", False): {asked, (False, "0x003e", False)},
                      ("17", "53", True): {asked, (False, "0x0000", False)}}

    assert list(dict.fromkeys(values("verifier.type"))) == ["1", "2", "3", "4", "6", "7", "5"]
    first = {packet["verifier.type"]: packet for packet in reversed(having("verifier.type"))}
    hello, challenge, asking = first["1"], first["2"], first["3"]
    assert set(values("verifier.site")) == {owner_of(site)}
    assert hello["verifier.nonce"] == challenge["verifier.nonce"]
    assert challenge["verifier.cookie.mac"] == asking["verifier.cookie.mac"]
    assert 0 <= float(challenge["/frame.time_epoch"]) - \
        seconds_of(challenge["verifier.cookie.time"]) < 10
    assert re.fullmatch("04[0-9a-f]{128}", asking["verifier.module_key"])
    assert first["5"]["verifier.enrol_again"] == "0"
    assert values("verifier.serial")[:2] == ["0", "2"]
    assert [packet.get("verifier.policy") for packet in packets
            if packet.get("verifier.type") == "7"][:2] == [policy, None]

    # Wireshark's own TCP follows the uploads, in one pass or two, but only thanks to the shim.
    def uploads(*options):
        rows = dissect(capture, "/http.request.method", "/http.file_data", options=options)
        return [row.get("/http.file_data") for row in rows if "/http.request.method" in row]

    assert uploads() == uploads("-2") == [upload.decode()] * 2
    assert upload.decode() not in uploads("-oassayer.strip:false")


def test_a_group_trailer_and_a_members_grant(dissect):
    trailer = (b"KEY!" + struct.pack(">I", 1_800_000_000) + b"p" * 32 + b"s" * 352 + b"link"
               + b"ASSAY\1\6\0\4")
    grant = b"ASYV\1\x86" + bytes(566)
    signed, granted = dissect(
        pcap([ipv4(17, struct.pack(">4H", port, 9, 8 + len(payload), 0) + payload)
              for port, payload in ((9, b"data" + trailer), (7470, grant))]),
        "group.key_id", "group.time", "group.previous", "group.check", "verifier.type",
        "/udp.length")
    assert seconds_of(signed.pop("group.time")) == 1_800_000_000
    assert signed == {"group.key_id": "0x" + b"KEY!".hex(), "group.previous": "70" * 32,
                      "group.check": b"link".hex(), "/udp.length": "12"}
    assert granted == {"verifier.type": "134", "/udp.length": "580"}
