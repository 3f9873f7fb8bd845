"""The README and each guide run from top to bottom, in a directory that holds a few scans."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fixtures.samples import ROOT, make_typeset_page
from foxing.formats.sidecars import encode_sample_files

GUIDES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("for-*.md"))]
MAX_COUNT = 12


def write_scans(directory):
    directory.mkdir()
    for seed in range(8):
        sample = make_typeset_page(seed, width=90, height=70, dpi=200)
        files = dict(encode_sample_files(sample, f"leaf-{seed}"))
        for suffix in ("png", "xml"):
            (directory / f"leaf-{seed}.{suffix}").write_bytes(files[f"leaf-{seed}.{suffix}"])
        Image.fromarray(np.uint8(255) * ~sample.masks["ink"]).save(directory / f"leaf-{seed}_gt.png")


def extract_python_blocks(path):
    return re.findall(r"```python\n(.*?)```", path.read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize(
    "released_guide", sorted((ROOT / "tests" / "stored" / "guides").glob("*/*.md")), ids=lambda path: path.stem
)
def test_released_guide_examples_are_still_run(released_guide):
    """They need the guide's other steps, so they run as part of it."""
    assert set(extract_python_blocks(released_guide)) <= set(extract_python_blocks(ROOT / "docs" / released_guide.name))


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_guide_runs(guide, tmp_path, monkeypatch):
    """A block that starts with a file's name is saved as that file. `console` blocks need a browser or a network."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    write_scans(tmp_path / "my-scans")
    for language, code in re.findall(r"```(\w+)\n(.*?)```", guide.read_text(encoding="utf-8"), re.S):
        if file_name_match := re.match(r"(?:#|<!--) ([\w/-]+\.\w+)( -->)?\n", code):
            Path(file_name_match[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file_name_match[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            Path("example.py").write_text(code, encoding="utf-8")
            runpy.run_path("example.py")
        elif language == "sh":
            script = re.sub(r"--count (\d+)", lambda match: f"--count {min(int(match[1]), MAX_COUNT)}", code)
            process = subprocess.run(["bash", "-e", "-c", script], capture_output=True, text=True)
            assert process.returncode == 0, f"{script}\n{process.stdout}\n{process.stderr}"
            for out in re.findall(r"--out (\S+)", script):
                assert Path(out).exists()
