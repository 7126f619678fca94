"""Fixtures that give each test a server of its own, so that no test sees another's tables."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import pytest

from sparsedb import serve

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient


@pytest.fixture
def sparsedb_url() -> Iterator[str]:
    """The URL of an empty in-memory sparsedb server."""
    with serve() as url:
        yield url


@pytest.fixture
def sparsedb_client(sparsedb_url: str) -> Iterator[DynamoDBClient]:
    """A boto3 DynamoDB client of the server at `sparsedb_url`."""
    # pytest loads this module in every project of the environment, including those without boto3.
    import boto3

    client = boto3.client(
        "dynamodb",
        endpoint_url=sparsedb_url,
        region_name="us-east-1",
        aws_access_key_id="local",
        aws_secret_access_key="local",
    )
    with closing(client):
        yield client
