"""Translates RDF triples into axioms, recording each unsupported construct instead of ignoring it."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

from foxing.core import InputError
from foxing.formats import UNSUPPORTED_AXIOM, RdfLiteral, Term, Triple, prefix_errors_with_path, read_owl
from foxing.ontology.datatypes import DATATYPES, FACETS, parse_literal
from foxing.ontology.expressions import (
    THING,
    TOP_AND_BOTTOM,
    And,
    Axiom,
    Datatype,
    Expression,
    Named,
    Not,
    OneOf,
    Or,
    Restriction,
    Role,
    Unsupported,
    Value,
)

MAX_CLASSES = 5_000
MAX_DEPTH = 50
MAX_TERMS = 200_000
"""Total over all class expressions. Shared subexpressions and large disjoint sets let a short file expand greatly."""
_BUILT_IN = re.compile(
    r"http://www\.w3\.org/(2002/07/owl|2000/01/rdf-schema|1999/02/22-rdf-syntax-ns|2001/XMLSchema|2003/11/swrl)#"
)
_CARDINALITY_KEYWORDS = {"min": "min", "max": "max", "": "exactly"}
_UNSUPPORTED_PREDICATES = ("propertyChainAxiom", "hasKey", "propertyDisjointWith", "sameAs")
_PROPERTIES = ("ObjectProperty", "DatatypeProperty", "TransitiveProperty", "SymmetricProperty", "FunctionalProperty")


@dataclass
class Ontology:
    files: list[Path]
    iris: dict[str, str] = field(default_factory=dict)
    """The IRI of each entity, by local name."""
    classes: list[str] = field(default_factory=list)
    properties: list[str] = field(default_factory=list)
    data_properties: set[str] = field(default_factory=set)
    individuals: dict[str, list[Expression]] = field(default_factory=dict)
    """The assertions about each named individual."""
    axioms: list[Axiom] = field(default_factory=list)
    subroles: list[tuple[Role, Role]] = field(default_factory=list)
    transitive: set[str] = field(default_factory=set)
    asymmetric: set[str] = field(default_factory=set)
    unsupported: dict[str, str] = field(default_factory=dict)
    """For each entity that has one, an unsupported construct that applies to it."""


def read_ontology(path: Path) -> Ontology:
    """Read the RDF/XML, OWL/XML or Turtle file at `path`, with its local imports."""
    triples, files = read_owl(path)
    with prefix_errors_with_path(path):
        ontology = _Translator(triples, Ontology(files)).ontology
        if not 0 < len(ontology.classes) <= MAX_CLASSES:
            raise InputError(f"has {len(ontology.classes):,} classes; foxing reads from 1 to {MAX_CLASSES:,}")
    return ontology


def _get_local_name(iri: str) -> str:
    return re.split(r"[#/:]", iri.rstrip("/#"))[-1]


class _Translator:
    """Implements the W3C mapping from RDF graphs to OWL 2. Built-in terms are identified by their local names."""

    def __init__(self, triples: list[Triple], ontology: Ontology) -> None:
        self.ontology = ontology
        self._graph = defaultdict[str, dict[str, list[Term]]](dict)
        triples = [(s, _get_local_name(p) if _BUILT_IN.match(p) else p, o) for s, p, o in dict.fromkeys(triples)]
        for s, p, o in triples:
            self._graph[s].setdefault(p, []).append(o)
        terms = dict.fromkeys(t for triple in triples for t in triple if isinstance(t, str) and ":" in t)
        entity_iris = [
            iri
            for iri in terms
            if not iri.startswith("_:") and not _BUILT_IN.match(iri) and not self._has_type(iri, "Ontology")
        ]
        self._restricted = {o for _, p, o in triples if p == "onProperty"}
        self._names = {}
        self._term_count = 0
        seen = Counter[str]()
        for iri in entity_iris:
            seen[_get_local_name(iri)] += 1
            self._names[iri] = _get_local_name(iri) + (
                f"_{seen[_get_local_name(iri)]}" if seen[_get_local_name(iri)] > 1 else ""
            )
        ontology.iris = {name: iri for iri, name in self._names.items()}
        self._classes = dict.fromkeys(self._names[iri] for iri in entity_iris if self._has_type(iri, "Class"))
        self._properties = dict.fromkeys(self._names[iri] for iri in entity_iris if self._has_type(iri, *_PROPERTIES))
        ontology.data_properties = {self._names[iri] for iri in entity_iris if self._has_type(iri, "DatatypeProperty")}
        for s, p, o in triples:
            self._translate_triple(s, p, o)
        ontology.classes = list(self._classes)
        ontology.properties = list(self._properties)

    def _count_terms(self, terms: int) -> None:
        self._term_count += terms
        if self._term_count > MAX_TERMS:
            raise InputError(
                f"its axioms are past the limit of {MAX_TERMS:,} terms and disjoint pairs; extract a module of it"
            )

    def _translate_triple(self, s: str, p: str, o: Term) -> None:
        ontology = self.ontology
        name = self._names.get(s)
        if self._has_type(s, "AnnotationProperty", "Ontology", "Axiom") or (_BUILT_IN.match(s) and p == "type"):
            return
        if p in ("subClassOf", "equivalentClass") and not (name and self._has_type(s, "Datatype")):
            self._add_class_axiom(
                self._translate_class(s), self._translate_class(o), is_equivalence=p == "equivalentClass"
            )
        elif p == "disjointWith":
            self._add_disjointness([self._translate_class(s), self._translate_class(o)])
        elif p == "disjointUnionOf":
            self._add_class_axiom(
                self._translate_class(s),
                Or(parts := tuple(map(self._translate_class, self._read_list(o)))),
                is_equivalence=True,
            )
            self._add_disjointness(list(parts))
        elif p in ("intersectionOf", "unionOf", "complementOf", "oneOf") and name and not self._has_type(s, "Datatype"):
            self._add_class_axiom(
                self._translate_class(s), self._translate_compound(s, 0), is_equivalence=True
            )  # a definition in the style of OWL 1
        elif p in ("subPropertyOf", "equivalentProperty") or (
            p == "inverseOf" and (name or o != self._get_first_object(s, p))
        ):
            if not _BUILT_IN.match(str(o)):
                sub = self._translate_role(s)
                sup = self._translate_role(o).to_inverse() if p == "inverseOf" else self._translate_role(o)
                ontology.subroles += [(sub, sup)] if p == "subPropertyOf" else [(sub, sup), (sup, sub)]
        elif p in ("domain", "range"):
            role = self._translate_role(s)
            bound = self._translate_class(o)
            linked = Restriction(role if p == "domain" else role.to_inverse(), "some", THING)
            ontology.axioms.append(Axiom(linked, bound, f"{role} {p.title()} {bound}", "property"))
        elif p in _UNSUPPORTED_PREDICATES or p == UNSUPPORTED_AXIOM:
            self._mark_unsupported(
                [s, o] if p == "sameAs" else [s], o.text if isinstance(o, RdfLiteral) else f"owl:{p}"
            )
        elif p == "type":
            self._translate_type_triple(s, o)
        elif name and (self._has_type(p, *_PROPERTIES) or p in self._restricted):
            filler = (
                self._translate_enumeration([o])
                if not str(o).startswith("_:")
                else Unsupported("an anonymous individual")
            )
            ontology.individuals.setdefault(name, []).append(Restriction(self._translate_role(p), "value", filler))

    def _translate_type_triple(self, s: str, o: Term) -> None:
        ontology = self.ontology
        kind = _get_local_name(o) if isinstance(o, str) and _BUILT_IN.match(o) else None
        if kind in ("FunctionalProperty", "InverseFunctionalProperty"):
            role = self._translate_role(s) if kind == "FunctionalProperty" else self._translate_role(s).to_inverse()
            text = (
                f"{self._translate_role(s)} is {'functional' if kind == 'FunctionalProperty' else 'inverse functional'}"
            )
            ontology.axioms.append(Axiom(THING, Restriction(role, "max", THING, 1), text, "property"))
        elif kind == "TransitiveProperty":
            ontology.transitive.add(self._translate_role(s).name)
        elif kind == "AsymmetricProperty":
            ontology.asymmetric.add(self._translate_role(s).name)
        elif kind == "SymmetricProperty":
            ontology.subroles.append((self._translate_role(s), self._translate_role(s).to_inverse()))
        elif kind == "AllDisjointClasses":
            self._add_disjointness(
                [self._translate_class(member) for member in self._read_list(self._get_first_object(s, "members"))]
            )
        elif kind in ("ReflexiveProperty", "AllDisjointProperties", "NegativePropertyAssertion", "Imp"):
            self._mark_unsupported(self._collect_terms(s), "a SWRL rule" if kind == "Imp" else f"owl:{kind}")
        elif (
            s in self._names
            and kind in (None, "NamedIndividual", "Thing")
            and not self._has_type(s, "Class", *_PROPERTIES)
        ):
            ontology.individuals.setdefault(self._names[s], []).extend([] if kind else [self._translate_class(o)])
        # Irreflexivity always holds, because a scene is a tree. Named individuals are always distinct.

    def _add_class_axiom(self, sub: Expression, sup: Expression, is_equivalence: bool) -> None:
        if is_equivalence and not isinstance(sub, Named):
            sub, sup = sup, sub
        form: Literal["equivalence", "subclass"] = "equivalence" if is_equivalence else "subclass"
        text = f"{sub} {'EquivalentTo' if is_equivalence else 'SubClassOf'} {sup}"
        self.ontology.axioms += [Axiom(sub, sup, text, form)] + (
            [Axiom(sup, sub, text, form)] if is_equivalence else []
        )

    def _add_disjointness(self, classes: list[Expression]) -> None:
        self._count_terms(math.comb(len(classes), 2))
        for pair in combinations(classes, 2):
            text = f"{pair[0]} DisjointWith {pair[1]}"
            self.ontology.axioms += [
                Axiom(first, Not(second), text, "disjointness") for first, second in (pair, pair[::-1])
            ]

    def _mark_unsupported(self, terms: list[Term], construct: str) -> None:
        self.ontology.unsupported |= {
            self._names[t]: construct for t in terms if isinstance(t, str) and t in self._names
        }

    def _collect_terms(self, node: str) -> list[Term]:
        terms: list[Term] = [node]
        for term in terms:
            if term == node or (isinstance(term, str) and term.startswith("_:")):
                terms += [o for objects in self._graph.get(str(term), {}).values() for o in objects if o not in terms]
        return terms

    def _translate_class(self, term: Term | None, depth: int = 0) -> Expression:
        if not isinstance(term, str):
            raise InputError(f"expected a class, and found {term.text if term else 'nothing'!r}")
        self._count_terms(1)
        if depth > MAX_DEPTH:
            raise InputError(f"a class expression is past the limit of {MAX_DEPTH} levels, or contains itself")
        if _BUILT_IN.match(term):
            name = _get_local_name(term)
            return TOP_AND_BOTTOM.get(name) or (
                Datatype(name) if name in DATATYPES else Unsupported(f"the datatype {name}")
            )
        if term not in self._names:
            return self._translate_compound(term, depth)
        if self._has_type(term, "Datatype"):
            definition = self._get_first_object(term, "equivalentClass")
            return (
                self._translate_class(definition, depth + 1)
                if definition
                else Unsupported(f"the datatype {_get_local_name(term)}")
            )
        self._classes.setdefault(self._names[term])
        return Named(self._names[term])

    def _translate_compound(self, node: str, depth: int) -> Expression:
        properties = {key: objects[0] for key, objects in self._graph[node].items()}
        for key, form in (("intersectionOf", And), ("unionOf", Or)):
            if key in properties:
                return form(tuple(self._translate_class(part, depth + 1) for part in self._read_list(properties[key])))
        if complement := properties.get("complementOf") or properties.get("datatypeComplementOf"):
            return Not(self._translate_class(complement, depth + 1))
        if "oneOf" in properties:
            return self._translate_enumeration(self._read_list(properties["oneOf"]))
        if "onDatatype" in properties:
            return self._translate_facets(
                self._translate_class(properties["onDatatype"], depth + 1), properties.get("withRestrictions")
            )
        if "onProperty" in properties and "hasSelf" not in properties:
            return self._translate_restriction(properties, depth + 1)
        return Unsupported(
            next((f"owl:{key}" for key in ("hasSelf", "onProperties") if key in properties), "a blank class")
        )

    def _translate_restriction(self, properties: dict[str, Term], depth: int) -> Expression:
        role = self._translate_role(properties["onProperty"])
        parts = list[Expression]()
        for key, term in properties.items():
            keyword: Any = {"someValuesFrom": "some", "allValuesFrom": "only"}.get(key)
            if keyword:
                parts.append(Restriction(role, keyword, self._translate_class(term, depth)))
            elif key == "hasValue":
                parts.append(Restriction(role, "value", self._translate_enumeration([term])))
            elif cardinality_match := re.fullmatch("(min|max|)(qualified)?cardinality", key.lower()):
                if not (isinstance(term, RdfLiteral) and re.fullmatch(r"\s*\d{1,30}\s*", term.text)):
                    raise InputError(f"a cardinality of {role} is not an integer")
                filler = properties.get("onClass") or properties.get("onDataRange")
                keyword = _CARDINALITY_KEYWORDS[cardinality_match[1]]
                parts.append(
                    Restriction(
                        role, keyword, self._translate_class(filler, depth) if filler else THING, int(term.text)
                    )
                )
        return parts[0] if len(parts) == 1 else And(tuple(parts)) if parts else Unsupported("an empty restriction")

    def _translate_facets(self, base: Expression, facet_list: Term | None) -> Expression:
        facets = [
            (key, bound[0]) for facet in self._read_list(facet_list) for key, bound in self._graph[str(facet)].items()
        ]
        bounds = [(key, self._translate_member(bound)) for key, bound in facets if key != "type"]
        for key, bound in bounds:
            if key not in FACETS or not isinstance(bound, Value) or isinstance(bound.value, str):
                return Unsupported(f"the facet {_get_local_name(key)} {bound}")
        signs = tuple((FACETS[key], bound) for key, bound in bounds if isinstance(bound, Value))
        return (
            Datatype(base.name, base.facets + signs)
            if isinstance(base, Datatype)
            else Unsupported(f"a facet on {base}")
        )

    def _translate_enumeration(self, terms: list[Term]) -> Expression:
        for kind in (term.datatype for term in terms if isinstance(term, RdfLiteral) and term.datatype):
            if _get_local_name(kind) not in DATATYPES:
                return Unsupported(
                    "a literal with a language" if kind.startswith("@") else f"the datatype {_get_local_name(kind)}"
                )
        return OneOf(tuple(map(self._translate_member, terms)))

    def _translate_member(self, term: Term) -> str | Value:
        if isinstance(term, str):
            self.ontology.individuals.setdefault(name := self._names.get(term, term), [])
            return name
        try:
            return parse_literal(term.text, _get_local_name(term.datatype))
        except ValueError:
            raise InputError(f"{term.text!r} is not a valid {_get_local_name(term.datatype)}") from None

    def _translate_role(self, term: Term) -> Role:
        if isinstance(term, str) and term in self._names:
            self._properties.setdefault(self._names[term])
            return Role(self._names[term])
        if isinstance(term, str) and (inverse := self._get_first_object(term, "inverseOf")) in self._names:
            return self._translate_role(inverse).to_inverse()
        self.ontology.unsupported[_get_local_name(str(term))] = f"the property {_get_local_name(str(term))}"
        return Role(_get_local_name(str(term)))

    def _read_list(self, node: Term | None) -> list[Term]:
        members: dict[str, Term] = {}
        while (
            isinstance(node, str)
            and node not in members
            and (first := self._get_first_object(node, "first")) is not None
        ):
            members[node] = first
            node = self._get_first_object(node, "rest")
        return [member for member in members.values() if not str(member).endswith("rdf-syntax-ns#nil")]

    def _get_first_object(self, node: str, key: str) -> Term | None:
        return next(iter(self._graph.get(node, {}).get(key, ())), None)

    def _has_type(self, node: str, *kinds: str) -> bool:
        types = self._graph.get(node, {}).get("type", ())
        return any(isinstance(t, str) and _BUILT_IN.match(t) and _get_local_name(t) in kinds for t in types)
