//! The current view, and the reads that requests make of it.
//!
//! Readers hold its lock only for work in memory that is over at once. A scan reads a clone, and a
//! read of the trees holds no lock of ours. So however slow a reader is, no commit waits for it.

use std::ops::{ControlFlow, Range};
use std::sync::PoisonError;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_utils::sync::ShardedLock;

use super::key::Key;
use super::proposal::{Edit, Proposal};
use super::residency::Wanted;
use super::view::{Scanned, View};
use super::worker::{self, DiskReads};
use crate::{Record, Result, Space, Version};

/// A scan notes a gap if it took this long to find its first key, or that long after an earlier gap.
const NEW_GAP: Duration = Duration::from_micros(200);
const LONGER_GAP: Duration = Duration::from_micros(20);

/// A scan visits this many keys, a tenth of a millisecond's worth, before it counts as long.
const SHORT_SCAN: usize = 1024;

#[derive(Default)]
pub struct SharedView {
    /// Each thread reads under a lock of its own, and a writer takes them all.
    current: ShardedLock<View>,
    /// The memtables' tombstones that scans have stepped over since the last checkpoint began.
    pub skipped: AtomicUsize,
    /// Whether a key has been read since the last long scan. Every write reads one too.
    has_point_reads: AtomicBool,
    pub wanted: Wanted,
    disk_reads: DiskReads,
}

impl SharedView {
    /// For a question that is answered at once and from memory.
    pub fn peek<T>(&self, peek: impl FnOnce(&View) -> T) -> T {
        peek(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn update<T>(&self, update: impl FnOnce(&mut View) -> T) -> T {
        update(&mut self.current.write().unwrap_or_else(PoisonError::into_inner))
    }

    /// Reads keys at one instant.
    pub fn get(&self, keys: &[Key]) -> Result<Vec<Option<Record>>> {
        // A load is cheaper than a store that all cores share.
        if !self.has_point_reads.load(Relaxed) {
            self.has_point_reads.store(true, Relaxed);
        }
        loop {
            let (mut records, mut missing) = (Vec::with_capacity(keys.len()), Vec::new());
            let on_disk = self.peek(|view| {
                for (at, key) in keys.iter().enumerate() {
                    let found = view.get_in_memory(key);
                    missing.extend(found.is_none().then_some(at));
                    let record =
                        |(version, value): (_, &[u8])| Record { version, value: value.into() };
                    records.push(found.flatten().map(record));
                }
                (!missing.is_empty()).then(|| (view.trees.clone(), view.shifts))
            });
            let Some((trees, shifts)) = on_disk else { return Ok(records) };
            for at in missing {
                self.wanted.note_get(&keys[at]);
                records[at] = self.disk_reads.run(|| trees.get_and_note(&keys[at], shifts))?;
            }
            // After a shift the trees may have later commits than the memtables had.
            if keys.len() == 1 || self.peek(|view| view.shifts) == shifts {
                return Ok(records);
            }
        }
    }

    pub fn fence(&self, space: Space) -> Result<u64> {
        if let Some(epoch) = self.peek(|view| view.fences.get(&space).copied()) {
            return Ok(epoch);
        }
        let epoch = self.peek(View::clone).fence(space)?;
        // A commit that has moved the fence meanwhile has noted that itself.
        Ok(self.update(|view| match view.dropped.contains(&space) {
            true => 0,
            false => *view.fences.entry(space).or_insert(epoch),
        }))
    }

    /// Reads what staging a commit will ask of the trees, so that the one committer need not.
    pub fn look_ahead(&self, proposal: &Proposal) {
        let mut unread = Vec::new();
        let on_disk = self.peek(|view| {
            let is_unread = |key: &&Key| view.trees.noted_version(key, view.shifts).is_none();
            let checked = proposal.versions.iter().map(|(key, _)| key).filter(is_unread);
            unread.extend(checked.filter(|key| view.get_in_memory(key).is_none()));
            for edit in &proposal.edits {
                if let Edit::Delete(key) = edit
                    && view.active.get(key).is_some()
                    && view.get_under_active(key).is_none()
                {
                    unread.push(key);
                }
            }
            (!unread.is_empty()).then(|| (view.trees.clone(), view.shifts))
        });
        let Some((trees, shifts)) = on_disk else { return };
        for key in unread {
            // After an error the committer reads the key itself.
            self.disk_reads.run(|| trees.version(key, shifts)).ok();
        }
    }

    /// Visits up to `limit` live keys, using and adding to the gaps.
    pub fn scan(
        &self,
        range: Range<Key>,
        backwards: bool,
        limit: usize,
        mut visit: impl FnMut(&[u8], Version, &[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        let view = self.peek(View::clone);
        let start = if backwards { &range.start } else { view.gaps.skip(&range.start) };
        let slow = if *start == range.start { NEW_GAP } else { LONGER_GAP };
        let (began, mut has_found, mut gap_end) = (Instant::now(), false, None);
        let watch = |key: &[u8], version, value: &[u8]| {
            if !std::mem::replace(&mut has_found, true) && began.elapsed() >= slow {
                gap_end = Some(Key::new(key));
            }
            visit(key, version, value)
        };
        let scan =
            || self.scan_fairly(&view, start.clone()..range.end.clone(), backwards, limit, watch);
        let may_wait = self.disk_reads.are_slow() && !view.residents.hold(&range);
        if may_wait { worker::leave(scan) } else { scan() }?;
        if !has_found && limit > 0 && began.elapsed() >= slow {
            gap_end = Some(range.end);
        }
        if let Some(end) = gap_end.filter(|end| !backwards && start < end) {
            self.note_gap(range.start.clone(), start.clone()..end, &view);
        }
        Ok(())
    }

    /// A scan of `seen` from `from` on had skipped a gap up to `scanned`, and found no key in that.
    fn note_gap(&self, from: Key, scanned: Range<Key>, seen: &View) {
        self.update(|view| {
            // Without a shift, any key that has been put since is in the active memtable.
            if view.shifts == seen.shifts {
                let put = view.active.range(&scanned).find(|(_, slot)| slot.live().is_some());
                let end = put.map_or(&scanned.end, |(key, _)| key).clone();
                let is_joined = *view.gaps.skip(&from) >= scanned.start;
                view.gaps.insert(if is_joined { from } else { scanned.start }..end);
            }
        });
    }

    /// A scan that turns out long leaves its worker for the rest, if others are being served.
    fn scan_fairly(
        &self,
        view: &View,
        range: Range<Key>,
        backwards: bool,
        limit: usize,
        mut visit: impl FnMut(&[u8], Version, &[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        let (mut visited, mut unvisited) = (0, None);
        let scanned = view.scan(&range, backwards, limit, |key, version, value| {
            if visited == SHORT_SCAN && self.has_point_reads.swap(false, Relaxed) {
                unvisited = Some(key.to_vec());
                return ControlFlow::Break(());
            }
            visited += 1;
            visit(key, version, value)
        })?;
        self.note(scanned, backwards);
        if let Some(key) = unvisited {
            let rest = match backwards {
                false => Key::new(&key)..range.end,
                true => range.start..Key::after(&key),
            };
            let scanned = worker::leave(|| view.scan(&rest, backwards, limit - visited, visit))?;
            self.note(scanned, backwards);
        }
        Ok(())
    }

    fn note(&self, Scanned { skipped, from_trees }: Scanned, backwards: bool) {
        if skipped > 0 {
            self.skipped.fetch_add(skipped, Relaxed);
        }
        if let Some(keys) = from_trees {
            self.wanted.note_scan(&keys, backwards);
        }
    }
}
