import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterwit.critique.prompt import Prompt
from afterwit.errors import Unreadable
from afterwit.mining import Miner
from afterwit.mining.findings import earlier_signatures
from afterwit.runtime.publishing import dead_letter, feedback_record
from afterwit.settings.mining import MiningSettings
from afterwit.settings.prompt import PromptSettings
from afterwit.settings.redaction import RedactionSettings
from afterwit.text.redaction import PLACEHOLDER, Redactor
from afterwit.turns.records import PlainRecord
from tests.support.mining import MINER, call, failed_call, mine, reply, turn_of

KEEPING = Miner(MiningSettings(), Redactor.of(RedactionSettings(personal_data="keep")))
NORA = {
    "first_name": "Nora",
    "last_name": "Quill",
    "dob": "1984-03-09",
    "address": {"address1": "41 Alder Crescent", "city": "Reading", "zip": "30412"},
}


def masked(text, *known):
    return Redactor().knowing([*known, text]).text(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"firstName": "Nora"}', '{"firstName": "[NAME 1]"}'),
        ("{'surname': 'de la Cruz'}", "{'surname': '[NAME 1]'}"),
        (r'"{\"customer_name\": \"Jos\\u00e9 Vidal\"}"', r'"{\"customer_name\": \"[NAME 1]\"}"'),
        ('{"customer": {"id": 7, "name": "Nora Quill"}}', '{"customer": {"id": 7, "name": "[NAME 1]"}}'),
        ('{"name": "Nora Quill", "gender": "f"}', '{"name": "[NAME 1]", "gender": "f"}'),
        (
            '{"guests": [{"name": "Ann Oak"}, {"name": "Bo Elm"}]}',
            '{"guests": [{"name": "[NAME 1]"}, {"name": "[NAME 2]"}]}',
        ),
        ('{"passengers": ["Ann Oak", "Bo Elm"]}', '{"passengers": ["[NAME 1]", "[NAME 2]"]}'),
        ('{"cardholder": "NORA QUILL"}', '{"cardholder": "[NAME 1]"}'),
        ('{"full_name": "王小明"} 王小明的订单', '{"full_name": "[NAME 1]"} [NAME 1]的订单'),
        ("Name: Nora Quill\nDOB: 9 March 1984", "Name: [NAME 1]\nDOB: [BIRTH DATE 1]"),
        ("<last_name>Quill</last_name>", "<last_name>[NAME 1]</last_name>"),
        (
            "My name is Nora Quill and my zip code is 30412.",
            "My name is [NAME 1] and my zip code is [POSTCODE 1].",
        ),
        ("Send it to 7 Mill Pond Road, please", "Send it to [ADDRESS 1], please"),
        (
            '{"street": "Hauptstraße 5", "postcode": "N1 9GU"}',
            '{"street": "[ADDRESS 1]", "postcode": "[POSTCODE 1]"}',
        ),
        (
            '{"name": {"given": ["Nora"], "last": "Quill"}}',
            '{"name": {"given": ["[NAME 1]"], "last": "[NAME 2]"}}',
        ),
        ('{"customer_id": 7, "name": "Nora Quill"}', '{"customer_id": 7, "name": "[NAME 1]"}'),
        ("I am Nora Quill of 7 Mill Street; I am Sure", "I am [NAME 1] of [ADDRESS 1]; I am Sure"),
        ("dob: 14/02/1971, born February 14, 1971", "dob: [BIRTH DATE 1], born [BIRTH DATE 1]"),
        (
            '{"first_name": "प्रिया", "last_name": "Jose\u0301"}',
            '{"first_name": "[NAME 1]", "last_name": "[NAME 2]"}',
        ),
        ("passport_number=X1234567", "passport_number=[NUMBER 1]"),
        ("IBAN: GB29 NWBK 6016 1331 9268 19 is wrong", "IBAN: [NUMBER 1] is wrong"),
        ('{"user_id": "nora_quill_77"}', '{"user_id": "[NAME 1]_[NAME 2]_77"}'),
    ],
)
def test_a_value_is_masked_by_what_introduces_it(text, expected):
    found = masked(text)
    assert found == expected
    assert masked(found, text) == found


@pytest.mark.parametrize(
    "record",
    [
        {"fname": "Nora", "lname": "Quill", "addr1": "41 Alder Close", "bday": "1984-03-09"},
        {"nextOfKin": {"name": "Nora Quill"}, "residence": "41 Alder Close", "D.O.B.": "09/03/1984"},
        {"guardianName": "nora quill", "address": [{"use": "home", "line": ["41 Alder Close"]}]},
        {"name": "Nora Quill", "plan": {"name": "Gold Kettle"}, "dob": {"day": 9, "year": 1984}},
        {"email": "", "orders": [{"name": "Gold Kettle", "size": {"cm": 2}}], "name": "Nora Quill"},
        {"patients": {"P-1": {"name": "Bo Elm"}, "P-2": {"name": "Nora Quill"}}},
        [{"field": "full_name", "value": "Nora Quill"}, {"field": "dob", "value": "1984-03-09"}],
        {
            "columns": ["name", "dob", "item"],
            "rows": [["Bo Elm", None, "x"], ["Nora Quill", "1984-03-09", "Gold Kettle"]],
        },
        'item,last_name,street\r\nGold Kettle,Elm,\r\nLamp,Quill,"41 Alder Close, Leeds"',
        "first_name\tdob\nNora\t1984-03-09\n",
        "Found:\n| Name | Date of birth | Item |\n|---|---|---|\n| Nora Quill | 9 March 1984 | Gold Kettle |",
        "<Customer><Name>Nora Quill</Name><BirthDate>1984-03-09</BirthDate></Customer>",
        "Patient(name='Nora Quill', dob=datetime.date(1984, 3, 9))",
    ],
)
@pytest.mark.parametrize(
    "written", [json.dumps, lambda record: json.dumps({"result": json.dumps(record), "step": 2})]
)
def test_a_record_is_masked_in_any_shape(record, written):
    found = masked(written(record))
    assert not any(value in found.title() for value in ("Nora", "Quill", "Alder", "1984"))
    assert ("Gold Kettle" in found) == ("Gold Kettle" in str(record))


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Walnut Desk Lamp", "price": 49.5, "user_id": 7}',
        "Please give me your first name, last name, zip\\nThen Anna, Oslo, Kettle",
        '{"items": [{"name": "Water Bottle", "price": 9}], "order_id": "W1234567", "date": "2024-05-20"}',
        '{"ip_address": "10.0.0.1", "file_name": "Notes", "user_id": "test_user_1", "user": "root"}',
        '{"properties": {"first_name": {"type": "string"}}, "last_name": "string"}',
        "first_name: Field required\ndob: Input should be a valid date\naddress is not valid",
        "User: Cancel my order\nOwner: Platform",
        '{"repo": {"full_name": "octo/widgets"}, "committer": {"name": "GitHub", "email": ""}}',
    ],
)
def test_what_is_no_personal_data_stays(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Thanks, Nora. Is Ms Quill's parcel here?", "Thanks, [NAME 1]. Is Ms [NAME 2]'s parcel here?"),
        (
            "nora quill, NORA QUILL, nora_quill_77",
            "[NAME 1] [NAME 2], [NAME 1] [NAME 2], [NAME 1]_[NAME 2]_77",
        ),
        ("nora.quill7@example.com", "[REDACTED]"),
        ("March 9th, 1984; 9 Mar 1984; 03/09/84; 9.3.1984", "; ".join(["[BIRTH DATE 1]"] * 4)),
        ("41 alder crescent, on Alder Crescent", "[ADDRESS 1], on [ADDRESS 1]"),
        ("Norah flies to Reading on 2024-03-09 for $30412, order 9304127", None),
    ],
)
def test_a_known_value_is_masked_however_it_is_spelled(text, expected):
    assert masked(text, NORA) == (expected or text)


def test_a_name_that_is_also_a_word_or_a_code_is_masked_only_as_a_name():
    people = [{"first_name": "May", "last_name": "Brown"}, {"first_name": "Mia", "last_name": "Page"}]
    others = "Page not found. Brown Leather Boots, in brown, go to MIA on May 20 under 4MIA2K"
    assert masked(others, people) == others
    assert masked("Hello May, or may brown", people) == "Hello [NAME 1], or [NAME 1] [NAME 2]"


def test_a_number_is_masked_in_parsed_json_and_a_value_across_a_cut():
    record = {"account_number": 12345678, "total": 4000}
    assert Redactor().knowing([record]).value(record) == {"account_number": "[NUMBER 1]", "total": 4000}
    text = "x " * 400 + "41 Alder Crescent"
    assert "cent" not in Redactor().knowing([NORA]).clip_middle(text, 18)


def test_what_is_shown_is_masked_even_past_the_most_fields_that_are_read():
    crowd = [{"account_number": f"A{number:05}"} for number in range(2100)]
    redactor = Redactor().knowing([crowd, NORA])
    assert "Nora" not in str(redactor.value(NORA))
    assert "A02099" not in redactor.clip_middle(json.dumps(crowd), 300)


def test_the_reflection_and_the_prompt_number_alike_what_only_the_history_names():
    history = [{"role": "tool", "tool_call_id": "1", "content": json.dumps(NORA)}]
    mined = MINER.mine(
        turn_of(
            {"operation": "request_received", "text": "Nora Quill here", "history": history},
            failed_call("move", "the holder must be Nora Quill", {"first_name": "Ivo"}),
            {"operation": "feedback_received", "passed": False, "comment": "Quill was cross"},
            reply("Sorry, Ivo"),
        )
    )
    prompt = Prompt(PromptSettings(), Redactor()).messages(mined, 8000)[1]["content"]
    assert (mined.excerpt.request, mined.excerpt.reply) == ("[NAME 1] [NAME 2] here", "Sorry, [NAME 3]")
    assert mined.excerpt.request in prompt
    assert mined.excerpt.reply in prompt
    shown = f"{prompt} {mined.failure_path} {mined.findings} {mined.feedback}"
    assert not any(value in shown for value in ("Nora", "Quill", "Ivo", "Alder", "1984"))


@pytest.mark.parametrize("is_fatal", [False, True])
def test_a_signature_does_not_depend_on_the_customer_and_leads_back_to_the_one_that_did(is_fatal):
    def turn(name, street):
        error = f"the holder must be {name} of {street}"
        ending = [reply(fatal_error=error)] if is_fatal else [*failed_call("move", error), reply()]
        return call("get", {}, {"customer_name": name, "street": street}), ending

    nora, ivo = turn("Nora Quill", "41 Alder Crescent"), turn("Ivo Marsh", "7 Broadway")
    found = mine(*nora)
    assert found.signature == mine(*ivo).signature
    assert "Quill" not in found.model_dump_json()
    assert mine(*nora, miner=KEEPING).signature in earlier_signatures(found, found.findings[0])


def test_masking_moves_no_signature_whose_pattern_held_no_personal_data():
    events = failed_call("get", "user nora_quill_77 not found", {"user_id": "nora_quill_77"})
    (failure,), (kept,) = mine(events).failure_path, mine(events, miner=KEEPING).failure_path
    assert (failure.error, kept.error) == (
        "user [NAME 1]_[NAME 2]_77 not found",
        "user nora_quill_77 not found",
    )
    assert (failure.signature, failure.earlier_signature) == (kept.signature, None)


def test_a_dead_letter_that_is_cut_off_is_masked():
    record = PlainRecord(offset=0, key=None, value=json.dumps(NORA).encode()[:-20], timestamp=0)
    letter = dead_letter("traces", 0, record, Unreadable("not_json", "cut off"), Redactor())
    assert "[NAME 2]" in letter.value
    assert "Alder" not in letter.value


PIECES = [
    "first_name",
    "name",
    "dob",
    "address",
    "zip",
    "user",
    "user_id",
    "iban",
    "I am ",
    "Nora",
    "É",
    "王",
]
PIECES += ["May", "1984", "03", "\\ud83d", "\\u00e9", *"\"':,|\r\0 .-_/[]{}\\\n"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_text_can_be_masked(text):
    assert len(Redactor().knowing([text, f'"first_name": "{text}"', NORA]).clip_middle(text, 20)) <= 20


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        ("Nora Quill was charged twice.", "# # was charged twice."),
        (
            "Rude reply. Nora asked for order A17, and Mr. Quill too",
            "Rude reply. # asked for order A17, and #. # too",
        ),
        ("It lost José's bag\nZoë, who waited, left", "It lost #'s bag\n#, who waited, left"),
        (
            "Refunded twice. Wrong seat: TimeoutError, HTTP 500",
            "Refunded twice. Wrong seat: TimeoutError, HTTP 500",
        ),
        ("Nora never got it. Quill didn't either", "# never got it. # didn't either"),
        ("Terrible, it booked Monday", "Terrible, it booked Monday"),
        ("Tone was rude. Refund was late.", "Tone was rude. Refund was late."),
    ],
)
def test_what_may_be_a_name_goes_from_late_feedback_and_from_a_dead_letter(comment, expected):
    event = {"trace_id": "t", "operation": "feedback_received", "passed": False, "comment": comment}
    value, expected = json.dumps(event, ensure_ascii=False).encode(), expected.replace("#", "[REDACTED]")
    assert feedback_record(value, Redactor()).comment == expected
    assert feedback_record(value, Redactor(masks_people=False)).comment == comment
    letter = dead_letter("traces", 0, PlainRecord(0, 0, value), Unreadable("late", ""), Redactor())
    assert json.loads(letter.value) == event | {"comment": expected}


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize(
    "fields",
    [
        {"Vorname": "Jörg", "Nachname": "Brandt", "Straße": "Lindenweg 5", "Geburtsdatum": "09.03.1984"},
        {"prénom": "Anaïs", "nom": "Roux", "adresse": "3 rue Haute", "date_de_naissance": "09/03/1984"},
        {"nombre": "Inés", "apellidos": "Vidal Soto", "dirección": "Calle Mayor 3", "dni": "12345678Z"},
        {"nomeCompleto": "Rui Alves", "endereço": "Rua Nova 8", "cpf": "123.456.789-09"},
        {"фамилия": "Орлова", "адрес": "ул. Мира 4", "дата_рождения": "09.03.1984"},
        {"姓名": "王小明", "地址": "北京市朝阳区建国路88号", "出生日期": "1984-03-09"},
    ],
)
def test_fields_in_other_languages_are_masked(fields, escaped):
    found = json.loads(masked(json.dumps(fields, ensure_ascii=escaped)))
    assert [value for value in found.values() if not PLACEHOLDER.fullmatch(value)] == []


def test_a_product_s_name_in_another_language_stays():
    text = '{"nombre": "Silla Roja", "precio": 40, "nome": "Mesa Azul", "recall": "true"}'
    assert masked(text) == text
