"""Reads plain or compressed MusicXML, and splits a score into self-contained excerpts."""

import zlib
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from lxml import etree

from foxing.core import InputError

MUSICXML_SUFFIXES = (".musicxml", ".mxl", ".xml")
MAX_BYTES = 100_000_000
_PERSISTENT_ATTRIBUTES = ("divisions", "key", "time", "staves", "part-symbol", "clef", "staff-details", "transpose")
"""The attributes that hold until they are changed, in the order of MusicXML's schema."""


def read_score(path: Path) -> etree._Element | None:
    """Return the root element of the score at `path`, or None for an `.xml` file that is not MusicXML."""
    try:
        root = _parse_xml(
            _read_compressed_score(path)
            if path.suffix.lower() == ".mxl"
            else _read_limited_bytes(path, path.stat().st_size)
        )
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (BadZipFile, KeyError, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"{path}: not compressed MusicXML ({error})") from error
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path}: not well-formed XML: {error.msg}") from error
    if root.tag == "score-timewise":
        raise InputError(f"{path}: is timewise MusicXML; export it as partwise, as most programs do")
    if root.tag != "score-partwise" and path.suffix.lower() == ".xml":
        return None
    if root.find("part/measure") is None or root.find("part-list/score-part") is None:
        raise InputError(f"{path}: is not a MusicXML score with a list of parts and at least one bar")
    return root


def serialise_score(root: etree._Element) -> str:
    return etree.tostring(root, encoding="unicode")


def split_score(root: etree._Element, excerpt_count: int) -> Iterator[str]:
    """Split `root` into up to `excerpt_count` ranges of measures, each starting with its clefs, key and time."""
    parts = [(part, part.findall("measure"), dict[tuple[str, str], etree._Element]()) for part in root.findall("part")]
    measure_count = max(len(measures) for _, measures, _ in parts)
    excerpt_count = min(excerpt_count, measure_count)
    for index in range(excerpt_count):
        score = etree.Element("score-partwise")
        score.extend(deepcopy(part_list) for part_list in root.findall("part-list"))
        for part, measures, active_attributes in parts:
            excerpt_part = etree.SubElement(score, "part", id=part.get("id", ""))
            excerpt_part.extend(
                deepcopy(bar)
                for bar in measures[
                    index * measure_count // excerpt_count : (index + 1) * measure_count // excerpt_count
                ]
            )
            for measure_index, bar in enumerate(excerpt_part):
                attributes = bar.find("attributes")
                if not measure_index and attributes is not None and not attributes.xpath("preceding-sibling::note"):
                    _record_attributes(attributes, active_attributes)
                    bar.remove(attributes)
                if not measure_index:
                    bar.insert(0, _build_attributes(active_attributes))
                for attributes in bar.findall("attributes"):
                    _record_attributes(attributes, active_attributes)
        yield serialise_score(score)


def _record_attributes(attributes: etree._Element, active_attributes: dict[tuple[str, str], etree._Element]) -> None:
    active_attributes |= {
        (attribute.tag, attribute.get("number", "1")): attribute
        for attribute in attributes
        if attribute.tag in _PERSISTENT_ATTRIBUTES
    }


def _build_attributes(active_attributes: dict[tuple[str, str], etree._Element]) -> etree._Element:
    attributes = etree.Element("attributes")
    attributes.extend(
        deepcopy(active_attributes[key])
        for key in sorted(active_attributes, key=lambda key: _PERSISTENT_ATTRIBUTES.index(key[0]))
    )
    return attributes


def _read_compressed_score(path: Path) -> bytes:
    with ZipFile(path) as archive:

        def read_member(name: str) -> bytes:
            _validate_size(path, archive.getinfo(name).file_size)
            return archive.read(name)

        root_file = _parse_xml(read_member("META-INF/container.xml")).find(".//{*}rootfile")
        return read_member("" if root_file is None else root_file.get("full-path", ""))


def _read_limited_bytes(path: Path, size: int) -> bytes:
    _validate_size(path, size)
    return path.read_bytes()


def _validate_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: past the limit of {MAX_BYTES // 10**6} MB for a score; split it into movements")


def _parse_xml(content: bytes) -> etree._Element:
    root = etree.fromstring(content, etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True))
    etree.strip_tags(root, etree.Entity)
    return root
