"""Apache httpd, serving a page and taking uploads."""

import os
import shutil
import socket
from pathlib import Path

from .network import Host

MODULES = ("mpm_event", "authz_core", "dav", "dav_fs")
PAGE_SIZE = 8000


class WebServer:
    def __init__(self, host: Host, folder: Path) -> None:
        self.host = host
        self.root = folder / "root"
        self.root.mkdir(parents=True)
        self.page = os.urandom(PAGE_SIZE // 2).hex().encode()
        (self.root / "page").write_bytes(self.page)
        for path in (folder, self.root, self.root / "page"):
            shutil.chown(path, "nobody")
        modules = "".join(f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n"
                          for name in MODULES)
        (folder / "httpd.conf").write_text(
            f"{modules}ServerName lab\nListen 80\nUser nobody\nGroup nogroup\nTimeout 10\n"
            f"DocumentRoot {self.root}\nDefaultRuntimeDir {folder}\nPidFile {folder}/pid\n"
            f"ErrorLog {folder}/errors\nDavLockDB {folder}/locks\n"
            f"<Directory {self.root}>\nDav On\n</Directory>\n")
        self.daemon = host.start(folder / "httpd.log", "apache2", "-DFOREGROUND", "-f",
                                 folder / "httpd.conf")
        self.daemon.wait_until(self._listening, "port 80")

    def _listening(self) -> bool:
        with self.host.inside(), socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", 80)) == 0


def url(address: str, name: str) -> str:
    return f"http://[{address}]/{name}" if ":" in address else f"http://{address}/{name}"
