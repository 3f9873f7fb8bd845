"""Closed word classes of English and French, and language detection from them."""

from collections.abc import Mapping


def _parse_word_classes(**word_lists: str) -> dict[str, frozenset[str]]:
    return {name: frozenset(word.replace("_", " ") for word in words.split()) for name, words in word_lists.items()}


FUNCTION_WORDS = _parse_word_classes(
    en="the a an of to in on at by for with from as and or but if not no is are was were be been am have has had do "
    "does did will would can could should it its this that these those i you he she we they me him her us them my "
    "your his our their which who what when there here so than then s t ll ve re d m",
    fr="le la les un une des du de d l à au aux en dans sur par pour avec sans et ou mais si ne n pas est sont était "
    "être a ont avez avons ce cet cette ces c je j tu il elle nous vous ils elles on me te se s lui leur mon ma mes "
    "ton ta tes son sa ses notre nos votre vos qui que qu y",
)

DISCOURSE = _parse_word_classes(
    addition="also moreover furthermore besides additionally in_addition as_well aussi également de_plus en_outre",
    analogy="likewise similarly just_as as_if comme ainsi_que de_même pareillement",
    purpose="so_that order_to so_as afin pour_que le_but",
    cause="because since due_to owing_to parce car puisque grâce_à cause_de",
    consequence="therefore thus hence consequently so donc ainsi alors par_conséquent",
    enumeration="firstly secondly finally lastly premièrement deuxièmement ensuite enfin d_abord",
    example="for_example for_instance such_as e_g par_exemple notamment tel_que",
    hypothesis="if unless suppose assuming perhaps maybe probably si supposons peut_être à_condition",
    intensity="very extremely absolutely totally completely highly très extrêmement absolument totalement trop",
    opposition="but however although though whereas instead nevertheless mais cependant pourtant toutefois néanmoins",
    time="when while before after until meanwhile quand lorsque pendant avant après depuis",
)

SYNTAX = _parse_word_classes(
    negation="not never nothing nobody neither nor cannot t ne pas jamais rien aucun aucune",
    question="why how what where pourquoi comment combien quel quelle est_ce",
    subordination="that which whose whom whether qui que dont lequel",
    modal="can could may might must should peut pouvez peux doit devez faut",
    request="please let_us veuillez merci_de vous_plaît",
)

ENUNCIATION = _parse_word_classes(
    first_singular="i me my mine myself je j moi mon ma mes",
    first_plural="we us our ours nous notre nos",
    second="you your yours yourself tu toi tes vous votre vos",
    third="he she him her his they them their il elle ils elles lui leur leurs",
    reported="said says wrote writes asked according_to dit écrit selon déclaré",
    past="was were had did been était étaient avait avaient été fut",
    present="is are am has does est sont suis sommes êtes",
    future="will ll shall going_to sera seront serez aura aurez allons",
    conditional="would could serait aurait pourrait voudrais",
    deixis="now today tomorrow yesterday maintenant aujourd demain hier",
)

TENSE_ENDINGS: dict[str, dict[str, tuple[str, ...]]] = {
    "en": {"past": ("ed",)},
    "fr": {
        "past": ("aient", "èrent", "é", "ée", "és"),
        "future": ("era", "erez", "eront", "irez"),
        "conditional": ("erait",),
    },
}
PASSIVES = {
    "en": (frozenset(["is", "are", "was", "were", "be", "been", "being"]), ("ed", "en")),
    "fr": (frozenset(["est", "sont", "été", "être", "sera", "seront", "fut"]), ("é", "ée", "és", "ées")),
}
"""The auxiliaries, and the endings of a participle."""

_DISTINCTIVE_WORDS = {
    name: words - FUNCTION_WORDS["fr" if name == "en" else "en"] for name, words in FUNCTION_WORDS.items()
}


def detect_language(counts: Mapping[str, int]) -> str:
    """Return `en`, `fr` or `other`. `counts` maps each lower-case word to its number of occurrences."""
    match_counts = {
        name: sum(counts[word] for word in words & counts.keys() if len(word) > 1)
        for name, words in _DISTINCTIVE_WORDS.items()
    }
    language = max(match_counts, key=match_counts.__getitem__)
    return language if match_counts[language] > 0.07 * sum(counts.values()) else "other"
