"""What needs no virtual machine."""

import re
import shutil

from lab.disc import IMAGE
from lab.processes import ROOT, run


def test_the_image_is_the_same_from_another_folder_with_other_flags(tmp_path):
    for name in ("include", "minivisor", "system", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name, copy_function=shutil.copy)
    shutil.copy(ROOT / "Makefile", tmp_path)
    output = run("env", "TZ=Asia/Tokyo", "LC_ALL=C", "make", "-j2", "-C", tmp_path, "BUILD=other",
                 "CFLAGS=-O0", "other/minivisor/lines")
    assert (tmp_path / "other/minivisor/minivisor.img").read_bytes() == IMAGE.read_bytes()
    whole, ring_0 = map(int, re.search(r"is (\d+) lines.* (\d+) of them", output).groups())
    assert 2000 < ring_0 < 3000 and ring_0 < whole < 4100
