def suitable_box(form):
    return None


def working_set_route(form, box, request):
    return iter(())
