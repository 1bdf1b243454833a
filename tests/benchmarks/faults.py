"""The long fault test: `python -m tests.benchmarks.faults [SEED]`."""

import random
import sys
import tempfile
from pathlib import Path

from tests.support.faults import FAULTS, FaultRun

TURNS = 30_000


def main():
    seed = int(sys.argv[1]) if sys.argv[1:] else 1
    faults = [*FAULTS, *FAULTS, "kill", "kill", "freeze", "freeze"]
    random.Random(seed).shuffle(faults)
    directory = Path(tempfile.mkdtemp(prefix="afterwit-faults-"))
    print(f"{TURNS:,} turns, 3 consumers, {len(faults)} faults, seed {seed}; logs in {directory}", flush=True)
    wrong, published = FaultRun(directory, TURNS, seed, lambda fault: print(f"  {fault}", flush=True)).run(
        faults
    )
    print("published:", dict(published))
    print(", ".join(f"{count} {name}" for name, count in wrong.items()))
    return 1 if any(wrong.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
