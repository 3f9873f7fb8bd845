"""Tesseract against RapidOCR, on each degradation alone. Run it as `python examples/ocr_study.py OUT`.

It needs the `ocr` extra, and `pip install rapidocr onnxruntime`.
"""

import os
import sys
from functools import cache
from pathlib import Path

import foxing
import foxing_eval

PAGES = 6
LEVELS = [1, 2, 3, 4, 5]


@cache
def load_rapidocr():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from rapidocr import RapidOCR

    settings = {"Global.use_cls": False, "Det.limit_type": "max", "EngineConfig.onnxruntime.intra_op_num_threads": 1}
    return RapidOCR(params=settings | {"Global.log_level": "error"})


def run_rapidocr(image):
    return "\n".join(load_rapidocr()(image).txts or ())


def main(output_directory):
    sweeps = [{"name": name, "steps": [name], "levels": LEVELS} for name in foxing.degradations()]
    recipe = {
        "source": {"kind": "typeset", "colour": True, "width": 80, "height": 40, "headings": 0},
        "subsets": [subset | {"family": "page"} for subset in [{"name": "clean"}, *sweeps]],
        "splits": {"test": 1},
    }
    dataset = foxing.generate(recipe, output_directory / "pages", count=PAGES * (1 + len(sweeps) * len(LEVELS)))
    systems = {"tesseract": "tesseract", "rapidocr": f"{__file__}:run_rapidocr"}
    runs = [
        foxing_eval.evaluate(dataset, system, "ocr:profile=plain", name=name, out=output_directory / name)
        for name, system in systems.items()
    ]
    for name in ("report.html", "report.md", "report.json"):
        foxing_eval.report(runs, output_directory / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
