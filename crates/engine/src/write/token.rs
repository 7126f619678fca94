//! Idempotency tokens. A token is stored in its transaction's own commit, so a retry through any
//! server, or after a crash, finds it exactly when the writes were applied.

use std::sync::Arc;
use std::time::Duration;

use sparsedb_model::Item;
use sparsedb_store::{Commit, Range, Record, Space, Write};
use xxhash_rust::xxh3::xxh3_64;

use super::{Stage, Transacted};
use crate::catalog::records::{TOKENS, decode, encode};
use crate::rows::BATCH_ROWS;
use crate::{Engine, Error, Get, Result, Table, Timestamp};

const LIFETIME: Duration = Duration::from_secs(10 * 60);

/// A client's name for one transaction.
#[derive(Clone, Debug)]
pub struct Token {
    key: Vec<u8>,
    fingerprint: u64,
}

/// A stored token: when it was applied, and its request's fingerprint.
type Use = (Timestamp, u64);

impl Token {
    /// A token, with a hash of its request that later releases will compute the same way.
    pub fn new(token: &str, fingerprint: u64) -> Self {
        let hash = xxh3_64(token.as_bytes()).to_be_bytes();
        Self { key: [&hash[..4], token.as_bytes()].concat(), fingerprint }
    }

    pub(super) fn address(&self) -> (Space, &[u8]) {
        (TOKENS, &self.key)
    }

    /// Stages the token's use, or returns `false` if it is already in use by the same request.
    pub(super) fn claim(
        &self,
        found: Option<Record>,
        now: Timestamp,
        stage: &mut Stage,
    ) -> Result<bool> {
        let earlier = found.as_ref().map(|record| decode::<Use>(&record.value)).transpose()?;
        match earlier.filter(|(at, _)| now.since(*at) < LIFETIME) {
            Some((_, fingerprint)) if fingerprint == self.fingerprint => return Ok(false),
            Some(_) => return Err(Error::TokenMismatch),
            None => {}
        }
        stage.expect(TOKENS, &self.key, found.map(|record| record.version));
        let value = encode(&(now, self.fingerprint))?;
        stage.push(Write::Put { space: TOKENS, key: self.key.clone(), value });
        Ok(true)
    }
}

impl Engine {
    /// DynamoDB bills a repeated transaction as a transactional read of its items.
    pub(super) async fn replay(&self, keys: &[(Arc<Table>, Item)]) -> Result<Transacted> {
        let gets: Vec<_> =
            keys.iter().map(|(table, key)| Get { table, key, consistent: true }).collect();
        let got = self.transact_get(&gets).await?;
        Ok(Transacted::Replayed(got.into_iter().map(|got| got.bill).collect()))
    }

    /// Deletes lapsed tokens. One that is used again meanwhile stays.
    pub(crate) async fn forget_lapsed_tokens(&self) -> Result<()> {
        let mut range = Range::all(TOKENS);
        loop {
            let rows = self.next_rows(&mut range, BATCH_ROWS).await?;
            if rows.is_empty() {
                return Ok(());
            }
            let mut commit = Commit::default();
            for row in rows {
                if self.clock.now().since(decode::<Use>(&row.value)?.0) >= LIFETIME {
                    commit.checks.push(row.unchanged(TOKENS));
                    commit.writes.push(Write::Delete { space: TOKENS, key: row.key });
                }
            }
            if !commit.writes.is_empty() {
                self.commit(commit).await?;
            }
            tokio::task::yield_now().await;
        }
    }
}
