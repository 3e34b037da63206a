"""A virtual machine's kernel, as its host can see it and change it."""

import itertools
import json
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .disc import NoDisc
from .machine import PATIENCE_SECONDS, Boot, Machine
from .network import Host
from .processes import LabError
from .tpm import Maker

PLAIN = Boot(tpm=False, iommu=False, megabytes=320)
_numbers = itertools.count()


def plain_machine(folder: Path) -> Machine:
    """One with no MiniVisor and no network, to boot with PLAIN."""
    host = Host(f"guests-{next(_numbers)}")
    host.ip("tuntap add to-machine mode tap")
    return Machine(folder / "machine", Maker(folder / "maker"), host, "to-machine",
                   medium=NoDisc(folder))


@contextmanager
def booted(folder: Path, boot: Boot = PLAIN) -> Iterator[Machine]:
    """A plain machine, with the spare modules loaded."""
    machine = plain_machine(folder)
    try:
        machine.boot(boot)
        machine.run("for module in /spare/*; do insmod $module || exit; done")
        yield machine
    finally:
        machine.cut_power()
        machine.ram.unlink(missing_ok=True)


def ask_qemu(machine: Machine, command: str, **arguments: Any) -> Any:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE_SECONDS)
        connection.connect(str(machine.monitor))
        connection.sendall(json.dumps({"execute": "qmp_capabilities"}).encode() +
                           json.dumps({"execute": command, "arguments": arguments}).encode())
        with connection.makefile() as lines:
            answers = (one for one in map(json.loads, lines) if {"return", "error"} & set(one))
            _, answer = next(answers), next(answers)
    if "error" in answer:
        raise LabError(f"QEMU refuses {command}: {answer['error']}")
    return answer["return"]


def dump(machine: Machine, path: Path) -> Path:
    ask_qemu(machine, "dump-guest-memory", paging=False, protocol=f"file:{path}")
    return path


def address_of(machine: Machine, symbol: str, module: str = "") -> int:
    ending = f".\\[{module}]" if module else ""
    return int(machine.run(f"grep -m1 ' {symbol}{ending}$' /proc/kallsyms").split()[0], 16)


def physical(machine: Machine, address: int) -> int:
    """By the first CPU's page tables. Under MiniVisor those are not always the kernel's."""
    for _ in range(100):
        said = ask_qemu(machine, "human-monitor-command", **{"command-line": f"gva2gpa {address}"})
        if found := re.match(r"gpa: (\w+)", said):
            return int(found[1], 16)
    raise LabError(f"{address:#x} is not mapped")


def peek(machine: Machine, address: int, size: int) -> bytes:
    """Within one page."""
    with machine.ram.open("rb") as ram:
        ram.seek(physical(machine, address))
        return ram.read(size)


def poke(machine: Machine, address: int, contents: bytes) -> None:
    with machine.ram.open("r+b") as ram:
        ram.seek(physical(machine, address))
        ram.write(contents)
