"""`--input` never discards a `[source]` key that the user set."""

import pytest

import foxing
from fixtures.samples import write_small_scan
from foxing.recipes.recipe import find_built_in_recipes, load_recipe


@pytest.fixture
def scans(tmp_path):
    write_small_scan(tmp_path / "scans/p.png")
    return tmp_path / "scans"


@pytest.mark.parametrize("kind", [{}, {"kind": "typeset"}])
def test_keys_that_the_new_source_has_are_kept(scans, kind):
    source = load_recipe({"source": {"dpi": 150, "ocr_layer": True} | kind}, scans).to_public_dict()["source"]
    assert [source[key] for key in ("kind", "dpi", "ocr_layer")] == ["scans", 150, True]


def test_keys_that_the_new_source_lacks_are_errors(scans):
    with pytest.raises(foxing.InputError) as raised:
        load_recipe({"source": {"font_size": 9, "columns": 2, "dpi": 150}}, scans)
    assert [message.partition(":")[0] for message in raised.value.faults] == ["source.font_size", "source.columns"]


def test_a_copy_of_a_built_in_recipe_takes_scans(scans, tmp_path):
    (tmp_path / "copy.toml").write_bytes(find_built_in_recipes()["robustness"].read_bytes())
    assert load_recipe(tmp_path / "copy.toml", scans).source.plugin_class.name == "scans"


def test_default_values_and_replaced_inputs_are_accepted(scans):
    recipe = load_recipe({"source": {"kind": "typeset"}}).to_public_dict()
    recipe["source"]["text"] = "book.txt"
    assert load_recipe(recipe, scans).source.plugin_class.name == "scans"
