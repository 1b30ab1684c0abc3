from lxml import html


def submitted_fields(page):
    """What a browser sends for the run form, if nothing in it is changed."""
    [form] = [form for form in html.fromstring(page).forms if "shown_method" in form.fields]
    fields = {}
    for name, value in form.form_values():
        fields.setdefault(name, []).append(value.removeprefix("\n"))  # as in a textarea
    return fields
