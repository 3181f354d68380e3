"""The routes to an optimum, its certificate, and the solution made of both."""
