"""The proof that an answer is optimal. It imports nothing from the routes that found it.

This is the trusted code, with `balls/` and the ball arithmetic of each cone and loss in `form/`.
It has no solver and no iteration. It takes the form, and the bounds on its rounding, from
`modeling/compile/`. Read it in this order:

    representer   each block's w, evaluated afresh, beside the sum Σ cᵢφ(xᵢ)
    sides         the constraints of the program and of its dual, in one shape
    claim         an answer, as those two sides
    witness       the proof that a side has a feasible point next to the answer
    gap           weak duality, term by term (and by independent `parts`)
    floor         what counts as zero (with `units`)
    check         the theorem, which gives the `certificate`
    conversion    a test of the premise that the form is the program

These extend it, and can be read apart:

    prove         the same check in Arb
    rays          the proofs that there is no optimum (with `directions` and `rational`)
    cover         the proof over a Box (with `bernstein`)
    residuals     where a failed answer is wrong; no proof rests on it
"""
