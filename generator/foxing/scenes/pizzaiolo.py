"""Writes scenes of any domain with the directories and columns of the Pizzaïolo dataset."""

import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from foxing.core import RegionKind, Sample
from foxing.formats import encode_image, format_csv, read_as_xml
from foxing.ontology import Domain, Group
from foxing.scenes.annotation import COUNT_PREFIX

_SPLITS = {"validation": "valid"}
_FILES = {"boxes_name": "bboxes.json", "contours_name": "contours.json", "segmentation_name": "segmentation.txt"}


def write_pizzaiolo(samples: Iterable[Sample], types: Sequence[str | None], domain: Domain, out: Path) -> None:
    """Write `samples` of `domain` to the directory `out`.

    `types` gives each sample's type, in order, because the original dataset numbers its images by type.
    """
    for directory in ("images", "labels", "csv", "ontology"):
        (out / directory).mkdir()
    concepts = {piece.number: piece.name if piece.number else "None" for piece in domain.pieces.values()}
    (out / "labels" / "concepts.json").write_text(json.dumps(concepts, indent=4))
    main, *imported = domain.ontology.files
    (out / "ontology" / "pizzaiolo.xml").write_bytes(read_as_xml(main))
    for path in imported:
        shutil.copyfile(path, out / "ontology" / path.name)
    names = [kind if kind in domain.ontology.classes else "None" for kind in types]
    order = sorted(range(len(names)), key=lambda index: (names[index] == "None", str(names[index])))
    rows = []
    for sample, kind, number in zip(samples, names, np.argsort(order).tolist(), strict=True):
        ref = f"img_{number:05d}"
        _write_files(sample, ref, out)
        rows.append((number, str(sample.split), _build_row(sample, ref, str(kind), domain)))
    rows.sort()
    for split in ("dataset", *dict.fromkeys(split for _, split, _ in rows)):
        table = [rows[0][2], *(row.values() for _, row_split, row in rows if split in ("dataset", row_split))]
        (out / "csv" / f"pizzaiolo_{_SPLITS.get(split, split)}.csv").write_bytes(format_csv(table).encode())


def _build_row(sample: Sample, ref: str, kind: str, domain: Domain) -> dict[str, object]:
    def list_present_pieces(role: str) -> list[str]:
        pieces = dict.fromkeys(piece for group in roles[role] for piece in group.pieces)
        return [piece.name for piece in pieces if sample.labels[COUNT_PREFIX + piece.name]]

    roles: dict[str, list[Group]] = {}
    for group in domain.root.groups:
        roles.setdefault(group.role.name, []).append(group)
    single = [
        role for role, (group, *more) in roles.items() if not more and group.max_count == 1 and not group.keys.kinds
    ]
    single_pieces = {piece for role in single for piece in roles[role][0].pieces}
    counted = sorted(piece.name for piece in domain.pieces.values() if piece.number and piece not in single_pieces)
    return {
        "ref": ref,
        "img_name": f"{ref}.png",
        "type": kind,
        **{role: repr(list_present_pieces(role)) for role in roles if role not in single},
        **{name: sample.labels[COUNT_PREFIX + name] for name in counted},
        **{role: "".join(list_present_pieces(role)) for role in single},
        **{column: f"{ref}_{suffix}" for column, suffix in _FILES.items()},
        "multilabel": repr([name for name in domain.labels if sample.labels[name]]),
    }


def _write_files(sample: Sample, ref: str, out: Path) -> None:
    boxes = dict[str | None, list[object]]()
    contours = dict[str | None, list[object]]()
    for piece in sample.regions.of_kind(RegionKind.PIECE):
        left, top, right, bottom = map(int, piece.box)
        boxes.setdefault(piece.label, []).append([left, top, right - left, bottom - top])
        mask = (sample.masks["instance"][top:bottom, left:right] == int(str(piece.id))).view(np.uint8)
        piece_contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))
        contours.setdefault(piece.label, []).extend(contour.tolist() for contour in piece_contours)
    number_strings = np.array([str(number) for number in range(int(sample.masks["semantic"].max()) + 1)], object)
    texts = [
        json.dumps(boxes, indent=4),
        json.dumps(contours),
        "".join(" ".join(row) + "\n" for row in number_strings[sample.masks["semantic"]].tolist()),
    ]
    (out / "images" / f"{ref}.png").write_bytes(encode_image(sample.image))
    for suffix, text in zip(_FILES.values(), texts, strict=True):
        (out / "labels" / f"{ref}_{suffix}").write_text(text)
