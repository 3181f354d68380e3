"""The search for a witness. It may fail, and nothing that it finds is believed.

cuts        the inequalities of a side, linearized at a point
basis       the directions in which each w may move
stages      the sparse equations, each solved for one variable
equations   the rest, solved together by a few directions
slacks      the variables that mend an inequality and harm no other
inward      a step that makes up the inequalities' shortfalls
moving      the last resort, for rows with no interior
feasible    the rounds of those, for one side
tightening  the rows that are worth meeting exactly
complete    both sides, with the answer's certificate
rays        the same for a ray (with `rational`)
"""
