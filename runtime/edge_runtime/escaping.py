"""Users' text as part of a file's name, or as a spreadsheet's cell."""

import re

# What some system would refuse, hide or take for a path; and names that Windows and our table of photos have taken.
_UNSAFE = r"(?i)[^\w .-]|^[\W_]|\.$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)|photos\.csv$)."
_FORMULA = r"\s*[=+\-@＝＋－＠']"
# What a spreadsheet would not give back as it was: 007, a long serial number, 1E5, 1.10, 5%, or 3-4 as a date.
_NUMBER = r"0\d+|\d{12,}|\d+e[+-]?\d+|\d*[.,]\d*0|[\d.,]+ ?%"
_DATE = r"\d{1,2}([-/:.]\d{1,4}){1,2}|\d{1,2}[-/. ]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/. \d]*"
_NOT_TEXT = rf"(?i){_FORMULA}|({_NUMBER}|{_DATE})\Z"


def file_name(text: str) -> str:
    """No two texts get the same one."""
    return re.sub(_UNSAFE, lambda unsafe: "".join(f"%{byte:02X}" for byte in unsafe[0].encode()), text)


def name_hint(text: str) -> str:
    """For a name that something else makes unique. ASCII, because some disks and shares respell other letters."""
    return re.sub("[^A-Za-z0-9]+", "-", text)[:40]


def text_cell(text: str, mark: str = "\t") -> str:
    """With `mark` in front where a spreadsheet would run or change it. Our table reader trims the tab."""
    return mark + text if re.match(_NOT_TEXT, text) else text
