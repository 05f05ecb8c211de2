"""Extending a count of 0 from the levels to every value in the columns' ranges, and to the rows.

A numeric column's levels are only some of its values, and a model may discriminate between them.
Where it is found to, those values become levels and the space is counted again. So a certificate
never has an upper bound of 0 beside a pair that is known.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Message, Parameter, Private
from fairbench.core.pacing import Pacer
from fairbench.core.run import Run
from fairbench.individual.certify.prover import Work
from fairbench.individual.certify.provers import PROVERS, choose_prover
from fairbench.individual.certify.result import Certificate
from fairbench.individual.certify.sums.witness import find_pair
from fairbench.individual.table_domain import TableDomain
from fairbench.models.confirmation import check_steady, spread
from fairbench.models.structure import Parts, Unreadable, columns_used, reader_of
from fairbench.models.structure.between import with_every_cell, without_turns
from fairbench.models.structure.levels import filled, open_steps, with_levels
from fairbench.models.structure.reader import Columns, Ranks
from fairbench.tables.columns import Codes, Column
from fairbench.tables.dataset import Dataset
from fairbench.tables.space import Space

_CHECKED_ROWS = 1024  # of a model that uses no protected column
_BETWEEN = "The model's structure singles out values between the table's levels, which were added."
_ROW = "A row of the table flips, though no combination of its levels does. Its values were added."
_UNFINISHED = "The call ended before the table's rows and the values between levels were checked."
_OUTSIDE = Message("But a row of the table would, which ", Parameter("valid"), " rejects.")
_ELSEWHERE = Message("But other inputs would, as ", Parameter("population", "'space'"), " shows.")
_UNWEIGHTED = "Values that no row of the table has are not covered."

Count = Callable[[TableDomain, Codes | None], Certificate]  # given a discriminatory input, or None


class Extension:
    """What follows a count of 0 on one domain."""

    def __init__(self, domain: TableDomain, data: Dataset, run: Run, count: Count) -> None:
        self._domain, self._data, self._run, self._count = domain, data, run, count
        self._model, self._space = domain.model, domain.space
        # A protected value's other spellings are values of its column too.
        self._columns = [getattr(each, "written", each) for each in domain.space.columns]

    def of(self, zero: Certificate) -> Certificate:
        """The certificate with how far its 0 holds, or else that of a space with more levels."""
        run, result = self._run, replace(zero, uncovered=_UNFINISHED)
        with run.until_stopped():
            ranges = self._or_uncovered(self._in_ranges, zero, "Values between its levels")
            result = ranges if ranges.at_most else self._or_uncovered(self._in_rows, ranges, "Rows")
        return replace(result, seconds=run.seconds, stopped_by=run.stopped_by or "done")

    def _or_uncovered(
        self, check: Callable[[Certificate], Certificate], zero: Certificate, what: str
    ) -> Certificate:
        try:
            return check(zero)
        except Unreadable as error:
            reason = error.reason
        except InputError as error:
            if error.voids_result:
                raise
            self._run.stopped_by = self._run.failure = None
            reason = Message("it fails on some (", Private(str(error).splitlines()[0]), ")")
        uncovered = Message(f"{what} are not covered, because ", reason, ".")
        return replace(zero, proves_none=False, uncovered=uncovered)

    def _in_ranges(self, zero: Certificate) -> Certificate:
        proven, space = replace(zero, proves_none=True, uncovered=""), self._space
        used = columns_used(self._model, space.columns)
        matter = used if space.valid is None else range(len(space.columns))
        if zero.method == "unused" or not any(map(self._has_other_values, matter)):
            return proven
        self._run.check()
        if not _by_structure(zero):
            choose_prover(self._domain)  # raises, unless the model bears its structure out
        reader, parts = reader_of(self._model), Parts.of(self._model)
        if reader is None or not (reader.ranks or reader.margins):
            raise Unreadable("its family is read only at levels")
        features = reader.used(parts, space.columns)
        if reader.margins:
            columns = without_turns(self._columns, features)
            for position in used:  # a tie of whole numbers can be settled only at levels
                if open_steps(columns[position]).any():
                    columns[position] = filled(columns[position])
            margins = partial(reader.margins, parts)
            limit = self._domain.criterion.limit
            pair = self._finished(find_pair(margins, columns, space, limit, self._flips))
            return proven if pair is None else self._counted_with(pair, _BETWEEN) or zero

        def ranks(columns: Columns) -> Ranks:
            assert reader.ranks is not None
            self._run.check()
            return reader.ranks(parts, columns)

        columns, again = with_every_cell(self._columns, features, ranks), zero
        if tuple(columns) != space.columns:
            again = self._count(self._domain_of(columns), None)
        if again.at_most:
            return replace(again, added=_BETWEEN)
        if not _by_structure(again):  # a level stands for its cell in all but `valid`
            raise Unreadable(Parameter("valid"), " is known only at the levels")
        return proven

    def _has_other_values(self, position: int) -> bool:
        column = self._columns[position]
        return column is not self._space.columns[position] or bool(open_steps(column).any())

    def _in_rows(self, zero: Certificate) -> Certificate:
        domain, rows, start = self._domain, self._data.features, 0
        if zero.method == "unused":
            rows = rows.take(spread(len(rows), _CHECKED_ROWS))
        pacer = Pacer(self._run, domain.row_width, first=4096)
        while start < len(rows):
            self._run.check()
            batch = rows.iloc[start : (start := start + max(pacer.rows // domain.group_size, 1))]
            with pacer.timing(len(batch) * domain.group_size):
                hit = domain.judge_rows(batch).hit
            check_steady(self._model, self._data)
            if hit.any():
                outside = replace(zero, proves_none=False, uncovered=_OUTSIDE)
                return self._counted_with(batch.iloc[[hit.argmax()]], _ROW) or outside
        return zero

    def _flips(self, rows: pd.DataFrame) -> bool:
        domain, codes = self._including(rows)
        return bool(domain.judge(codes[:1]).hit[0])

    def _counted_with(self, rows: pd.DataFrame, added: str) -> Certificate | None:
        """The count with these rows' values as levels, if the first row is discriminatory there."""
        domain, codes = self._including(rows)
        return replace(self._count(domain, codes[0]), added=added) if self._flips(rows) else None

    def _including(self, rows: pd.DataFrame) -> tuple[TableDomain, Codes]:
        """The domain that has the rows' values among its levels, and their codes in it."""
        domain = self._domain_of(
            [
                with_levels(column, rows[column.name]) if column.parts == [column.name] else column
                for column in self._columns
            ]
        )
        return domain, domain.space.encode(rows)

    def _domain_of(self, columns: Sequence[Column]) -> TableDomain:
        features, valid = self._data.features.columns, self._space.valid
        space = Space(columns, self._data.protected, features, valid)
        return TableDomain(self._model, space, self._domain.criterion)

    def _finished(self, work: Work[pd.DataFrame | None]) -> pd.DataFrame | None:
        try:
            while True:
                self._run.check()
                next(work)
        except StopIteration as end:
            return end.value


def beside_the_space(zero: Certificate, space: Certificate) -> Certificate:
    """A pooled count of 0, with what the certificate of the whole space adds to it."""
    uncovered = _ELSEWHERE if len(space.inputs) else _UNWEIGHTED if space.at_most else ""
    return replace(
        zero,
        proves_none=space.proves_none,
        uncovered=uncovered or space.uncovered,
        seconds=space.seconds,
        stopped_by=space.stopped_by,
    )


def _by_structure(certificate: Certificate) -> bool:
    return any(prover.method == certificate.method for prover in PROVERS)
