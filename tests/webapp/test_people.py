"""Admins add people and make their links; tokens have names."""

from io import StringIO

import pytest
from django.core.management import call_command
from django.test import Client
from knox.models import AuthToken
from lxml import html

from webapp.management.server_url import recorded_server_url


def command(*arguments):
    call_command(*arguments, stdout=(output := StringIO()))
    return output.getvalue().strip()


def add_person(admin_client, name, role="member"):
    return admin_client.post("/account/people/", {"username": name, "role": role}, follow=True)


def test_an_added_person_signs_in_once_with_their_link(admin_client, django_user_model):
    assert "/account/people/" in admin_client.get("/account/").text
    page = add_person(admin_client, "Jürgen")
    assert "no-store" in page["Cache-Control"]
    link = html.fromstring(page.text).get_element_by_id("link").text
    assert link.startswith("http://testserver/sign-in/")
    person = Client().get(link, follow=True).context["user"]
    assert person == django_user_model.objects.get(username="Jürgen")
    assert not (person.is_superuser or person.is_staff or person.has_usable_password())
    assert "has been used" in Client().get(link, follow=True).text


@pytest.mark.parametrize(
    ("name", "message"), [("ИВАН", "already a person named “Иван”"), ("a b", "only letters")]
)
def test_a_taken_or_invalid_user_name_is_refused(admin_client, django_user_model, name, message):
    add_person(admin_client, "Иван")
    assert message in add_person(admin_client, name).text
    assert django_user_model.objects.count() == 2


def test_only_an_admin_manages_people(client, user, admin_user):
    client.force_login(user)
    assert "/account/people/" not in client.get("/account/").text
    for response in (
        client.get("/account/people/"),
        add_person(client, "friend", "admin"),
        client.get(f"/account/people/{admin_user.pk}/link/"),
        client.post(f"/account/people/{user.pk}/", {"role": "admin"}),
    ):
        assert response.status_code == 403
        assert "Only an admin" in response.text


def test_an_admin_changes_the_access_of_others_but_not_their_own(
    admin_client, admin_user, user, client
):
    headers = {"Authorization": f"Token {AuthToken.objects.create(user)[1]}"}
    for action, status in (("block", 401), ("unblock", 200), ("block", 401)):
        admin_client.post(f"/account/people/{user.pk}/", {action: ""})
        assert client.get("/api/v1/runs/", headers=headers).status_code == status
    assert admin_client.get(f"/account/people/{user.pk}/link/").status_code == 404
    admin_client.post(f"/account/people/{user.pk}/", {"role": "admin"})
    page = admin_client.post(f"/account/people/{admin_user.pk}/", {"role": "member"}, follow=True)
    assert "cannot change your own access" in page.text
    assert all(person.is_superuser for person in page.context["page"])


def test_tokens_are_listed_by_name_and_revoked_after_a_question(admin_client, admin_user):
    AuthToken.objects.create(admin_user)
    admin_client.post("/account/tokens/", {"name": "<b>Laptop"})
    assert admin_client.post("/account/tokens/", {"name": "x" * 101}).context["token"] is None
    command("token", "--name", "Nightly job")
    page = html.fromstring(admin_client.get("/account/").text)
    assert page.xpath("//td/bdi/text()") == ["Nightly job", "<b>Laptop", "Unnamed"]
    assert [title.text_content() for title in page.xpath("//*[@popover]/p[1]")] == [
        "Revoke “Nightly job”?",
        "Revoke “<b>Laptop”?",
        "Revoke this token?",
    ]


def test_the_link_command_uses_the_address_of_the_server_while_it_runs(db):
    with recorded_server_url("http://127.0.0.1:8123"):
        assert command("link").startswith("http://127.0.0.1:8123/sign-in/")
        assert command("link", "--url", "https://mt.test/").startswith("https://mt.test/sign-in/")
    assert command("link").startswith("http://127.0.0.1:8000/sign-in/")
