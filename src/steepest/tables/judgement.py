"""Deciding how to read a column, from its whole profile and what the rest of the table shows."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple

from msgspec import structs

from steepest.options.declaration import spelt
from steepest.tables import affixes, dates
from steepest.tables.numbers import LONG
from steepest.tables.profile import MOST_STRAYS, Profile
from steepest.tables.reading import Reading, ReadOptions
from steepest.text import listed, shown

STRAY_SHARE = 0.1  # of a column's cells may be words, and it is still a column of numbers or dates
_VARIED = 20  # different numbers, past which they are no category
_FEW_WORDS = 5  # different ones: among varied numbers they stand for gaps, however many cells they fill
_NEARLY_ALL = 0.9
_OFTEN = 4  # rows for each different cell
_MOST_CODES = 300  # of whole numbers with a letter
_POSTCODE = 5  # digits
AnyForm = Literal["number", "date", "time", "words", "empty"]


class Judgement(NamedTuple):
    """A column's reading, with what a user should hear if the column is used."""

    reading: Reading
    doubt: str = ""  # why the cells can be read in two ways; the reading is then only a guess
    remark: str = ""
    proven: bool = False  # the table's own cells, or an option, settled the decimal mark
    instead: str = "category"  # the kind that overrules the remark

    def with_sentinels(self, found: Collection[float]) -> "Judgement":
        reading = structs.replace(self.reading, sentinels=tuple(sorted(found)))
        cells = listed(reading.spelled_sentinels)
        remark = f"holds {cells} far from its other {reading.form}s; such cells were read as missing"
        return self._replace(reading=reading, remark=remark, instead=reading.form) if found else self


class Habits(NamedTuple):
    """What a table as a whole shows about its spelling."""

    marks: frozenset[str]  # the decimal marks that some column needs
    orders: frozenset[bool]  # likewise for whether the day comes first
    usual_mark: str | None  # the mark that its format, or a model's training table, implies

    @staticmethod
    def of(profiles: Mapping[str, Profile], marks: frozenset[str], usual_mark: str | None) -> "Habits":
        found, orders = set(marks), set()
        for profile in set(profiles.values()):
            if profile.numbers > profile.ready and _is_most(profile.numbers, profile) and not _are_lists(profile):
                found |= _marks(profile)
            if profile.day_first != profile.month_first and _form(profile) == "date" and not _is_torn(profile):
                orders.add(profile.day_first > profile.month_first)
        return Habits(frozenset(found), frozenset(orders), usual_mark)


def decide(profile: Profile, habits: Habits, options: ReadOptions, kind: str | None = None) -> Judgement:
    """Read a column as `kind`, or as its cells suggest."""
    form, missing = _form(profile), options.missing_keys
    if kind == "date":
        form = "time" if profile.times > profile.dates else "date"
    elif kind in ("number", "category", "text"):
        form = "number" if kind == "number" else "words"
    strays = listed(profile.strays[:3]) if profile.strays and not kind else ""
    if form in ("words", "empty"):
        is_close = strays and 2 * profile.numbers > profile.filled and profile.variety > _VARIED and not profile.codes
        remark = f"is mostly numbers, but holds {strays} too, so it was not read as numbers" if is_close else ""
        return Judgement(Reading(form, missing=missing), remark=remark, instead="number")
    # The words that a training table had are gaps from then on.
    learns = not kind or (options.bad_cells == "missing" and options.usual is None)
    forgiving = learns and (len(profile.strays) > MOST_STRAYS or (options.bad_cells == "missing" and _is_torn(profile)))
    missing += profile.strays * (learns and not forgiving) + profile.symbols * (options.usual is None)
    remark = strays and f"holds {strays} among its {form}s; such cells were read as missing"
    if form == "number":
        mark, doubt = _mark(profile, habits, options)
        own = {"percent": 2 * profile.percents > profile.filled, **(_affixes(profile) if profile.affixed else {})}
        reading = Reading(form, "," if mark == "," else ".", forgiving=forgiving, missing=missing, wary=not kind, **own)
        return Judgement(reading, doubt, remark, bool(options.mark) or len(_marks(profile) or habits.marks) == 1)
    day_first, doubt = _order(profile, habits, options) if form == "date" else (None, "")
    own = {"zone": max(sorted(profile.zones), key=profile.zones.__getitem__, default="")}
    own |= {"first_year": dates.first_year(profile.years)} if profile.years else {}
    reading = Reading(
        form, ".", day_first, forgiving=forgiving, missing=missing, wary=not kind and form == "date", **own
    )
    return Judgement(reading, doubt, remark)


def words_of(profile: Profile) -> Counter[str]:
    """How many numbers have each word after them, and under "" how many have none."""
    words = Counter({"": profile.numbers - sum(profile.affixed.values())})
    for (word, _), count in profile.affixed.items():
        words[word] += count
    if words.keys() & {"s", "min", "h", affixes.PAIR}:  # durations under a day look like times of day
        words.update({"s": profile.times - profile.pairs, affixes.PAIR: profile.pairs})
    return +words


def _affixes(profile: Profile) -> dict[str, Any]:
    words = words_of(profile)
    factors = affixes.factors(words, bool(profile.millions))
    unit = "" if factors and len(words) > 1 else max(sorted(words), key=words.__getitem__)
    names = {affixes.name_of(word, marks, {unit, *factors}) for word, marks in profile.affixed} - {""}
    return {"unit": unit, "factors": factors, "affixes": tuple(sorted(names))[: affixes.MOST_AFFIXES]}


def _is_most(count: int, profile: Profile) -> bool:
    strays = profile.filled - count
    # A few different numbers beside a word, as in 0, 1, 2, many, are a category.
    varied = profile.variety > min(_VARIED, count // 2) or profile.point + profile.comma > 0
    few = strays <= max(STRAY_SHARE * profile.filled, count >= 5) and bool(profile.strays)
    alike = 0 < len(profile.strays) <= _FEW_WORDS and profile.variety > _VARIED and 4 * count > strays
    return count > 0 and (not strays or (few and varied) or alike)


def _are_lists(profile: Profile) -> bool:
    return profile.ticked >= profile.comma + profile.either_comma > 0 and not profile.point


def _are_quantities(profile: Profile) -> bool:
    if profile.declared or _are_lists(profile):
        return False
    are_whole, repeats = not profile.point + profile.comma, profile.filled / max(profile.variety, 1)
    if profile.codes and len(profile.widths) == 1 and are_whole:
        # Padded numbers that seldom repeat would be of little use as codes, and may be ages or amounts.
        return LONG not in profile.widths and repeats < (_OFTEN if min(profile.widths) < _POSTCODE else 1 / _NEARLY_ALL)
    if not profile.affixed or len(profile.affixed) > affixes.MOST_AFFIXES:
        return not profile.affixed
    (word, marks), most = max(profile.affixed.items(), key=lambda pair: pair[1])
    words, is_marked = words_of(profile), any(marks for _, marks in profile.affixed)
    if len(words) > 1 and not is_marked and affixes.factors(words, bool(profile.millions)):
        return True
    is_lettered = len(word) == 1 and word not in "ghklmsvw°" or word in ("st", "nd", "rd", "th")  # as 2a and 4th are
    is_band = marks and are_whole and not profile.either_comma  # as 7+ and 18+ are
    if most >= _NEARLY_ALL * profile.numbers and not (is_lettered or is_band):
        return True
    if are_whole and repeats >= _OFTEN and profile.variety <= _MOST_CODES and any(len(own) == 1 for own in words):
        return False  # as seats and bus routes are
    return profile.variety > max(_VARIED // 2, 3 * len(profile.affixed)) or (not are_whole and repeats < 2)


def _form(profile: Profile) -> AnyForm:
    if not profile.filled:
        return "words" if profile.written else "empty"
    if profile.ready == profile.filled and not profile.serials:
        return "words" if profile.declared else "number"
    if _is_most(sum(words_of(profile).values()), profile):
        if profile.serials == profile.numbers and not profile.declared:
            return "date"
        return "number" if _are_quantities(profile) else "words"
    if _is_most(max(profile.dates, profile.times), profile):
        return "date" if profile.dates >= profile.times else "time"
    return "words"


def _marks(profile: Profile) -> set[str]:
    return {mark for mark, count in ((".", profile.point), (",", profile.comma)) if count}


def _is_torn(profile: Profile) -> bool:
    """Whether some dates need the day first, and others the month."""
    return profile.dates > max(profile.day_first, profile.month_first)


def _mark(profile: Profile, habits: Habits, options: ReadOptions) -> tuple[str, str]:
    if options.mark:
        return options.mark, ""
    own = _marks(profile)
    if len(marks := own or set(habits.marks)) == 1:
        return marks.pop(), ""
    settled = habits.usual_mark or (habits.marks and not profile.either_comma)
    if not profile.either_point + profile.either_comma or (settled and not own):
        return habits.usual_mark or ".", ""
    return ".", (
        f"holds numbers such as {shown(profile.example)}, whose mark could stand for decimals or for "
        f"thousands. Pass {spelt('decimal', 'point')} or {spelt('decimal', 'comma')}"
    )


def _order(profile: Profile, habits: Habits, options: ReadOptions) -> tuple[bool | None, str]:
    if options.dates:
        return options.dates == "day-first", ""
    if _is_torn(profile):
        counts = (profile.dates - own for own in (profile.month_first, profile.day_first))
        return None, (
            "holds dates in both orders: {:,} can only have the day first, and {:,} only the month. Mend the table, or "
            "pass {} with {}".format(*counts, spelt("dates", ...), spelt("bad_cells", "missing"))
        )
    if profile.day_first != profile.month_first:
        return profile.day_first > profile.month_first, ""
    if not profile.either_order:
        return None, ""
    if len(habits.orders) == 1:
        return True in habits.orders, ""
    if re.search(r"^\D*\d+\.", profile.example):  # nobody who writes dates with points puts the month first
        return True, ""
    return None, (
        f"holds dates such as {shown(profile.example)}, where the day or the month could come first. "
        f"Pass {spelt('dates', 'day-first')} or {spelt('dates', 'month-first')}"
    )
