"""Reading HTML forms as a browser does."""

from lxml import html


def submitted_fields(page):
    """The fields that a browser sends for the run form, if the user changes nothing."""
    [form] = [form for form in html.fromstring(page).forms if "shown_method" in form.fields]
    fields = {}
    for name, value in form.form_values():
        # A browser drops the first line break of a textarea.
        fields.setdefault(name, []).append(value.removeprefix("\n"))
    return fields
