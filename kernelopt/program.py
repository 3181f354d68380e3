"""The user's handle on a convex program."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Never

import cvxpy as cp
import numpy as np

from kernelopt.arrays import as_number
from kernelopt.certify.certificate import Certificate, worst_error
from kernelopt.certify.conversion import curved_along
from kernelopt.errors import CertificateWarning, Infeasible, Unbounded, warn
from kernelopt.frozen import FrozenMapping
from kernelopt.gradients.targets import program_gradient
from kernelopt.kernels import single_threaded_blas
from kernelopt.kernels.cluster.session import checked_client, on_cluster
from kernelopt.modeling.compile.realize import cvxpy_problem
from kernelopt.modeling.compile.standardize import standard_form
from kernelopt.modeling.declaration import Declaration
from kernelopt.modeling.duality.derived import Derived
from kernelopt.modeling.feasibility import feasibility
from kernelopt.modeling.history import Edited, Source, Written
from kernelopt.modeling.lettering import names_by_letter
from kernelopt.modeling.notation import as_latex, as_text
from kernelopt.modeling.notation.derivation import Derivation
from kernelopt.modeling.problems import declaration_from
from kernelopt.modeling.trees import renumber
from kernelopt.regions.exchange import ROUNDS, certified, exchange
from kernelopt.regions.finite import finite, first_sites, regions_of
from kernelopt.results.describe import describe
from kernelopt.results.elsewhere import certificate_for
from kernelopt.results.link import Link
from kernelopt.results.proving import proof_for
from kernelopt.results.solution import Solution, details
from kernelopt.results.transfer import start_for
from kernelopt.solving.explain import Explanation, explain
from kernelopt.solving.route import DEFAULT_TOL, Request
from kernelopt.solving.search import Answer, search
from kernelopt.solving.witness.rays import Undecided

NOT_CONVEX = (
    "the Gram matrix is too large to be shown positive semidefinite. If you know that the kernel "
    "is, set `trusted = True` in its class"
)


class Program:
    """A convex program with named terms and constraints. Editing it returns a new one.

    Make one with `Program.minimize`, `maximize` or `from_problem`, or take a model's `primal` or
    `dual`. The constructor is not for direct use.

    Examples
    --------
    >>> import cvxpy as cp, kernelopt as ko
    >>> f = ko.Function(ko.Linear(), intercept="none")
    >>> line = ko.Program.minimize(loss=cp.sum_squares([2.0, 4.0] - f([[1.0], [2.0]])))
    >>> solution = line.subject_to(gentle=f.w <= 1).solve()
    >>> solution.w.round(6), solution.price("gentle").round(6)
    (array([1.]), array([10.]))
    """

    __slots__ = ("_link", "_problem", "_source")

    def __init__(self, source: Source, link: Link | None = None) -> None:
        if not isinstance(source, Source) or link is None:
            raise TypeError(
                "write Program.from_problem(problem) for a cvxpy.Problem, or name the parts: "
                "Program.minimize(loss=...).subject_to(margin=...)"
            )
        self._source, self._link = source, link
        self._problem: tuple[Declaration, cp.Problem] | None = None
        # A fault in the declaration is reported where it is made.
        source.current()

    @classmethod
    def minimize(cls, /, *unnamed: Never, **terms: cp.Expression) -> "Program":
        """Minimize the sum of named, scalar, convex terms."""
        _require_names(unnamed, "minimize(loss=...)")
        return cls(Written(Declaration(1, {}).plus(terms)), Link())

    @classmethod
    def maximize(cls, /, *unnamed: Never, **terms: cp.Expression) -> "Program":
        """Maximize the sum of named, scalar, concave terms."""
        _require_names(unnamed, "maximize(gain=...)")
        return cls(Written(Declaration(-1, {}).plus(terms)), Link())

    @classmethod
    def from_problem(cls, problem: cp.Problem) -> "Program":
        """The program of a `cvxpy.Problem`, with the same variables and parameters.

        The addends of its objective are named "term_0", "term_1", …, and `problem.constraints[k]`
        is "constraint_k". A part with a label of its own, from CVXPY's `set_label`, keeps that.

        Examples
        --------
        >>> import cvxpy as cp, kernelopt as ko
        >>> x = cp.Variable(name="x")
        >>> solution = ko.Program.from_problem(cp.Problem(cp.Minimize(x**2), [x >= 3])).solve()
        >>> round(solution["x"], 6), round(solution.price("constraint_0"), 6)
        (3.0, 6.0)
        """
        return cls(Written(declaration_from(problem)), Link())

    @property
    def _declaration(self) -> Declaration:
        return self._source.current()

    @property
    def terms(self) -> Mapping[str, cp.Expression]:
        """The objective's terms, by name."""
        return FrozenMapping(self._declaration.terms, "term")

    @property
    def constraints(self) -> Mapping[str, Any]:
        """The constraints, or lists of them, by name."""
        return FrozenMapping(self._declaration.grouped(self._declaration.constraints), "constraint")

    @property
    def variables(self) -> Mapping[str, cp.Variable]:
        """The CVXPY variables, by name."""
        return FrozenMapping(self._declaration.variables, "variable")

    @property
    def problem(self) -> cp.Problem:
        """The program for plain CVXPY, with a factor of the Gram matrix in it.

        Its answer is neither rescaled nor certified; `solve` does not go through it.
        """
        declaration = self._declaration
        if self._problem is None or self._problem[0] is not declaration:
            self._problem = declaration, cvxpy_problem(declaration)
        return self._problem[1]

    def subject_to(
        self, /, *unnamed: Never, **constraints: cp.Constraint | Sequence[cp.Constraint]
    ) -> "Program":
        """The program with more constraints. A name may take a list of them."""
        _require_names(unnamed, "subject_to(margin=...)")
        return self._edited(Declaration.subject_to, constraints)

    def plus(self, /, *unnamed: Never, **terms: cp.Expression) -> "Program":
        """The program with more terms in its objective."""
        _require_names(unnamed, "plus(penalty=...)")
        return self._edited(Declaration.plus, terms)

    def without(self, *names: str) -> "Program":
        """The program without some terms or constraints."""
        return self._edited(Declaration.without, names, removed=names)

    def _edited(
        self,
        edit: Callable[[Declaration, Any], Declaration],
        change: Any,
        removed: tuple[str, ...] = (),
    ) -> "Program":
        return Program(Edited(self._source, edit, change), self._link.edited(removed))

    def dualize(self) -> "Program":
        """The Lagrangian dual, with the same optimum.

        Each multiplier is named after its constraint, and each stationarity equation after its
        variable. The dual follows later changes to the program's parameters.
        """
        return Program(Derived(self._source), self._link)

    def derive(
        self, *, letters: Mapping[str, str] | None = None, legend: bool = True
    ) -> Derivation:
        """The way to the dual as a teacher would write it, and that dual as a paper would give it.

        Parameters
        ----------
        letters : mapping, optional
            A multiplier's letter, by the name of its constraint or loss: `{"margin": "lambda"}`.
        legend : bool
            If false, nothing is printed of what the symbols stand for.
        """
        source = Derived(self._source, tidy=True, letters=letters, legend=legend)
        return Derivation(source, Program(source, self._link))

    def solve(
        self,
        solver: str | None = None,
        *,
        tol: float = DEFAULT_TOL,
        refine: bool = True,
        verbose: bool = False,
        time_limit: float | None = None,
        start: Solution | None = None,
        client: Any = None,
        **options: Any,
    ) -> Solution:
        """Solve the program, and certify the answer.

        Parameters
        ----------
        solver : str, optional
            A CVXPY back end, which then gets the whole program. By default a route is chosen, and
            others are tried until the certificate holds.
        tol : float
            The largest relative gap and residual that the certificate accepts.
        refine : bool
            If false, the back end's answer is returned untouched.
        verbose : bool
            Show the route's progress, or the back end's log.
        time_limit : float, optional
            Seconds after which the best answer so far is returned, with its certificate.
        start : Solution, optional
            An answer to this program or a near one, from which the fast routes begin.
        client : dask.distributed.Client, optional
            Large passes over the kernel run on its workers. It needs the extra `cluster`.
        **options
            Passed to the named back end.

        Raises
        ------
        Infeasible, Unbounded
            With a checked ray.
        NotPositiveSemidefinite
            If the kernel has no feature space on these points.

        Warns
        -----
        CertificateWarning
            Whenever `solution.certificate.ok` is false.
        """
        request = checked_request(
            solver,
            tol=tol,
            refine=refine,
            verbose=verbose,
            time_limit=time_limit,
            client=client,
            **options,
        )
        return warned(solved(self, request, start), request)

    def explain(self) -> Explanation:
        """How `solve` would go about the program: its route, why no faster one, and the memory."""
        declaration = self._declaration
        if not (regions := regions_of(declaration)):
            return explain(standard_form(declaration))
        sites = {region.name: first_sites(declaration, region) for region in regions}
        first = explain(standard_form(finite(declaration, regions, sites)))
        return replace(first, _remarks=(*first._remarks, ROUNDS))

    def certify(self, solution: Solution) -> Certificate:
        """A fresh certificate of a solution for this program, at the solution's own `tol`.

        The solution may have been loaded from a file, or come from the program's other side. Its
        parts are matched by name, and its functions are evaluated anew through this kernel.
        """
        require_solution(solution, "solution")
        declaration = self._declaration
        if regions := regions_of(declaration):
            return certified(solution, declaration, regions)
        return certificate_for(solution, declaration, standard_form(declaration))

    def prove(self, solution: Solution) -> Certificate:
        """As `certify`, but in ball arithmetic, with each kernel evaluated from its formula.

        It needs the extra `exact`.

        Raises
        ------
        ValueError
            For a kernel that is code of your own, a constraint over a `Box`, or a program of more
            than about 3,000 points.
        """
        require_solution(solution, "solution")
        declaration = self._declaration
        if regions := regions_of(declaration):
            raise ValueError(
                f"prove takes finite programs, and {regions[0].name!r} is over a Box; certify "
                "proves that in float64"
            )
        return proof_for(solution, declaration, standard_form(declaration))

    def gradient(self, solution: Solution, wrt: Any, of: cp.Expression | None = None) -> Any:
        """The derivative of `of` at the optimum, or of the optimal value, in the shape of `wrt`.

        Parameters
        ----------
        solution : Solution
            A certified answer to this program, at its parameters' present values.
        wrt : cvxpy.Parameter, (Function, str), or a list of those
            A pair names a parameter of the function's kernel, as `Kernel.replace` does.
        of : cvxpy.Expression, optional
            A scalar in the program's functions and variables, as `Solution.value` takes it. It
            need not be convex.

        Raises
        ------
        ValueError
            If the solution is not certified, or the result has a kink here or is not unique.

        Examples
        --------
        >>> import cvxpy as cp, kernelopt as ko
        >>> x, least = cp.Variable(name="x"), cp.Parameter(value=3.0)
        >>> program = ko.Program.minimize(cost=x**2).subject_to(floor=x >= least)
        >>> solution = program.solve()
        >>> [round(program.gradient(solution, least, of), 6) for of in (None, x**3)]
        [6.0, 27.0]
        """
        require_solution(solution, "solution")
        return program_gradient(self._source, solution, wrt, of)

    def latex(self, *, legend: bool = True, document: bool = False) -> str:
        """The program as LaTeX, for math mode with amsmath and amssymb.

        Parameters
        ----------
        legend : bool
            If false, nothing is printed of what the symbols stand for.
        document : bool
            If true, a whole file for pdflatex, which breaks across lines and pages.
        """
        return as_latex(self._declaration, legend, document)

    def __repr__(self) -> str:
        return as_text(self._declaration)

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def __getstate__(self) -> tuple[Source, Link]:
        # A solved Problem cannot be pickled, and is easily made again.
        return self._source, self._link

    def __setstate__(self, state: tuple[Source, Link]) -> None:
        self._source, self._link = state
        self._problem = None
        renumber(self._source.parts())

    def __deepcopy__(self, memo: dict) -> "Program":
        return self


def declaration_of(program: Program) -> Declaration:
    return program._declaration


def link_of(program: Program) -> Link:
    return program._link


def labelled(program: Program, link: Link, **labels: Any) -> Program:
    """The program with a model's link, and more fields of its declaration."""
    return Program(Written(replace(program._declaration, **labels)), link)


def solved(program: Program, request: Request, start: Solution | None = None) -> Solution:
    """The answer, with no warning if it is not certified."""
    if request.client is not None:
        with on_cluster(request.client, request.deadline):
            return solved(program, replace(request, client=None), start)
    declaration, link = program._declaration, program._link
    if start is not None:
        require_solution(start, "start")
    link = replace(link, letters=names_by_letter(declaration))
    request = replace(request, centers_intercepts=link.centers_intercepts)

    def answer(written: Declaration, earlier: Solution | None) -> Answer:
        with single_threaded_blas():
            form = standard_form(written)
            guess = None if earlier is None else start_for(earlier, written, form)
        return search(written, form, guess, request)

    try:
        if regions := regions_of(declaration):
            return exchange(declaration, regions, answer, start, request, link)
        return describe(answer(declaration, start), link)
    except (Infeasible, Unbounded, Undecided) as error:
        verdict = error if link.explain is None else link.explain(error)
    if isinstance(verdict, Unbounded) and verdict.ray:
        _require_exact_ray(declaration, verdict)
        _require_feasible(declaration, request)
    raise verdict


def _require_exact_ray(declaration: Declaration, verdict: Unbounded) -> None:
    if name := curved_along(declaration, verdict.ray):
        raise cp.SolverError(
            f"the objective improves along a ray on which the quadratic form in {name!r} is zero "
            "only to rounding; if there is an optimum, it cannot be held"
        )


def _require_feasible(declaration: Declaration, request: Request) -> None:
    """A direction of endless improvement proves nothing without a point to start from."""
    if (asked := feasibility(declaration)) is None:
        return
    plain = Request(deadline=request.deadline)
    found = solved(Program(Written(asked), Link()), plain).certificate
    if not (found.ok or found.bounds[1] < np.inf):
        raise cp.SolverError(
            "there is no optimum: the objective improves without limit if any point is feasible, "
            "but neither such a point nor a contradiction was found"
        )


def _require_names(unnamed: tuple, example: str) -> None:
    if unnamed:
        raise TypeError(f"each term and constraint needs a name of your choice: write {example}")


def require_solution(given: object, name: str) -> None:
    if not isinstance(given, Solution):
        raise TypeError(
            f"{name} must be a Solution, as solve() returns it, not {type(given).__name__}"
        )


def checked_request(
    solver: str | None = None,
    *,
    tol: float = DEFAULT_TOL,
    refine: bool = True,
    verbose: bool = False,
    time_limit: float | None = None,
    client: Any = None,
    **options: Any,
) -> Request:
    if solver is not None and not isinstance(solver, str):
        raise TypeError(f"solver must be the name of a CVXPY back end, not {solver!r}")
    if options and solver is None:
        raise TypeError(
            f"unknown arguments {sorted(options)}; a back end's options need its name as solver"
        )
    seconds = float("inf") if time_limit is None else time_limit
    deadline = time.monotonic() + as_number(seconds, "time_limit", strict=True, allow_inf=True)
    name = None if solver is None else solver.upper()
    tol = as_number(tol, "tol", strict=True)
    return Request(name, tol, refine, verbose, deadline, options, checked_client(client))


def warned(solution: Solution, request: Request) -> Solution:
    """Warn, at the user's own line, unless the certificate holds."""
    if not solution.certificate.ok:
        name, error = worst_error(solution.certificate)
        advice = details(solution).unproved or "see solution.certificate"
        advice = NOT_CONVEX if name == "convexity" else advice
        advice = "time_limit ran out" if request.is_late else advice
        warn(
            f"the answer from {solution.solver} is not certified: {name!r} is {error:.1e}, above "
            f"tol={request.tol:g}; {advice}",
            CertificateWarning,
        )
    return solution
