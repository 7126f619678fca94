//! Work through any DynamoDB endpoint: audit, import, export, sampling.
