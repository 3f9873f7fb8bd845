"""Removes the tags that spam filters and mail gateways add to a subject."""

import re

_KEYWORD = re.compile(
    r"(?i)(?<![a-z])(?:(?:anti|un|no|non|not|possible)?spam(?:verdacht|med|my)?|junk(?:mail)?|bulk|phish(?:ing)?|scam|"
    r"fraud|virus|malware|infected|disarmed|suspect|suspected|suspicious|quar|quarantined?|unchecked|unsure|ham|ube|"
    r"uce|pmx|b(?:lack|lock)listed|gr[ae]ymail|massmail|marketing|external|ext|pourriel|ind\S{1,2}sirable)(?![a-z])"
)
# Every repetition is bounded, so that matching takes linear time.
_DELIMITED_TAG = re.compile(
    r"(?:[*#+=!_-]{0,10}[\[{<][^\[\]{}<>]{1,50}[\]}>]{1,3}[*#+=!_-]{0,10}"  # [SPAM], {Spam?}
    r"|(?<!\*)\*{1,20}[^*]{1,50}\*{1,20}(?:\([\d./ ]{1,12}\)\*{0,20})?"  # ***SPAM***, ***SPAM***(7.2)
    r"|(?P<delimiter>[#+=!_~-])(?P=delimiter){1,20}[^#+=!_~]{1,50}?(?P=delimiter){2,20}"  # ##SPAM##
    r"|^\([^()]{1,50}\))"  # (SPAM)
    r":?[ \t]?"
)
_QUALIFIER = r"(?:possible|possibly|probable|probably|likely|potential|suspected|maybe)[ -]"
_UNDELIMITED_TAG = re.compile(
    rf"^(?:(?i:(?:{_QUALIFIER})?(?:spam|junk|phishing|bulk)(?:[ -](?:low|med|medium|high))?\??(?::| -(?= )))"
    r"|SPAM(?= |$))[ \t]?"
)
_MAX_STACKED_TAGS = 10


def remove_subject_tags(subject: str) -> str:
    """Return `subject` without filter tags, such as `[SPAM]`, `*** Possible Spam (7.2) ***` and `SPAM:`.

    A mailing list's tag, such as `[spambayes]`, is kept unless one of its words is a filter's keyword.
    """
    for _ in range(_MAX_STACKED_TAGS):
        untagged = _DELIMITED_TAG.sub(_remove_if_filter_tag, subject) if _KEYWORD.search(subject) else subject
        untagged = _UNDELIMITED_TAG.sub("", untagged)
        if untagged == subject:
            break
        subject = untagged.lstrip()
    return subject


def _remove_if_filter_tag(match: re.Match[str]) -> str:
    return "" if _KEYWORD.search(match[0]) else match[0]
