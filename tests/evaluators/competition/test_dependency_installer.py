"""The bundle's distributions are complete, and are installed by pip or uv. No test uses a package index."""

import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

import pytest

import foxing
import foxing_eval
from foxing import WorkError
from foxing_eval.competition import dependency_installer


@pytest.fixture(params=["pip", "uv"])
def installer(request, monkeypatch):
    if not find_spec(request.param):
        pytest.skip(f"{request.param} is not installed")
    monkeypatch.setattr(dependency_installer, "_has_pip", lambda: request.param == "pip")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("UV_OFFLINE", "1")
    return request.param


def write_wheel(directory, tag):
    with ZipFile(directory / f"foxing_test_wheel-1.0-{tag}.whl", "w") as wheel:
        wheel.writestr("platform_tag.txt", tag)
        info = "foxing_test_wheel-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: foxing-test-wheel\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.mark.skipif(sys.platform != "linux", reason="other platforms download Linux wheels")
def test_whole_packages_are_installed_with_their_metadata(installer, tmp_path, monkeypatch):
    monkeypatch.setattr(dependency_installer, "_is_compatible", lambda installed: True)
    files = dependency_installer.install_dependencies("ocr", [], tmp_path)
    for package in (foxing, foxing_eval):
        root = Path(package.__file__).parent
        expected = {path.relative_to(root.parent).as_posix() for path in [*root.rglob("*.py"), *root.rglob("*.pyi")]}
        assert expected <= files.keys()
    for name in ("foxing", "numpy"):
        assert f"{name}-{distribution(name).version}.dist-info/RECORD" in files
    assert "[foxing.tasks]" in files[f"foxing-{foxing.__version__}.dist-info/entry_points.txt"].read_text()
    assert not [name for name in files if name.startswith(("pytest/", "bin/")) or name.endswith("direct_url.json")]


def test_linux_wheel_is_selected(installer, tmp_path):
    for tag in ("py3-none-macosx_11_0_arm64", "py3-none-manylinux_2_17_x86_64", "py3-none-win_amd64"):
        write_wheel(tmp_path, tag)
    arguments = ["--no-index", f"--find-links={tmp_path}", "foxing-test-wheel==1.0"]
    dependency_installer._install_wheels(arguments, tmp_path / "lib")
    assert (tmp_path / "lib/platform_tag.txt").read_text() == "py3-none-manylinux_2_17_x86_64"


def test_failed_installation_suggests_no_bundle(installer, tmp_path):
    with pytest.raises(WorkError, match=r"could not be installed(.|\n)*--no-bundle"):
        dependency_installer._install_wheels(["--no-index", "foxing-test-wheel==1.0"], tmp_path)


def test_missing_installer_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(dependency_installer, "find_spec", lambda name: None)
    monkeypatch.delenv("UV", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(WorkError, match="needs pip or uv"):
        dependency_installer._install_wheels(["foxing-test-wheel==1.0"], tmp_path)
