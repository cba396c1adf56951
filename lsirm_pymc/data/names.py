"""What a column's name tells: the series that it belongs to, and a few customary meanings.

The words here only settle what a column is once its values have set it apart.
"""

import re
from collections import Counter
from collections.abc import Collection

UNNAMED = re.compile(r"Unnamed: \d+")
_WHO = "person|subject|subj|respondent|response|participant|student|stud|examinee|case|user|record"
_ID = re.compile(rf"p?id|({_WHO})(id|no|nr|number|code)|id({_WHO})|person|subject|respondent"
                 r"|participant|student|examinee|rownames")  # fmt: skip
EXPORT = {
    "startdate", "enddate", "status", "ipaddress", "progress", "durationinseconds", "finished",
    "recordeddate", "recipientlastname", "recipientfirstname", "recipientemail", "userlanguage",
    "externalreference", "locationlatitude", "locationlongitude", "distributionchannel",
    "timestamp", "submitdate", "lastpage", "startlanguage", "datestamp",
}  # fmt: skip
PERSONAL = {
    "age", "sex", "itsex", "gender", "female", "male", "race", "ethnicity", "country", "idcntry",
    "idbook", "idschool", "idclass", "booklet", "birthyear", "cohort", "wave", "condition",
    "treatment", "consent",
}  # fmt: skip
# These may also be the subject of a question.
PERHAPS_PERSONAL = {
    "education", "educ", "income", "school", "class", "grade", "group", "weight", "region",
    "language", "duration", "time", "year", "site",
}  # fmt: skip
TOTAL = {"total", "sum", "mean", "average", "avg", "sumscore", "totalscore", "subtotal"}
_LONGEST_LABEL = 3  # words; a longer name is a question


def plain(name: str) -> str:
    """Drop case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def label_words(name: str) -> set[str]:
    """Give the words of a label, and none for a question."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return set(words) if len(words) <= _LONGEST_LABEL else set()


def named_like_id(name: str) -> bool:
    """Tell whether a name is a customary one for person ids."""
    return bool(_ID.fullmatch(plain(name)))


def form(name: str) -> str:
    """Write a name with # for each number, and without the letter of a part: q7b is q#."""
    numbered = re.sub(r"\d+", "#", name.casefold())
    return re.sub(r"#[._-]?[^\W\d_]{1,2}$", "#", numbered)


def stem(name: str) -> str | None:
    """Give what comes before a name's first number; None if it has none."""
    return re.split(r"\d", name.casefold())[0] if re.search(r"\d", name) else None


def in_series(names: Collection[str]) -> set[str]:
    """Find the names that are numbered like another: q1 and q2, or M01A and M07."""
    stems = {name: stem(name) for name in names if not UNNAMED.fullmatch(name)}
    counts = Counter(stems.values())
    return {name for name, its in stems.items() if its is not None and counts[its] > 1}


def companions(names: Collection[str]) -> dict[str, str]:
    """Find the names that add a word to a numbered one, as q1_time and time_q1 do to q1."""
    numbered = {name.casefold(): name for name in names if stem(name)}
    found = {}
    for name in numbered.values():
        for cut in re.finditer(r"[\W_]+|(?<=\d)(?=[^\W\d_])", name):
            before = name[: cut.start()].casefold()
            after = name[cut.end() :].casefold()
            if before in numbered and re.search(r"[^\W\d_]{2}", after):
                found[name] = numbered[before]
            elif after in numbered and re.search(r"[^\W\d_]", before):
                found[name] = numbered[after]
    return found


def ends_in_word(its_form: str) -> bool:
    """Tell whether a word follows the last number of a form."""
    return bool(re.search(r"#[^#]*[^\W\d_]{3}[^#]*$", its_form))
