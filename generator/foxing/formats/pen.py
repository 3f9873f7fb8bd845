"""Reads collections of online handwriting from UNIPEN and InkML files."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from foxing.core import ErrorCollector, InputError
from foxing.formats.inkml import read_inkml
from foxing.formats.unipen import read_unipen
from foxing.pen import InkDocument, Writing
from foxing.runtime import expand_paths, to_printable_name

SUFFIXES = (".dat", ".unp", ".unipen", ".inkml", ".ink", ".xml")
_MAX_VALUE = 1e12  # of a coordinate, or of seconds


def find_ink_files(path: Path) -> list[Path]:
    """Return the pen files at `path`, except those in an `include` directory, which other files reference."""
    return [file for file in expand_paths([path], SUFFIXES) if "include" not in file.relative_to(path).parts]


def read_ink(path: str | Path) -> list[Writing]:
    """Return the labelled words and letters in the file or directory `path`.

    A file that specifies no writer counts as a separate writer.
    """
    path = Path(path)
    errors = ErrorCollector()
    documents = dict[bytes, InkDocument]()
    for file in find_ink_files(path):
        name = to_printable_name(file.relative_to(path).as_posix() if path.is_dir() else file.name)
        with errors.catch_errors():
            for document_index, document in enumerate(_read_ink_file(file)):
                id_prefix = f"{name}#{document_index}." if document_index else f"{name}#"
                segments = [
                    replace(segment, writer=segment.writer or name, id=f"{id_prefix}{segment_index}")
                    for segment_index, segment in enumerate(document.segments)
                ]
                # UNIPEN lists the words and the letters of the same ink in different files.
                duplicate = documents.get(key := document.trajectory.points.tobytes())
                documents[key] = replace(document, segments=[*segments, *(duplicate.segments if duplicate else ())])
    errors.raise_errors()
    if not (writings := [writing for document in documents.values() for writing in document.extract_writings()]):
        raise InputError(f"{path}: has no labelled word or letter (a UNIPEN .SEGMENT, or an InkML `truth` annotation)")
    return writings


def _read_ink_file(file: Path) -> list[InkDocument]:
    with np.errstate(all="ignore"):
        documents = (read_inkml if file.suffix.lower() in SUFFIXES[3:] else read_unipen)(file)
    for trajectory in (document.trajectory for document in documents):
        if not (np.abs(trajectory.points) < _MAX_VALUE).all() or (np.abs(trajectory.seconds) > _MAX_VALUE).any():
            raise InputError(f"{file}: a coordinate or a time is not a number under {_MAX_VALUE:g}")
    return documents
