"""Signing in, passwords and API tokens."""

from typing import Any

from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.contrib.auth.views import LoginView
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST
from knox.models import AuthToken

from webapp.accounts import create_token, signed_in_user
from webapp.forms.accounts import TokenForm
from webapp.views.submit_once import as_created


class SignIn(LoginView):
    def get(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        # A page whose session has ended says so itself. Reloading it would lose what was typed.
        return HttpResponse(status=401) if request.htmx else super().get(request, *args, **kwargs)


@login_not_required
@require_GET
def sign_in_by_link(request: HttpRequest, pk: int, token: str) -> HttpResponse:
    user = User.objects.filter(pk=pk, is_active=True).first()
    if user and default_token_generator.check_token(user, token):
        login(request, user, "django.contrib.auth.backends.ModelBackend")
    elif not request.user.is_authenticated:
        messages.error(
            request, "That link has been used or has expired. Ask an admin for a new one."
        )
        return redirect("login")
    return redirect("runs")


def account(request: HttpRequest) -> HttpResponse:
    form = _password_form(signed_in_user(request), request.POST or None)
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is set.")
        return redirect("account")
    return _render_account(request, form)


@require_POST
@never_cache
def new_token(request: HttpRequest) -> HttpResponse:
    user = signed_in_user(request)
    form = TokenForm(request.POST)
    if not form.is_valid():
        return _render_account(request, token_form=form)
    token = create_token(user, form.cleaned_data["name"])
    return as_created(_render_account(request, token=token), "account")


@require_POST
def revoke_token(request: HttpRequest, key: str) -> HttpResponse:
    AuthToken.objects.filter(user=request.user, token_key=key).delete()
    return redirect("account")


def _password_form(user: User, data: QueryDict | None) -> "SetPasswordForm[User]":
    form = (PasswordChangeForm if user.has_usable_password() else SetPasswordForm)(user, data)
    for field in form.fields.values():
        field.help_text = ""
        field.widget.attrs.pop("autofocus", None)
    return form


def _render_account(
    request: HttpRequest,
    password_form: BaseForm | None = None,
    token_form: TokenForm | None = None,
    token: str | None = None,
) -> HttpResponse:
    user = signed_in_user(request)
    context = {
        "form": password_form or _password_form(user, None),
        "token_form": token_form or TokenForm(),
        "tokens": AuthToken.objects.filter(user=user).select_related("name").order_by("-created"),
        "token": token,
    }
    return render(request, "registration/account.html", context)
