"""Share jobs among workers with TAKE, which claims the head of an index atomically.

Taking a job moves its `visibleAt` a minute ahead, and finishing it removes the attribute. So a
job whose worker dies is handed out again, and a finished one leaves the index.
"""

import time
from concurrent.futures import ThreadPoolExecutor

from local import db, temporary_table, wait_for_indexes

TABLE = "ExampleJobs"
JOBS = 200
WORKERS = 4
LEASE_SECONDS = 60


def enqueue(job: int) -> None:
    db.put_item(
        TableName=TABLE,
        Item={
            "jobId": {"N": str(job)},
            "lane": {"S": "mail"},
            "visibleAt": {"N": str(time.time())},
        },
    )


def take(count: int) -> list[int]:
    now = time.time()
    reply = db.execute_statement(
        Statement=f"""TAKE {count} FROM "{TABLE}"."Pending"
                      WHERE lane = 'mail' AND visibleAt <= ? SET visibleAt = ?""",
        Parameters=[{"N": str(now)}, {"N": str(now + LEASE_SECONDS)}],
    )
    return [int(item["jobId"]["N"]) for item in reply["Items"]]


def finish(job: int) -> None:
    db.update_item(
        TableName=TABLE, Key={"jobId": {"N": str(job)}}, UpdateExpression="REMOVE visibleAt"
    )


def work(worker: int) -> list[int]:
    done = []
    while jobs := take(10):
        for job in jobs:
            finish(job)
            done.append(job)
    print(f"worker {worker} did {len(done)} jobs")
    return done


def main() -> None:
    db.execute_statement(
        Statement=f"""CREATE INDEX "Pending" ON "{TABLE}"
                      PARTITION BY (lane S) ORDER BY (visibleAt N)"""
    )
    wait_for_indexes(TABLE)
    for job in range(JOBS):
        enqueue(job)

    with ThreadPoolExecutor(WORKERS) as pool:
        done = [job for jobs in pool.map(work, range(WORKERS)) for job in jobs]

    assert sorted(done) == list(range(JOBS))
    print(f"each of the {JOBS} jobs was done once")


if __name__ == "__main__":
    with temporary_table(
        {
            "TableName": TABLE,
            "BillingMode": "PAY_PER_REQUEST",
            "AttributeDefinitions": [{"AttributeName": "jobId", "AttributeType": "N"}],
            "KeySchema": [{"AttributeName": "jobId", "KeyType": "HASH"}],
        }
    ):
        main()
