"""Small conversations, learned whole as `view` does."""

from afterwit.critique.judgment import reflection_of
from afterwit.learning.learn import learn
from afterwit.learning.turns.transcripts import transcript_of
from afterwit.mining import Miner
from afterwit.settings.mining import MiningSettings
from afterwit.text.redaction import Redactor
from afterwit.turns.turn import Turn
from tests.support.critiques import failed

MINER = Miner(MiningSettings(excerpts="all"), Redactor())


def conversation(trace_id, request, *events, error=None, **of_request):
    """With an `error`, it ends on a call that fails so."""
    documents = [
        {"operation": "request_received", "text": request, **of_request},
        *events,
        *(failed("book", error, {"note": request}) if error else ()),
        {"operation": "reply_ready", "text": "That is all."},
    ]
    return Turn.from_documents({"trace_id": trace_id, **each} for each in documents)


def learn_whole(store, *turns):
    mined = list(map(MINER.mine, turns))
    whole = {each.reflection_id: transcript_of(each, Redactor()) for each in mined}
    return learn(store, map(reflection_of, mined), whole=whole)
