// A job queue on the JavaScript SDK's document client: a job is in the index while it has PendingAt.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { DescribeTableCommand } from "@aws-sdk/client-dynamodb";
import {
  BatchWriteCommand,
  ExecuteStatementCommand,
  GetCommand,
  paginateQuery,
  PutCommand,
  UpdateCommand,
} from "@aws-sdk/lib-dynamodb";
import { documents, useTable } from "./client.js";

const TableName = "Jobs";
useTable(TableName, {
  types: { id: "S", lane: "S", PendingAt: "N" },
  key: ["id"],
  index: "Pending",
  indexKey: ["lane", "PendingAt"],
});

const run = (Statement, Parameters) =>
  documents.send(new ExecuteStatementCommand({ Statement, Parameters }));

/** Puts twenty jobs in a lane, every fifth of high priority, and gives their ids, oldest first. */
async function enqueue(lane) {
  const jobs = Array.from({ length: 20 }, (_, i) => ({
    id: `${lane}-${i}`,
    lane,
    PendingAt: 95 + i,
    priority: i % 5 === 0 ? "high" : "low",
    payload: { to: new Set(["a@example.com"]), body: Uint8Array.of(i), retries: [], urgent: false },
  }));
  const RequestItems = { [TableName]: jobs.map((Item) => ({ PutRequest: { Item } })) };
  await documents.send(new BatchWriteCommand({ RequestItems }));
  return jobs.map((job) => job.id);
}

async function waiting(lane, IndexName = "Pending") {
  const pages = paginateQuery(
    { client: documents, pageSize: 3 },
    {
      TableName,
      IndexName,
      KeyConditionExpression: "lane = :lane",
      ExpressionAttributeValues: { ":lane": lane },
    },
  );
  const ids = [];
  for await (const page of pages) ids.push(...page.Items.map((job) => job.id));
  return ids;
}

test("jobs come back oldest first, with their payloads", async () => {
  const ids = await enqueue("mail");
  assert.deepEqual(await waiting("mail"), ids);
  const { Item } = await documents.send(new GetCommand({ TableName, Key: { id: "mail-7" } }));
  assert.deepEqual([...Item.payload.to, ...Item.payload.body], ["a@example.com", 7]);
});

test("one of eight racing workers claims a job", async () => {
  const [first, ...rest] = await enqueue("race");
  const claim = (worker) =>
    new UpdateCommand({
      TableName,
      Key: { id: first },
      UpdateExpression: "SET worker = :worker REMOVE PendingAt",
      ConditionExpression: "attribute_exists(PendingAt)",
      ExpressionAttributeValues: { ":worker": worker },
    });
  const claims = await Promise.allSettled(Array.from({ length: 8 }, (_, i) => documents.send(claim(i))));
  const refusals = claims.flatMap(({ reason }) => reason?.name ?? []);
  assert.deepEqual(refusals, Array(7).fill("ConditionalCheckFailedException"));
  assert.deepEqual(await waiting("race"), rest);
});

test("null does not take a job out of the index", async () => {
  const Item = { id: "null-0", lane: "null", PendingAt: null };
  await assert.rejects(documents.send(new PutCommand({ TableName, Item })), {
    name: "ValidationException",
  });
});

test("TAKE hands each job to one worker", async () => {
  const ids = await enqueue("take");
  const take = (worker) =>
    run('TAKE 5 FROM "Jobs"."Pending" WHERE lane = ? SET worker = ? REMOVE PendingAt', ["take", worker]);
  const batches = await Promise.all(["a", "b", "c", "d"].map(take));
  const taken = batches.flatMap(({ Items }) => Items.map((job) => job.id));
  assert.deepEqual(taken.toSorted(), ids.toSorted());
  assert.deepEqual(await waiting("take"), []);
});

test("a filtered index holds only the jobs of high priority", { timeout: 30_000 }, async () => {
  await enqueue("print");
  await run(`CREATE INDEX "Urgent" ON "Jobs" PARTITION BY (lane S) ORDER BY (PendingAt N)
             WHERE priority = 'high'`);
  const building = async () => {
    const { Table } = await documents.send(new DescribeTableCommand({ TableName }));
    return Table.GlobalSecondaryIndexes.some((index) => index.IndexStatus !== "ACTIVE");
  };
  while (await building()) await sleep(50);

  await run(`UPDATE "Jobs" SET priority = 'low' WHERE id = ?`, ["print-5"]);
  assert.deepEqual(await waiting("print", "Urgent"), ["print-0", "print-10", "print-15"]);
});
