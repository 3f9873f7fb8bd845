import contextlib
import socket
import sys

import numpy as np
import pytest
import rdflib
from PIL import Image

import foxing
from fixtures.samples import ROOT, require_public_data
from fixtures.scene_domains import BOWLS, PREFIXES, generate_scenes, write_bowl_domain
from foxing.cli import main
from foxing.formats.owl import read_owl
from foxing.ontology.manchester import parse_expression
from foxing.ontology.ontology import read_ontology

OWL_XML = '<Ontology xmlns="http://www.w3.org/2002/07/owl#" ontologyIRI="http://example.org/o">{}</Ontology>'


def read_axiom_texts(path):
    return {axiom.text for axiom in read_ontology(path).axioms}


@pytest.mark.parametrize(
    ("name", "classes"),
    [("pizza.owl", 99), ("XTRAINS.owl", 26), ("xtrains_ontoclassifier.owl", 20), ("pizza_v2.ttl", 99)],
)
def test_class_counts_of_public_ontologies(name, classes):
    assert len(read_ontology(require_public_data(f"ontologies/{name}")).classes) == classes


def test_owl_1_definitions_are_parsed():
    assert "RedWine EquivalentTo Wine and (hasColor value Red)" in read_axiom_texts(
        require_public_data("ontologies/wine.owl")
    )


def test_turtle_and_rdf_xml_give_the_same_axioms(tmp_path):
    turtle = ROOT / "ontologies/trains/trains.ttl"
    (tmp_path / "t.owl").write_text(rdflib.Graph().parse(turtle).serialize(format="xml"))
    assert read_axiom_texts(tmp_path / "t.owl") == read_axiom_texts(turtle)
    assert "LongWagon EquivalentTo Wagon and (metres some integer[>= 10])" in read_axiom_texts(turtle)


def test_owl_xml_nested_cardinalities_equivalences_and_keys(tmp_path):
    a = '<Class IRI="#A"/>'
    b = '<Class IRI="#B"/>'
    c = '<Class IRI="#C"/>'
    p = '<ObjectProperty IRI="#p"/>'
    nested = f'<ObjectMinCardinality cardinality="2">{p}<ObjectMaxCardinality cardinality="5">{p}{b}</ObjectMaxCardinality></ObjectMinCardinality>'
    body = f"<Declaration>{a}</Declaration><EquivalentClasses>{a}{b}{c}</EquivalentClasses><SubClassOf>{a}{nested}</SubClassOf><HasKey>{c}{p}</HasKey>"
    (tmp_path / "o.owx").write_text(OWL_XML.format(body))
    assert read_axiom_texts(tmp_path / "o.owx") == {
        "B EquivalentTo A",
        "C EquivalentTo B",
        "A SubClassOf p min 2 (p max 5 B)",
    }
    assert read_ontology(tmp_path / "o.owx").unsupported == {"C": "HasKey"}


def test_imports_are_local_and_no_code_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    module = '<http://www.lesfleursdunormal.fr/static/_downloads/owlready_ontology.owl#python_module> "this"'
    (tmp_path / "main.ttl").write_text(
        f"{PREFIXES}<urn:main> a owl:Ontology ; owl:imports <http://example.org/bowls> ; {module} ."
    )
    with pytest.raises(foxing.InputError, match=r"imports http://example\.org/bowls, and foxing fetches nothing"):
        read_ontology(tmp_path / "main.ttl")
    (tmp_path / "any-name.ttl").write_text(
        f"{PREFIXES}<http://example.org/bowls> a owl:Ontology ; owl:imports <urn:main> . {BOWLS}"
    )
    assert "Apple SubClassOf Fruit" in read_axiom_texts(tmp_path / "main.ttl")
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("axioms", "construct"),
    [
        (
            ":Odd owl:equivalentClass [ owl:intersectionOf ( :Bowl [ owl:onProperty :holds ; owl:hasSelf true ] ) ] .",
            "owl:hasSelf",
        ),
        (
            ":near owl:propertyChainAxiom ( :holds :holds ) . :Odd rdfs:subClassOf :Bowl , [ owl:onProperty :near ; owl:someValuesFrom :Pear ] .",
            "owl:propertyChainAxiom",
        ),
        (":Odd rdfs:subClassOf :Bowl ; owl:hasKey ( :holds ) .", "owl:hasKey"),
        (
            ':Odd rdfs:subClassOf :Bowl , [ owl:onProperty :name ; owl:someValuesFrom [ owl:onDatatype xsd:string ; owl:withRestrictions ( [ xsd:pattern "a*" ] ) ] ] .',
            "the facet pattern",
        ),
        (
            ":in a owl:TransitiveProperty . :Odd rdfs:subClassOf :Bowl , [ owl:onProperty :in ; owl:minCardinality 2 ] .",
            "a count over the transitive property in",
        ),
    ],
)
def test_unsupported_construct_is_rejected_only_when_used(tmp_path, axioms, construct):
    with pytest.raises(foxing.InputError, match=f"does not support {construct}"):
        generate_scenes(write_bowl_domain(tmp_path, axioms))
    assert "Full" in generate_scenes(write_bowl_domain(tmp_path, axioms, top='labels = ["Full"]'), 1)[0].labels


@pytest.mark.parametrize("content", [b"", b"<rdf:RDF", b":a :b", b"\xff\xfe\x00"])
def test_malformed_file_error_includes_path(tmp_path, content):
    (tmp_path / "o.owl").write_bytes(content)
    with pytest.raises(foxing.InputError, match=r"o\.owl: "):
        read_ontology(tmp_path / "o.owl")


def test_manchester_syntax_round_trip():
    for name in ("pizza/pizza.ttl", "trains/trains.ttl"):
        ontology = read_ontology(ROOT / "ontologies" / name)
        assert all(
            parse_expression(str(side), ontology) == side
            for axiom in ontology.axioms
            for side in (axiom.sub, axiom.sup)
        )
    assert (
        str(parse_expression("not Train OR Wagon and inverse(carries) max 1", ontology))
        == "(not Train) or (Wagon and (inverse carries max 1 Thing))"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("VegetarianPiza", "did you mean 'VegetarianPizza'"),
        ("hasToping some OliveTopping", "did you mean 'hasTopping'"),
        ("hasCountryOfOrigin value Itali", "did you mean 'Italy'"),
        ("Pizza and (Soho", r"expected \)"),
        ("hasTopping min many", "expected an integer"),
        ("hasTopping min " + "9" * 5000, "expected an integer"),
        ('hasBase value "thin', "no individual"),
        ("Pizza Soho", "expected and, or"),
        ("not " * 60 + "Pizza", "limit of 50"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_expression_error_messages(text, message):
    with pytest.raises(foxing.InputError, match=message):
        generate_scenes("pizza", classes=[text])


@pytest.mark.parametrize(
    ("name", "goal", "implied"),
    [
        ("pizza.owl", "SpicyPizza and RealItalianPizza", "ThinAndCrispyPizza"),
        ("pizza_v2.ttl", "Margherita", "CheeseyPizza"),
        ("XTRAINS.owl", "WarTrain and not PassengerTrain", "TypeA"),
        ("xtrains_ontoclassifier.owl", "MixedTrain", "LongTrain"),
    ],
)
def test_real_ontologies_need_only_a_scene_toml(tmp_path, name, goal, implied):
    assert (
        main(["init", str(tmp_path / "recipe.toml"), "--ontology", str(require_public_data(f"ontologies/{name}"))]) == 0
    )
    assert all(sample.labels[implied] for sample in generate_scenes(tmp_path, 10, classes=[goal]))
    assert {sample.labels[implied] for sample in foxing.stream(tmp_path / "recipe.toml", count=150)} == {True, False}


@pytest.mark.parametrize(("name", "construct"), [("wine.owl", "owl:sameAs"), ("primer.rdf", "owl:hasSelf")])
def test_init_reports_unsupported_constructs(tmp_path, capsys, name, construct):
    assert (
        main(["init", str(tmp_path / "recipe.toml"), "--ontology", str(require_public_data(f"ontologies/{name}"))]) == 1
    )
    assert f"does not support {construct}" in capsys.readouterr().err
    assert (tmp_path / "scene.toml").exists()


def test_template_assigns_icons_and_orders_parts_above_parents(tmp_path, capsys):
    write_bowl_domain(tmp_path, ":bears rdfs:domain :Fruit ; rdfs:range :Leaf .")
    (tmp_path / "icons").mkdir()
    for name, colour in (("apple-1", "blue"), ("Apple_2", "lime"), ("plum", "red")):
        Image.new("RGB", (8, 8), colour).save(tmp_path / f"icons/{name}.png")
    command = ["init", f"{tmp_path}/r.toml", "--ontology", f"{tmp_path}/o.ttl", "--icons", f"{tmp_path}/icons"]
    assert (main(command), main([*command, "--overwrite"])) == (2, 0)
    assert "no piece is named like plum.png" in capsys.readouterr().err
    samples = generate_scenes(tmp_path, 6, classes="holds exactly 1 Apple and holds only Apple")
    assert all(sample.labels["n_Leaf"] for sample in samples)
    assert {tuple(np.median(s.image[s.masks["instance"] == 1], axis=0)) for s in samples} == {(0, 0, 255), (0, 255, 0)}


@pytest.mark.parametrize(
    ("axioms", "message"),
    [
        ("".join(f":C{n} rdfs:subClassOf :Fruit ." for n in range(5000)), "has 5,006 classes"),
        (f"[] a owl:AllDisjointClasses ; owl:members ( {' '.join(f':C{n}' for n in range(700))} ) .", "200,000"),
        (":D owl:equivalentClass " + "[ owl:complementOf " * 60 + ":Full" + "]" * 60 + ".", "limit of 50"),
    ],
    ids=["classes", "disjoint pairs", "depth"],
)
def test_ontology_size_limits(tmp_path, axioms, message):
    with pytest.raises(foxing.InputError, match=rf"o\.ttl: .*{message}"):
        read_ontology(write_bowl_domain(tmp_path, axioms) / "o.ttl")


def test_reason_resolves_deeply_shared_definitions(tmp_path):
    layers = "".join(
        f":{name}{n} owl:equivalentClass [ owl:intersectionOf ( :C{n + 1} :D{n + 1} ) ] ."
        for n in range(40)
        for name in "CD"
    )
    write_bowl_domain(tmp_path, layers + ":C40 owl:equivalentClass :Full . :D40 owl:equivalentClass :Full .")
    assert generate_scenes(tmp_path, 1, classes="Full")[0].reasons["C0"].conditions == ("holds min 3 Thing: true",)


def test_compound_data_ranges_in_owl_xml_are_not_classes(tmp_path):
    operands = "<DataOneOf><Literal>x</Literal></DataOneOf><DataComplementOf><DataOneOf><Literal>y</Literal></DataOneOf></DataComplementOf>"
    some = f'<DataSomeValuesFrom><DataProperty IRI="#p"/><DataUnionOf>{operands}</DataUnionOf></DataSomeValuesFrom>'
    body = f'<SubClassOf><Class IRI="#A"/><ObjectUnionOf><Class IRI="#B"/>{some}</ObjectUnionOf></SubClassOf>'
    (tmp_path / "o.owx").write_text(OWL_XML.format(body))
    triples, _ = read_owl(tmp_path / "o.owx")
    kinds = {s: o.partition("#")[2] for s, p, o in triples if p.endswith("#type")}
    assert [(p.partition("#")[2], kinds[s]) for s, p, _ in triples if p.endswith(("unionOf", "omplementOf"))] == [
        ("datatypeComplementOf", "Datatype"),
        ("unionOf", "Datatype"),
        ("unionOf", "Class"),
    ]


def test_pizzaiolo_export_handles_turtle_in_owl_file_and_shared_property(tmp_path):
    text = (
        write_bowl_domain(tmp_path, more='[groups.pear]\nproperty = "holds"\npieces = "Pear"') / "scene.toml"
    ).read_text()
    text = text.replace("o.ttl", "o.owl").replace('"Fruit"', '"Apple"').replace('"fruit"', '["fruit", "pear"]')
    (tmp_path / "scene.toml").write_text(text)
    (tmp_path / "o.ttl").rename(tmp_path / "o.owl")
    foxing.generate({"source": {"domain": tmp_path, "classes": "Full"}}, tmp_path / "ds", count=1, workers=1)
    assert main(["export", f"{tmp_path}/ds", "--format", "pizzaiolo", "--out", f"{tmp_path}/x", "--workers", "1"]) == 0
    assert "['Apple', 'Pear']" in (tmp_path / "x/csv/pizzaiolo_dataset.csv").read_text()
    assert len(rdflib.Graph().parse(tmp_path / "x/ontology/pizzaiolo.xml", format="xml")) > 10


def test_random_token_sequences_parse_or_raise_input_error():
    ontology = read_ontology(ROOT / "ontologies/trains/trains.ttl")
    rng = np.random.default_rng(0)
    parsed = 0
    words = 'Wagon carries metres and or not some value min inverse ( ) { } [ ] , >= 2 ² 1.5 \' "a" integer'
    for _ in range(1500):
        text = " ".join(rng.choice(words.split(), rng.integers(5)))
        with contextlib.suppress(foxing.InputError):
            expression = parse_expression(text, ontology)
            parsed = parsed + 1
            assert str(parse_expression(str(expression), ontology)) == str(expression)
    assert parsed > 10
