"""Fuzzing for cost: the CPU and memory that judging and tagging one hostile message takes.

Damaged messages come first, and must raise no error. Each of the others is read in a process
of its own, under caps. The exit status is 1 if any is past the limits.
"""

import argparse
import sys

from tests.mail import costly

_SIZES = {128 * 1024: 1, 1 << 20: 2, 16 << 20: 10, 100 << 20: 40}
"""With how many times fewer messages are tried of each."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=500, help="how many of the smallest size")
    parser.add_argument("--seed", type=int, default=0)
    given, scanner, faults = parser.parse_args(), costly.scanner(), 0
    samples = costly.samples()
    for seed in range(given.seed, given.seed + 20 * given.messages):
        costly.judged_text(scanner, costly.damaged(seed, samples))
    print("| Bytes | Messages | Most CPU, s | Most memory besides the message, MB |\n|--:|--:|--:|--:|")
    for size, fewer in _SIZES.items():
        costs = []
        for seed in range(given.seed + size, given.seed + size + given.messages // fewer):
            name, raw = costly.generated(seed, size)
            cost = costly.cost(scanner, raw)
            costs += [(cost, name)] if cost else []
            if not cost or not cost.is_within_limits(len(raw)):
                faults += 1
                print(f"seed {seed}, {size} bytes: {cost[:2] if cost else 'failed'}: {name}", file=sys.stderr)
        if costs:
            (slowest, name), memory = max(costs), max(cost.memory for cost, _ in costs)
            print(f"| {size:,} | {len(costs):,} | {slowest.seconds:.3f} | {memory / 1e6:.0f} |", flush=True)
            print(f"The slowest: {name}", file=sys.stderr)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
