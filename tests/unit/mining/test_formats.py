import pytest

from afterwit.mining.repairs.formats import format_in, telling_part
from afterwit.mining.repairs.wording import rule_of


@pytest.mark.parametrize(
    ("error", "phrase"),
    [
        ("Error: no order '17': ids look like ORD-88231", "start `id` with `ORD-`"),
        ("ids are of the form EU-882-31", "write `id` like `EU-123-12`"),
        ("order 17 not found.\nHint: ids look like ORD-nnnn.", "start `id` with `ORD-`"),
        ('{"error": "bad id 17", "hint": "such as \'77C\'"}', "end `id` with `C`"),
        ("'5 May' is not a date (use YYYY-MM-DD)", "write `day` as `YYYY-MM-DD`"),
        ("bad day: expected e.g. 1984/07/09", "write `day` as `YYYY/MM/DD`"),
        ("invalid id: they start with #", "start `id` with `#`"),
        ("id must end with '-prod'.", "end `id` with `-prod`"),
        (r"id does not match ^BK-\d+$", "start `id` with `BK-`"),
        ("it must start with BK-", "start the value with `BK-`"),
        ("invalid id, expected ACC-10422", "start `id` with `ACC-`"),
        ("id must match the pattern ACC-<digits>", "start `id` with `ACC-`"),
        ("bad day, e.g. 2027-03-05T10:00:00Z", "write `day` as `YYYY-MM-DDThh:mm:ssZ`"),
        ("bad id, expected UTF-8", None),
        ("give an id such as ann42", None),
        ("id must not start with #", None),
        ("id must start with a letter", None),
        ("id must start with patients/ann-lee/", None),
        ("ids look like northwind-12", None),
        ("the id must be like that of Ann Lee, 12 Elm Street", None),
        ("use grant_credit with the largest amount first", None),
        ("amount must be at most 500", None),
    ],
)
def test_only_a_format_is_taken_from_an_error(error, phrase):
    edit = format_in(telling_part(error), {"id": "digits 2", "day": "text"})
    assert (edit and rule_of("it", [edit])) == (phrase and f"When you use it, {phrase}.")
