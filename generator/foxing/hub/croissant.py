"""Describes a dataset in Croissant 1.0, which dataset search engines and some journals require."""

from datetime import date
from typing import Any

from foxing.core import Encoding, find_column_field
from foxing.dataset import Dataset, describe_column

_CROISSANT = "http://mlcommons.org/croissant/"
_TERMS = (
    "citeAs column extract field fileObject fileProperty fileSet format includes isLiveDataset jsonPath key md5 "
    "parentField path recordSet references regex repeated replace separator source subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": _CROISSANT,
    "rai": f"{_CROISSANT}RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
} | {term: f"cr:{term}" for term in _TERMS.split()}
_DATA_TYPES: dict[Encoding | None, str] = {
    Encoding.STRING: "sc:Text",
    Encoding.HISTORY: "sc:Text",
    Encoding.REASONS: "sc:Text",
    Encoding.FLOAT: "sc:Float",
    Encoding.IMAGE: "sc:ImageObject",
    Encoding.MASK: "sc:ImageObject",
}


def build_croissant_metadata(dataset: Dataset, repo: str, url: str, licence: str | None) -> dict[str, Any]:
    """Return the JSON-LD for `dataset`, published as `repo` at `url` under `licence`.

    Each split is a record set. Nested columns and maps are described only by the Parquet schema.
    """
    recipe = dataset.manifest.recipe
    record_sets = {split: (f"data/*/{split}-*.parquet", dataset.columns) for split in dataset.splits}
    record_sets |= {f"test-{phase}": (f"test/{phase}-*.parquet", ["id", "image"]) for phase in dataset.manifest.phases}
    repository = {"contentUrl": url, "encodingFormat": "git+https", "sha256": "main"}
    parquet = {"containedIn": {"@id": "repo"}, "encodingFormat": "application/x-parquet"}
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": f"{_CROISSANT}1.0",
        "name": recipe["name"],
        "description": recipe["description"] or f"{len(dataset):,} images with ground truth, made by foxing.",
        "license": f"https://choosealicense.com/licenses/{licence}/" if licence else "No licence has been stated.",
        "url": url,
        "creator": {"@type": "sc:Organization", "name": repo.partition("/")[0]},
        "datePublished": str(date.today()),
        "version": "1.0.0",
        "keywords": ["foxing", "synthetic", "document images"],
        "distribution": [
            _create_node("FileObject", "repo") | repository,
            *(
                _create_node("FileSet", f"{name}-files") | parquet | {"includes": glob}
                for name, (glob, _) in record_sets.items()
            ),
        ],
        "recordSet": [
            _create_node("RecordSet", name)
            | {"field": [_create_field(name, column) for column in columns if _get_data_type(column)]}
            for name, (_, columns) in record_sets.items()
        ],
    }


def _create_node(node_type: str, name: str) -> dict[str, Any]:
    return {"@type": f"cr:{node_type}", "@id": name, "name": name}


def _get_data_type(column: str) -> str | None:
    field = find_column_field(column)
    return _DATA_TYPES.get(field.encoding) if field else None


def _create_field(record_set: str, column: str) -> dict[str, Any]:
    source: dict[str, Any] = {"fileSet": {"@id": f"{record_set}-files"}, "extract": {"column": column}}
    source |= {"transform": {"jsonPath": "bytes"}} if _get_data_type(column) == "sc:ImageObject" else {}
    return _create_node("Field", f"{record_set}/{column}") | {
        "description": describe_column(column),
        "dataType": _get_data_type(column),
        "source": source,
    }
