"""Distinct real pages, copies of them, and invoices that share a template, for the near-duplicate study."""

import io
import json

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import foxing
from fixtures.real_pages import DEVELOPMENT, HELD_OUT
from fixtures.samples import require_public_data

MAX_SIDE = 1600
PATTERNS = (
    "transfer/binarization/*/*.jpg",
    "parsing/omnidocbench/*/images/*",
    "parsing/sroie/*.jpg",
    "parsing/funsd/*.png",
    "photos/*/flat_document.png",
    "music/*.png",
)


def list_pages(held_out):
    """Every second page is held out. The DIBCO 2011 pages are listed once, from transfer/."""
    paths = [path for pattern in PATTERNS for path in sorted(require_public_data(".").glob(pattern))]
    paths += [require_public_data(name) for name in (DEVELOPMENT | HELD_OUT).values() if "dibco" not in name]
    return paths[held_out::2]


def read_transcription(path):
    if "sroie" in path.parts:
        return "\n".join(row.split(",", 8)[-1] for row in path.with_suffix(".csv").read_text().splitlines())
    if "funsd" in path.parts:
        return "\n".join(field["text"] for field in json.loads(path.with_suffix(".json").read_text())["form"])
    if "omnidocbench" in path.parts:
        return (path.parent.parent / "mds" / f"{path.stem}.md").read_text()
    if "photos" in path.parts:
        return " ".join(word["text"] for word in json.loads((path.parent / "ground_truth_words.json").read_text()))
    return foxing.load(path).text


def rescale_image(image, factor):
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def read_image(path):
    image = foxing.load(path).image
    return rescale_image(image, min(1, MAX_SIDE / max(image.shape)))


def recompress_image(image, quality):
    stream = io.BytesIO()
    Image.fromarray(image).save(stream, "JPEG", quality=quality)
    return np.asarray(Image.open(stream))


def create_degrader(**levels):
    steps = [{"model": model, "level": level} for model, level in levels.items()]
    return lambda image, seed: foxing.Pipeline(steps)(foxing.Sample(image), seed=seed).image


COPIES = {
    "grey or RGB": lambda image, _: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY if image.ndim == 3 else cv2.COLOR_GRAY2RGB),
    "JPEG 25": lambda image, _: recompress_image(image, 25),
    "half size, JPEG 75": lambda image, _: recompress_image(rescale_image(image, 0.5), 75),
    "quarter turn": lambda image, _: np.ascontiguousarray(np.rot90(image)),
    "rotation 5": create_degrader(rotation=5),
    "paper_3d 3": create_degrader(paper_3d=3),
    "ink 3": create_degrader(kanungo=3, ink_spots=3),
    "paper 3": create_degrader(bleed_through=3, foxing=3, water_stains=3, holes=3),
    "photo 2": create_degrader(paper_3d=2, cast_shadow=2, defocus=2, jpeg=2),
}


def fill_invoice(path, seed):
    """Another invoice on the same template: every number and a fixed quarter of the other words are replaced."""
    rng = np.random.default_rng(seed)
    image = Image.open(path).convert("L")
    canvas = ImageDraw.Draw(image)
    words = []
    for index, word in enumerate(json.loads((path.parent / "ground_truth_words.json").read_text())):
        text = word["text"]
        if index % 4 == 3 or any(map(str.isdigit, text)):
            alphabets = ("0123456789" if old.isdigit() else "aeinorsthdl" if old.isalpha() else old for old in text)
            text = "".join(rng.choice(list(alphabet)) for alphabet in alphabets)
            box = (word["left"], word["top"], word["left"] + word["width"], word["top"] + word["height"])
            canvas.rectangle(box, fill=255)
            canvas.text(box[:2], text, fill=0, font=ImageFont.load_default(0.7 * word["height"]))
        words.append(text)
    return np.asarray(image), " ".join(words)
