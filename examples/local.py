"""What the examples share: a client of the local server, and tables that clean up after them."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import boto3

if TYPE_CHECKING:
    from types_boto3_dynamodb.type_defs import CreateTableInputTypeDef

db = boto3.client(
    "dynamodb",
    endpoint_url=os.environ.get("AWS_ENDPOINT_URL", "http://127.0.0.1:8000"),
    region_name="us-east-1",
    aws_access_key_id="local",
    aws_secret_access_key="local",
)


@contextmanager
def temporary_table(definition: CreateTableInputTypeDef) -> Iterator[None]:
    """Create a table, and delete it when the block ends."""
    db.create_table(**definition)
    try:
        yield
    finally:
        db.delete_table(TableName=definition["TableName"])


def wait_for_indexes(table: str) -> None:
    """Return once every index of the table is built: CREATE INDEX works in the background."""
    while any(
        index["IndexStatus"] != "ACTIVE"
        for index in db.describe_table(TableName=table)["Table"]["GlobalSecondaryIndexes"]
    ):
        time.sleep(0.05)
