"""Index five-star reviews only, with a filtered index.

Every review has the index's keys, `productId` and `rating`. The index's own condition keeps the
lesser ones out, so they cost it nothing and the application keeps no flag.
"""

from local import db, temporary_table, wait_for_indexes

TABLE = "ExampleReviews"


def review(name: str, rating: int) -> float:
    """Write a review, and return the write units that it cost."""
    reply = db.put_item(
        TableName=TABLE,
        Item={"reviewId": {"S": name}, "productId": {"S": "kettle"}, "rating": {"N": str(rating)}},
        ReturnConsumedCapacity="TOTAL",
    )
    units = reply["ConsumedCapacity"]["CapacityUnits"]
    print(f"{name} gives {rating} stars: {units} write units")
    return units


def top_reviews() -> list[str]:
    reply = db.query(
        TableName=TABLE,
        IndexName="TopReviews",
        KeyConditionExpression="productId = :product",
        ExpressionAttributeValues={":product": {"S": "kettle"}},
        ConsistentRead=True,
    )
    names = sorted(item["reviewId"]["S"] for item in reply["Items"])
    print(f"top reviews: {names}, {reply['ScannedCount']} read")
    return names


def main() -> None:
    db.execute_statement(
        Statement=f"""CREATE INDEX "TopReviews" ON "{TABLE}"
                      PARTITION BY (productId S) ORDER BY (rating N) WHERE rating = 5"""
    )
    wait_for_indexes(TABLE)

    costs = [review("r1", 5), review("r2", 3)]
    before = top_reviews()

    # Changing the rating alone moves a review in or out.
    review("r1", 4)
    review("r2", 5)
    after = top_reviews()

    assert (costs, before, after) == ([2, 1], ["r1"], ["r2"])


if __name__ == "__main__":
    with temporary_table(
        {
            "TableName": TABLE,
            "BillingMode": "PAY_PER_REQUEST",
            "AttributeDefinitions": [{"AttributeName": "reviewId", "AttributeType": "S"}],
            "KeySchema": [{"AttributeName": "reviewId", "KeyType": "HASH"}],
        }
    ):
        main()
