//! A commit in the form that the memtable keeps.
//!
//! The caller's thread makes it, while the log is being synced for others. So the one thread that
//! commits copies no key or value, and a large commit is never in memory twice.

use std::sync::Arc;

use super::key::{self, Key};
use super::view::Counters;
use crate::{Check, Commit, Space, Version, Write};

/// The most that one commit may write. It keeps a frame's length within 32 bits.
const MAX_COMMIT_BYTES: usize = 256 << 20;

/// About what the log spends on a change, besides its key and value.
const FRAMING: usize = 48;

#[derive(Default)]
pub struct Proposal {
    /// The version that each of these keys must have.
    pub versions: Vec<(Key, Option<Version>)>,
    /// The value that each of these fences must have.
    pub fences: Vec<(Space, u64)>,
    pub edits: Vec<Edit>,
    /// About how many bytes it adds to the write-ahead log.
    pub logged_bytes: usize,
    pub is_too_large: bool,
}

/// A [`Write`].
pub enum Edit {
    Put(Key, Arc<[u8]>),
    Delete(Key),
    Add(Key, Counters),
    Append { space: Space, lane: u8, value: Arc<[u8]> },
    SetFence(Space, u64),
}

impl From<Commit> for Proposal {
    fn from(Commit { checks, writes }: Commit) -> Self {
        let mut this = Self { edits: Vec::with_capacity(writes.len()), ..Self::default() };
        for check in checks {
            match check {
                Check::Key { space, key, version } => {
                    this.versions.push((Key::record(space, &key), version));
                }
                Check::Fence { space, epoch } => this.fences.push((space, epoch)),
            }
        }
        for write in writes {
            let (bytes, edit) = match write {
                Write::Put { space, key, value } => {
                    this.is_too_large |= key.len() > key::LONGEST_KEY;
                    (key.len() + value.len(), Edit::Put(Key::record(space, &key), value.into()))
                }
                // No such key can have been put.
                Write::Delete { key, .. } if key.len() > key::LONGEST_KEY => continue,
                Write::Delete { space, key } => (key.len(), Edit::Delete(Key::record(space, &key))),
                Write::Add { space, tally } => {
                    (0, Edit::Add(Key::tally(space), [tally.items, tally.bytes]))
                }
                Write::Append { space, lane, value } => {
                    (value.len(), Edit::Append { space, lane, value: value.into() })
                }
                Write::SetFence { space, epoch } => (0, Edit::SetFence(space, epoch)),
            };
            this.logged_bytes += FRAMING + bytes;
            this.edits.push(edit);
        }
        this.is_too_large |= this.logged_bytes > MAX_COMMIT_BYTES;
        this
    }
}
