import itertools

import pytest

import foxing
from fixtures.samples import are_samples_equal, require_public_data
from fixtures.scene_domains import compute_pizza_labels, generate_scenes, get_class_labels, write_bowl_domain
from foxing.cli import main
from foxing.ontology.reasoner import find_disagreements
from foxing.scenes.loading import load_domain


def test_pizza_labels_match_paper_definitions():
    for sample in [*foxing.stream("pizzaiolo", count=160), *generate_scenes("pizza", 300)]:
        assert get_class_labels(sample) == compute_pizza_labels(sample)


def test_train_labels_match_region_tree():
    for sample in foxing.stream("trains", count=300):
        engine, *wagons = sample.regions[0].children
        engine = engine.label
        wagons = [(w.label, [c.label for c in w.children if c.label]) for w in wagons]
        cargo = [(wagon, load) for wagon, loads in wagons for load in loads if load != "Passenger"]
        freight = sum(bool(loads) and "Coach" not in wagon for wagon, loads in wagons)
        expected = {
            "LongTrain": len(wagons) >= 4 or sum(wagon.startswith("Long") for wagon, _ in wagons) >= 3,
            "EmptyTrain": not any(loads for _, loads in wagons),
            "FreightTrain": freight >= 2,
            "MixedTrain": freight > 0 and any("Passenger" in loads for _, loads in wagons),
            "HeavyTrain": any(loads.count("Logs") + loads.count("Coal") >= 2 for _, loads in wagons),
            "WeatherproofTrain": bool(cargo) and all("Covered" in wagon for wagon, _ in cargo),
            "FireRiskTrain": engine == "SteamLocomotive"
            and any("Open" in w and load == "FuelDrum" for w, load in cargo),
        }
        assert {name: sample.labels[name] for name in expected} == expected


def test_reason_cites_axiom_and_pieces():
    for sample in generate_scenes("pizza", 20, classes=["NonVegetarianPizza and GenerousPizza"]):
        numbers = {int(piece.id): piece.label.removesuffix("Topping") for piece in sample.regions.of_kind("piece")}
        violated = sample.reasons["VegetarianPizza"]
        satisfied = sample.reasons["GenerousPizza"]
        assert violated.axiom.startswith("VegetarianPizza EquivalentTo")
        assert violated.value is False
        assert set(violated.pieces) == {
            n for n, name in numbers.items() if name in ("Ham", "PeperoniSausage", "Anchovy", "Prawn")
        }
        assert set(satisfied.pieces) == {n for n, name in numbers.items() if name == "Olive"}
        assert satisfied.conditions == ("hasTopping min 8 OliveTopping: true",)


def test_reason_cites_nested_parts():
    for sample in generate_scenes("trains", 20, classes=["HeavyTrain"]):
        heavy = {w: [c for c in w.children if c.label in ("Coal", "Logs")] for w in sample.regions[0].children}
        expected = {int(piece.id) for wagon, loads in heavy.items() if len(loads) > 1 for piece in (wagon, *loads)}
        assert set(sample.reasons["HeavyTrain"].pieces) == expected


@pytest.mark.parametrize(("top", "expected"), [("", None), ('closed = ["Harvest"]', True)])
def test_primitive_class_is_unknown_unless_closed(tmp_path, top, expected):
    outcomes = {
        (sample.labels["n_Apple"] > 0, sample.labels["Harvest"])
        for sample in generate_scenes(write_bowl_domain(tmp_path, top=top))
    }
    assert outcomes == {(True, expected), (False, False)}
    assert all(sample.labels["n_Apple"] for sample in generate_scenes(tmp_path, classes="Harvest"))
    stored = foxing.generate(
        {"source": {"domain": tmp_path, "classes": "Harvest"}, "count": 1}, tmp_path / "ds", workers=1
    )
    assert stored[0].labels["Harvest"] is stored[0].reasons["Harvest"].value is expected


def test_cardinality_counts_pieces_or_kinds(tmp_path):
    assert all(
        s.labels["Full"] == (s.labels["n_Apple"] + s.labels["n_Pear"] >= 3)
        for s in generate_scenes(write_bowl_domain(tmp_path))
    )
    with pytest.raises(foxing.InputError, match="Full: no such scene can exist"):
        generate_scenes(write_bowl_domain(tmp_path, top='counts = "kinds"'), classes="Full")
    assert all(s.labels["n_Apple"] and s.labels["n_Pear"] for s in generate_scenes(tmp_path, classes="holds min 2"))


def test_scenes_satisfy_axioms(tmp_path):
    rule = ":Full rdfs:subClassOf [ owl:onProperty :holds ; owl:allValuesFrom :Pear ] ."
    full = [sample for sample in generate_scenes(write_bowl_domain(tmp_path, rule), 150) if sample.labels["Full"]]
    assert full
    assert not any(sample.labels["n_Apple"] for sample in full)


def test_unobserved_property_is_unknown(tmp_path):
    rule = ":Gift owl:equivalentClass [ owl:intersectionOf ( :Bowl [ owl:onProperty :from ; owl:someValuesFrom owl:Thing ] ) ] ."
    assert {sample.labels["Gift"] for sample in generate_scenes(write_bowl_domain(tmp_path, rule), 5)} == {None}
    with pytest.raises(foxing.InputError, match="leave its value unknown"):
        generate_scenes(tmp_path, classes="Gift")


def test_the_solver_finds_exactly_the_scenes_that_exist(tmp_path):
    """Compare every pair of conditions on a small domain with exhaustive enumeration."""
    conditions = {
        "Full": lambda a, p: a + p >= 3,
        "holds only Pear": lambda a, p: a == 0,
        "holds exactly 2 Apple": lambda a, p: a == 2,
        "holds min 3 (not Apple)": lambda a, p: p >= 3,
        "not (holds some Pear or Full)": lambda a, p: p == 0 and a < 3,
    }
    for (first_text, first), (second_text, second) in itertools.combinations(conditions.items(), 2):
        possible = {(a, p) for a in range(5) for p in range(5 - a) if first(a, p) and second(a, p)}
        if not possible:
            with pytest.raises(foxing.InputError, match="no such scene can exist"):
                generate_scenes(write_bowl_domain(tmp_path), classes=f"({first_text}) and ({second_text})")
        else:
            samples = generate_scenes(write_bowl_domain(tmp_path), 120, classes=f"({first_text}) and ({second_text})")
            assert {(sample.labels["n_Apple"], sample.labels["n_Pear"]) for sample in samples} == possible


@pytest.mark.parametrize(
    ("domain", "labels"),
    [
        ("pizza", ["VerySpicyPizza", "SpicyVegePizza", "GenerousPizza", "CheesyPizza", "RealEnglishPizza"]),
        ("trains", ["FireRiskTrain", "HeavyTrain", "MixedTrain", "LongTrain"]),
    ],
)
def test_rare_class_samples_are_diverse_and_order_independent(domain, labels):
    samples = generate_scenes(domain, 30, classes=" and ".join(labels))
    assert all(sample.labels[name] for sample in samples for name in labels)
    assert len({tuple(sample.labels.values()) for sample in samples}) > 20
    assert are_samples_equal(
        foxing.stream({"source": {"domain": domain, "classes": " and ".join(labels)}})[29], samples[29]
    )


@pytest.mark.parametrize(
    ("domain", "goal"),
    [
        ("pizza", "VegetarianPizza and ProteinPizza"),
        ("pizza", "hasTopping min 11 OliveTopping"),
        ("trains", "EmptyTrain and HeavyTrain"),
    ],
)
def test_unsatisfiable_class_is_rejected(domain, goal):
    with pytest.raises(foxing.InputError, match="no such scene can exist"):
        generate_scenes(domain, classes=[goal])


@pytest.mark.parametrize("recipe", ["pizzaiolo", "trains"])
def test_hermit_confirms_built_in_labels(tmp_path, recipe):
    foxing.generate(recipe, tmp_path, count=20, workers=1)
    assert foxing.verify(tmp_path, reasoner=4) == []


def test_hermit_confirms_xtrains_labels(tmp_path):
    main(["init", str(tmp_path / "r.toml"), "--ontology", str(require_public_data("ontologies/XTRAINS.owl"))])
    foxing.generate(tmp_path / "r.toml", tmp_path / "ds", count=10, workers=1)
    assert foxing.verify(tmp_path / "ds", reasoner=2) == []


def test_hermit_detects_wrong_labels(tmp_path):
    sample = generate_scenes(write_bowl_domain(tmp_path), 1, classes="Full and Harvest")[0]
    annotator = load_domain(sample.relabel).annotator
    evaluated = annotator.domain.evaluate_scene([instance[:2] for instance in annotator.find_visible_instances(sample)])
    assert find_disagreements(annotator.domain, evaluated, sample.labels) == []
    assert find_disagreements(annotator.domain, evaluated, {"Full": False, "Harvest": True}) == [
        "Full could be True",
        "Harvest could be False",
    ]


def define_holds_some(condition):
    return f":L owl:equivalentClass [ owl:intersectionOf ( :Bowl [ owl:onProperty :holds ; owl:someValuesFrom {condition} ] ) ] ."


def format_has_value(name, filler):
    return f"[ owl:onProperty :{name} ; owl:hasValue {filler} ]"


def format_some_values(name, filler):
    return f"[ owl:onProperty :{name} ; owl:someValuesFrom {filler} ]"


APPLES = ":Apple rdfs:subClassOf"
TWO = "[ owl:onProperty :col ; owl:minCardinality 2 ]"
FROM_A = f":in a owl:ObjectProperty . :from a owl:ObjectProperty . {APPLES} {format_has_value('from', ':a')} ."


@pytest.mark.parametrize(
    ("axioms", "expected"),
    [
        (
            f"{FROM_A} :has a owl:ObjectProperty ; owl:inverseOf :in . :b :has :a . :a :in :c . {define_holds_some(format_some_values('from', format_has_value('in', ':b')))}",
            True,
        ),
        (
            f"{FROM_A} :in a owl:SymmetricProperty . :b :in :a . :a :in :c . {define_holds_some(format_some_values('from', format_has_value('in', ':b')))}",
            True,
        ),
        (
            f"{FROM_A} :in a owl:TransitiveProperty . :a :in :b . :b :in :c . :c :in :d . :d :in :e . {define_holds_some(format_some_values('from', format_has_value('in', ':e')))}",
            True,
        ),
        (f"{FROM_A} :a :in :b . {define_holds_some(format_some_values('from', format_has_value('in', ':a')))}", False),
        (
            f":col a owl:ObjectProperty . :red a :Colour . {APPLES} {format_some_values('col', ':Colour')} , {format_has_value('col', ':red')} . {define_holds_some(TWO)}",
            False,
        ),
        (
            f":col a owl:ObjectProperty . {APPLES} {format_some_values('col', ':Warm')} , {format_some_values('col', ':Bright')} . {define_holds_some(TWO)}",
            None,
        ),
        (
            f":ripe a owl:DatatypeProperty . {APPLES} {format_has_value('ripe', 'true')} . {define_holds_some(format_has_value('ripe', 1))}",
            False,
        ),
        (
            f":Pear rdfs:subClassOf :Fresh . :Bowl rdfs:subClassOf [ owl:onProperty :holds ; owl:allValuesFrom :Fresh ] . {define_holds_some(':Fresh')}",
            True,
        ),
    ],
    ids=[
        "inverse",
        "symmetric",
        "transitive",
        "closed individual",
        "one witness",
        "may coincide",
        "true is not 1",
        "only",
    ],
)
def test_implied_properties_determine_label(tmp_path, axioms, expected):
    recipe = {
        "source": {
            "domain": write_bowl_domain(tmp_path, axioms, 'labels = ["L"]'),
            "classes": "holds some Apple and holds only Apple",
        }
    }
    assert foxing.generate(recipe, tmp_path / "ds", count=1, workers=1)[0].labels["L"] is expected
    assert foxing.verify(tmp_path / "ds", reasoner=1) == []


def test_class_defined_by_open_class_can_be_sampled(tmp_path):
    rule = ":Feast owl:equivalentClass [ owl:intersectionOf ( :Harvest :Full ) ] ."
    assert all(
        s.labels["Full"] and s.labels["n_Apple"]
        for s in generate_scenes(write_bowl_domain(tmp_path, rule), 5, classes="Feast")
    )


def test_goal_can_restrict_implied_property():
    hot = generate_scenes("pizza", 10, classes="hasTopping some (hasSpiciness some Hot)")
    assert all(sample.labels["n_JalapenoPepperTopping"] for sample in hot)
