"""One measurement, beside its target."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Figure:
    what: str
    value: float | None
    """None could not be measured, which misses any target."""
    unit: str = ""
    _: KW_ONLY
    at_most: float | None = None
    at_least: float | None = None
    aim: float | None = None
    """A lower figure to tune toward. Missing it is said, and is no failure."""
    note: str = ""

    @property
    def met(self) -> bool | None:
        """None where there is no target."""
        if self.at_most is None and self.at_least is None:
            return None
        return (
            self.value is not None
            and (self.at_most is None or self.value <= self.at_most)
            and (self.at_least is None or self.value >= self.at_least)
        )

    def __str__(self) -> str:
        limits = (("<=", self.at_most), (">=", self.at_least))
        target = ", ".join(f"{sign} {_number(n)}" for sign, n in limits if n is not None)
        verdict = {None: "", True: "met", False: "MISSED"}[self.met]
        if self.aim is not None:
            reached = self.value is not None and self.value <= self.aim
            verdict += f"; aim of {_number(self.aim)} {'met' if reached else 'missed'}"
        row = f"  {self.what:56} {_number(self.value):>9} {self.unit:10} {target:10} {verdict}"
        return row.rstrip() + (f"\n      {self.note}" if self.note else "")


def _number(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
