"""dnsmasq, as a site's name server."""

from pathlib import Path

from .network import Host
from .processes import Daemon


def serve_zone(host: Host, log: Path, zone: str) -> Daemon:
    """Serves lines such as `assayer records` prints."""
    options = []
    for name, _, kind, *data in map(str.split, zone.splitlines()):
        name = name.rstrip(".")
        if kind == "SRV":
            options.append(f"--srv-host={name},{data[3].rstrip('.')},{data[2]},{data[0]}")
        else:
            option = "txt" if kind == "TXT" else "host"
            options.append(f"--{option}-record={name}," + data[0].strip('"'))
    daemon = host.start(log, "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv",
                        "--no-hosts", "--local=/example/example.com/", *options)
    daemon.wait_for_line("started")
    return daemon
