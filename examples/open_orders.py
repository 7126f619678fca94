"""Find the few open orders among many, with DynamoDB's own API alone.

An order carries `IsOpen` only until it is completed, so an index on that attribute is a short
to-do list beside the table.
"""

from local import db, temporary_table

TABLE = "ExampleOrders"
ORDERS = 500
STILL_OPEN = range(0, ORDERS, 100)


def place(order: int) -> None:
    db.put_item(
        TableName=TABLE,
        Item={"OrderId": {"N": str(order)}, "IsOpen": {"S": "YES"}, "Note": {"S": "x" * 200}},
    )


def complete(order: int) -> None:
    db.update_item(
        TableName=TABLE, Key={"OrderId": {"N": str(order)}}, UpdateExpression="REMOVE IsOpen"
    )


def main() -> None:
    for order in range(ORDERS):
        place(order)
        if order not in STILL_OPEN:
            complete(order)

    table = db.scan(
        TableName=TABLE, FilterExpression="attribute_exists(IsOpen)", ReturnConsumedCapacity="TOTAL"
    )
    index = db.scan(TableName=TABLE, IndexName="OpenOrders", ReturnConsumedCapacity="TOTAL")
    for name, page in ("filtered scan", table), ("sparse index", index):
        units = page["ConsumedCapacity"]["CapacityUnits"]
        print(f"{name}: {page['Count']} open, {page['ScannedCount']} read, {units} read units")

    assert table["Count"] == index["Count"] == index["ScannedCount"] == len(STILL_OPEN)


if __name__ == "__main__":
    with temporary_table(
        {
            "TableName": TABLE,
            "BillingMode": "PAY_PER_REQUEST",
            "AttributeDefinitions": [
                {"AttributeName": "OrderId", "AttributeType": "N"},
                {"AttributeName": "IsOpen", "AttributeType": "S"},
            ],
            "KeySchema": [{"AttributeName": "OrderId", "KeyType": "HASH"}],
            "GlobalSecondaryIndexes": [
                {
                    "IndexName": "OpenOrders",
                    "KeySchema": [{"AttributeName": "IsOpen", "KeyType": "HASH"}],
                    "Projection": {"ProjectionType": "ALL"},
                }
            ],
        }
    ):
        main()
