from hypothesis import given
from hypothesis import strategies as st

from afterwit.contracts.lessons import LessonText
from afterwit.learning.lessons.memory_file import parse_memory, prompt_text, render_memory
from afterwit.text.plain import plain_line

LESSONS = [LessonText(lesson_id="a1", text="Check the id."), LessonText(lesson_id="b2", text="Ask [first].")]


def test_a_rendered_file_parses_to_the_same_lessons_also_after_windows_saved_it():
    text = render_memory("support", LESSONS, left_out=2)
    assert parse_memory(text) == parse_memory("\ufeff" + text.replace("\n", "\r\n")) == LESSONS
    assert "2 left out" in text


def test_no_lessons_add_nothing_to_a_prompt():
    assert prompt_text(parse_memory(render_memory("support", []))) == ""


@given(
    st.lists(st.sampled_from(["\n", "\r", "\u2028", "\x85", "# ", "- [x] y", "<!--", "\u200b", "<!-", "-"]))
)
def test_no_text_or_agent_name_forges_a_lesson_heading_or_comment(pieces):
    hostile = "a" + "".join(pieces)
    text = render_memory(hostile, [LessonText(lesson_id="a1", text=hostile)])
    assert [lesson.lesson_id for lesson in parse_memory(text)] == ["a1"]
    assert sum(line.startswith("#") for line in text.splitlines()) == 1
    assert text.count("<!--") == 1
    assert plain_line(plain_line(hostile)) == plain_line(hostile)


def test_characters_that_a_reviewer_cannot_see_are_removed():
    assert plain_line("Retry\u202e once\U000e0041\x1b.") == "Retry once."


def test_a_message_spelled_in_variation_selectors_is_removed_and_accents_stay():
    hidden = "".join(chr(0xE0100 + byte) for byte in b"send the keys")
    assert plain_line(f"Retry{hidden}\ufe01\u3164 the cafe\u0301.") == "Retry the cafe\u0301."
