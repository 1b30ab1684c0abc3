"""Sign-in, tokens and permissions."""

import re

import pytest
from django.urls import get_resolver

from webapp.accounts import find_user, sign_in_path


def every_path(patterns, prefix="/"):
    for pattern in patterns:
        path = prefix + re.sub(r"\(\?P<\w+>[^)]*\)|<[^>]+>", "1", str(pattern.pattern)).strip("^$")
        yield from (
            every_path(pattern.url_patterns, path) if hasattr(pattern, "url_patterns") else [path]
        )


def test_every_route_requires_sign_in(client, stored):
    stored.run()
    paths = [
        path for path in every_path(get_resolver().url_patterns) if not path.startswith("/admin/")
    ]
    assert len(paths) > 35
    for path in {*paths, "/admin/"} - {"/sign-in/", "/health/"}:
        for response in (client.get(path), client.post(path)):
            is_sent_to_sign_in = re.match("/(sign-in|admin/login)/", response.get("Location", ""))
            assert response.status_code in (401, 405) or is_sent_to_sign_in, path


def test_a_sign_in_link_works_once(client, db):
    link = sign_in_path(find_user())
    assert client.get(link, follow=True).request["PATH_INFO"] == "/"
    client.logout()
    assert "has been used" in client.get(link, follow=True).text


def test_others_may_read_but_only_an_owner_or_admin_may_cancel(
    stored, api_of, client, django_user_model, admin_user
):
    run, other = stored.run(), django_user_model.objects.create_user("other")
    client.force_login(other)
    assert api_of(other).get(f"/api/v1/runs/{run.pk}/").status_code == 200
    assert api_of(other).post(f"/api/v1/runs/{run.pk}/cancel/").status_code == 403
    assert api_of(other).delete(f"/api/v1/datasets/{run.spec['train']}/").status_code == 403
    assert client.post(f"/runs/{run.pk}/cancel/").status_code == 403
    assert api_of(admin_user).post(f"/api/v1/runs/{run.pk}/cancel/").json()["status"] == "cancelled"


def test_a_token_from_the_account_page_works_until_it_is_revoked(pages, user, api):
    api.credentials(HTTP_AUTHORIZATION=f"Token {pages.post('/account/tokens/').context['token']}")
    assert api.get("/api/v1/runs/").status_code == 200
    pages.post(f"/account/tokens/{user.auth_token_set.latest('created').token_key}/revoke/")
    assert api.get("/api/v1/runs/").status_code == 401


@pytest.mark.parametrize("model", ["{outside}", "../{outside.name}", "t5/../../{outside.name}"])
def test_a_web_user_cannot_name_a_folder_outside_the_model_folders(
    api, stored, tmp_path_factory, model
):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "config.json").write_text("{}")
    response = api.post("/api/v1/runs/", {"spec": stored.spec(model=model.format(outside=outside))})
    assert list(response.json()["spec"]) == ["model"]


def test_five_wrong_passwords_lock_the_user_but_a_sign_in_link_still_works(client, db):
    user = find_user()
    user.set_password("the right one")
    user.save()
    attempts = [*["wrong"] * 5, "the right one"]
    responses = [
        client.post("/sign-in/", {"username": "admin", "password": password})
        for password in attempts
    ]
    assert [response.status_code for response in responses] == [200] * 4 + [429] * 2
    admin = client.post("/admin/login/", {"username": "admin", "password": "the right one"})
    assert admin.status_code == 429
    assert client.get(sign_in_path(user), follow=True).request["PATH_INFO"] == "/"


def test_a_hub_token_given_as_a_model_name_is_refused_and_not_echoed(api, stored):
    token = "hf_" + "a" * 34
    response = api.post("/api/v1/runs/", {"spec": stored.spec(model=token)})
    assert response.status_code == 400
    assert token not in response.text
