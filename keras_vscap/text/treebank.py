"""Penn Treebank conventions for text between two spaces, as pycocoevalcap's tokenizer applies them."""

from functools import lru_cache

import regex

# Marks (Hindi's vowels) and joiners (in Persian's plurals) belong to their word.
_TAIL = r"[\p{L}\p{M}\d\u200c\u200d]*"
_WORD = rf"\p{{L}}{_TAIL}(?:[.!?]\p{{L}}{_TAIL})*"
_PART = rf"(?:[dDoOlL]'[\p{{L}}\d])?[\p{{L}}\d]{_TAIL}"
_COMPOUND = rf"{_PART}(?:[-_\u2010\u2011]{_PART})*"
_SLASH_PART = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
_INITIALS = r"[A-Za-z](?:\.[A-Za-z])*\."
_CLITIC = r"'(?i:[smd]|re|ve|ll)"
_ABBREVIATIONS = (
    "(?i:mr|mrs|ms|drs?|profs?|sens?|reps?|lt|col|gen|govs?|adm|rev|maj|sgt|cpl|pvt|capt|pres|jr|sr|bros|ph\\.d"
    "|ste?|ave|blvd|rd|mt|ft|sq|ct|bldg|dept|inc|cos?|corp|ltd|plc|univ|assn|intl|etc|al|vs|cf|est|tel|ext"
    "|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|mon|tues?|wed|thu|thurs|fri"
    "|ala|ariz|calif|colo|conn|fla|ga|ind|kans?|ky|md|mich|minn|mo|mont|neb|nev|okla|penn|tenn|va|vt|wisc?|wyo)"
    "|Ark|Del|Ill|La|Mass|Miss|Ore|Pa|Tex|Wash"  # ordinary words unless capitalised
)
BEFORE_A_NUMBER = "(?i:nos?|figs?|art|pp|op|ca|prop)"  # abbreviations only there

# At each place the rule that reaches furthest wins, and the earlier one on a tie. A rule that needs to see
# beyond its token names the token `word`.
_RULES = [
    regex.compile(rule)
    for rule in (
        r"(?i)(?P<word>can)not|(?P<word>gon|wan)na|(?P<word>got)ta|(?P<word>lem|gim)me|(?P<word>'t)(?:is|was)",
        r"(?P<word>[A-Za-z]*[A-MO-Za-mo-z])(?i:n't)",
        rf"(?P<word>{_WORD}){_CLITIC}",
        rf"{_CLITIC}(?![A-Za-z])|(?i:n't)",
        r"(?i:'n'|'n$|'em|'till?|'cause|'[2-9]0s|'\d\d$|ol'|dunkin'|somethin'|c'mon|li'l|[ldj]'|y'(?=\p{L}))",
        r"[A-HJ-XZn]'\p{L}{2,}|\p{L}+[aeiouyAEIOUY]'[aeiouA-Z]\p{L}*",  # O'Neil, ma'am
        _WORD,
        _COMPOUND,
        rf"(?:{_WORD}|{_COMPOUND})\.(?=[,;:])",
        rf"[A-Za-z0-9][A-Za-z0-9.,]{{0,40}}(?:-(?:[A-Za-z]\.{_INITIALS}|[A-Za-z0-9]+))+",  # 3.5-inch
        rf"{_SLASH_PART}(?:/{_SLASH_PART}){{1,2}}",
        rf"{_INITIALS}|(?:{_ABBREVIATIONS})\.|{BEFORE_A_NUMBER}\.(?=\d)",
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        r"[A-Z]+(?:[&+][A-Z]+)+|[A-Z]+\$|(?i:c\+\+|[cf]#)",  # AT&T, US$
        r"#\p{L}+|@[A-Za-z_]\w*|&#\d+;|</?[A-Za-z][\w:.-]*/?>|(?i:-[lr][rsc]b-)",
        r"(?:https?://|www\.|\w[\w.+-]{0,63}@|[a-z]+\.(?:com|net|org|edu)/)[^\"<>|()]+[^\"<>|().!?{},-]",
        r"[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]](?![A-Za-z0-9])",  # smileys
        r"[?!]+|\*+|_+|#+|@+|-+|\.{3,}|<<|>>",
        r"(?s).",
    )
]
_SPELLINGS = str.maketrans(
    {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
    | {"£": "#", "€": "$", "¢": "cents", "¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3"}
)
# pycocoevalcap means to drop brackets too, but looks for them in capitals after lower-casing. So they stay,
# as do "!!" and other symbols. Punctuation outside ASCII goes, whatever its language, and so do emoji.
_DROPPED = regex.compile(r"""[.,:;?!'"`]|-{1,4}|\.+|[[\p{P}\p{C}\p{M}\U0001F000-\U0001FAFF]--[!-~]]""", regex.VERSION1)


@lru_cache(maxsize=1 << 16)
def split(text: str) -> tuple[str, ...]:
    """The lower-case words of `text`. Captions use few words, so the cache answers nearly every call."""
    words, start = [], 0
    while start < len(text):
        matches = (match for rule in _RULES if (match := rule.match(text, start)))
        longest = max(matches, key=lambda match: match.end())
        word = longest.groupdict().get("word") or longest[0]
        start += len(word)
        if not _DROPPED.fullmatch(word):
            words.append(word.lower().translate(_SPELLINGS))
    return tuple(words)
