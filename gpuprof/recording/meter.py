"""One figure over time, reduced to a row for each minute."""

from gpuprof.model.times import MINUTE
from gpuprof.proto import summary_pb2 as pb

COLUMNS = ("minute", "low", "high", "high_offset_micros", "mean", "known_micros")


class Meter:
    """Each value holds until the next. A meter costs nothing while its value stands still."""

    __slots__ = (
        "_area",
        "_end",
        "_high",
        "_high_at",
        "_known",
        "_low",
        "_rows",
        "_since",
        "value",
    )

    def __init__(self) -> None:
        self.value: int | None = None
        self._since = 0
        self._rows: list[tuple[int, ...]] = []
        self._end = 0  # of the row that is still open, whose low and high take in the value
        self._low = self._high = self._high_at = self._area = self._known = 0

    def set(self, value: int | None, time: int) -> None:
        if value == (held := self.value):
            return
        if held is not None:
            if time > self._end:
                self._hold_into_minute_of(time, held)
            step = time - self._since
            self._area += held * step
            self._known += step
        self.value, self._since = value, time
        if value is None:
            return
        if time >= self._end:
            self._open_row(time, value)
        elif value > self._high:
            self._high, self._high_at = value, time
        elif value < self._low:
            self._low = value

    def touch(self, value: int, time: int) -> None:
        """Note a value that was held for no time that we could see."""
        if value != (held := self.value):
            self.set(value, time)
            self.set(held, time)

    def fill(self, series: pb.Series, time: int) -> None:
        """With all that is known up to this time."""
        rows, area, known = self._rows, 0, 0
        if self.value is not None:
            self._hold_into_minute_of(time, self.value)
            known = time - self._since
            area = self.value * known
        series.SetInParent()
        if self._end:
            last = self._row(self._area + area, self._known + known)
            for name, column in zip(COLUMNS, zip(*rows, last, strict=True), strict=True):
                getattr(series, name).extend(column)

    def _hold_into_minute_of(self, time: int, value: int) -> None:
        while time > (end := self._end):
            step = end - self._since
            self._area += value * step
            self._known += step
            self._since = end
            self._open_row(end, value)

    def _open_row(self, time: int, value: int) -> None:
        if self._end:
            self._rows.append(self._row(self._area, self._known))
        self._end, self._high_at = time - time % MINUTE + MINUTE, time
        self._low = self._high = value
        self._area = self._known = 0

    def _row(self, area: int, known: int) -> tuple[int, ...]:
        mean = area // known if known else self._high
        return self._end // MINUTE - 1, self._low, self._high, self._high_at % MINUTE, mean, known
