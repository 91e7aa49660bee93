"""Finding cycles, among nodes, functions or objects."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

Key = TypeVar("Key", str, int)

_MOST_SHOWN = 5


def cycle_text(cycle: list[str]) -> str:
    steps = [*map(repr, cycle[:_MOST_SHOWN]), *["..."] * (len(cycle) > _MOST_SHOWN)]
    return " -> ".join([*steps, repr(cycle[0])])


def cycles(sources: Mapping[Key, list[Key]]) -> Iterator[list[Key]]:
    """Yield cycles that share no member, each from a source towards what needs it."""
    entered: set[Key] = set()
    for start in sources:
        if start in entered:
            continue
        entered.add(start)
        trail, on_trail = [(start, iter(sources[start]))], {start}
        while trail:
            name = next(trail[-1][1], None)
            if name is None:
                on_trail.remove(trail.pop()[0])
            elif name in on_trail:
                cycle = []
                while name in on_trail:
                    cycle.append(trail.pop()[0])
                    on_trail.remove(cycle[-1])
                first = cycle.index(min(cycle))
                yield cycle[first:] + cycle[:first]
            elif name not in entered:
                entered.add(name)
                trail.append((name, iter(sources[name])))
                on_trail.add(name)
