"""A program's lines, before they are spelled as text or as LaTeX."""

from collections.abc import Iterable
from typing import NamedTuple

from kernelopt.modeling.declaration import Declaration
from kernelopt.modeling.notation import legend
from kernelopt.modeling.notation.formula import ZERO, Formula
from kernelopt.modeling.notation.reader import Reader
from kernelopt.modeling.notation.relations import relation_of, with_fewer_minuses


class Line(NamedTuple):
    """`continues` marks a term that is added to those above it."""

    heading: str
    formula: Formula
    name: str | None = None
    continues: bool = False


class Sheet(NamedTuple):
    program: list[Line]
    legend: list[Line]


def sheet_of(declaration: Declaration) -> Sheet:
    reader = Reader(declaration)
    goal = "minimize" if declaration.sense > 0 else "maximize"
    program = [
        Line("" if k else goal, reader.whole(term), name, continues=k > 0)
        for k, (name, term) in enumerate(declaration.terms.items())
    ] or [Line(goal, ZERO)]
    is_derived = bool(declaration.notes)
    for k, (name, constraint) in enumerate(declaration.constraints.items()):
        relation = relation_of(reader, constraint)
        relation = with_fewer_minuses(relation) if is_derived else relation
        program.append(Line("" if k else "subject to", relation, name))
    # The data come last, since the lines before them may bring in more.
    return Sheet(
        program,
        _section("where", legend.definitions(reader))
        + _section("variables", legend.variables(reader))
        + _section("data", legend.data(reader.letters)),
    )


def _section(heading: str, formulas: Iterable[Formula]) -> list[Line]:
    return [Line("" if k else heading, formula) for k, formula in enumerate(formulas)]
