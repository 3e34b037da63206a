"""A real suspend to RAM, of Debian's kernel in the lab's virtual machine."""

import pytest

from lab.endhost import Endhost
from lab.machine import Boot
from lab.network import SERVER
from lab.processes import wait_until


@pytest.mark.long
def test_the_agent_renews_on_waking(running):
    machine = Endhost(running)
    try:
        machine.boot(Boot(files=("vmlinuz", "initrd.img"), late_launch=False, iommu=False))
        machine.start_agent("process")
        assert machine.wait_for_token()["tokens"] == 1
        machine.run("echo deep > /sys/power/mem_sleep && echo +5 > /sys/class/rtc/rtc0/wakealarm"
                    " && echo mem > /sys/power/state")
        wait_until(lambda: machine.agent()["tokens"] == 2, "a new token")
        assert "the machine has slept" in machine.run("cat agent.log")
        before = running.zone()["verdicts"]
        machine.run(f"curl --silent --fail --upload-file /bin/busybox http://{SERVER[0]}/copy")
        assert (running.web.root / "copy").read_bytes() == open("/bin/busybox", "rb").read()
        after = running.zone()["verdicts"]
        assert after["valid"] - before["valid"] > 1000 and after["stale"] == before["stale"]
    finally:
        machine.cut_power()
