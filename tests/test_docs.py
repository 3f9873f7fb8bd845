import re
import runpy
import shlex
import tomllib
from itertools import takewhile

import pytest

import foxing
from fixtures.samples import ROOT
from foxing.cli import build_parser, load_commands

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TOPICS = [page for page in PAGES if not page.name.startswith("for-")]  # test_guides.py runs the guides, whole


def find_code_blocks(language, pages=TOPICS):
    matches = [
        (page, re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)) for page in pages
    ]
    return [pytest.param(code, id=page.name) for page, codes in matches for code in codes]


@pytest.mark.parametrize("script", find_code_blocks("(?:sh|console)", PAGES))
def test_shell_examples_parse(script):
    lines = [shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines()]
    for words in (words for words in lines if words[:1] == ["foxing"]):
        assert (
            build_parser(load_commands()).parse_args(takewhile(lambda word: word[:1] not in "|>&", words[1:])).command
        )


def find_released_examples():
    """The examples of each release's manual, except those that today's manual still has verbatim."""
    current_examples = {block.values[0] for block in find_code_blocks("python")}
    released_blocks = find_code_blocks("python", sorted((ROOT / "tests" / "stored" / "examples").glob("*/*.md")))
    return [block for block in released_blocks if block.values[0] not in current_examples]


@pytest.mark.parametrize("code", [*find_code_blocks("python"), *find_released_examples()])
def test_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "import datasets" in code:
        monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    (tmp_path / "example.py").write_text(code, encoding="utf-8")
    assert "foxing" in runpy.run_path("example.py")


@pytest.mark.parametrize("code", [block for block in find_code_blocks("toml") if "[source]" in block.values[0]])
def test_example_recipes_generate_samples(code):
    assert foxing.stream(tomllib.loads(code))[-1].image.std() > 0


def test_example_domain_generates_both_labels(tmp_path):
    page = (ROOT / "docs" / "scenes.md").read_text(encoding="utf-8")
    for name, language in (("bowls.ttl", "turtle"), ("scene.toml", "toml")):
        (tmp_path / name).write_text(re.search(rf"```{language}\n(.*?)```", page, re.S)[1], encoding="utf-8")
    assert {sample.labels["FullBowl"] for sample in foxing.stream("archive", input=tmp_path, count=60)} == {True, False}


def test_generated_reference_is_current():
    for path, text in runpy.run_path(str(ROOT / "docs" / "reference.py"))["build_pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "run `make docs`"


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in list_anchors(target), f"{name}#{anchor}"


def test_every_page_has_an_incoming_link():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [page.name for page in PAGES[1:] if not re.search(rf"[(/]{page.name}[)#]", text)] == []
