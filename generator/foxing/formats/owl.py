"""OWL files as triples: RDF/XML and OWL/XML through owlready2's parsers, and Turtle through rdflib.

Only the parsers are used. Loading an ontology into owlready2 itself would fetch its imports from the network and
run any `python_module` that it names.
"""

import copy
import re
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from lxml import etree

from foxing.core import InputError
from foxing.formats.text import read_text
from foxing.runtime import list_files_recursively

OWL = "http://www.w3.org/2002/07/owl#"
UNSUPPORTED_AXIOM = "http://foxing.invalid/unread"
"""The predicate that marks an entity in an OWL/XML axiom which the parser would drop. Its object is the axiom type."""

SUFFIXES = (".owl", ".rdf", ".ttl", ".owx", ".xml", ".nt")
MAX_BYTES = 20_000_000
_DEFAULT_BASE_IRI = (
    # For a file that declares no base IRI, so that its path does not appear in its IRIs.
    "http://foxing.invalid/ontology"
)
_DROPPED_AXIOMS = ("HasKey", "DLSafeRule", "SameIndividual", "DatatypeDefinition")
_DATA_RANGE_TERMS = {
    OWL + "Class": "http://www.w3.org/2000/01/rdf-schema#Datatype",
    OWL + "complementOf": OWL + "datatypeComplementOf",
}


class RdfLiteral(NamedTuple):
    """A literal's lexical form. `datatype` is an IRI, or @ and a language tag, or empty."""

    text: str
    datatype: str


Term = str | RdfLiteral
"""An IRI, a blank node (which starts with _:), or a literal."""
Triple = tuple[str, str, Term]


def read_owl(path: Path) -> tuple[list[Triple], list[Path]]:
    """Return the triples of the file at `path` and of its transitive imports, and the paths of all those files.

    Imports are resolved within the directory of `path` only.
    """
    files = [path]
    triples = list[Triple]()
    for file_index, file in enumerate(files):
        file_triples = _read_triples(file)
        triples += [
            (_scope_blank_node(s, file_index), p, _scope_blank_node(o, file_index) if isinstance(o, str) else o)
            for s, p, o in file_triples
        ]
        for iri in (o for _, p, o in file_triples if p == OWL + "imports" and isinstance(o, str)):
            if (imported := _resolve_import(iri.strip(), path.parent, file)) not in files:
                files.append(imported)
    return triples, files


def read_as_xml(path: Path) -> bytes:
    """Return the bytes of the ontology file at `path`, converted to RDF/XML if it is Turtle."""
    import rdflib

    if not _is_turtle(path):
        return path.read_bytes()
    graph = rdflib.Graph().parse(data=read_text(path), format="turtle", publicID=_DEFAULT_BASE_IRI)
    return graph.serialize(format="xml", encoding="utf-8")


def _is_turtle(path: Path) -> bool:
    """Protégé saves every syntax as .owl."""
    return path.suffix.lower() in (".ttl", ".nt") or b"<" not in path.read_bytes().lstrip()[:4]


def _scope_blank_node(term: str, file_index: int) -> str:
    return f"_:{file_index}_{term[2:]}" if term.startswith("_:") else term


def _resolve_import(iri: str, directory: Path, importer: Path) -> Path:
    """Return the file in `directory` that declares the ontology `iri`, or else the one whose name ends `iri`."""
    candidates = [
        file for file in list_files_recursively(directory) if file.suffix.lower() in SUFFIXES and file != importer
    ]
    base_name = unquote(urlsplit(iri).path).rstrip("/").rpartition("/")[2]
    name_matches = [file for file in candidates if base_name in (file.name, file.stem)]
    for file in dict.fromkeys(name_matches + candidates):
        try:
            triples = _read_triples(file)
        except InputError:
            continue
        declared = {s for s, p, o in triples if o == OWL + "Ontology"} | {
            o for _, p, o in triples if p == OWL + "versionIRI"
        }
        if iri.rstrip("/#") in {str(name).rstrip("/#") for name in declared}:
            return file
    if not name_matches:
        raise InputError(f"{importer}: imports {iri}, and foxing fetches nothing; put a copy in {directory.resolve()}")
    return name_matches[0]


def _read_triples(path: Path) -> list[Triple]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path}: exceeds the limit of {MAX_BYTES // 10**6} MB for an ontology; extract a module of it"
        )
    try:
        if _is_turtle(path):
            return _parse_turtle(read_text(path))
        root = etree.fromstring(path.read_bytes(), etree.XMLParser(resolve_entities="internal"))  # type: ignore[arg-type]
        return _parse_owl_xml(root) if root.tag == f"{{{OWL}}}Ontology" else _parse_rdf_xml(root)
    except InputError:
        raise
    except Exception as error:  # the parsers raise many types
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path}: cannot be read as RDF/XML, OWL/XML or Turtle ({cause})") from error


def _parse_turtle(text: str) -> list[Triple]:
    import rdflib

    def to_term(node: object) -> str:
        return blank_nodes.setdefault(node, f"_:{len(blank_nodes)}") if isinstance(node, rdflib.BNode) else str(node)

    class Recorder(rdflib.Graph):
        """Records triples in file order. A graph's iteration order differs between processes."""

        def add(self, triple: tuple[object, object, object]) -> "Recorder":
            s, p, o = triple
            value = (
                RdfLiteral(str(o), f"@{o.language}" if o.language else str(o.datatype or ""))
                if isinstance(o, rdflib.Literal)
                else to_term(o)
            )
            triples.append((to_term(s), str(p), value))
            return self

    blank_nodes = dict[object, str]()
    triples = list[Triple]()
    Recorder().parse(data=text, format="turtle", publicID=_DEFAULT_BASE_IRI)
    return triples


def _parse_rdf_xml(root: etree._Element) -> list[Triple]:
    from owlready2.rdfxml_2_ntriples import parse

    triples: list[Triple] = []
    parse(
        BytesIO(etree.tostring(root)),
        lambda s, p, o: triples.append((s, p, o)),
        lambda s, p, text, datatype: triples.append((s, p, RdfLiteral(str(text), datatype or ""))),
        default_base=_DEFAULT_BASE_IRI,
    )
    return triples


def _parse_owl_xml(root: etree._Element) -> list[Triple]:
    from owlready2.owlxml_2_ntriples import parse

    _rewrite_unsupported_axioms(root)
    # The parser stores one cardinality at a time, so it assigns a nested one to the enclosing restriction.
    cardinalities = (
        element.get("cardinality", "") for _, element in etree.iterwalk(root) if "cardinality" in element.attrib
    )
    triples: list[Triple] = []

    def add_data_triple(s: str, p: str, text: object, datatype: str) -> None:
        is_cardinality = p.startswith(OWL) and p.lower().endswith("cardinality")
        triples.append((s, p, RdfLiteral(next(cardinalities) if is_cardinality else str(text), datatype or "")))

    parse(BytesIO(etree.tostring(root)), lambda s, p, o: triples.append((s, p, o)), add_data_triple)
    # It also writes most compound data ranges as if they were classes.
    compounds = (
        element
        for _, element in etree.iterwalk(root)
        if re.search("(Union|Intersection|Complement)Of$", str(element.tag))
    )
    nodes = (s for s, p, _ in triples if p in (OWL + "unionOf", OWL + "intersectionOf", OWL + "complementOf"))
    ranges = {node for node, element in zip(nodes, compounds, strict=True) if "}Data" in element.tag}
    return [
        (s, _DATA_RANGE_TERMS.get(p, p), _DATA_RANGE_TERMS.get(str(o), o)) if s in ranges else (s, p, o)
        for s, p, o in triples
    ]


def _rewrite_unsupported_axioms(root: etree._Element) -> None:
    """Rewrite the axioms under `root` that owlready2's parser would silently truncate or skip."""
    root.set("ontologyIRI", root.get("ontologyIRI") or _DEFAULT_BASE_IRI)
    # The parser needs a default prefix.
    root.insert(0, etree.Element(f"{{{OWL}}}Prefix", name="", IRI=f"{root.get('ontologyIRI')}#"))
    etree.strip_elements(root, f"{{{OWL}}}Annotation", f"{{{OWL}}}AnnotationAssertion", etree.Comment)
    for axiom in list(root):
        name = etree.QName(axiom).localname
        if name.startswith("Equivalent") and len(axiom) > 2:
            root.remove(axiom)
            for pair in pairwise(axiom):
                etree.SubElement(root, axiom.tag).extend(map(copy.deepcopy, pair))
        elif name in _DROPPED_AXIOMS or name.startswith("Negative"):
            root.remove(axiom)
            for entity in [axiom[0]] if name == "HasKey" else axiom.iterdescendants():
                if iri_attributes := {
                    key: str(value) for key, value in entity.items() if key in ("IRI", "abbreviatedIRI")
                }:
                    assertion = etree.SubElement(root, f"{{{OWL}}}DataPropertyAssertion")
                    etree.SubElement(assertion, f"{{{OWL}}}DataProperty", IRI=UNSUPPORTED_AXIOM)
                    etree.SubElement(assertion, f"{{{OWL}}}NamedIndividual", iri_attributes)
                    etree.SubElement(assertion, f"{{{OWL}}}Literal").text = name
