"""Apache httpd, serving a page and taking uploads."""

import os
import shutil
import socket
from collections.abc import Iterable
from pathlib import Path

from .network import Host
from .processes import Daemon

APACHE_MODULES = Path("/usr/lib/apache2/modules")
MODULES = ("mpm_event", "authz_core", "dav", "dav_fs")
PAGE_SIZE = 8000


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def apache_config(folder: Path, port: int, modules: Iterable[str], more: str) -> str:
    loads = "".join(f"LoadModule {name}_module {APACHE_MODULES}/mod_{name}.so\n"
                    for name in modules)
    return (f"{loads}ServerName 127.0.0.1\nListen {port}\nUser nobody\nGroup nogroup\nTimeout 10\n"
            f"DefaultRuntimeDir {folder}\nPidFile {folder}/pid\nErrorLog {folder}/errors\n{more}")


def start_apache(folder: Path, port: int, modules: Iterable[str], more: str) -> Daemon:
    (folder / "httpd.conf").write_text(apache_config(folder, port, modules, more))
    daemon = Daemon(folder / "httpd.log", "apache2", "-DFOREGROUND", "-f", folder / "httpd.conf")
    daemon.wait_until(lambda: is_listening(port), f"port {port}")
    return daemon


class WebServer:
    def __init__(self, host: Host, folder: Path) -> None:
        self.host = host
        self.root = folder / "root"
        self.root.mkdir(parents=True)
        self.page = os.urandom(PAGE_SIZE // 2).hex().encode()
        (self.root / "page").write_bytes(self.page)
        for path in (folder, self.root, self.root / "page"):
            shutil.chown(path, "nobody")
        with host.inside():
            self.daemon = start_apache(
                folder, 80, MODULES, f"DocumentRoot {self.root}\nDavLockDB {folder}/locks\n"
                                     f"<Directory {self.root}>\nDav On\n</Directory>\n")


def url(address: str, name: str) -> str:
    return f"http://[{address}]/{name}" if ":" in address else f"http://{address}/{name}"
