"""A row of the table that the benchmarks print."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    measure: str
    value: float
    unit: str
    detail: str = ""
    """The raw figures behind a ratio."""
    must: float | None = None
    aim: float | None = None
    higher_is_better: bool = False

    def reaches(self, target: float | None) -> bool:
        if target is None:
            return True
        return self.value >= target if self.higher_is_better else self.value <= target

    @property
    def verdict(self) -> str:
        if not self.reaches(self.must):
            return "MISSED"
        if not self.reaches(self.aim):
            return "short of aim"
        return "" if self.must is None and self.aim is None else "met"

    def show(self, number: float | None) -> str:
        if number is None:
            return ""
        text = f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
        return f"${text}" if self.unit == "$" else f"{text}{self.unit}"

    def __str__(self) -> str:
        figures = map(self.show, (self.value, self.must, self.aim))
        return "| " + " | ".join([self.measure, *figures, self.verdict, self.detail]) + " |"


HEADER = "| Measure | Result | Must | Aim | Verdict | From |\n|---|---|---|---|---|---|"
