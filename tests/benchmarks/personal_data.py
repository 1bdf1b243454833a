"""How many support runs show a customer's data in their prompt or reflection, and how many ids stay.

python -m tests.benchmarks.personal_data
"""

import gzip
import json
import re
import sys
from collections import Counter
from datetime import date

from afterwit.critique.judgment import reflection_of
from afterwit.critique.prompt import Prompt
from afterwit.ingest.transcripts import transcript_events
from afterwit.mining import Miner
from afterwit.settings.mining import MiningSettings
from afterwit.settings.prompt import PromptSettings
from afterwit.text.redaction import Redactor
from tests.support.data import DATA
from tests.support.mining import turn_of

# These are the two data sets' own fields and formats, so the check owes nothing to the rules that it checks.
PERSONAL = re.compile(r'\\"(first_name|last_name|address1|dob)\\": ?\\"([^"\\]+)')
LOGIN = re.compile(r"\b([a-z]+_[a-z]+)_\d{4}\b")
BUDGET = 1_000_000  # Nothing is hidden only by being clipped.
IDS = re.compile(r"#W\d{7}|\bHAT\d{3}\b|(?<=reservation_id\\\": \\\")\w{6}")


def personal_patterns(run):
    for field, value in set(PERSONAL.findall(run)):
        yield rf"(?<![A-Za-z]){re.escape(value)}(?![A-Za-z])"
        if field == "dob" and re.fullmatch(r"\d{4}-\d\d-\d\d", value):
            day = date.fromisoformat(value)
            yield rf"{day:%B} {day.day}\w*, {day.year}"
    yield from set(LOGIN.findall(run))


def measure(runs, redactor):
    miner, prompt = Miner(MiningSettings(excerpts="all"), redactor), Prompt(PromptSettings(), redactor)
    counts = Counter()
    for run in runs:
        mined = miner.mine(turn_of(transcript_events(json.loads(run))))
        shown = "\n".join(message["content"] for message in prompt.messages(mined, BUDGET))
        ids = set(IDS.findall(run))
        counts.update(ids=len(ids), ids_shown=sum(each in shown for each in ids))
        if patterns := "|".join(personal_patterns(run)):
            counts["runs"] += 1
            counts["prompts"] += bool(re.search(patterns, shown))
            counts["reflections"] += bool(re.search(patterns, reflection_of(mined).model_dump_json()))
    return counts


def main():
    if not DATA.is_dir():
        sys.exit(f"No transcripts under {DATA}; set AFTERWIT_TEST_DATA.")
    for name in ("airline", "retail"):
        with gzip.open(DATA / "transcripts" / f"{name}.jsonl.gz", "rt") as file:
            runs = list(file)
        for setting in ("keep", "mask"):
            counts = measure(runs, Redactor(masks_people=setting == "mask"))
            print(
                f"{name}, {setting}: of {counts['runs']} runs with personal data, "
                f"{counts['prompts']} show it in the prompt and {counts['reflections']} in the reflection; "
                f"{counts['ids_shown']} of {counts['ids']} ids are in the prompt"
            )


if __name__ == "__main__":
    main()
