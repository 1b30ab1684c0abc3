"""The pages on which admins add people, change their access and make their sign-in links."""

from django.contrib import messages
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from webapp.accounts import set_admin, sign_in_path, signed_in_user
from webapp.forms.accounts import PersonForm
from webapp.views.common import paginate
from webapp.views.submit_once import idempotent


def index(request: HttpRequest) -> HttpResponse:
    _require_admin(request)
    form = PersonForm(request.POST or None)
    if form.is_valid():
        return redirect("person-link", form.create().pk)
    people = User.objects.order_by("-is_active", Lower("username"))
    return render(request, "people/index.html", {"form": form, "page": paginate(request, people)})


@require_GET
@never_cache
def link(request: HttpRequest, pk: int) -> HttpResponse:
    """Making a link stores nothing, so reloading this page is harmless."""
    _require_admin(request)
    person = get_object_or_404(User, pk=pk, is_active=True)
    context = {"person": person, "link": request.build_absolute_uri(sign_in_path(person))}
    return render(request, "people/link.html", context)


@require_POST
@idempotent
def change(request: HttpRequest, pk: int) -> HttpResponse:
    _require_admin(request)
    person = get_object_or_404(User, pk=pk)
    if person == request.user:  # so that there is always an admin
        messages.error(request, "You cannot change your own access. Ask another admin.")
        return redirect("people")
    if "role" in request.POST:
        set_admin(person, request.POST["role"] == "admin")
    if "block" in request.POST or "unblock" in request.POST:
        person.is_active = "unblock" in request.POST
    person.save(update_fields=["is_superuser", "is_staff", "is_active"])
    return redirect("people")


def _require_admin(request: HttpRequest) -> None:
    if not signed_in_user(request).is_superuser:
        raise PermissionDenied("Only an admin may manage people.")
