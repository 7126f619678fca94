//! DynamoDB's JSON protocol: request checks, operations and wording.
