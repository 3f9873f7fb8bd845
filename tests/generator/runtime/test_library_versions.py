"""A build never mixes shards that were made with different libraries or fonts."""

import json
from importlib.metadata import packages_distributions, version

import pytest
from packaging.utils import canonicalize_name

import foxing
from fixtures.samples import SMALL_SOURCE
from foxing.rendering.typesetting.fonts import BUILT_IN_FONTS, EXTRA_FONTS
from foxing.runtime.library_versions import find_version_conflicts, get_library_versions

RECIPE = {"source": SMALL_SOURCE, "count": 1}
EXTRA_MODULES = {module for module, _ in EXTRA_FONTS.values()}


def edit_recorded_versions(directory, name, recorded_version):
    """Set the version of `name` in the manifest, or delete it if `recorded_version` is None."""
    manifest = json.loads((directory / "manifest.json").read_text())
    assert manifest["libraries"].pop(name) == version(name)
    if recorded_version:
        manifest["libraries"][name] = recorded_version
    (directory / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("name", "recorded_version"),
    [*((name, "0.0.1") for name in ("pypdfium2", "scipy", "trimesh", "llvmlite", "fontpkg-cardo")), ("scipy", None)],
)
def test_other_versions_add_no_shards(tmp_path, name, recorded_version):
    foxing.generate(RECIPE, tmp_path, workers=1)
    edit_recorded_versions(tmp_path, name, recorded_version)
    with pytest.raises(foxing.InputError, match=f"was begun with {name} "):
        foxing.generate(RECIPE, tmp_path, count=2, workers=1)
    assert len(foxing.open_dataset(tmp_path)) == 1


def test_a_new_licence_keeps_the_recorded_versions(tmp_path):
    foxing.generate(RECIPE, tmp_path, workers=1)
    edit_recorded_versions(tmp_path, "scipy", "0.0.1")
    assert foxing.generate(RECIPE | {"licence": "mit"}, tmp_path, workers=1).manifest.libraries["scipy"] == "0.0.1"


def test_every_font_package_is_recorded():
    distributions = packages_distributions()
    for module, _ in (BUILT_IN_FONTS | EXTRA_FONTS).values():
        for name in distributions.get(module, ()) if module in EXTRA_MODULES else distributions[module]:
            assert get_library_versions()[canonicalize_name(name)] == version(name)


def test_installing_an_optional_package_is_no_conflict():
    recorded = get_library_versions()
    assert find_version_conflicts(recorded, recorded | {"fontpkg-optional": "1"}) == []
