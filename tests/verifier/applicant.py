"""A verifier that applies to a site."""

import hashlib
import re

from verifier.parts import another_tpm, own, start, variant

from lab.network import VERIFIER
from lab.processes import BIN, run
from lab.site import ASSAYER

PROGRAM = BIN / "assayer-verifier"


def measured(program):
    return hashlib.sha256(program).hexdigest()


class Applicant:
    """A verifier's machine, whose boot measures the verifier's program into PCR 11."""

    def __init__(self, site, name, port):
        self.site, self.name, self.address = site, name, f"{VERIFIER}:{port}"
        self.tpm = another_tpm(site, f"{name}-tpm")
        self.config = variant(site, "verifier", name, listen=self.address, tpm=self.tpm.tcti,
                              identity=f"{name}.sealed").replace("keys = verifier.keys\n", "")
        self.application = site.folder / f"{name}.txt"
        self.boot()

    def boot(self, change=b""):
        self.site.daemons[f"{self.name}-tpm"] = self.tpm.restart()
        self.tpm.tool("pcrextend", f"11:sha256={measured(PROGRAM.read_bytes() + change)}")

    def apply(self, *wrapper, invited_as=None):
        folder = self.site.folder
        (folder / f"{self.name}.sealed").unlink(missing_ok=True)
        (folder / f"{self.name}.conf").write_text(self.config)
        invitation = run(*wrapper, ASSAYER, "invite", invited_as or self.name, "--key",
                         folder / "owner.key").strip()
        self.application.write_text(self.site.network.verifier.run(
            PROGRAM, "--config", folder / f"{self.name}.conf", "--apply", invitation))

    def admit(self):
        said = own(self.site, "admit", self.name, "--application", self.application, "--address",
                   self.address)
        return int(re.search(r"under key (\d+)", said)[1])

    def start(self):
        return start(self.site, self.name, "verifier", self.config)


def name_its_boot(site):
    value = hashlib.sha256(bytes(32) + bytes.fromhex(measured(PROGRAM.read_bytes()))).hexdigest()
    site.edit_policy("[ca]", f"[verifier-boot release]\npcr = sha256:11={value}\n[ca]")
