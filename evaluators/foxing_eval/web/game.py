"""The "real or synthetic?" game. The browser learns which crop is synthetic only after the answer is stored."""

import secrets
import time
from collections import OrderedDict
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from foxing.core import Array, InputError
from foxing.fitting import PageInput, TextLayout, describe_page_input, detect_colour_mode, load_text_pages
from foxing_eval.web.game_answers import CHOICE_COUNT, AnswerLog
from foxing_eval.web.server import Content, Site, create_asset_route

_CROP_SIZE_IN_X_HEIGHTS = (9, 5)  # width and height
_MIN_SIDE = 48
_MAX_SIDE = 480
_CROPS_PER_PAGE = 40
_MAX_OPEN_ROUNDS = 200


class Crop(NamedTuple):
    page: str
    pixels: Array


class _Round(NamedTuple):
    crops: list[Crop]
    synthetic: int
    started: float


class Game:
    """Shows three real crops and one synthetic crop in each round.

    Args:
        real: The real pages.
        synthetic: The synthetic pages.
        out: The JSON Lines file to which answers are appended.
        count: The maximum number of pages from each set.
    """

    def __init__(self, real: PageInput, synthetic: PageInput, out: Path, count: int = 12) -> None:
        self._rng = np.random.default_rng()
        self._open_rounds = OrderedDict[str, _Round]()
        self._size: tuple[int, int] | None = None
        self._checksum = sha256()
        self._colour = True
        real_crops = self._extract_crops(real, count, CHOICE_COUNT - 1)
        synthetic_crops = self._extract_crops(synthetic, count, 1)
        round_count = min(
            len(real_crops) // (CHOICE_COUNT - 1), len(synthetic_crops)
        )  # otherwise one set would repeat sooner, revealing it
        self._real = self._sample_crops([], real_crops, round_count * (CHOICE_COUNT - 1))
        self._synthetic = self._sample_crops([], synthetic_crops, round_count)
        self._shape = np.min([crop.pixels.shape[:2] for crop in self._real + self._synthetic], axis=0)
        self._queues: tuple[list[Crop], list[Crop]] = [], []
        self.answers = AnswerLog(out, self._checksum.hexdigest()[:16])

    def create_site(self) -> Site:
        files = {
            "": create_asset_route("game.html"),
            "game.js": create_asset_route("game.js"),
            "game.css": create_asset_route("game.css"),
        }
        return Site({**files, "crop": self._encode_crop}, {"round": self._start_round, "answer": self._record_answer})

    def _extract_crops(self, pages: PageInput, count: int, min_count: int) -> list[Crop]:
        crops = list[Crop]()
        has_colour = False
        for sample, layout in load_text_pages(pages, count):
            self._checksum.update(sample.image.data)
            has_colour |= detect_colour_mode(sample.image) == "colour"
            crops += [Crop(str(sample.id), sample.image[window].copy()) for window in self._select_windows(layout)]
        if len(crops) < min_count:
            raise InputError(
                f"{describe_page_input(pages)}: has too little text for {min_count} crops; give more pages"
            )
        self._colour &= has_colour  # if one set is greyscale, colour alone would reveal the other
        return crops

    def _select_windows(self, layout: TextLayout) -> list[tuple[slice, slice]]:
        if self._size is None:
            width, height = (
                np.clip(np.multiply(_CROP_SIZE_IN_X_HEIGHTS, layout.height), _MIN_SIDE, _MAX_SIDE).astype(int).tolist()
            )
            self._size = width, height
        return layout.select_windows(self._size, _CROPS_PER_PAGE)

    def _sample_crops(self, queue: list[Crop], crops: list[Crop], count: int) -> list[Crop]:
        """Sample `count` of `crops` without replacement. `queue` holds the remainder, and is refilled as needed."""
        if len(queue) < count:
            queue[:] = [crops[index] for index in self._rng.permutation(len(crops))]
        return [queue.pop() for _ in range(count)]

    def _start_round(self, _: dict[str, Any]) -> dict[str, Any]:
        crops = self._sample_crops(self._queues[0], self._real, CHOICE_COUNT - 1)
        position = int(self._rng.integers(CHOICE_COUNT))
        crops[position:position] = self._sample_crops(self._queues[1], self._synthetic, 1)
        self._open_rounds[round_id := secrets.token_hex(8)] = _Round(crops, position, time.monotonic())
        if len(self._open_rounds) > _MAX_OPEN_ROUNDS:
            self._open_rounds.popitem(last=False)
        return {"round": round_id, "score": self.answers.compute_score()}

    def _parse_choice(self, values: dict[str, Any]) -> tuple[_Round, int]:
        if (game_round := self._open_rounds.get(str(values.get("round")))) is None:
            raise InputError("that round is over; go on to the next")
        if str(values.get("position")) not in map(str, range(CHOICE_COUNT)):
            raise InputError(f"position: should be from 0 to {CHOICE_COUNT - 1}")
        return game_round, int(values["position"])

    def _encode_crop(self, query: dict[str, Any]) -> Content:
        """Encode a crop as uncompressed BMP, so that all responses have the same length and header."""
        game_round, position = self._parse_choice(query)
        pixels = game_round.crops[position].pixels[: self._shape[0], : self._shape[1]]
        Image.fromarray(pixels).convert("RGB" if self._colour else "L").save(file := BytesIO(), "BMP")
        return Content(file.getvalue(), "image/bmp")

    def _record_answer(self, body: dict[str, Any]) -> dict[str, Any]:
        game_round, position = self._parse_choice(body)
        pages = [crop.page for crop in game_round.crops]
        seconds = round(time.monotonic() - game_round.started, 1)
        self.answers.append_answer(
            position == game_round.synthetic,
            crops=pages,
            synthetic=game_round.synthetic,
            chosen=position,
            seconds=seconds,
        )
        del self._open_rounds[body["round"]]
        return {"synthetic": game_round.synthetic, "score": self.answers.compute_score()}
