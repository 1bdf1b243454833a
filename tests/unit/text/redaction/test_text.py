import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterwit.errors import Stop
from afterwit.text.redaction import MARK, Redactor
from afterwit.text.redaction.redactor import MAX_CANDIDATES

redactor = Redactor()
BODY = "Zq7" + "xK2m9Pw4" * 5
PASSWORD = "hunter2" + "-not-real"
BEGIN, END = (f"-----{edge} RSA PRIVATE" + " KEY-----" for edge in ("BEGIN", "END"))
JWT = ".".join(["ey" + "JhbGciOiJIUzI1NiJ9", "ey" + "JzdWIiOiIxMjMifQ", BODY])

PREFIXES = (
    "sk- sk-proj- sk-ant-api03- ghp_ gho_ github_pat_ glpat- AIza ya29. xoxb- xapp-1- sk_live_ rk_test_"
    " whsec_"
    " hf_ gsk_ r8_ npm_ xai- pplx- nvapi- tvly- lsv2_pt_ dop_v1_ shpat_ lin_api_ dckr_pat_ hvs. pypi-Ag"
)
SHAPES = [
    *(prefix + BODY for prefix in PREFIXES.split()),
    "AKIA" + "IOSFODNN7EXAMPLE",
    "SG." + BODY + "." + BODY,
    "123456789:AA" + BODY,
    JWT,
    f"{BEGIN}\n{BODY}\n{BODY}==\n{END}",
    f"{BEGIN}\\n{BODY}\\n{END}",
    "jane.doe+billing@mail.example.co.uk",
    "josé@example.com",
    "jane%40example.com",
    "4111111111111111",
    "4111 1111 1111 1111",
    "5555-5555-5555-4444",
    "3782 822463 10005",
    "+14155550123",
    "+1 (415) 555-0123",
    "+44 20 7946 0958",
    "+49 30 901820",
    "+1 555 0100",
    "+33.1.23.45.67.89",
    "(415) 555-0123",
    "415-555-0123",
    "415.555.0123x88",
    "1-800-555-0199",
    "020 7946 0958",
    "078-05-1120",
]


@pytest.mark.parametrize("secret", SHAPES)
@pytest.mark.parametrize(
    "around", ["{}", "bad value {}, stopped", '"first\\n{}"', "é ({}).", "x={}&y=1", "\\u003c{}\\u003e"]
)
def test_a_secret_known_by_shape_goes_and_its_surroundings_stay(secret, around):
    assert redactor.text(around.format(secret)) == around.format(MARK)


@pytest.mark.parametrize(
    "template",
    [
        "password={}",
        "login failed (password={}), retrying",
        "PGPASSWORD={} psql",
        "export AWS_SECRET_ACCESS_KEY={}",
        "STRIPE_KEY={}\nDEBUG=1",
        "https://api.test/v1?api_key={}&page=2",
        "https://api.test/v1?user=a%26password%3D{}",
        "Server=db;User Id=sa;Pwd={};Database=shop",
        "db_pass: {}",
        "clientSecret = '{}'",
        "x-api-key: {}\r\nHost: api.test",
        "API key: {}",
        "**Password**: {}",
        "Incorrect API key provided: {}.",
        "my password is {} thanks",
        "authentication failed with password '{}' for bob",
        "token {} was revoked",
        "Authorization: Bearer {}",
        "curl -H 'Authorization: token {}' https://api.test",
        "Proxy-Authorization: Basic {}\\nHost: x",
        "authorization={}",
        "sent Bearer {} and got 401",
        "Cookie: {}\nAccept: */*",
        "postgres://app:{}@db.internal.example.com:5432/shop",
        "redis://:{}@cache:6379",
        "amqp:\\/\\/app:{}@broker",
        "app:{}@tcp(db:3306)/shop",
        "curl -u admin:{} https://api.test",
        "deploy --token {} --force",
        "mysql -u root -p{} shop",
        "sshpass -p {} ssh db",
        "redis-cli -h cache -a {} ping",
        "CREATE USER app IDENTIFIED BY '{}';",
        "HTTPBasicAuth('bob', '{}')",
        "jdbc:oracle:thin:scott/{}@db:1521",
        "password:\n  {}\nport: 5",
        "password\t{}",
        "sent session={} twice",
        "the password for user bob is {}",
        "['deploy', '--token', '{}']",
        "[(b'x-api-key', b'{}')]",
        "<password>{}</password>",
        "os.environ['DB_PASSWORD'] = '{}'",
        ":secret => '{}'",
        '[{{"name": "DB_PASSWORD", "value": "{}"}}]',
        "https://files.test/a?sv=1&sig={}",
    ],
)
def test_a_secret_known_by_name_goes_and_its_surroundings_stay(template):
    assert redactor.text(template.format(PASSWORD)) == template.format(MARK)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mysql://app:p@ss:w0rd@db/shop", f"mysql://app:{MARK}@db/shop"),
        ("mysql://app:pa/ss#1@db/shop", f"mysql://app:{MARK}@db/shop"),
        ("password=a,b;c&d'e next", f"password={MARK} next"),
        ("sent Bearer abcdefghijklmnopqrst", f"sent Bearer {MARK}"),
        ("Card #4111111111111111", f"Card #{MARK}"),
        ("password: swordfish", f"password: {MARK}"),
        ('password="two words" next', f'password="{MARK}" next'),
        ("Cookie: a=1; sid=abc; b=2\nnext", f"Cookie: {MARK}\nnext"),
        ('Authorization: Digest username="a", response="b"\nnext', f"Authorization: Digest {MARK}\nnext"),
        ("Authorization: SSWS 00abcDEF123 next", f"Authorization: {MARK} next"),
        ("got Basic " + base64.b64encode(b"bob:pw12").decode(), f"got Basic {MARK}"),
        ("cvv=123 pin: 4821 phone: 4155550123", f"cvv={MARK} pin: {MARK} phone: {MARK}"),
        ("call me at 4155550123", f"call me at {MARK}"),
        ("4111 1111 1111 1111 12/27", f"{MARK} 12/27"),
        ("https://hooks.slack.com/" + "services/T01/B01/" + BODY, f"https://hooks.slack.com/{MARK}"),
        (f"bad key {BEGIN}\n{BODY}\n{BODY[:9]}", f"bad key {MARK}"),
        (f"… {BODY}\n{BODY}\n{END} is bad", f"… {MARK} is bad"),
        (f"cut: {JWT[:30]}", f"cut: {MARK}"),
    ],
)
def test_an_awkward_secret_goes_whole(text, expected):
    assert redactor.text(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-05T12:30:45.123456+00:00 2026-03-05 12:30:45 +0100 03/05/2026 20260305123045",
        "at 1772713845 or 1772713845123 or 1772713845123456 or 1772713845123456789",
        "order #W4082615, ORD-415-555-0123, 112-1234567-1234567, credit_card_4421486, 4111111111111112",
        "41111111-1111-1111-8111-411111111111 and 550e8400-e29b-41d4-a716-446655440000",
        "HTTP 401 Unauthorized; status=503; exit code 137; token: 401",
        'max_tokens: 100, "input_tokens": 123456, token_count=99999, tokens: 120000, token_type=bearer',
        "+12345678, v1.2.3, 1.0.0+20130313144700, lodash@4.17.21, logo@2x.png, git@github.com:a/b.git",
        "10.0.0.1:5432, 192.168.100.200, [::1]:80, http://localhost:8080/a?next=/b@c",
        "0.4111111111111111, +12.34567890, -122.4194155, $1,234,567.89",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "Invalid token: expired. password: field required. Error fetching token: connection refused",
        "401 missing Authorization header; Authorization: Bearer undefined; a Bearer token is required",
        "Unexpected token: foo; Unexpected token '<'; the password is incorrect; Basic authentication",
        "KeyError: 'name'; key: color; primary_key=id; SORT_KEY=date; next_page_token=abc123XYZ",
        "Authorization: Bearer $GH_TOKEN, token = process.env.TOKEN, auth: validate the webhook",
        "secret:\n  base64Url: true",
        "author: Jane, password_policy=strict, secret_name=db, passed: 12, PASS: test_one, bypass=always",
        '{"password": null, "token": "", "auth": false, "secrets": [], "pin": "top", "pass": 2}',
        '{"prompt": "Password:", "next": "x", "required": ["password", "email"]}',
        "task-0123456789abcdef sk-learn-pipeline PWD=/srv/app std::token::Kind docker run -u 1000:1000",
    ],
)
def test_evidence_that_only_resembles_a_secret_stays(text):
    assert redactor.text(text) == text


DOCUMENT = {
    "a": [{"password": 'x"y\\' + PASSWORD + "\\", "n": 1}],
    "api_keys": [BODY, "]"],
    "pin": 4821,
    "z": 2,
}
REDACTED = {"a": [{"password": MARK, "n": 1}], "api_keys": MARK, "pin": MARK, "z": 2}


@pytest.mark.parametrize("levels", [1, 2, 3, 4])
def test_json_inside_a_string_is_redacted_and_still_parses_however_often_escaped(levels):
    value = DOCUMENT
    for _ in range(levels):
        value = json.dumps(value)
    value = redactor.text(value)
    for _ in range(levels):
        value = json.loads(value)
    assert value == REDACTED


def test_a_python_repr_is_redacted():
    assert redactor.text(repr(DOCUMENT)) == repr(REDACTED)


@pytest.mark.parametrize("text", [json.dumps(DOCUMENT), json.dumps(json.dumps(DOCUMENT)), repr(DOCUMENT)])
def test_json_cut_off_anywhere_shows_no_part_of_a_secret(text):
    for end in range(len(text)):
        redacted = redactor.text(text[:end])
        assert "hu" not in redacted
        assert "Zq" not in redacted


FRAGMENTS = [*SHAPES[-24:], "password", "token", "Authorization", "Cookie", "Bearer ", "pin", "://", MARK]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*FRAGMENTS, *"=:\"'\\[]{}, \n@a1é\ud800"]), max_size=14).map("".join))
def test_redacting_twice_changes_nothing_more(text):
    once = redactor.text(text)
    assert redactor.text(once) == once
    assert "\ud800" not in once


def test_text_with_too_many_candidates_is_withheld_from_there_on():
    redacted = redactor.text("a@b.co " * (2 * MAX_CANDIDATES) + f"password={PASSWORD}")
    assert redacted == f"{MARK} " * MAX_CANDIDATES + MARK


def test_long_text_without_secrets_comes_back_whole():
    text = "0123456789abcdef" * 50_000
    assert redactor.text(text) == text


def test_a_users_pattern_applies_beside_the_built_in_ones_and_never_inside_a_mark():
    custom = Redactor([r"(?i)emp-\d+", "[A-Z]{6,}"])
    assert custom.text("EMP-12 a@b.co ABCDEF abcdef") == f"{MARK} {MARK} {MARK} abcdef"


@pytest.mark.parametrize("pattern", ["(open", "(?<=a)b", r"(a)\1", "x*", "", "a)|(b", "\udcff"])
def test_a_bad_pattern_stops_and_is_named(pattern, capfd):
    with pytest.raises(Stop) as stop:
        Redactor([pattern])
    assert repr(pattern) in str(stop.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("secret", [*SHAPES[-24:], "password=" + PASSWORD, f"db://a:{PASSWORD}@db"])
def test_a_cut_anywhere_shows_only_what_redacting_the_whole_shows(secret):
    text = "é " * 40 + secret + " tail" * 40
    whole = redactor.text(text)
    for limit in range(len(text) + 2):
        clipped = redactor.clip(text, limit)
        assert len(clipped) <= limit
        assert whole.startswith(clipped.removesuffix("…"))
        assert clipped.count("[") == clipped.count("]")


def test_clipping_reads_past_a_long_secret_to_the_evidence_after_it():
    text = f"{BEGIN}\n{BODY * 70}\n{END} was refused" + " by the host" * 5000
    assert redactor.clip(text, 23) == f"{MARK} was refused…"


def test_clipping_the_middle_keeps_both_ends_and_no_part_of_a_secret():
    for tail in range(40):
        clipped = redactor.clip_middle(
            "Traceback " + "x " * 50_000 + f"password={PASSWORD} " + "E" * tail, 90
        )
        assert len(clipped) <= 90
        assert clipped.startswith("Traceback")
        assert clipped.endswith("E" * min(tail, 30))
        assert "real" not in clipped
        assert "l " not in clipped


@pytest.mark.parametrize("levels", [0, 1, 2])
@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("db:\n  password: |\n    {}\n  host: db1", 'open "sesame"\n\n      second line'),
        ("api_key: >- # rotated\n  {}\nnext: 1", "abc\n  def"),
        ("- secret: |2\n\n    {}", "last line"),
        ("My password is {}.", "swordfish"),
        ("hi, my old wifi password was {} and it fails", "correct horse battery staple"),
        ("The password for admin is {}, thanks", "sunshine"),
        ("my password is {}", "tulip in the garden"),
        ("Please change my password to {}", "tulip"),
        ("my PIN is {}.", "4821"),
        ("Passwort: {}", "geheim"),
        ("mot_de_passe={}", "bonjour"),
    ],
)
def test_a_secret_in_a_block_or_a_sentence_goes_whole(template, secret, levels):
    text, expected = template.format(secret), template.format(MARK)
    for _ in range(levels):
        text, expected = (json.dumps({"text": each, "n": 1}) for each in (text, expected))
    assert redactor.text(text) == expected == redactor.text(expected)


@pytest.mark.parametrize(
    "text",
    [
        "My password is not working on Okta",
        "my password was rejected again, so I reset it",
        "The password is mandatory.",
        "The password is shorter than 12 characters",
        "The password was rejected by the LDAP server",
        "The password was last set 400 days ago",
        "The password is compromised (found in a breach)",
        "The password is weak: add symbols",
        "The password is blank",
        "the password is correct but Okta says no",
        "I need my password to unlock Okta",
        "password: |\nhost: db1",
    ],
)
def test_what_only_describes_a_password_stays(text):
    assert redactor.text(text) == text
