"""`afterwit doctor`: checks what `run` depends on, and changes nothing."""

from afterwit.pipeline.doctor.checkup import check_up
from afterwit.pipeline.doctor.findings import Finding

__all__ = ["Finding", "check_up"]
