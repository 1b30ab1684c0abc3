"""Renders every form field with the same template."""

from django.forms.renderers import TemplatesSetting


class Renderer(TemplatesSetting):
    field_template_name = "parts/field.html"
