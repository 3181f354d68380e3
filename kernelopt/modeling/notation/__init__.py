def as_text(declaration):
    return "todo"


def as_latex(declaration):
    return "todo"
