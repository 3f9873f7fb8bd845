"""Applies a pipeline to image files, and writes the results as plain files with their annotations."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from foxing.core import ErrorCollector, InputError, Regions, Sample, Seed, Yields
from foxing.formats import (
    DPI,
    CocoImage,
    CocoRewriter,
    MarkupDocument,
    MarkupRewriter,
    SpatialGroundTruth,
    encode_sample_files,
    get_image_suffixes,
    is_partial_line_image,
    list_sidecar_names,
    prefix_errors_with_path,
    read_keypoints,
    read_output_index,
    read_previous_results,
    serialize_coco,
    validate_rewritable,
    write_output_index,
)
from foxing.recipes.steps import Pipeline
from foxing.runtime import (
    PARTIAL_SUFFIX,
    Progress,
    choose_worker_count,
    lock_directory,
    map_unordered_jobs,
    open_process_pool,
    to_printable_name,
    write_file_atomically,
)
from foxing.sources import (
    METADATA_FILE_NAME,
    FileMatcher,
    Inventory,
    Item,
    Scan,
    build_scan_inventory,
    format_metadata,
    match_coco_files,
    normalise_name,
)

_PAGES_PER_WORKER = 5  # degrading fewer takes less time than starting a process
_MAX_STEM_BYTES = 230  # of the 255 bytes of a file name; the rest is for its extension and its temporary name


class _CocoOutput(NamedTuple):
    source: Path
    images: list[CocoImage]


@dataclass(frozen=True)
class _PageJob:
    scan: Scan
    pipeline: Pipeline
    seed: Seed
    image: Path
    maps: frozenset[str]
    output_directory: Path

    def get_coco_output_path(self) -> Path | None:
        """Return the output path of the page's COCO file. If that was among the inputs, its relative path is kept."""
        if not (self.scan.files.coco and (source := self.scan.files.annotation)):
            return None
        root = self.scan.files.image.parents[len(Path(self.scan.name).parts) - 1]
        is_inside_root = source.is_relative_to(root) and normalise_name(source.stem) != normalise_name(self.image.stem)
        return self.output_directory / (
            source.relative_to(root) if is_inside_root else Path("annotations", source.name)
        )

    def list_output_paths(self) -> list[Path]:
        return [self.image.with_name(name) for name in list_sidecar_names(self.image.stem, self.maps)]


def degrade_files(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    pipeline: Pipeline,
    out: str | os.PathLike[str],
    seed: int = 0,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress = lambda written_count, total: None,
    dpi: float = DPI,
    ocr_layer: bool = False,
) -> list[Path]:
    """Degrade image files, write them with their annotations, and return the paths of the images.

    A page's degradation depends on the seed and its name, not on the other pages. Even if the run is interrupted, no
    image is left beside the ground truth of another version of it.

    Args:
        paths: Images, PDFs, or directories of them.
        pipeline: The steps to apply.
        out: The output directory.
        seed: The root seed.
        overwrite: Replaces the results of a previous run in `out`.
        workers: The number of processes. Default: as many cores as the page count justifies.
        progress: Called with the number of pages written and the total.
        dpi: The resolution at which PDF pages are rendered.
        ocr_layer: Uses a scanned PDF's OCR layer as ground truth.
    """
    input_paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    out = Path(out)
    errors = ErrorCollector()
    inventory = Inventory(Yields())
    yields = Yields()
    with errors.catch_errors():
        inventory = build_scan_inventory(
            list(map(Path, input_paths)), {}, dpi, ocr_layer, validate_scan=_validate_annotation, near_duplicates=False
        )
    degradations = pipeline.root.list_degradations()
    for step in (step for degradation in degradations for step in degradation.create_boundary_instances()):
        yields |= step.yields()
        with errors.catch_errors(f"{step.name}: "):
            step.validate_inputs()
    errors.raise_errors()
    scans: list[Scan] = [item.content for item in inventory.items]
    jobs = [
        _PageJob(
            scan,
            pipeline,
            Seed.from_value(seed).derive_child(scan.name),
            out / _get_output_name(scan),
            yields.maps,
            out,
        )
        for scan in scans
    ]
    _validate_output_names(jobs, out)
    workers = choose_worker_count(workers, len(jobs), len(jobs) // _PAGES_PER_WORKER)
    with lock_directory(out):
        coco_outputs = _prepare_output_directory(inventory.items, jobs, out, overwrite)
        for note in inventory.notes:
            logging.getLogger("foxing").warning(note)
        try:
            with open_process_pool(workers) as pool:
                results = map_unordered_jobs(_write_page_files, jobs, pool, max_pending=2 * workers)
                for written_count, (target, image) in enumerate(results, 1):
                    if target and image:
                        coco_outputs[target].images.append(image)
                    progress(written_count, len(jobs))
        finally:
            for target, coco in coco_outputs.items():
                write_file_atomically(target, serialize_coco(coco.source, coco.images))
            # Unused names are dropped from the index, so that the user may create files under them.
            write_output_index(out, filter(Path.exists, read_output_index(out)))
    return [job.image for job in jobs]


def _get_output_name(scan: Scan) -> str:
    page = f"-{scan.page + 1}" if len(scan.frames) > 1 else ""
    return f"{Path(scan.name).parent / scan.files.image.stem}{page}.png"


def _validate_annotation(scan: Scan, document: MarkupDocument | None) -> None:
    """Validate the parts of an annotation that are rewritten, but never read as ground truth."""
    with prefix_errors_with_path(scan.files.annotation or scan.files.image):
        for annotation in scan.files.coco.parse_annotations() if scan.files.coco else ():
            read_keypoints(annotation)
        if document:
            validate_rewritable(document)


def _validate_output_names(jobs: list[_PageJob], output_directory: Path) -> None:
    """Names that differ only in letter case collide, since most desktop file systems are case-insensitive."""
    if output_directory.is_file() or output_directory.suffix.lower() in get_image_suffixes():
        raise InputError(f"{output_directory}: names a file; the output must be a directory")
    errors = ErrorCollector()
    jobs_by_path = dict[str, _PageJob]()
    inputs = {file for job in jobs for file in job.scan.files.list_paths()}
    input_directories = {directory for file in inputs for directory in (file.parent.resolve(), file.resolve().parent)}
    for job in jobs:
        source = job.scan.files.image
        outputs = job.list_output_paths()
        if collision := next(
            (path for path in outputs if jobs_by_path.setdefault(normalise_name(str(path)), job) is not job), None
        ):
            first_source = jobs_by_path[normalise_name(str(collision))].scan.files.image
            errors.add_error(f"{first_source} and {source} would both become {collision}; rename one")
        if any(len(os.fsencode(path.stem)) > _MAX_STEM_BYTES for path in outputs):
            errors.add_error(f"{source}: the name is too long for the suffixes of its output files; shorten it")
        if job.image.parent.resolve() in input_directories:
            errors.add_error(
                f"{job.image.parent}: holds the inputs, which are never overwritten; choose another directory"
            )
    errors.raise_errors()


def _prepare_output_directory(
    items: Sequence[Item], jobs: list[_PageJob], output_directory: Path, overwrite: bool
) -> dict[Path, _CocoOutput]:
    """Validate the content of `output_directory`, and write the files that pages share. Return the COCO outputs."""
    rows = _build_metadata_rows(items, jobs, output_directory)
    planned_cocos = _plan_coco_outputs(jobs)
    previous_outputs = read_output_index(output_directory)
    page_outputs = [path for job in jobs for path in job.list_output_paths()]
    metadata_paths = (
        [output_directory / METADATA_FILE_NAME]
        if any(rows.values()) or output_directory / METADATA_FILE_NAME in previous_outputs
        else []
    )
    existing = {path for path in (*page_outputs, *planned_cocos, *metadata_paths) if path.exists()}
    sources = {path for path in existing & planned_cocos.keys() if path.samefile(planned_cocos[path].source)}
    if foreign := existing - previous_outputs or sources:
        raise InputError(f"{min(foreign)}: already exists, and foxing did not write it; choose another directory")
    if not overwrite and (replaced := existing.intersection(page_outputs)):
        raise InputError(f"{min(replaced)}: already exists; choose another directory, or pass --overwrite")
    _validate_other_coco_files(
        previous_outputs, planned_cocos.keys(), [job.image for job in jobs if job.image in existing]
    )
    coco_outputs = {
        path: _CocoOutput(source, read_previous_results(source, path, images))
        for path, (source, images) in planned_cocos.items()
    }
    write_output_index(output_directory, {*previous_outputs, *page_outputs, *coco_outputs, *metadata_paths})
    for directory in {path.parent for path in (*page_outputs, *coco_outputs)}:
        for partial_file in directory.glob(f".*{PARTIAL_SUFFIX}"):  # left by a killed run
            partial_file.unlink()
    for path in metadata_paths:
        write_file_atomically(path, format_metadata(rows, path))
    for path in existing & coco_outputs.keys():
        coco = coco_outputs[path]  # without the images that are about to change
        write_file_atomically(path, serialize_coco(coco.source, coco.images))
    return coco_outputs


def _validate_other_coco_files(previous_outputs: Set[Path], planned_cocos: Set[Path], replaced: Sequence[Path]) -> None:
    """Raise `InputError` if a COCO file that this run does not rewrite lists one of the `replaced` images."""
    other_cocos = (
        path
        for path in previous_outputs - planned_cocos
        if path.suffix.lower() == ".json" and path.with_suffix(".png") not in previous_outputs
    )
    images = FileMatcher(replaced, {})
    match_coco_files(images, list(filter(Path.exists, other_cocos)), is_complete=False)
    if stale_scan := next((scan_files for scan_files in images.scans if scan_files.coco), None):
        raise InputError(
            f"{stale_scan.annotation}: would become stale for {stale_scan.image.name}; choose another directory"
        )


def _build_metadata_rows(
    items: Sequence[Item], jobs: list[_PageJob], output_directory: Path
) -> dict[str, dict[str, str]]:
    """Groups, splits and labels are kept, or related pages could later be assigned to different splits."""
    unit_sizes = Counter(item.unit for item in items)
    rows = dict[str, dict[str, str]]()
    for item, job in zip(items, jobs, strict=True):
        group = job.scan.metadata.group or (item.unit if unit_sizes[item.unit] > 1 else None)
        columns = {key: value for key, value in (("group", group), ("split", item.split)) if value}
        rows[to_printable_name(job.image.relative_to(output_directory).as_posix())] = columns | job.scan.metadata.labels
    return rows


def _plan_coco_outputs(jobs: list[_PageJob]) -> dict[Path, _CocoOutput]:
    """For each COCO file to write, return its input file and the entries of it that are degraded."""
    coco_outputs = dict[Path, _CocoOutput]()
    for job in jobs:
        if (target := job.get_coco_output_path()) and job.scan.files.annotation and job.scan.files.coco:
            source, images = coco_outputs.setdefault(target, _CocoOutput(job.scan.files.annotation, []))
            images.append(job.scan.files.coco)
            if not source.samefile(job.scan.files.annotation):
                raise InputError(f"{source} and {job.scan.files.annotation} would both become {target}; rename one")
    return coco_outputs


def _write_page_files(job: _PageJob) -> tuple[Path | None, CocoImage | None]:
    """Write one page. If its ground truth came from a COCO file, return that file's output path and the new entry."""
    degraded, files, entry = _degrade_page(job)
    has_lost_text = degraded.text is None
    if is_partial_line_image(degraded.regions, degraded.text):  # a text file beside a line image is its label
        degraded = replace(degraded, text=None)
    if files or entry:  # the rewritten annotation holds the regions
        degraded = replace(degraded, regions=Regions.from_roots(), keypoints=np.empty((0, 2)))
    files |= dict(encode_sample_files(degraded, stem := job.image.stem))
    if (
        (transcription_path := job.scan.files.transcription)
        and normalise_name(transcription_path.name).endswith(".gt.txt")
        and f"{stem}.txt" in files
    ):
        files[f"{stem}.gt.txt"] = files.pop(f"{stem}.txt")
    if transcription_path and has_lost_text:
        logging.getLogger("foxing").warning(
            f"{job.image.name} has no text: part of it is occluded, and the transcription has no positions"
        )
    # The image is deleted first and written last, so an existing image has complete and current ground truth.
    for path in job.list_output_paths():
        path.unlink(missing_ok=True)
    for name in sorted(files, key=job.image.name.__eq__):
        write_file_atomically(job.image.with_name(name), files[name])
    return job.get_coco_output_path(), entry


def _degrade_page(job: _PageJob) -> tuple[Sample, dict[str, bytes], CocoImage | None]:
    """Return the degraded sample, its rewritten markup file by name, and its rewritten COCO entry."""
    document = shared.copy() if (shared := job.scan.read_optional_document()) else None
    sample, _, frame = job.scan.read_contents(document)
    scan_files = job.scan.files
    if not (frame and scan_files.annotation):
        return job.pipeline(sample, job.seed), {}, None

    def degrade_with(ground_truth: SpatialGroundTruth) -> Sample:
        scaled = frame.transform_annotations(ground_truth)
        masks = {**sample.masks, **scaled.masks}
        return job.pipeline(replace(sample, regions=scaled.regions, keypoints=scaled.keypoints, masks=masks), job.seed)

    if scan_files.coco:
        coco_rewriter = CocoRewriter(scan_files.coco, frame.declared_size)
        degraded = degrade_with(coco_rewriter.ground_truth)
        name = PurePosixPath(*job.image.relative_to(job.output_directory).parts[-len(scan_files.coco.path.parts) :])
        return degraded, {}, coco_rewriter.rewrite_annotation(degraded, str(name))
    assert document
    markup_rewriter = MarkupRewriter(document, frame.declared_size)
    degraded = degrade_with(markup_rewriter.ground_truth)
    scale = np.ones(2) if document.in_pixels else frame.scale
    width, height = np.divide(degraded.size, scale).round().astype(int).tolist()
    with prefix_errors_with_path(scan_files.annotation):
        content = markup_rewriter.rewrite_annotation(
            degraded.regions.scale_coordinates(1 / scale), job.image.name, (width, height)
        )
    return degraded, {job.image.stem + document.suffix: content}, None
