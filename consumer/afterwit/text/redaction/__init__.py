"""Removes secrets and personal data from text and from parsed JSON, in linear time."""

from afterwit.text.redaction.people import People
from afterwit.text.redaction.personal_fields import PLACEHOLDER
from afterwit.text.redaction.redactor import Redactor
from afterwit.text.redaction.rule import MARK

__all__ = ["MARK", "PLACEHOLDER", "People", "Redactor"]
