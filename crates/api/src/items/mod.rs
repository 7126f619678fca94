//! The operations on items: one at a time, in batches, in pages and in transactions.
//!
//! Each reads its request whole before it looks for a table, turns it into the engine's reads or
//! writes, and writes the reply from stored bytes.

mod batch;
mod clauses;
mod key_use;
mod legacy;
mod paged;
mod returns;
pub(crate) mod shapes;
mod single;
pub(crate) mod transact;

pub(crate) use self::batch::MAX_REPLY_JSON;
pub(crate) use self::returns::returns_item_on_failure;
use crate::dispatch::Access::{Read, Write};
use crate::dispatch::Operation;

pub(crate) const OPERATIONS: &[Operation] = &[
    Operation {
        name: "GetItem",
        access: Read,
        shape: &shapes::GET_ITEM,
        run: |call| Box::pin(single::get(call)),
    },
    Operation {
        name: "PutItem",
        access: Write,
        shape: &shapes::PUT_ITEM,
        run: |call| Box::pin(single::put(call)),
    },
    Operation {
        name: "UpdateItem",
        access: Write,
        shape: &shapes::UPDATE_ITEM,
        run: |call| Box::pin(single::update(call)),
    },
    Operation {
        name: "DeleteItem",
        access: Write,
        shape: &shapes::DELETE_ITEM,
        run: |call| Box::pin(single::delete(call)),
    },
    Operation {
        name: "Query",
        access: Read,
        shape: &shapes::QUERY,
        run: |call| Box::pin(paged::query(call)),
    },
    Operation {
        name: "Scan",
        access: Read,
        shape: &shapes::SCAN,
        run: |call| Box::pin(paged::scan(call)),
    },
    Operation {
        name: "BatchGetItem",
        access: Read,
        shape: &shapes::BATCH_GET_ITEM,
        run: |call| Box::pin(batch::get(call)),
    },
    Operation {
        name: "BatchWriteItem",
        access: Write,
        shape: &shapes::BATCH_WRITE_ITEM,
        run: |call| Box::pin(batch::write(call)),
    },
    Operation {
        name: "TransactGetItems",
        access: Read,
        shape: &shapes::TRANSACT_GET_ITEMS,
        run: |call| Box::pin(transact::get(call)),
    },
    Operation {
        name: "TransactWriteItems",
        access: Write,
        shape: &shapes::TRANSACT_WRITE_ITEMS,
        run: |call| Box::pin(transact::write(call)),
    },
];
