from dataclasses import replace
from functools import cache
from itertools import combinations, pairwise

import numpy as np
import pytest
from sklearn.svm import SVC

import foxing
from fixtures.samples import require_public_data
from foxing.formats.pen import read_ink
from foxing.pen.synthesis import WriterStyle, load_common_words
from foxing.pen.trajectory import Trajectory
from foxing_eval import evaluate, report
from foxing_eval.baselines.handwriting.characters import CharacterSvm, couple_probabilities
from foxing_eval.baselines.handwriting.lattice import Lattice
from foxing_eval.baselines.handwriting.lexicon import Lexicon, align_spelling, score_spellings
from foxing_eval.baselines.handwriting.recogniser import WordRecogniser
from foxing_eval.protocols.robustness import curves
from foxing_eval.tasks.handwriting import Handwriting

WORDS = load_common_words()[::25]


def synthesize_writings(count, seed):
    rng = np.random.default_rng(seed)
    return [WriterStyle.sample_style(rng).write_word(WORDS[index % len(WORDS)], rng) for index in range(count)]


@cache
def get_recogniser():
    return WordRecogniser(load_common_words(), synthetic=500).fit([], [])


def write_unipen(directory, writer, writings):
    lines = [f".WRITER_ID {writer}"]
    first = 0
    for writing in writings:
        strokes = writing.trajectory.split_strokes()
        lines.append(f'.SEGMENT WORD {first}-{(first := first + len(strokes)) - 1} OK "{writing.text}"')
        lines += [".PEN_DOWN\n" + "\n".join(f"{x:.3f} {-y:.3f}" for x, y in stroke) for stroke in strokes]
    (directory / f"{writer}.dat").write_text("\n".join(lines))


@pytest.mark.parametrize("count", [2, 5])
def test_margins_match_libsvm(count):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 6)).astype(np.float32)
    classes = np.arange(200) % count
    actual = CharacterSvm(rows, classes, 3)
    expected = SVC(C=3, gamma=actual.gamma, decision_function_shape="ovo").fit(rows, classes).decision_function(rows)
    assert actual.compute_margins(rows) == pytest.approx(expected if count > 2 else -expected[:, None], abs=0.1)


def test_coupling_recovers_consistent_probabilities():
    expected = np.random.default_rng(0).dirichlet(np.ones(6), 10)
    i, j = np.triu_indices(6, 1)
    assert couple_probabilities(expected[:, i] / (expected[:, i] + expected[:, j]), 6) == pytest.approx(expected)


def test_decoding_matches_exhaustive_search():
    scores = np.random.default_rng(0).normal(size=(3, 7, 3))
    lexicon = Lexicon.from_words(["ab", "abc", "abca", "cba"], "abc")

    def score_path(codes, bounds):
        steps = zip(codes, pairwise(bounds), strict=False)
        return sum(scores[code, a, b - a - 1] if b - a <= 3 else -np.inf for code, (a, b) in steps)

    for codes, score in zip(lexicon.codes, score_spellings(scores, lexicon.codes, lexicon.prefix_lengths), strict=True):
        best = max(score_path(codes, [0, *cuts, 7]) for cuts in combinations(range(1, 7), (codes >= 0).sum() - 1))
        assert score == pytest.approx(best)
        assert best == -np.inf or score_path(codes, align_spelling(scores, codes)) == best


def test_the_hmm_decoder_agrees_with_hmmlearn():
    hmm = pytest.importorskip("hmmlearn.hmm")
    from foxing_eval.baselines.handwriting.hmm import _run_viterbi

    model = hmm.CategoricalHMM(4, n_features=3)
    model.startprob_ = np.eye(4)[0]
    model.transmat_ = 0.5 * np.eye(4) + 0.5 * np.eye(4, k=1) + np.diag([0, 0, 0, 0.5])
    model.emissionprob_ = np.array([[0.7, 0.3, 0], [0.2, 0.8, 0], [0.6, 0.4, 0], [0, 0, 1]])
    observations = np.append(np.random.default_rng(0).integers(2, size=12), 2)
    with np.errstate(divide="ignore"):
        transitions = np.log([[1, 0.5, 0, 0, 0], [0, 0.5, 0.5, 0, 0.5], [1, 0.5, 0, 0, 0.5]])
        emissions = np.log(model.emissionprob_)
    score = _run_viterbi(
        emissions[:3, observations[:-1]].T.copy(),
        transitions,
        np.array([0, 2, 3]),
        np.array([[0, 1, -1]]),
        np.array([0]),
    )
    assert score[0] == pytest.approx(model.decode(observations[:, None])[0])


def test_a_wave_is_cut_at_its_extrema():
    x = np.linspace(0, 6 * np.pi, 300)
    lattice = Lattice.from_trajectory(Trajectory.from_strokes([np.column_stack([x / 8, -np.cos(x)])]))
    assert len(lattice) == 6
    assert np.abs(lattice.word.points[lattice.cuts[:-1], 1] + 0.5).min() > 0.4


def test_recognition_is_invariant_to_scale_translation_and_dot_order():
    rng = np.random.default_rng(2)
    strokes = (
        replace(WriterStyle.sample_style(rng), joins=0, delayed=0).write_word("mind", rng).trajectory.split_strokes()
    )
    dot_last = sorted(strokes, key=lambda stroke: np.ptp(stroke, axis=0).max() < 0.3)
    assert dot_last[-1] is not strokes[-1]
    assert get_recogniser().readings([37 * s + 900 for s in dot_last]) == pytest.approx(
        get_recogniser().readings(strokes), abs=0.01
    )


def test_synthetic_training_transfers_to_real_writer():
    words = [
        w
        for w in read_ink(require_public_data("online_hw/unipen_train_r01_v07/data/6/art/art01tst.dat"))
        if w.text in load_common_words()
    ]
    predictions = get_recogniser().predict([word.trajectory for word in words])
    assert len(words) > 40
    assert np.mean([prediction == word.text for prediction, word in zip(predictions, words, strict=True)]) > 0.75


def test_degenerate_and_oversized_trajectories():
    degenerate = [[[[0, 0]]], [[[0, 0], [9, 0]]], [[[0, 0], [0, 9]]], [[[0, 0]], [[5, 5]]], [[[1, 1], [1, 1]]]]
    assert set(get_recogniser().predict(degenerate)) <= {"", *load_common_words()}
    with pytest.raises(foxing.InputError, match="too much ink"):
        get_recogniser().predict([[np.random.default_rng(0).random((5000, 2))]])


@pytest.mark.parametrize("system", ["pen_lattice", "pen_hmm"])
def test_files_are_evaluated_on_unseen_writers(tmp_path, system):
    pytest.importorskip("hmmlearn" if system == "pen_hmm" else "sklearn")
    for seed, writer in enumerate(["ann", "bob"]):
        write_unipen(tmp_path, writer, synthesize_writings(20, seed))
    (tmp_path / "words.txt").write_text("\n".join(WORDS))
    task = "handwriting:writers=bob,perturb=tremor,levels=5"
    assert {(e.source_id, e.split) for e in Handwriting(writers="bob").load_examples(tmp_path)} == {
        ("ann", "train"),
        ("bob", "test"),
    }
    run = evaluate(tmp_path, f"{system}:synthetic=150,lexicon={tmp_path}/words.txt", task, workers=0)
    curve = curves(run)["tremor"]
    assert curve[5].value <= curve[0].value > 0.7
    assert not run.failures
    assert "tremor" in report(run, format="html")


def test_a_generated_dataset_is_evaluated(tmp_path):
    foxing.generate("pen-words", out=tmp_path / "words", count=150, workers=1)
    assert evaluate(tmp_path / "words", "pen_lattice:synthetic=0", workers=0).scores["word_accuracy"] > 0.6
    with pytest.raises(foxing.InputError, match="for pen files"):
        evaluate(tmp_path / "words", "pen_lattice", "handwriting:perturb=slant")
