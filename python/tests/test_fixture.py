import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from types_boto3_dynamodb import DynamoDBClient

from sparsedb import serve


@pytest.mark.parametrize("table", ["First", "Second"])
def test_each_test_gets_an_empty_server(sparsedb_client: DynamoDBClient, table: str) -> None:
    sparsedb_client.create_table(
        TableName=table,
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    assert sparsedb_client.list_tables()["TableNames"] == [table]


def test_the_server_stops_with_its_block() -> None:
    with serve() as url:
        address = ("127.0.0.1", urlsplit(url).port)
        socket.create_connection(address).close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)


def test_a_server_that_cannot_start_raises() -> None:
    with pytest.raises(RuntimeError, match="exited with status 2"), serve("--no-such-flag"):
        pass


def test_the_developers_data_folder_is_left_alone(
    monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    monkeypatch.setenv("SPARSEDB_DATA", str(tmp_path / "data"))
    with serve():
        assert not (tmp_path / "data").exists()
