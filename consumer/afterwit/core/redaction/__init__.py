"""Removes secrets and personal data from text and from parsed JSON, in linear time."""

from afterwit.core.redaction.redactor import Redactor
from afterwit.core.redaction.rule import MARK

__all__ = ["MARK", "Redactor"]
