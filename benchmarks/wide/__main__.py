import sys

from benchmarks.wide import GROUPS, measure
from testbed.isolation import isolate_from_aws

if __name__ == "__main__":
    isolate_from_aws()
    small, large = measure(sys.argv[1:] or GROUPS)
    for group, costs in large.items():
        print(f"\n| {group.title()} | Small, ms | Large, ms | Ratio |\n|---|---|---|---|")
        for name in sorted(costs, key=costs.__getitem__, reverse=True):
            few, many = 1000 * small[group][name], 1000 * costs[name]
            print(f"| {name} | {few:,.1f} | {many:,.1f} | {many / few:.1f} |")
