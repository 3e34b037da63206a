"""Software TPMs with EK certificates, from a maker that the lab invents."""

from pathlib import Path

from .processes import Daemon, Word, run


class Maker:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        (folder / "options").write_text("--platform-manufacturer Lab\n--platform-version 1\n"
                                        "--platform-model Lab\n")
        (folder / "localca.conf").write_text(
            f"statedir = {folder}\nsigningkey = {folder}/signkey.pem\n"
            f"issuercert = {folder}/issuercert.pem\ncertserial = {folder}/serial\n")
        (folder / "setup.conf").write_text(
            f"create_certs_tool = swtpm_localca\ncreate_certs_tool_config = {folder}/localca.conf\n"
            f"create_certs_tool_options = {folder}/options\n")

    def roots(self) -> Path:
        """The maker's certificates, which exist once it has made a TPM."""
        path = self.folder / "roots.pem"
        names = ("swtpm-localca-rootca-cert.pem", "issuercert.pem")
        path.write_text("".join((self.folder / name).read_text() for name in names))
        return path


def manufacture(folder: Path, maker: Maker, banks: str = "sha256") -> None:
    folder.mkdir()
    run("swtpm_setup", "--tpm2", "--tpmstate", folder, "--create-ek-cert", "--lock-nvram",
        "--pcr-banks", banks, "--config", maker.folder / "setup.conf")


class Tpm:
    def __init__(self, folder: Path, maker: Maker, banks: str = "sha256") -> None:
        manufacture(folder, maker, banks)
        self.folder = folder
        self.tcti = f"swtpm:path={folder}/socket"
        self.daemon = self._power_on()

    def _power_on(self) -> Daemon:
        socket, control = self.folder / "socket", self.folder / "socket.ctrl"
        socket.unlink(missing_ok=True)
        control.unlink(missing_ok=True)
        daemon = Daemon(
            self.folder / "swtpm.log", "swtpm", "socket", "--tpm2", "--tpmstate",
            f"dir={self.folder}", "--server", f"type=unixio,path={socket}", "--ctrl",
            f"type=unixio,path={control}", "--flags", "not-need-init,startup-clear")
        daemon.wait_until(lambda: socket.exists() and control.exists(), "its sockets")
        return daemon

    def tool(self, name: str, *words: Word) -> None:
        """Runs one of tpm2-tools, which would leave its keys loaded."""
        run(f"tpm2_{name}", "-T", self.tcti, *words)
        run("tpm2_flushcontext", "-T", self.tcti, "--transient-object")

    def restart(self) -> Daemon:
        """As at a reboot."""
        self.daemon.stop()
        self.daemon = self._power_on()
        return self.daemon
