"""audit, import and export use DynamoDB's public API alone, so they must work on moto too."""

import base64
import gzip
import hashlib
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import boto3
import pytest
from moto.server import ThreadedMotoServer
from types_boto3_dynamodb import DynamoDBClient

ORDERS = 600
AUDIT = ["audit", "--table", "Orders", "--index", "Open", "--json"]
RULE = ["--where", "Status IN ['OPEN', 'HELD'] AND NOT (Total < 0)"]


@pytest.fixture
def db(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Iterator[DynamoDBClient]:
    """moto, with an `Orders` table that was imported from CSV and whose flags have drifted."""
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    monkeypatch.chdir(tmp_path)
    client = boto3.client("dynamodb")
    client.create_table(
        TableName="Orders",
        BillingMode="PAY_PER_REQUEST",
        KeySchema=[{"AttributeName": "OrderId", "KeyType": "HASH"}],
        AttributeDefinitions=[
            {"AttributeName": "OrderId", "AttributeType": "N"},
            {"AttributeName": "IsOpen", "AttributeType": "S"},
        ],
        GlobalSecondaryIndexes=[
            {
                "IndexName": "Open",
                "KeySchema": [{"AttributeName": "IsOpen", "KeyType": "HASH"}],
                "Projection": {"ProjectionType": "ALL"},
            }
        ],
    )
    rows = [
        f"{n},{'OPEN' if n % 20 == 0 else 'DONE'},{'YES' if n % 30 == 0 else ''},{n}.5,{n:05}"
        for n in range(ORDERS)
    ]
    Path("orders.csv").write_text("\n".join(["OrderId,Status,IsOpen,Total,Zip", *rows]))
    sparsedb("import", "--table", "Orders", "orders.csv")
    yield client
    for table in client.list_tables()["TableNames"]:
        client.delete_table(TableName=table)
    server.stop()


def sparsedb(*args: str, status: int = 0) -> str:
    done = subprocess.run(["sparsedb", *args], capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def scan(db: DynamoDBClient, table: str, **index: str) -> dict[int, object]:
    pages = db.get_paginator("scan").paginate(TableName=table, **index)
    return {int(item["OrderId"]["N"]): item for page in pages for item in page["Items"]}


def test_audit_finds_the_drift_and_fix_ends_it(db: DynamoDBClient) -> None:
    found = json.loads(sparsedb(*AUDIT, *RULE, status=1))
    assert (found["scanned"], found["missing"], found["stale"]) == (ORDERS, 20, 10)
    assert json.loads(sparsedb(*AUDIT, *RULE, "--explain", "20", status=1))["drift"] == "missing"

    assert json.loads(sparsedb(*AUDIT, *RULE, "--flag", "IsOpen='YES'", "--fix"))["fixed"] == 30
    assert sorted(scan(db, "Orders", IndexName="Open")) == list(range(0, ORDERS, 20))
    sparsedb(*AUDIT, *RULE)


def test_an_export_is_in_amazons_format_and_recreates_the_table(db: DynamoDBClient) -> None:
    sparsedb("export", "--table", "Orders", "out")
    listed = json.loads(Path("out/manifest-files.json").read_text())
    packed = Path("out", listed["dataFileS3Key"]).read_bytes()
    assert listed["md5Checksum"] == base64.b64encode(hashlib.md5(packed).digest()).decode()
    items = [json.loads(line)["Item"] for line in gzip.decompress(packed).splitlines()]
    assert len(items) == listed["itemCount"] == ORDERS
    seventh = {"Status": {"S": "DONE"}, "Total": {"N": "7.5"}, "Zip": {"S": "00007"}}
    assert {"OrderId": {"N": "7"}, **seventh} in items

    sparsedb("import", "--table", "Copy", "out")
    assert scan(db, "Copy") == scan(db, "Orders")
    assert sorted(scan(db, "Copy", IndexName="Open")) == list(range(0, ORDERS, 30))


def test_the_aws_clis_scan_output_imports_into_a_new_table(db: DynamoDBClient) -> None:
    with open("scan.json", "w") as output:
        subprocess.run(
            ["aws", "dynamodb", "scan", "--table-name=Orders"], stdout=output, check=True
        )
    sparsedb("import", "--table", "Copy", "--key", "OrderId", "scan.json")
    assert scan(db, "Copy") == scan(db, "Orders")
