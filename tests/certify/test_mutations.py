"""Faults planted in each step of a solve. None may come out certified."""

import warnings
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import kernelopt as ko
from kernelopt import program as program_module
from kernelopt.kernels.span import Span
from kernelopt.solving import dispatch, search
from kernelopt.solving.routes.direct.route import DIRECT
from kernelopt.solving.routes.newton.route import NEWTON
from kernelopt.solving.routes.working_set.route import WORKING_SET
from kernelopt.solving.transforms.centering import Centering
from kernelopt.solving.transforms.lifting import Lifting
from kernelopt.solving.transforms.scaling import Scaling
from tests.support import SIDES, assert_close, make, program, sample

SMALL = 1e-5
# A smooth objective rises by only the square of an error in w, and `tol` is 1e-8.
SMALL_IF_SMOOTH = 1e-3
# A back end with an option of its own is called once, in one scaling.
ONE_ATTEMPT = {"solver": "CLARABEL", "max_iter": 200}
RBF = ko.RBF(sigma=1.5)


def is_certified(solvable, **options):
    """An answer must come back, so that it is the certificate that refuses it."""
    with warnings.catch_warnings(action="ignore"):
        return solvable.solve(**options).certificate.ok


def only(monkeypatch, route, moves=0):
    """An answer that is moved to its witness can lose its fault."""
    monkeypatch.setattr(search, "MOST_MOVES", moves)
    monkeypatch.setattr(dispatch, "routes", lambda form, request: (route,))


def budget():
    model = make("SVM", kernel=RBF)
    return model.primal.without("regularizer").subject_to(size=model.f.norm_squared <= 2)


ROUTES = {
    "direct, primal": (DIRECT, lambda: make("SVM", kernel=RBF).primal),
    "direct, dual": (DIRECT, lambda: make("SVR").dual),
    "working set, primal": (WORKING_SET, lambda: make("SVR", kernel=RBF).primal),
    "working set, dual": (WORKING_SET, lambda: make("SVM", kernel=RBF).dual),
    "Newton, ridge": (NEWTON, lambda: make("Ridge", kernel=RBF).primal),
    "Newton, logistic": (NEWTON, lambda: make("Logistic", kernel=RBF).primal),
    "pricing": (dispatch.PRICING, budget),
}


def longer_w(form, size):
    def stretched(point):
        vectors = [
            v._replace(
                **{k: a * (1 + size) for k in ("coef", "w") if (a := getattr(v, k)) is not None}
            )
            for v in point.vectors
        ]
        return replace(point, vectors=tuple(vectors))

    return form, stretched


def other_costs(form, size=SMALL):
    losses = tuple(replace(loss, weights=loss.weights * (1 + size)) for loss in form.losses)
    uneven = 1 + 10 * size * np.cos(np.arange(form.q.size))
    return replace(form, q=form.q * uneven, losses=losses), lambda point: point


def other_kernel(form, size):
    """The route is consistent in itself, and hands on the products of its own wrong kernel."""
    spans = {b.span: replace(b.span, points=b.span.points * (1 + 10 * size)) for b in form.blocks}

    def with_values(point):
        pairs = zip(form.blocks, point.vectors, strict=True)
        return replace(
            point, vectors=tuple(v._replace(values=spans[b.span].values(v)) for b, v in pairs)
        )

    moved = [
        tuple(replace(b, span=spans[b.span]) for b in part)
        for part in (form.functions, form.expansions)
    ]
    return replace(form, functions=moved[0], expansions=moved[1]), with_values


def plant(monkeypatch, route, fault):
    run, size = type(route).run, SMALL_IF_SMOOTH if route is NEWTON else SMALL

    def faulty(self, form, start, request):
        form, spoil = fault(form, size) if fault else (form, lambda point: point)
        for _, candidate in zip(range(2), run(self, form, start, request), strict=False):
            yield replace(candidate, point=spoil(candidate.point))

    monkeypatch.setattr(type(route), "run", faulty)


@pytest.mark.parametrize("fault", [None, longer_w, other_costs, other_kernel])
@pytest.mark.parametrize("name", ROUTES)
def test_a_fault_in_a_route(monkeypatch, name, fault):
    route, declare = ROUTES[name]
    only(monkeypatch, route)
    plant(monkeypatch, route, fault)
    assert is_certified(declare()) == (fault is None)


@pytest.mark.parametrize("fault", [longer_w, other_costs, other_kernel])
def test_a_faulty_answer_is_mended_by_its_witness(monkeypatch, fault):
    (route, declare), X = ROUTES["direct, dual"], sample(10)[0]
    right = declare().solve().decision_function(X)
    only(monkeypatch, route, search.MOST_MOVES)
    plant(monkeypatch, route, fault)
    assert_close(declare().solve().decision_function(X), right, 1e-9)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("where", [None, "form", "restore"])
@pytest.mark.parametrize("transform", [Centering, Lifting, Scaling])
def test_a_fault_in_a_transform(monkeypatch, transform, where, side):
    apply, calls = transform.apply, []

    def faulty(self, form):
        made, restore = apply(self, form)
        calls.append(form)
        if where is None:
            return made, restore
        if where == "form":
            return other_costs(made)[0], restore
        return made, lambda point: replace(found := restore(point), z=found.z * (1 + SMALL))

    only(monkeypatch, DIRECT)
    monkeypatch.setattr(transform, "apply", faulty)
    assert is_certified(program(make("SVR", 10, kernel=RBF), side)) == (where is None)
    assert calls


def in_rows(name, change):
    def planted(form):
        b = form.b.copy()
        b[next(rows.at for rows in form.rows if rows.name == name)] += change
        return replace(form, b=b)

    return planted


def without_rows(form):
    """The edit's row is replaced by one that always holds."""
    at = next(rows.at for rows in form.rows if rows.name == "edit")
    A, b = form.A.tolil(), form.b.copy()
    A[at], b[at] = 0, 1
    return replace(form, A=A.tocsr(), b=b)


def heavier_norm(form):
    return replace(form, functions=tuple(replace(f, weight=1.001) for f in form.functions))


def swapped_points(form):
    (block,) = form.functions
    span = Span(block.span.kernel, block.span.points[::-1].copy())
    return replace(form, functions=(replace(block, span=span),))


CONVERSIONS = {
    "none": lambda form: form,
    "looser margin": in_rows("margin", SMALL),
    "tighter margin": in_rows("margin", -SMALL),
    "much tighter margin": in_rows("margin", -0.1),
    "looser edit": in_rows("edit", SMALL),
    "tighter edit": in_rows("edit", -SMALL),
    "lost edit": without_rows,
    "costs": lambda form: replace(form, q=form.q * (1 + SMALL)),
    "norm": heavier_norm,
    "points": swapped_points,
}


@pytest.mark.parametrize("by_hinge", [False, True])
@pytest.mark.parametrize("name", CONVERSIONS)
def test_a_fault_in_the_conversion(monkeypatch, name, by_hinge):
    model = make("SVM", 12, kernel=RBF)
    base, convert = model.primal, program_module.standard_form
    if by_hinge:
        hinge = cp.sum(cp.pos(1 - cp.multiply(model.y, model.f(model.X))))
        base = ko.Program.minimize(size=model.f.norm_squared / 2, margin=hinge)
    monkeypatch.setattr(program_module, "standard_form", lambda d: CONVERSIONS[name](convert(d)))
    edited = base.subject_to(edit=cp.sum(model.f(model.X)) >= 6)
    assert is_certified(edited, **ONE_ATTEMPT) == (name == "none")


def test_a_wrong_cost_on_slacks_that_are_all_zero(monkeypatch):
    """At the planted C the margin is hard, so the answer alone shows nothing wrong."""
    convert = program_module.standard_form
    planted = lambda declaration: replace(form := convert(declaration), q=1e3 * form.q)  # noqa: E731
    monkeypatch.setattr(program_module, "standard_form", planted)
    assert not is_certified(ko.SVM([[0.0], [1.0]], [-1, 1], C=1).primal, **ONE_ATTEMPT)


LAST_STEPS = {
    "stretched": lambda p: replace(
        p,
        coef=p.coef * (1 + SMALL_IF_SMOOTH),
        w=None if p.w is None else p.w * (1 + SMALL_IF_SMOOTH),
    ),
    "shifted": lambda p: replace(p, offset=p.offset + SMALL),
    "moved": lambda p: replace(p, span=replace(p.span, points=p.span.points * (1 + 10 * SMALL))),
}


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("kernel", [ko.Linear(), RBF])
@pytest.mark.parametrize("name", LAST_STEPS)
def test_a_fault_in_the_last_step_to_the_predictor(monkeypatch, name, kernel, side):
    made = search.predictors
    monkeypatch.setattr(search, "predictors", lambda *a: [*map(LAST_STEPS[name], made(*a))])
    only(monkeypatch, DIRECT)
    X, _, t = sample(10)
    assert not is_certified(
        program(ko.Ridge(X, t, kernel=kernel, penalty=0.3), side), **ONE_ATTEMPT
    )
