import pickle
from email.utils import formatdate

import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve

from foxing import InputError
from foxing_eval import evaluate, report
from foxing_eval.baselines.mail.classifier import MailFilter
from foxing_eval.baselines.mail.criteria import CRITERIA, TokenizedMessage
from foxing_eval.mail.perturbations import PERTURBATIONS
from foxing_eval.protocols.robustness import curves
from foxing_eval.tasks.mail import Mail, compute_precision_at_recall

TOPICS = {"spam": "win money prize offer free cash bonus", "ham": "meeting lunch report agenda minutes draft review"}


def make_message(text, day=0, sender="a@example.org"):
    head = f"From: {sender}\nDate: {formatdate(1e9 + 86400 * day)}\nContent-Type: text/plain; charset=utf-8\n"
    return f"{head}\n{text}\n".encode()


def make_corpus(count=60, topics=TOPICS):
    rng = np.random.default_rng(0)
    classes = [list(topics)[day % len(topics)] for day in range(count)]
    return [
        make_message(" ".join(rng.choice(topics[name].split(), 5)), day) for day, name in enumerate(classes)
    ], classes


@pytest.mark.parametrize("profiles", ["margin", "centroid"])
def test_each_class_gets_a_profile(profiles):
    fitted = MailFilter(profiles=profiles).fit(*make_corpus(90, TOPICS | {"sport": "goal match team score"}))
    fitted = pickle.loads(pickle.dumps(fitted))
    assert fitted.predict([make_message("free cash"), make_message("the agenda"), make_message("goals")]).tolist() == [
        "spam",
        "ham",
        "sport",
    ]
    verdict = fitted.explain(make_message("prize"))
    assert (verdict.label, verdict.reasons[0][0]) == ("spam", "words: prize") and verdict.reasons[0][1] > 0


def test_network_maps_rare_word_to_known_word():
    messages, classes = make_corpus(400)
    messages += [make_message("casino jackpot")] * 3 + [make_message("casino")] * 3
    with_it, without = (MailFilter(["words"], network=n).fit(messages, classes + ["spam"] * 6) for n in (True, False))
    verdict = with_it.explain(make_message("jackpot"))
    assert (verdict.label, verdict.reasons[0][0]) == ("spam", "words: casino (for jackpot)")
    assert not without.explain(make_message("jackpot")).reasons


def test_partial_fit_equals_fit():
    (messages, classes) = make_corpus()
    news = [make_message("bonus newsletter"), make_message("your bonus newsletter")]
    fitted = MailFilter().fit(messages, classes)
    assert fitted.predict(news).tolist() == ["spam"] * 2
    assert fitted.partial_fit(news, ["ham"] * 2).predict(news).tolist() == ["ham"] * 2
    whole = MailFilter().fit(messages + news, classes + ["ham"] * 2)
    assert fitted.predict_proba(messages) == pytest.approx(whole.predict_proba(messages), abs=1e-3)


def test_rules_override_profiles():
    rules = {"headers: from boss@example.org": "ham", "headers: language fr": "spam"}
    fitted = MailFilter(rules=rules).fit(*make_corpus())
    posing = make_message("free cash", sender='"boss@example.org" <x@example.net>')
    asked = [make_message("free cash", sender="Boss@example.org"), make_message("le meeting est dans la salle"), posing]
    assert fitted.predict(asked).tolist() == ["ham", "spam", "spam"]
    assert fitted.explain(asked[1]).reasons[0][0] == "rule: headers: language fr"


def test_custom_criterion_runs_in_parallel():
    def extract_parity_feature(message):
        return {str(len(message.words) % 2): 1}

    messages = [make_message("a " * (index % 8 + 1)) for index in range(400)]
    classes = ["odd", "even"] * 200
    fitted = MailFilter([extract_parity_feature]).fit(messages, classes)
    assert fitted.set_params(n_jobs=2).predict(messages).tolist() == classes


@pytest.mark.parametrize(
    "text",
    [
        "However, your file was deleted because we will not keep it, for example the point of sale?\n",
        "Cependant, votre fichier est supprimé car nous ne garderez pas, par exemple le point de vente ?\n",
    ],
)
def test_english_and_french_yield_equal_features(text):
    found = {trait for criterion in CRITERIA.values() for trait in criterion(TokenizedMessage(make_message(text)))}
    present = {trait.rpartition(" ")[0] for trait in found if not trait.endswith(" 0")}
    assert {"opposition", "cause", "example", "passive", "negation", "interrogative"} <= present
    assert {"second", "first_plural", "future", "past"} <= present
    assert {"language en", "point of sale"} <= found or {"language fr", "point de vente"} <= found


def test_other_filters_verdicts_are_not_read():
    plain = TokenizedMessage(make_message("hello"))
    marked = TokenizedMessage(b"X-Spam-Status: Yes\nStatus: RO\n" + make_message("hello"))
    assert all(criterion(plain) == criterion(marked) for criterion in CRITERIA.values())


def generate_malformed_messages():
    nested = b"".join(b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (index, index) for index in range(3000))
    yield from (b"", b"\xff\0" * 99, nested, nested[:9500], b'Content-Type: text/plain; a="' + b";" * 500_000)
    for charset in (b"=nonsense", b"=hex", b"=idna", b"=utf-7", b"*=x\0''%ff", b"*0=a; charset*=b", b"=\xe9"):
        yield b"Subject: =?%s?b?A?= \xe9\nContent-Type: text/html; charset%s\n\n+2AA-<b>\xe9" % (charset[1:], charset)
    whole = (
        b"Subject: =?utf-8?q?caf=C3=A9?=\nDate: Mon, 1 Jan 2001 10:00 +0100\nFrom: a@b.c\n"
        b'Content-Type: multipart/mixed; boundary="b"\n\n--b\nContent-Type: text/html; charset=utf-8\n'
        b"Content-Transfer-Encoding: base64\n\nPGI+aGVsbG88L2I+\n"
        b"--b\nContent-Type: message/rfc822\n\nTo: x\n\nhi\n--b--\n"
    )
    rng = np.random.default_rng(0)
    for _ in range(400):
        mutant = np.frombuffer(whole, np.uint8).copy()
        mutant[rng.integers(len(whole), size=6)] = rng.choice(list(b'\0\n\r\xff*;="?9 '), 6)
        yield mutant.tobytes()


def test_malformed_messages_are_classified_and_perturbed():
    messages = list(generate_malformed_messages())
    messages += [PERTURBATIONS["typing"](raw, 5, np.random.default_rng(0)) for raw in messages]
    assert np.isfinite(MailFilter().fit(*make_corpus()).predict_proba(messages)).all()


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [({"criteria": ["wrods"]}, "did you mean 'words'"), ({"rules": {"words: a": "junk"}}, "class 'junk'")],
)
def test_invalid_parameters_are_rejected(parameters, cause):
    with pytest.raises(InputError, match=cause):
        MailFilter(**parameters).fit(*make_corpus())


def test_precision_at_recall_matches_scikit_learn():
    rng = np.random.default_rng(0)
    is_spam = rng.random(900) < 0.4
    chances = (is_spam + rng.normal(0, 0.4, 900)).round(1)
    precisions, recalls, _ = precision_recall_curve(is_spam, chances)
    assert compute_precision_at_recall(is_spam, chances) == pytest.approx(precisions[recalls >= 0.984][-1])


@pytest.fixture
def folders(tmp_path):
    for day, (raw, name) in enumerate(zip(*make_corpus(), strict=True)):
        (folder := tmp_path / {"spam": "Junk E-mail", "ham": "not-spam"}[name]).mkdir(exist_ok=True)
        (folder / f"{99 - day}.eml").write_bytes(raw)
    return tmp_path


def test_split_is_chronological_without_duplicates(folders):
    (folders / "not-spam/copy.eml").write_bytes((folders / "not-spam/98.eml").read_bytes())
    examples = Mail().load_examples(folders)
    assert [(e.input, e.labels["class"]) for e in examples] == list(zip(*make_corpus(), strict=True))
    assert [example.split for example in examples] == ["train"] * 36 + ["test"] * 24


@pytest.mark.parametrize("system", ["mail_filter", "mail_bayes", "mail_svm", MailFilter()])
def test_perturbations_yield_robustness_curve(folders, system):
    run = evaluate(folders, system, "mail:perturb=swaps,levels=5", workers=0)
    assert 1 == curves(run)["swaps"][0].value >= curves(run)["swaps"][5].value and not run.failures
    assert "98.4% recall" in report(run, format="html")


def test_failure_never_outscores_a_prediction(folders):
    run = evaluate(folders, lambda raw: "perhaps", "mail", workers=0)
    assert (run.failures, run.scores["accuracy"], run.scores["f"]) == (24, 0, 0)
