"""How true the rates and verdicts from audits are, in seeded simulations."""

from afterwit.learning.issues.fixes import has_gone
from tests.support.audits import SimulatedAudit

RUNS = 1000


def main():
    for rate in 0.05, 0.3:
        for shed in 0, 0.8, 1:
            case = SimulatedAudit(rate, swing=0.6, shed=shed)
            befores = [case.run(RUNS + seed)[0] for seed in range(RUNS)]
            unchanged, fixed = (
                sum(has_gone(before, after.run(seed)[0]) for seed, before in enumerate(befores)) / RUNS
                for after in (case, case._replace(rate=0))
            )
            print(f"In {rate:.0%} of turns, with {shed:.0%} of the peak's audits dropped:")
            print(f"  the interval holds the true rate in {case.coverage(RUNS):.1%} of runs")
            print(f"  the fix worked in {unchanged:.1%} if nothing changed, and in {fixed:.1%} if it is gone")


if __name__ == "__main__":
    main()
