"""A verifier's key under Debian's kernel and its own IMA, in the lab's virtual machine."""

import pytest
from parts import give_the_filter_a_key, own

from lab.endhost import Endhost
from lab.machine import Boot
from lab.processes import BIN, run
from lab.site import ASSAYER

CONFIG = b"""[verifier]
listen = 203.0.113.4
identity = verifier.sealed
[site lab]
policy = policy.conf
owner = owner.pub
"""
CHECK = "assayer-verifier --config verifier.conf --check"


def boot(machine, change="true"):
    machine.boot(Boot(files=("vmlinuz", "initrd.img"), late_launch=False, iommu=False))
    machine.write("verifier.conf", CONFIG)
    machine.run(f"mount -t securityfs none /sys/kernel/security && {change} && "
                "chown 777 /bin/assayer-verifier && "
                "echo 'measure func=BPRM_CHECK fowner=777 pcr=13' >"
                "/sys/kernel/security/ima/policy")


@pytest.mark.long
def test_the_key_unseals_at_each_boot_of_the_same_program_and_of_no_other(site):
    give_the_filter_a_key(site)
    site.start("ca")
    machine = Endhost(site, [BIN / "assayer-verifier"])
    try:
        boot(machine)
        section = machine.run("assayer-verifier --version > /dev/null && "
                              "assayer boot release --verifier --pcr 13")
        assert "0" * 64 not in section
        site.edit_policy("[ca]", section + "[ca]")
        machine.write("policy.conf", (site.folder / "policy.conf").read_bytes())
        invitation = run(ASSAYER, "invite", "far", "--key", site.folder / "owner.key").strip()
        (site.folder / "far.txt").write_text(
            machine.run(f"assayer-verifier --config verifier.conf --apply {invitation}"))
        own(site, "admit", "far", "--application", site.folder / "far.txt", "--address",
            "203.0.113.4")
        sealed = machine.read("verifier.sealed")
        for change, said in (("true", "is valid"),
                             ("echo >> /bin/assayer-verifier", "software may have changed")):
            boot(machine, change)
            machine.write("verifier.sealed", sealed)
            assert said in machine.attempt(CHECK)[1]
    finally:
        machine.cut_power()
