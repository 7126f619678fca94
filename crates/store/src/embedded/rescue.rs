//! Reading all of a tree that can be read, and finding which keys cannot.
//!
//! A scan fails at a damaged block, and does not say what the block held. So the two ends of the
//! unreadable range are found by bisection. Other runs have keys between them too, and the block may
//! have overwritten or deleted those. So each is kept only if a read of that one key succeeds, which
//! means that it is newer than the block, or that the block's filter lacks it.

use std::ops::{ControlFlow, Range};

use super::key;
use super::offline::{Flaw, Keep};
use super::tree::Tree;
use crate::{Error, Record, Result, Space};

pub const EVERY_KEY: Range<&[u8]> = &[0]..&[u8::MAX; 9];

/// Bisection tells keys apart by this many bytes.
const PRECISION: usize = 128;

const KEYS_AT_ONCE: usize = 10_000;

/// Gives each sound entry to `keep`, in order, and returns a flaw for each range that is lost.
pub fn read_around_damage(tree: &dyn Tree, keep: &mut Keep<'_>) -> Result<Vec<Flaw>> {
    let (mut flaws, mut last) = (Vec::new(), Vec::new());
    let (mut start, mut end) = (EVERY_KEY.start.to_vec(), EVERY_KEY.end.to_vec());
    loop {
        let mut kept = Ok(());
        let scanned = tree.scan(&start[..]..&end[..], false, &mut |key, version, value| {
            key.clone_into(&mut last);
            kept = keep(key, version, value);
            if kept.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        kept?;
        start = match scanned {
            Ok(_) if &end[..] >= EVERY_KEY.end => return Ok(flaws),
            Ok(_) => end,
            Err(Error::Damaged(_)) => start.max([&last[..], &[0]].concat()),
            Err(error) => return Err(error),
        };
        // A scan reads ahead in every run, so a shorter one may get further.
        end = highest(|end| end <= &start[..] || first_key(tree, &start[..]..end).is_ok());
        if end > start {
            continue;
        }
        let is_lost =
            |key: &[u8]| key < EVERY_KEY.end && first_key(tree, key..EVERY_KEY.end).is_err();
        let last_lost = highest(|key| key <= &start[..] || is_lost(key));
        let resume = successor(last_lost).filter(|key| &key[..] < EVERY_KEY.end);
        let next = resume.as_ref().and_then(|key| first_key(tree, &key[..]..EVERY_KEY.end).ok()?);
        let lost = key::space_of(&start)..=resume.as_deref().map_or(Space(u64::MAX), key::space_of);
        let after = record_in(*lost.start(), &last);
        let before = next.and_then(|next| record_in(*lost.end(), &next));
        flaws.push(Flaw::Block { spaces: lost, after, before });
        keep_single_keys(tree, &mut last, resume.as_deref().unwrap_or(EVERY_KEY.end), keep)?;
        let Some(resume) = resume else { return Ok(flaws) };
        (start, end) = (resume, EVERY_KEY.end.to_vec());
    }
}

/// Keeps what can be read key by key, after `last` and up to `end`. It moves `last` along.
fn keep_single_keys(
    tree: &dyn Tree,
    last: &mut Vec<u8>,
    end: &[u8],
    keep: &mut Keep<'_>,
) -> Result<()> {
    let mut start = [&last[..], &[0]].concat();
    while &start[..] < end
        && let keys @ [.., highest] = &tree.sound_keys(&start[..]..end, KEYS_AT_ONCE)[..]
    {
        start = [&highest[..], &[0]].concat();
        for key in keys {
            match tree.get(key) {
                Ok(Some(Record { version, value })) => {
                    keep(key, version, &value)?;
                    key.clone_into(last);
                }
                Ok(None) | Err(Error::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

fn first_key(tree: &dyn Tree, keys: Range<&[u8]>) -> Result<Option<Vec<u8>>> {
    let mut first = None;
    let _stopped = tree.scan(keys, false, &mut |key, _, _| {
        first = Some(key.to_vec());
        ControlFlow::Break(())
    })?;
    Ok(first)
}

/// The highest key of which something holds, given that it holds of all lower keys. Each bit in
/// turn is set, and stays set if it still holds.
fn highest(holds: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let mut key = vec![0; PRECISION];
    for bit in 0..8 * PRECISION {
        let mask = 0x80 >> (bit % 8);
        key[bit / 8] |= mask;
        if !holds(&key) {
            key[bit / 8] &= !mask;
        }
    }
    key
}

/// The next key of the same length.
fn successor(mut key: Vec<u8>) -> Option<Vec<u8>> {
    let last = key.iter().rposition(|byte| *byte < u8::MAX)?;
    key[last] += 1;
    key[last + 1..].fill(0);
    Some(key)
}

fn record_in(space: Space, key: &[u8]) -> Option<Vec<u8>> {
    key::split(key).filter(|(found, _)| *found == space)?.1.map(<[u8]>::to_vec)
}
