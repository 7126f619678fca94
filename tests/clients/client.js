// What the JavaScript programs share: a client of the server under test, and a table for each.
import { after, before } from "node:test";
import {
  CreateTableCommand,
  DeleteTableCommand,
  DynamoDBClient,
  waitUntilTableExists,
} from "@aws-sdk/client-dynamodb";
import { DynamoDBDocumentClient } from "@aws-sdk/lib-dynamodb";

const endpoint = process.env.SPARSEDB_ENDPOINT;
if (!endpoint) throw new Error("Set SPARSEDB_ENDPOINT, or run .ci/checks/clients");

const client = new DynamoDBClient({ endpoint });
export const documents = DynamoDBDocumentClient.from(client);

const keySchema = (names) =>
  names.map((AttributeName, i) => ({ AttributeName, KeyType: i === 0 ? "HASH" : "RANGE" }));

/** Creates a table with one global index before the file's tests, and deletes it after them. */
export function useTable(TableName, { types, key, index, indexKey }) {
  before(async () => {
    const AttributeDefinitions = Object.entries(types).map(([AttributeName, AttributeType]) => ({
      AttributeName,
      AttributeType,
    }));
    const GlobalSecondaryIndexes = [
      { IndexName: index, KeySchema: keySchema(indexKey), Projection: { ProjectionType: "ALL" } },
    ];
    await client.send(
      new CreateTableCommand({
        TableName,
        AttributeDefinitions,
        KeySchema: keySchema(key),
        GlobalSecondaryIndexes,
        BillingMode: "PAY_PER_REQUEST",
      }),
    );
    await waitUntilTableExists({ client, maxWaitTime: 30 }, { TableName });
  });
  after(() => client.send(new DeleteTableCommand({ TableName })));
}
