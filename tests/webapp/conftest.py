"""Signed-in clients for the pages and the API."""

import asyncio

import pytest
from knox.models import AuthToken
from rest_framework.test import APIClient


@pytest.fixture
def api_of(stored):
    def client(user):
        api = APIClient()
        api.credentials(HTTP_AUTHORIZATION=f"Token {AuthToken.objects.create(user)[1]}")
        return api

    return client


@pytest.fixture
def api(api_of, user):
    return api_of(user)


@pytest.fixture
def pages(client, user, stored):
    client.force_login(user)
    return client


@pytest.fixture
def body_of():
    async def read_body(response):
        return b"".join([chunk async for chunk in response])

    return lambda response: asyncio.run(read_body(response))


@pytest.fixture
def download(api, body_of):
    return lambda url: body_of(api.get(url)).decode("utf-8-sig")
