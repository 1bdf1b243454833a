"""The evaluation data, which lives beside the checkout and is read in place."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("AFTERWIT_TEST_DATA", ROOT.parent / "shared" / "data"))

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="no evaluation data; set AFTERWIT_TEST_DATA")
