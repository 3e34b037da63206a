import shutil

import pytest

from lab.processes import ROOT, run


@pytest.fixture(scope="session")
def debian(tmp_path_factory):
    """What debootstrap made, for clean roots to be laid over."""
    folder = tmp_path_factory.mktemp("debian")
    run("tar", "-xf", ROOT / "build/lab/debian.tar", "-C", folder)
    yield folder
    shutil.rmtree(folder)
