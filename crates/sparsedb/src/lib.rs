//! A DynamoDB-compatible database built for sparse indexes.
