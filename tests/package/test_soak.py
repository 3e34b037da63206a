import re
import subprocess

import pytest

from lab.processes import ROOT
from lab.soak.mishaps import FATAL, SURVIVED


def soak(*options):
    return subprocess.run([ROOT / "scripts/soak", *options], capture_output=True, text=True,
                          timeout=900)


@pytest.mark.long
def test_the_shortest_soak_has_every_mishap_and_breaks_no_promise():
    done = soak("--minutes", "1")
    assert done.returncode == 0, done.stdout + done.stderr
    for name in FATAL | SURVIVED:
        assert re.search(rf"(?m)^{re.escape(name)} +[1-9]", done.stdout), done.stdout


@pytest.mark.long
def test_it_is_bounded():
    done = soak("--minutes", "61")
    assert done.returncode == 2 and "from 1 to 60" in done.stderr
