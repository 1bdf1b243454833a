"""Finds personal data by what introduces it: a field, a column, or a phrase such as "my name is".

It reads text, not parsed JSON, so that JSON inside a string, Python's `repr`, `key: value` lines and a record
that was cut off all read alike.
"""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import Final, Literal, get_args

import re2

from afterwit.text.common_words import is_common
from afterwit.text.redaction.names import ORDINARY_WORDS
from afterwit.text.redaction.rule import MARK, OPTIONS

Kind = Literal["NAME", "ADDRESS", "POSTCODE", "BIRTH DATE", "NUMBER"]
PLACEHOLDER: Final = re.compile(rf"\[(?:{'|'.join(get_args(Kind))}) \d+\]")

_PERSON: Final = (
    "(?:customer|client|user|person|people|passenger|travell?er|guest|patient|member|employee|contact|holder"
    "|owner|author|recipient|sender|buyer|payee|payer|beneficiary|applicant|candidate|student|driver|tenant"
    "|individual|guardian|spouse|of.?kin|dependent|borrower|guarantor|insured|claimant|subscriber|resident"
    "|receiver|consignee|signatory|attendee|visitor|renter|donor|doctor|physician)"
)
_BIRTH: Final = r"d\.?_o\.?_b\.?|birth_(?:date|day|dt)|bday|date_of_birth|born(?:_on)?"
_INSIDE: Final = r"""["'\\]*: ?\[?\{[^{}]*["']"""
# In these, `_` stands for any joint or none: `first_name`, `firstName` and `First name`.
_FIELDS: Final = {
    "name": (
        "(?:first|last|middle|given|family|sur|maiden|legal|fore|preferred)_names?|name_(?:on_card|first|last)"
        r"|\b[fl]name"
    ),
    "full_name": rf"(?:{_PERSON}|full|my|billing|shipping)_names?",
    "login": rf"{_PERSON}_id",
    "ADDRESS": (
        rf"address{_INSIDE}line|line_[123]|residence"
        r"|(?:addr(?:ess(?:es)?)?|street(?:_name)?)(?:_lines?)?_\d?"
    ),
    "POSTCODE": "zip(?:_code)?|post(?:al)?_code",
    "NUMBER": (
        "(?:passport|licen[cs]e|identity|id|account|acct|routing|member(?:ship)?|flyer|loyalty|insurance"
        f"|security|tax|nhs|medicare|{_PERSON})_(?:number|num|no)|(?:passport|national|tax)_id|passport"
        rf"|drivers?_licen[cs]e|iban|mrn|medical_record_(?:number|no)|\btin"
        rf"|bank_account|sort_code|birth_year|(?:{_BIRTH}){_INSIDE}year"
    ),
    "BIRTH DATE": _BIRTH,
    "role": f"{_PERSON}s?|i am|i['\u2019]m",
}
# German, Dutch, French, Spanish, Portuguese, Italian, Polish, Russian, Chinese, Japanese and Korean.
_OTHER_PERSON: Final = "(?:kunden?|klant|cliente?|usu[aá]rio|utente|pa[cz]iente|passager|pasajero|titular)"
_IN_OTHER_LANGUAGES: Final = {
    "name": (
        "(?:vor|nach|familien)name|(?:voor|achter)naam|pr[eé]noms?|nom_de_famille|apellidos?|sobrenome"
        "|cognome|\\bimi[eę]|nazwisko|фамилия|отчество|фио|姓名|氏名|성명"
    ),
    "full_name": (
        f"(?:nombre|nome?)_(?:complet[o]?|(?:d[eou]l?_)?{_OTHER_PERSON})|{_OTHER_PERSON}_(?:name|naam)"
    ),
    "ADDRESS": "stra(?:ss|ß)e|anschrift|adres(?:se)?|straat|direcci[oó]n|domicilio|\\bcalle|endere[cç]o"
    "|logradouro|indirizzo|ulica|адрес|地址|住所|주소",
    "POSTCODE": "\\bplz|postleitzahl|c[oó]d(?:e|igo|ice)_postale?|\\bcep|kod_pocztowy|邮编|郵便番号",
    "NUMBER": (
        "(?:konto|ausweis|pass|versicherungs|rekening)nummer|\\b(?:bsn|dni|nif|curp|cpf|pesel)|pas+aporte?"
        "|passeport|codice_fiscale|n[uú]m[eé]ro_de_(?:compte|cuenta|conta)|паспорт|身份证号?"
    ),
    "BIRTH DATE": (
        "geburts(?:datum|tag)|geboortedatum|naissance|nas?cimi?ento|nascita|urodzenia|рождения"
        "|出生日期|生年月日|생년월일"
    ),
}


def _spelled(keys: str) -> str:
    """With any joint, and with each letter also as JSON escapes it."""

    def or_escaped(found: re.Match[str]) -> str:
        return rf"(?:{found[0]}|\\+u{ord(found[0].rstrip(']')[-1]):04x})"

    return re.sub(r"\[\w[^\x00-\x7f]\]|[^\x00-\x7f]", or_escaped, keys.replace("_", "[_ -]?"))


_KEYS: Final = {
    field: _spelled("|".join(filter(None, (keys, _IN_OTHER_LANGUAGES.get(field)))))
    for field, keys in _FIELDS.items()
}
# As in `{"field": "dob", "value": …}`.
_THEN_VALUE: Final = r""",\s*\\*["'](?:value|answer)\\*["']:"""
_JOINT: Final = rf"""["'*]*(?: ?[:=>]\** ?\**|{_THEN_VALUE} ?| is:? | )"""
_QUOTED: Final = r"""\[["'][^\]]+|"[^"\n]+"|'[^'\n]+'"""
_STREET: Final = (
    r"\d{1,5} (?:[A-Z][a-z]+ ){1,3}"
    r"(?:Street|St|Avenue|Ave|Road|Rd|Drive|Lane|Boulevard|Blvd|Court|Place|Way|Crescent|Terrace|Parkway|Highway)\b"
)
_BARE_NAME: Final = (
    r"""(?:(?:^|- |\\n|["'\n*])(?:(?:display_?)?name|nombre|nome?|naam)["'*\\]*:|<name>|[( ]name=)"""
)
_OF_A_PERSON: Final = (
    r"""(?:^|- |\\n|["'\n*<]|, )"""
    r"(?:(?:e-?mail|phone|mobile|address|street|dob|birth|date_?of_?birth|gender)\w*"
    r"|(?:t(?:e|é|\\+u00e9)l(?:e|é|\\+u00e9)(?:f|ph)on|correo|apellido|cognome|pr(?:e|é|\\+u00e9)nom)\w*"
    rf"""|{_PERSON}_?id)["'*\\]*[:=>]"""
)
_OF_A_PRODUCT = re.compile(r"""(?i)["'](?:\w*price|sku|quantity)["']:""")
_INNER_OBJECT: Final = r"\{(?:[^{}]|\{[^{}]*\})*\}"
_OF_ANY_VALUE: Final = "|".join(keys for field, keys in _KEYS.items() if field != "role")

# RE2 finds the few places worth a look. A field named for a role counts only if its value has a capital.
_next_place = re2.compile(
    (
        rf"""(?i:{_OF_ANY_VALUE})(?:["'*\\]*(?: ?[:=>]|{_THEN_VALUE})| is\b)|\b(?i:born|dob) |{_STREET}"""
        rf"""|(?:(?i:{_PERSON}s?)(?:["'*\\]* ?[:=>]| is)|\bI(?: am|'m|\x{{2019}}m) )"""
        r"""[ *"'\[\\]*(?:[^\x00-@\[-\x7f]|\\u)"""
    ).encode(),
    OPTIONS,
).finditer
# A plain `name` is a person's under such a key or tool, beside a field that people have, or if it has parts.
_next_person = re2.compile(
    (
        rf"""(?i){_PERSON}s?(?:_?(?:details|info|profile|by_\w+))?\\*["']"""
        r"""(?:,[^{}]*"(?:result|arguments)")?:(?:[\s"\[]|\\+n)*"""
        rf"""\{{[^{{}}]*{_BARE_NAME}(?:[^{{}}]*\}},(?:\s|\\+n)*\{{)*"""
        rf"""|{_PERSON}s\\*["']: ?\{{(?:\\*["'][\w-]*\d\\*["']: ?\{{[^{{}}]*\}},? ?)+"""
        rf"|{_BARE_NAME}[\s\[]*\{{|{_BARE_NAME}[^{{}}]*{_OF_A_PERSON}|{_OF_A_PERSON}[^{{}}]*{_BARE_NAME}"
    ).encode(),
    OPTIONS,
).finditer
# The same, where objects lie between the two fields.
_BETWEEN: Final = rf"[^{{}}]*(?:{_INNER_OBJECT}[^{{}}]*)+"
_next_nested_person = re2.compile(
    rf"(?i){_BARE_NAME}{_BETWEEN}{_OF_A_PERSON}|{_OF_A_PERSON}{_BETWEEN}{_BARE_NAME}".encode(), OPTIONS
).finditer
# A table's heading with a personal column: in CSV, in Markdown, or as a list before a list of rows.
_CELLS: Final = r"""(?:[\w ,;|\t-]|\\*["']|\\+t)*"""
_NEXT_ROW: Final = r"""[\])], ?(?:\\*["']\w+\\*["']: ?\[)?[\[(]"""
_next_heading = re2.compile(
    (
        rf"""(?i){_CELLS}(?:{_OF_ANY_VALUE})["'\\ ]*(?:(?:[,;|\t]|\\+t){_CELLS})?"""
        rf"""(?:\r|\n|\\+[rn]|{_NEXT_ROW})"""
    ).encode(),
    OPTIONS,
).finditer
# These take long to compile, so `re` is left to do that when one is first used.
_COLUMNS: Final = {
    field: rf"(?i)(?:\w+[_ ])?(?:{keys})"
    for field, keys in (_KEYS | {"full_name": _KEYS["full_name"] + "|name"}).items()
}
_FIELD: Final = (
    "(?i:" + "|".join(f"({keys})" for keys in _KEYS.values()) + rf"""){_JOINT}({_QUOTED}|[^\n"{{}}<|]+)"""
)
_NAME_FIELD = re.compile(
    rf"""(?i:{_BARE_NAME}|["'](?:first|middle|last|given|family)["']:)\** ?\[?"""
    r"""("[^"\n]+"|'[^'\n]+'|[^\n"{}<]+)"""
)
_ESCAPED_LETTER = re.compile(r"\\+u([0-9a-fA-F]{4})")
# Accents, and the vowels of South Asian scripts, are no letters to `re`.
_WORD: Final = r"[^\W\d_](?:['\u2019-]?(?>[^\W\d_]|[\u0300-\u036f\u0900-\u0e7f]))*+"
_NAME = re.compile(rf"{_WORD}(?:\.?,? {_WORD}){{0,4}}\.?")
_LOGIN = re.compile(r"((?=[a-z]*[aeiouy])[a-z]{2,}[_.][a-z]{2,})[_.]?\d*\b")
_NO_NAME = re.compile(f"{_PERSON}|cust|usr|acct|test|demo|admin|anon|id")
_NUMBER = re.compile(
    r"(?=(?:[ A-Z-]*\d){2})[A-Z\d](?:[A-Za-z\d-]|\.(?=\d{3}[.-]))*(?: (?=[A-Z]*\d|[A-Z]{4} \d)[A-Z\d-]+)*"
)
_WHOLE_WORD = re.compile(r"(?:(?<![\w\\])|(?<=\\[nrt]))[^\W\d_]{2,}\b")
_ENDS_A_SENTENCE = re.compile(r"""(?:^|(?<![MD]r)(?<!Ms)(?<!Mrs)[.!?] |["\n]|\\n)\Z""")
_FOLLOWS_A_NAME = re.compile(
    r"""[,"\\]|['\u2019]s\b| (?:[A-Z][a-z]|"""
    r"""(?:(?:is|was|has|had|did|does)(?:n['\u2019]t)?|got|never|said|says|wants|and|\w+ed)\b)"""
)
# What feedback is about and opens with, beside everyday English.
_TOPIC = re.compile(
    "(?:Advice|Booking|Bot|Cancellation|Charge|Chat|Delivery|Discount|Fee|Flight|Invoice|Item|Language|Money"
    "|Refund|Reservation|Shipping|Sorry|Ticket|Tone)s?"
    "|Awful|Excellent|Great|Hello|Hi|Horrible|Nope|Perfect|Terrible|Useless|Wow"
    "|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
    "|(?:Any|Every|No|Some)(?:body|one|thing)"
)
_LONGEST: Final = 400
_LONGEST_TABLE: Final = 50_000
_MOST_FIELDS: Final = 2000


def personal_data_in(data: bytes) -> tuple[list[tuple[Kind, str]], bool]:
    """In the order of the text, with plain `name` fields last; and whether that is all of it."""
    fields = list(islice(_fields_in(data), _MOST_FIELDS))
    given = (field for field in dict.fromkeys(fields) if not PLACEHOLDER.search(field[1][:20]))
    return [found for field in given for found in _read(*field)], len(fields) < _MOST_FIELDS


def without_likely_names(text: str) -> str:
    """For a text that comes apart from its turn, whose people are not known. Places and brands go too."""

    def unless_a_word(word: re.Match[str]) -> str:
        before = text[max(0, word.start() - 5) : word.start()]
        # Any word has a capital where a sentence opens, so there it must also read as a name.
        opens = _ENDS_A_SENTENCE.search(before) and not _FOLLOWS_A_NAME.match(text, word.end())
        is_word = opens or not word[0].istitle() or is_common(word[0].lower()) or _TOPIC.fullmatch(word[0])
        return word[0] if is_word else MARK

    return _WHOLE_WORD.sub(unless_a_word, text)


def _fields_in(data: bytes) -> Iterator[tuple[str, str]]:
    for place in _next_place(data):
        start, end = place.span()
        if data[start : start + 1].isdigit():
            yield "ADDRESS", data[start:end].decode()
        elif field := re.match(_FIELD, _unescaped(data[start : end + _LONGEST])):
            *keys, value = field.groups()
            name = next(name for name, key in zip(_FIELDS, keys, strict=True) if key)
            for item in re.findall(_QUOTED, value[1:]) if value.startswith("[") else [value]:
                yield name, item
    for heading in islice(_next_heading(data), _MOST_FIELDS):
        yield from _cells_under(data, *heading.span())
    for person in _next_person(data):
        yield from _plain_names(_object_at(data, *person.span()))
    for person in islice(_next_nested_person(data), _MOST_FIELDS):
        yield from _plain_names(re.sub(_INNER_OBJECT, "", _object_at(data, *person.span())))


def _object_at(data: bytes, start: int, end: int) -> str:
    return _unescaped(data[start:end] + re.split(rb"\}|\[\s*\{", data[end : end + _LONGEST])[0])


def _plain_names(text: str) -> Iterator[tuple[str, str]]:
    for record in text.split("}"):
        if not _OF_A_PRODUCT.search(record):
            yield from (("full_name", value) for value in _NAME_FIELD.findall(record))


def _cells_under(data: bytes, start: int, end: int) -> Iterator[tuple[str, str]]:
    """The table ends with the first row that does not fit its heading."""
    heading = re.sub(f'{_NEXT_ROW}|"', "", _unescaped(data[start:end])).strip()[-_LONGEST:]
    delimiter = max(",;|\t", key=heading.count)
    columns = _cells(heading, delimiter)
    if len(columns) < 2 or any(column.count(" ") > 2 for column in columns):
        return
    fields = [
        next((field for field, keys in _COLUMNS.items() if re.fullmatch(keys, each)), None)
        for each in columns
    ]
    rows = re.sub(_NEXT_ROW, "\n", _unescaped(data[end : end + _LONGEST_TABLE]))
    for row in rows.strip().splitlines():
        cells = _cells(row, delimiter)
        if len(cells) < len(fields):
            return
        yield from (
            (field, f'"{cell}"') for field, cell in zip(fields, cells, strict=False) if field and cell
        )
        if len(cells) > len(fields):  # The text that holds the table goes on.
            return


def _cells(row: str, delimiter: str) -> list[str]:
    cells = next(csv.reader(row.splitlines()[:1], delimiter=delimiter, skipinitialspace=True), [])
    return [re.split(r"""["\]}]""", cell.strip("\"' *"))[0].strip("' ") for cell in cells]


def _unescaped(data: bytes) -> str:
    text = data.decode(errors="ignore")
    if "\\u" in text:
        text = _ESCAPED_LETTER.sub(lambda code: chr(int(code[1], 16)), text).encode(errors="replace").decode()
    return text.replace("\\n", "\n").replace("\\r", "").replace("\\t", "\t").replace("\\", "")


def _read(field: str, given: str) -> Iterator[tuple[Kind, str]]:
    """The value, unless it plainly is none: a type, an error's words, an IP address."""
    is_quoted = given[0] in "\"'"
    value = given.strip("\"' *")
    if field == "login":
        words = re.split("[_.]", login[1]) if (login := _LOGIN.match(value)) else []
        if not (all(map(is_common, words)) or any(map(_NO_NAME.fullmatch, words))):
            yield from (("NAME", word.title()) for word in words)
    elif field in ("name", "full_name", "role"):
        name = _name(value, is_quoted, is_sure=field == "name")
        # In a chat's log, what follows `User:` is a sentence.
        if name and (field != "role" or (not name.islower() and (is_quoted or " " in name))):
            yield "NAME", name
    elif field == "BIRTH DATE":
        yield "BIRTH DATE", re.sub(r"^[a-z.]+\(", "", value)[:40]  # As in `date(1984, 3, 9)`.
    elif field == "ADDRESS":
        value = value if is_quoted else re.split(r"[,;]|\.(?!\S)", value)[0]
        is_postal = (
            (" " in value or not value.isascii()) and (is_quoted or value[:1].isdigit()) and "@" not in value
        )
        if is_postal and not all(map(is_common, value.lower().split())):
            yield "ADDRESS", value
    elif (number := _NUMBER.match(value.upper() if is_quoted else value)) and len(number[0]) >= 4:
        yield "POSTCODE" if field == "POSTCODE" else "NUMBER", number[0]


def _name(value: str, is_quoted: bool, is_sure: bool) -> str | None:
    name = (_NAME.fullmatch if is_quoted and not is_sure else _NAME.match)(value)
    words = name[0].rstrip(".").split() if name else []
    if not is_quoted:  # It ends where the sentence goes on.
        count = next((at for at, word in enumerate(words) if word[0].islower()), len(words))
        words = re.split(r"(?<=\w{3})\.|,", " ".join(words[:count]))[0].split()
    plain = [word.lower() for word in words]
    if is_quoted and is_sure:
        return None if ORDINARY_WORDS.issuperset(plain) else " ".join(words)
    is_a_brand = len(words) == 1 and not words[0].istitle() and words[0].isascii()
    is_a_login = value.islower() and len(words) < 2
    return None if all(map(is_common, plain)) or is_a_login or is_a_brand else " ".join(words)
