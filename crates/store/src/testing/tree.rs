//! A model of a tree on a [`SimulatedDisk`], since `lsm-tree` writes only to real files.
//!
//! It keeps the promise of [`Tree`] and no more. A change takes two steps of the disk. If the first
//! fails, nothing has changed. If the second fails, all has, though the caller is told of a failure.
//! What is overwritten or deleted takes space until the whole tree is compacted.

use std::ops::{Bound, ControlFlow, Range};
use std::sync::Arc;

use imbl::OrdMap;

use super::SimulatedDisk;
use crate::{Compaction, Failure, Record, Result, Shape, Space, Tree, Update, Visit};

#[derive(Clone, Debug, Default)]
pub(super) struct Runs {
    live: OrdMap<Arc<[u8]>, Arc<Record>>,
    shape: Shape,
}

impl Runs {
    pub fn bytes(&self) -> u64 {
        self.shape.bytes
    }

    fn add(&mut self, (key, new): Update<'_>) {
        match new {
            Some((version, value)) => {
                self.live.insert(key.into(), Arc::new(Record { version, value: value.to_vec() }))
            }
            None => self.live.remove(key),
        };
        self.shape.bytes += (key.len() + new.map_or(0, |(_, value)| value.len())) as u64;
        self.shape.entries += 1;
        self.shape.tombstones += u64::from(new.is_none());
    }
}

pub(super) struct SimulatedTree {
    pub disk: SimulatedDisk,
    pub name: String,
}

impl SimulatedTree {
    fn runs(&self) -> Runs {
        self.disk.0.lock().trees.get(&self.name).cloned().unwrap_or_default()
    }

    /// `change` returns how many bytes it wrote.
    fn write(&self, change: impl FnOnce(&mut Runs) -> u64) -> std::result::Result<(), Failure> {
        let written = self.disk.step().and_then(|mut state| {
            let mut runs = state.trees.get(&self.name).cloned().unwrap_or_default();
            state.check_room(change(&mut runs))?;
            state.trees.insert(self.name.clone(), runs);
            Ok(())
        });
        let synced = written.and_then(|()| self.disk.step().map(drop));
        synced.map_err(|cause| Failure::of(&self.name, &cause))
    }
}

impl Tree for SimulatedTree {
    fn get(&self, key: &[u8]) -> Result<Option<Record>> {
        self.disk.0.lock().tree_reads += 1;
        Ok(self.runs().live.get(key).map(|record| Record::clone(record)))
    }

    fn scan(
        &self,
        keys: Range<&[u8]>,
        backwards: bool,
        visit: &mut Visit<'_>,
    ) -> Result<ControlFlow<()>> {
        self.disk.0.lock().tree_reads += 1;
        let live = self.runs().live;
        let mut rows =
            live.range::<_, [u8]>((Bound::Included(keys.start), Bound::Excluded(keys.end)));
        let mut rows =
            std::iter::from_fn(|| if backwards { rows.next_back() } else { rows.next() });
        Ok(rows.try_for_each(|(key, record)| visit(key, record.version, &record.value)))
    }

    fn sound_keys(&self, keys: Range<&[u8]>, most: usize) -> Vec<Vec<u8>> {
        let bounds = (Bound::Included(keys.start), Bound::Excluded(keys.end));
        self.runs().live.range::<_, [u8]>(bounds).take(most).map(|(key, _)| key.to_vec()).collect()
    }

    fn ingest(
        &self,
        run: &mut dyn Iterator<Item = Update<'_>>,
    ) -> std::result::Result<(), Failure> {
        let mut run = run.peekable();
        if run.peek().is_none() {
            return Ok(());
        }
        self.write(|runs| {
            let before = runs.bytes();
            run.for_each(|update| runs.add(update));
            (runs.shape.new_runs, runs.shape.is_compact) = (runs.shape.new_runs + 1, false);
            runs.bytes() - before
        })
    }

    fn compact(&self, compaction: &Compaction) -> std::result::Result<bool, Failure> {
        if !compaction.whole && self.shape().new_runs < 4 {
            return Ok(false);
        }
        let is_dropped = |key: &[u8]| {
            key.first_chunk()
                .is_some_and(|it| compaction.dropped.contains(&Space(u64::from_be_bytes(*it))))
        };
        self.write(|runs| {
            runs.shape.new_runs = 0;
            if !compaction.whole {
                return 0;
            }
            for (key, record) in
                std::mem::take(runs).live.iter().filter(|(key, _)| !is_dropped(key))
            {
                runs.add((key, Some((record.version, &record.value))));
            }
            runs.shape.is_compact = true;
            runs.bytes()
        })?;
        Ok(true)
    }

    fn shape(&self) -> Shape {
        self.runs().shape
    }
}
