"""What an export passed over or mended."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Tally:
    skipped: Counter[str] = field(default_factory=Counter)
    repaired: Counter[str] = field(default_factory=Counter)
    first_seen: dict[str, str] = field(default_factory=dict)
    """The file and line of each reason's first case."""

    def skip(self, reason: str, where: str) -> None:
        self.skipped[reason] += 1
        self.first_seen.setdefault(reason, where)

    def repair(self, fault: str, where: str) -> None:
        self.repaired[fault] += 1
        self.first_seen.setdefault(fault, where)

    def remarks(self) -> list[str]:
        first = {reason: f" (first at {where})" for reason, where in self.first_seen.items()}
        return [
            f"{verb} {count:,}: {reason}{first.get(reason, '')}."
            for verb, counts in (("Skipped", self.skipped), ("Repaired", self.repaired))
            for reason, count in counts.most_common()
        ]
