"""Equal forms whose answers float64 can hold, for when the declared one's cannot be."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar
from weakref import WeakKeyDictionary

from kernelopt.form.blocks import ExpansionBlock, FunctionBlock
from kernelopt.form.standard import Form
from kernelopt.kernels.precision.extended import Orthonormal, can_extend
from kernelopt.kernels.span import Span
from kernelopt.solving.transforms.folding import folded

AnyBlock = TypeVar("AnyBlock", FunctionBlock, ExpansionBlock)
# The search for rays and the search for an answer want the same basis, which is slow to find.
_KNOWN: WeakKeyDictionary[Span, dict[bool, Span]] = WeakKeyDictionary()


def has_better(form: Form) -> bool:
    return any(can_extend(block.span) for block in form.blocks)


def representations(form: Form) -> Iterator[Form]:
    """Forms whose points are like this one's, from the quickest to solve."""
    if has_better(form):
        yield (form := in_better_spans(form))
    if (found := folded(form)) is not form:
        yield found


def in_better_spans(form: Form) -> Form:
    if not has_better(form):
        return form
    pinned = {block.span for block in form.functions if block.shift is None}
    pinned |= {block.span for block in form.expansions if block.shift is None}

    def moved(blocks: tuple[AnyBlock, ...]) -> tuple[AnyBlock, ...]:
        return tuple(replace(b, span=better_span(b.span, b.span not in pinned)) for b in blocks)

    return replace(form, functions=moved(form.functions), expansions=moved(form.expansions))


def better_span(span: Span, anchored: bool) -> Span:
    """The span in an orthonormal basis, if it has one. It is `anchored` if b absorbs any shift."""
    if not can_extend(span):
        return span
    known = _KNOWN.setdefault(span, {})
    if anchored not in known:
        kernel = Orthonormal.of(span, anchored)
        known[anchored] = replace(span, kernel=kernel, center=kernel.center)
    return known[anchored]
