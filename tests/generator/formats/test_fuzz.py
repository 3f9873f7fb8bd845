"""Mutates one valid file of each format. Each mutant must be read, warped and rewritten, or rejected by file name."""

import json
import os
import random
import re
from copy import deepcopy

import numpy as np
import pytest
from lxml import etree

import foxing
from fixtures.annotation_files import create_occlusion, degrade_directory
from fixtures.samples import write_small_scan
from foxing.formats.alto.writer import write_alto
from foxing.formats.annotations import read_annotation
from foxing.formats.hocr.writer import write_hocr
from foxing.formats.page_xml.writer import write_page
from foxing.formats.pen import read_ink
from foxing.formats.text import read_toml

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ROUNDS = int(os.environ.get("FOXING_FUZZ_ROUNDS", "60"))

PAGE = """<PcGts xmlns="http://schema.primaresearch.org/PAGE/gts/pagecontent/2019-07-15">
<Page imageFilename="p.png" imageWidth="64" imageHeight="48" orientation="1">
<Border><Coords points="1,1 63,47"/></Border><ReadingOrder>
<OrderedGroup id="o" regionRef="t"><RegionRefIndexed index="0" regionRef="r"/></OrderedGroup></ReadingOrder>
<Relations><Relation id="x"><SourceRegionRef regionRef="r"/><TargetRegionRef regionRef="c"/></Relation></Relations>
<TextRegion id="r" type="heading"><Coords points="5,10 40,10 40,14 5,14"/>
<TextLine id="l" custom="readingOrder {index:0;} abbrev {offset:1;}"><Coords points="5,10 40,10 40,14 5,14"/>
<Baseline points="5,14 40,14"/><Word id="a"><Coords><Point x="5" y="10"/><Point x="15" y="14"/></Coords>
<Glyph id="g"><Coords points="5,10 9,14"/><TextEquiv><Unicode>a</Unicode></TextEquiv></Glyph></Word>
<Word id="b"><Coords points="20,10 40,10 40,14 20,14"/><TextEquiv index="1"><Unicode>b</Unicode></TextEquiv></Word>
<TextEquiv><Unicode>a b</Unicode></TextEquiv></TextLine></TextRegion>
<TableRegion id="t"><Coords points="5,20 60,20 60,40 5,40"/><Grid><GridPoints index="0" points="5,20 60,20"/></Grid>
<TableCell id="c"><Coords points="5,20 5,40 30,40 30,20"/><CornerPts>0 1 2 3</CornerPts></TableCell></TableRegion>
</Page></PcGts>"""

ALTO = """<alto xmlns="http://www.loc.gov/standards/alto/ns-v4#"><Description><MeasurementUnit>mm10</MeasurementUnit>
<sourceImageInformation><fileName>p.png</fileName></sourceImageInformation></Description>
<Tags><OtherTag ID="t" LABEL="main"/></Tags>
<ReadingOrder><OrderedGroup><ElementRef REF="b"/></OrderedGroup></ReadingOrder>
<Layout><Page WIDTH="64" HEIGHT="48"><PrintSpace HPOS="1" VPOS="1" WIDTH="60" HEIGHT="40"><ComposedBlock TYPE="table">
<TextBlock ID="b" IDNEXT="i" TAGREFS="t" ROTATION="1" HPOS="5" VPOS="10" WIDTH="40" HEIGHT="20">
<TextLine BASELINE="14" HPOS="5" VPOS="10" WIDTH="38" HEIGHT="4">
<String CONTENT="a" HPOS="5" VPOS="10" WIDTH="9" HEIGHT="4">
<Glyph CONTENT="a" HPOS="5" VPOS="10" WIDTH="4" HEIGHT="4"/></String><SP HPOS="15" VPOS="10" WIDTH="5"/>
<String CONTENT="b" SUBS_TYPE="HypPart1" HPOS="20" VPOS="10" WIDTH="20" HEIGHT="4"/><HYP HPOS="40" VPOS="10" WIDTH="3"/>
</TextLine><TextLine BASELINE="5 30 40 30"><Shape><Polygon POINTS="5 20 40 20 40 30 5 30"/></Shape>
<String CONTENT="c d" SUBS_TYPE="HypPart2"/></TextLine></TextBlock></ComposedBlock>
<Illustration ID="i"><Shape><Ellipse HPOS="50" VPOS="40" HLENGTH="8" VLENGTH="4" ROTATION="9"/></Shape></Illustration>
</PrintSpace></Page></Layout></alto>"""

HOCR = """<html><head><meta name="ocr-capabilities" content="ocr_line"/></head><body>
<div class="ocr_page" title="image 'p.png'; bbox 0 0 64 48"><div class="ocr_carea" title="bbox 5 10 40 30">
<p class="ocr_par" title="poly 5 10 40 10 40 30 5 30"><span class="ocr_line" title="bbox 5 10 40 14; baseline 0.01 -1">
<span class="ocrx_word" title="bbox 5 10 15 14; x_bboxes 5 10 9 14 11 10 15 14; cuts 5">ab</span>
<span class="ocrx_word" title="bbox 20 10 40 14"><span class="ocrx_cinfo" title="x_bboxes 20 10 40 14">c</span></span>
</span><span class="ocr_header" title="bbox 5 20 40 30; textangle 90; x_baseline 5 30 40 30">d<br/>e</span></p></div>
<div class="ocr_photo" id="i" title="bbox 45 35 60 45; x_label 'seal'"> </div></div></body></html>"""

COCO = """{"images": [{"id": 1, "file_name": "p.png", "width": 64, "height": 48}], "info": {"year": 1},
"categories": [{"id": 7, "name": "stamp"}], "annotations": [
{"id": 1, "image_id": 1, "category_id": 7, "bbox": [5, 10, 35, 4], "keypoints": [6, 11, 2], "text": "a", "label": "b"},
{"id": 2, "image_id": 1, "category_id": 7, "parent_id": 1, "baseline": [2, 30, 10, 30], "iscrowd": 0,
 "segmentation": [[2, 20, 10, 20, 10, 30], [20, 22, 30, 22, 30, 26]]},
{"id": 3, "image_id": 1, "category_id": 7, "segmentation": {"size": [48, 64], "counts": [500, 20, 2552]}},
{"id": 4, "image_id": 1, "category_id": 7, "segmentation": {"size": [48, 64], "counts": "d?d0h_2"}}]}"""

INKML = """<ink xmlns="http://www.w3.org/2003/InkML"><definitions><context xml:id="c"><traceFormat>
<channel name="X"/><channel name="Y" orientation="-ve"/><channel name="T" units="s"/></traceFormat></context>
</definitions><annotation type="truth">ab</annotation>
<trace xml:id="t" contextRef="#c">1 2 0, '3 '4 '1, "1 "2 "0, * * *</trace>
<traceGroup><annotation type="truth">a</annotation><traceView traceDataRef="#t" from="1" to="2"/></traceGroup>
<traceGroup><annotation type="truth">b</annotation><trace>9 9 4, 12 14 5, #1F 3 6</trace></traceGroup></ink>"""

UNIPEN = """.COORD X Y\n.X_POINTS_PER_MM 20\n.Y_POINTS_PER_MM 10\n.POINTS_PER_SECOND 100\n.WRITER_ID w\n.START_SET
.SEGMENT WORD 0-2 OK "it"\n.SEGMENT CHARACTER 0:0-0:1,2 OK "i"
.PEN_DOWN\n10 0\n0 1\n20 5\n.PEN_UP\n7 7\n.PEN_DOWN\n15 0\n16 9\n"""

VALID_FILES = {
    "p.xml": PAGE,
    "p.alto": ALTO,
    "p.hocr": HOCR,
    "coco.json": COCO,
    "p.json": '{"source": "q.png", "labels": {}, "history": [{"model": "blur"}]}',
    "metadata.csv": 'file_name,group,split,text,hand\np.png,1,train,"a, b",2\n',
    "a.inkml": INKML,
    "a.dat": UNIPEN,
}
NUMBERS = ["nan", "inf", "-inf", "1e308", "-1e308", "1e-320", "-7", "0", "", "0.4", "60000", "9" * 30, "9" * 5000, "²"]
VALUES = [None, True, "", "a", "1", "\ud800", "\0", "/", -1, 0, 1.5, 1e308, np.nan, 10**30, [], [[]], [1], {}, {"a": 1}]


def mutate_bytes(text, rng):
    data = bytearray(text.encode())
    index = rng.randrange(len(text))
    span = slice(index, index + rng.choice([1, 1, 3, 30, len(text)]))
    data[span] = rng.choice([b"", rng.randbytes(1), data[span] * 2, bytes([rng.choice(data)])])
    return bytes(data)


def mutate_number(text, rng):
    match = rng.choice(list(re.finditer(r"\d+", text)) or [re.match("", text)])
    return text[: match.start()] + rng.choice(NUMBERS) + text[match.end() :]


def mutate_element(text, rng):
    root = etree.fromstring(text, etree.XMLParser(collect_ids=False, huge_tree=True))
    element, other = (rng.choice(list(root.iter())[1:] or [root]) for _ in range(2))
    match rng.randrange(7), element.getparent():
        case 0, _ if element.attrib:
            del element.attrib[rng.choice(element.keys())]
        case 1, _ if element.attrib:
            element.set(rng.choice(element.keys()), rng.choice(["", " ", *other.values()]))
        case 2, _:
            element[:] = []
            element.text = None
        case 3, _:
            other.append(deepcopy(element))
        case 4, parent if parent is not None:
            element.addnext(deepcopy(element))
        case 5, parent if parent is not None:
            parent.remove(element)
        case 6, _:
            for _ in range(rng.choice([1, 1, 2, 240])):
                inner = etree.Element(element.tag, element.attrib)
                inner[:] = element[:]
                element.append(inner)
    return etree.tostring(root, encoding="unicode")


def mutate_json_value(text, rng):
    def iterate_entries(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from iterate_entries(value[key])

    document = json.loads(text)
    container, key = rng.choice(list(iterate_entries(document)))
    if rng.random() < 0.2:
        del container[key]
    else:
        container[key] = rng.choice([*VALUES, [container[key]] * 2, str(container[key])])
    return json.dumps(document)


def mutate_text(text, seed):
    rng = random.Random(seed)
    mutate_structure = {"<": mutate_element, "{": mutate_json_value}.get(text[0])
    if mutate_structure and seed % 3:
        for _ in range(rng.randint(1, 3)):
            text = mutate_structure(text, rng)
        return text.encode()
    return mutate_bytes(text, rng) if seed % 2 else mutate_number(text, rng).encode()


def process_file(path):
    """Read and degrade `path`. Returns the `InputError`, which must precede any output, or None."""
    try:
        loaded = read_ink(path) if path.stem == "a" else foxing.load(path.with_name("p.png"))
        image = path.stem != "a" and degrade_directory(
            path.parent, create_occlusion(30, 0, 64, 16), {"model": "rotation", "angle": 30}
        )
    except foxing.InputError as error:
        assert path.name in str(error)
        assert not (path.parent / "out").exists()
        return error
    if not image:
        assert all(np.isfinite(word.trajectory.points.astype(np.float32)).all() for word in loaded)
        return None
    foxing.load(image)
    json.dumps([*loaded.regions.kind, *loaded.regions.id, *loaded.regions.label], ensure_ascii=False).encode()
    for write in (write_page, write_alto, write_hocr):
        (copy_path := path.with_name("again.xml")).write_bytes(write("p.png", loaded.size, loaded.regions))
        assert read_annotation(copy_path).size == loaded.size
    return None


def process_content(directory, name, content):
    write_small_scan(directory / "p.png")
    (directory / name).write_bytes(content)
    return process_file(directory / name)


@pytest.mark.parametrize("name", VALID_FILES)
def test_mutated_file_is_processed_or_rejected_with_its_name(tmp_path, monkeypatch, name):
    monkeypatch.setattr("os.fsync", lambda file: None)
    assert process_content(tmp_path / "good", name, VALID_FILES[name].encode()) is None
    for seed in range(ROUNDS):
        process_content(tmp_path / str(seed), name, mutate_text(VALID_FILES[name], seed))


@pytest.mark.parametrize(
    ("name", "valid", "invalid", "message"),
    [
        ("p.xml", 'orientation="1"', 'orientation="x"', "orientation is 'x'"),
        ("p.alto", 'ROTATION="1"', 'ROTATION="inf"', "ROTATION is 'inf'"),
        ("p.alto", 'WIDTH="64" HEIGHT="48"', 'WIDTH="-64" HEIGHT="-48"', "aspect ratio"),
        ("p.hocr", "textangle 90", "textangle nan", "textangle is 'nan'"),
        ("coco.json", '"year": 1', '"year": ' + "9" * 5000, "not valid JSON"),
        ("coco.json", "6, 11, 2", "6, 11, 1e999", "keypoints must be triples"),
        ("coco.json", '"stamp"', r'"\ud800"', "surrogates"),
        ("coco.json", '"categories"', '"kinds"', "'categories' is missing"),
        ("metadata.csv", "hand", "hand" * 5_000_000, "a line exceeds the limit"),
        ("a.inkml", "#1F", "#" + "F" * 400, "too large"),
        ("a.inkml", "12 14", "1e308 14", "not a number under"),
        ("a.dat", "X_POINTS_PER_MM 20", "X_POINTS_PER_MM nan", "not a number under"),
    ],
    ids=range(12),
)
def test_rare_errors_have_specific_messages(tmp_path, name, valid, invalid, message):
    assert message in str(process_content(tmp_path, name, VALID_FILES[name].replace(valid, invalid).encode()))


def test_oversized_toml_integer_is_an_input_error(tmp_path):
    (tmp_path / "r.toml").write_text("count = " + "9" * 5000)
    with pytest.raises(foxing.InputError, match=r"r\.toml: not valid TOML"):
        read_toml(tmp_path / "r.toml")


@pytest.mark.parametrize("control", ["\x1a", "\f", "&#1;", "&#x1B;", "&#xffff;"])
def test_control_characters_in_hocr_are_not_text(tmp_path, control):
    assert process_content(tmp_path, "p.hocr", HOCR.replace("</span>\n", f"</span>{control}\n").encode()) is None
    assert foxing.load(tmp_path / "p.png").text == "ab c\nd e"
