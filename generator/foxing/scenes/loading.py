"""Finds, loads and caches a domain directory, and serialises the copy that a dataset stores."""

import json
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from pathlib import Path

from foxing.core import ErrorCollector, InputError, Sample, Size, suggest_name
from foxing.formats import prefix_errors_with_path, read_text, read_toml
from foxing.ontology import SCENE_FILE, Domain, Expression, Sampler, parse_expression, parse_spec, read_ontology
from foxing.scenes.annotation import SceneAnnotator
from foxing.scenes.layout import LayoutEngine

STORED_SCENE_FILE = "scene.json"


@cache
def find_built_in_domains() -> dict[str, Path]:
    """Return the path of each built-in scene.toml, by domain name."""
    return {
        path.parent.name: path
        for path in sorted(Path(str(files("foxing_data") / "ontologies")).glob(f"*/{SCENE_FILE}"))
    }


@lru_cache(8)
def find_scene_file(domain: Path) -> Path:
    """Resolve `domain`, which is a directory, a scene file or a built-in name, to the scene file."""
    if scene_path := next(
        (path for path in (domain, domain / SCENE_FILE) if path.is_file()), find_built_in_domains().get(domain.name)
    ):
        return scene_path
    if domain.is_dir():
        raise InputError(f"{domain}: has no {SCENE_FILE}; `foxing init --ontology FILE` writes one")
    raise InputError(
        f"{domain}: no such directory or built-in domain; {suggest_name(domain.name, find_built_in_domains())}"
    )


@dataclass(frozen=True)
class DomainReference:
    """Identifies a domain and the expressions to evaluate. It is small enough to be each sample's `relabel`."""

    path: Path
    types: tuple[tuple[str, str], ...] = ()
    """Each type's name and class expression."""
    extra_expressions: tuple[str, ...] = ()

    def __call__(self, sample: Sample) -> Sample:
        return load_domain(self).annotator.relabel_sample(sample)


class LoadedDomain:
    """The domain that `reference` identifies, with its parsed goals, annotator, sampler and layout engines."""

    def __init__(self, reference: DomainReference) -> None:
        path = reference.path
        errors = ErrorCollector()
        self.path = path
        values = json.loads(read_text(path)) if path.name == STORED_SCENE_FILE else read_toml(path)
        with prefix_errors_with_path(path):
            spec = parse_spec(values, path.parent)
        ontology = read_ontology(spec.scene.ontology)
        expressions = dict[str, Expression]()
        for text in (*(text for _, text in reference.types), *reference.extra_expressions):
            with errors.catch_errors():
                expressions[text] = parse_expression(text, ontology)
        with errors.catch_errors(f"{path}: "):
            self.domain = Domain(spec, ontology, expressions.values())
        errors.raise_errors()
        self.goals = {
            text: self.domain.theory.expand_open_classes(expression) for text, expression in expressions.items()
        }
        self.annotator = SceneAnnotator(self.domain, {name: self.goals[text] for name, text in reference.types})
        self.get_layout_engine = lru_cache(8)(self._create_layout_engine)

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.domain)

    def list_input_files(self) -> list[Path]:
        """Return the scene file, the ontology files and the sprites."""
        sprites = (path for piece in self.domain.spec.pieces.values() for path in piece.sprite)
        return list(dict.fromkeys([self.path, *self.domain.ontology.files, *sprites]))

    def serialize_files(self) -> dict[str, bytes]:
        """Return the files needed to relabel and verify scenes, by name. Sprites and directory names are omitted."""
        spec = self.domain.spec
        main, *imported = self.domain.ontology.files
        pieces = {name: keys.to_public_dict(by_alias=True, exclude_defaults=True) for name, keys in spec.pieces.items()}
        scene = spec.scene.to_public_dict() | {"pieces": pieces}
        copies = {main.name: main} | {f"imports/{number}/{path.name}": path for number, path in enumerate(imported)}
        return {STORED_SCENE_FILE: json.dumps(scene, indent=1).encode()} | {
            name: path.read_bytes() for name, path in copies.items()
        }

    def _create_layout_engine(self, size: Size) -> LayoutEngine:
        return LayoutEngine(self.domain, size)


load_domain = lru_cache(8)(LoadedDomain)
