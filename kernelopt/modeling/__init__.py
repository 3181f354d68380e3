"""Functions as CVXPY variables, and what is read from programs over them."""
