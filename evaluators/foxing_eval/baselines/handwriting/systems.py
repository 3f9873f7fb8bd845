"""The handwriting recognisers as registered systems."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from foxing.core import import_extra
from foxing.formats import read_words
from foxing_eval.harness import System


class _Recogniser(System):
    task: ClassVar[str] = "handwriting"

    lexicon: Path | None = None
    """A text file of the possible words. Default: the training words and 1,000 common words."""
    synthetic: int = Field(default=1500, ge=0, le=100_000)
    """The number of synthetic words added to the training data."""
    seed: int = Field(default=0, ge=0)
    """The seed for the synthetic words."""

    def _get_estimator_parameters(self) -> dict[str, Any]:
        return self.model_dump() | {"lexicon": self.lexicon and read_words(self.lexicon)}


class PenLattice(_Recogniser):
    """Recognises a written word with an SVM on a grapheme lattice, letter-pair rescoring and a lexicon."""

    name: ClassVar[str] = "pen_lattice"

    reject: bool = True
    """Whether the SVM has a class for non-characters."""
    pairs: bool = True
    """Whether hypotheses are rescored by adjacent letter pairs."""

    def build_estimator(self) -> Any:
        from foxing_eval.baselines.handwriting.recogniser import WordRecogniser

        return WordRecogniser(**self._get_estimator_parameters())


class PenHmm(_Recogniser):
    """Recognises a written word with per-letter hidden Markov models and a lexicon. Needs the `hmm` extra."""

    name: ClassVar[str] = "pen_hmm"

    def build_estimator(self) -> Any:
        from foxing_eval.baselines.handwriting.hmm import HmmRecogniser

        import_extra("hmmlearn", "hmm")
        return HmmRecogniser(**self._get_estimator_parameters())
