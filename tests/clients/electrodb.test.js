// A shop on ElectroDB, in one table: only delayed orders carry the keys of GSI1.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Entity, Service } from "electrodb";
import { documents, useTable } from "./client.js";

useTable("Shop", {
  types: { PK: "S", SK: "S", GSI1PK: "S", GSI1SK: "S" },
  key: ["PK", "SK"],
  index: "GSI1",
  indexKey: ["GSI1PK", "GSI1SK"],
});

const inAccount = (composite) => ({
  collection: "account",
  pk: { field: "PK", composite: ["userId"] },
  sk: { field: "SK", composite },
});

const users = new Entity({
  model: { service: "shop", entity: "user", version: "1" },
  attributes: { userId: { type: "string" }, credit: { type: "number", default: 0 } },
  indexes: { byId: inAccount([]) },
});

const orders = new Entity({
  model: { service: "shop", entity: "order", version: "1" },
  attributes: {
    userId: { type: "string" },
    orderId: { type: "string" },
    state: { type: ["placed", "delayed", "delivered"], required: true },
    total: { type: "number" },
  },
  indexes: {
    byUser: inAccount(["orderId"]),
    delayed: {
      index: "GSI1",
      condition: ({ state }) => state === "delayed",
      pk: { field: "GSI1PK", composite: ["userId"] },
      sk: { field: "GSI1SK", composite: ["state", "orderId"] },
    },
  },
});

const shop = new Service({ users, orders }, { client: documents, table: "Shop" });

/** A user with thirty orders, of which 200, 210 and 220 are delayed. */
async function openAccount(userId) {
  await users.create({ userId }).go();
  const placed = Array.from({ length: 30 }, (_, i) => ({
    userId,
    orderId: String(200 + i),
    state: i % 10 === 0 ? "delayed" : "placed",
    total: i + 0.5,
  }));
  assert.deepEqual((await orders.put(placed).go()).unprocessed, []);
}

async function delayedOrders(userId) {
  const { data } = await orders.query.delayed({ userId }).go({ pages: "all", limit: 2 });
  return data.map((order) => order.orderId);
}

test("the index reads the delayed orders and nothing else", async () => {
  await openAccount("101");
  assert.deepEqual(await delayedOrders("101"), ["200", "210", "220"]);
  const { data } = await orders.query.delayed({ userId: "101" }).go({ data: "raw" });
  assert.deepEqual([data.Count, data.ScannedCount], [3, 3]);

  const account = await shop.collections.account({ userId: "101" }).go();
  assert.deepEqual([account.data.users.length, account.data.orders.length], [1, 30]);
});

test("a change of state moves an order into or out of the index", async () => {
  await openAccount("102");
  await orders.patch({ userId: "102", orderId: "205" }).set({ state: "delayed" }).go();
  await orders.patch({ userId: "102", orderId: "210" }).set({ state: "delivered" }).go();
  assert.deepEqual(await delayedOrders("102"), ["200", "205", "220"]);
});

test("a delayed order is delivered and credited once", async () => {
  await openAccount("103");
  const deliver = () =>
    shop.transaction
      .write((entities) => [
        entities.orders
          .patch({ userId: "103", orderId: "200" })
          .set({ state: "delivered" })
          .where(({ state }, { eq }) => eq(state, "delayed"))
          .commit(),
        entities.users.patch({ userId: "103" }).add({ credit: 5 }).commit(),
      ])
      .go();

  assert.equal((await deliver()).canceled, false);
  const again = await deliver();
  assert.deepEqual(
    again.data.map(({ code }) => code),
    ["ConditionalCheckFailed", "None"],
  );
  assert.equal((await users.get({ userId: "103" }).go()).data.credit, 5);
  assert.deepEqual(await delayedOrders("103"), ["210", "220"]);
});
