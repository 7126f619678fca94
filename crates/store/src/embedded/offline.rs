//! Work on a data folder that no server has open: finding damage, and rewriting the trees.
//!
//! Salvage, compaction and the upgrade are one procedure. It copies every sound entry to a new
//! edition of the trees, reads the copy back, applies the log, and then replaces the manifest. Until
//! that rename nothing has changed, so it can be killed at any moment.

use std::ops::{ControlFlow, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::compactor::seconds_now;
use super::directory::Directory;
use super::disk::{Disk, OpenError, OpenResult, damaged, unavailable};
use super::key::{self, Key};
use super::manifest::{self, Manifest};
use super::memtable::{Slot, Slots};
use super::rescue::{EVERY_KEY, read_around_damage};
use super::tree::{self, Compaction, SHARDS, Shards, Update};
use super::upgrade::{self, OldTree};
use super::view::encode_counters;
use super::wal::{Replay, Wal};
use crate::{Error, Result, Space, Version, Write};

/// How much is gathered before the new trees get a run each.
const COPY_BYTES: usize = 64 << 20;

const BLOCK_CACHE: usize = 8 << 20;

/// Is given a sound entry of the trees: its key, version and value.
pub type Keep<'a> = dyn FnMut(&[u8], Version, &[u8]) -> Result<()> + 'a;

/// One piece of damage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// A record of an earlier release fails its checksum. The damage may be in the key given here.
    Record {
        /// Its space.
        space: Space,
        /// Its key.
        key: Vec<u8>,
    },
    /// A block cannot be read, and its records, which lie between two keys, are lost with it.
    Block {
        /// The spaces that it may have held records of.
        spaces: RangeInclusive<Space>,
        /// The last key before the loss, in the first of those spaces.
        after: Option<Vec<u8>>,
        /// The first key after the loss, in the last of those spaces.
        before: Option<Vec<u8>>,
    },
    /// Records of any space may be lost, for this reason.
    Unknown(String),
    /// The write-ahead log may have lost acknowledged commits, for this reason.
    Log(String),
    /// Damage that by itself costs no record.
    Structure(String),
}

impl Flaw {
    /// Whether a salvage may lack something that was stored.
    pub fn is_loss(&self) -> bool {
        !matches!(self, Self::Structure(_))
    }

    pub(super) fn of_key(key: &[u8]) -> Self {
        match key::split(key) {
            Some((space, Some(key))) => Self::Record { space, key: key.to_vec() },
            _ => Self::Unknown("an entry with no readable key is damaged".to_owned()),
        }
    }
}

/// What reading every block and frame of a folder found.
#[derive(Debug)]
pub struct Inspection {
    /// Empty if the files hold all that was written to them.
    pub flaws: Vec<Flaw>,
    /// Writes that rebuild what can be read of [`Space::CATALOG`], to tell what the flaws are in.
    pub catalog: Vec<Write>,
    /// The highest space that holds anything.
    pub last_space: Space,
}

/// A locked data folder.
pub struct Offline<D = Directory>(D);

impl Offline {
    /// Locks a folder, making it if need be.
    pub fn lock(dir: &Path) -> OpenResult<Self> {
        Directory::lock(dir, BLOCK_CACHE).map(Self)
    }

    /// Like [`salvage_to`](Self::salvage_to), in this folder. The old files go to a new folder
    /// within it, whose path is returned.
    pub fn salvage(&self) -> OpenResult<PathBuf> {
        let (mut aside, mut trees) = (PathBuf::new(), self.0.names().map_err(unavailable)?);
        trees.retain(|name| tree::edition_of(name).is_some());
        rewrite(&self.0, &self.0, |_| {
            aside = self.0.set_aside(&trees).map_err(unavailable)?;
            Ok(())
        })?;
        Ok(aside)
    }
}

impl<D: Disk> Offline<D> {
    /// Works on any disk, such as a simulated one.
    pub fn on(disk: D) -> Self {
        Self(disk)
    }

    /// Verifies every block and frame, and changes no data.
    pub fn inspect(&self) -> OpenResult<Inspection> {
        let (mut catalog, mut last_space) = (Vec::new(), Space::CATALOG);
        let mut keep = |key: &[u8], value: Option<&[u8]>| {
            last_space = last_space.max(key::space_of(key));
            if let Some((space @ Space::CATALOG, Some(key))) = key::split(key) {
                catalog.push(match value {
                    Some(value) => Write::Put { space, key: key.to_vec(), value: value.to_vec() },
                    None => Write::Delete { space, key: key.to_vec() },
                });
            }
        };
        let (log, flaws) = read(&self.0, &mut |key, _, value| {
            keep(key, Some(value));
            Ok(())
        })?;
        for (key, slot) in log.changes() {
            keep(key.bytes(), slot.live().map(|(_, value)| value));
        }
        Ok(Inspection { flaws, catalog, last_space })
    }

    /// Makes a sound store in another folder, of all that can be read in this one.
    pub fn salvage_to(&self, target: &Offline<impl Disk>) -> OpenResult<()> {
        rewrite(&self.0, &target.0, |_| Ok(()))
    }

    /// Gives the space of all deleted data back to the file system. It refuses a damaged store.
    pub fn compact(&self) -> OpenResult<()> {
        rewrite(&self.0, &self.0, |flaws| match flaws {
            [] => Ok(()),
            _ => Err(damaged("the data folder", "not all of it can be read")),
        })
    }
}

/// `confirm` is given the flaws, and has the last word before the new trees take their place.
pub fn rewrite(
    source: &dyn Disk,
    target: &dyn Disk,
    confirm: impl FnOnce(&[Flaw]) -> Result<()>,
) -> OpenResult<()> {
    let names = target.names().map_err(unavailable)?;
    let editions = names.iter().filter_map(|name| tree::edition_of(name));
    let edition = editions.filter(|it| *it < u64::MAX).max().map_or(0, |last| last + 1);
    let written = write_trees(source, target, edition);
    let manifest = written.and_then(|(manifest, flaws)| Ok(confirm(&flaws).map(|()| manifest)?));
    let manifest = manifest.inspect_err(|_| {
        (0..SHARDS).for_each(|shard| _ = target.remove(&tree::name(edition, shard)));
    })?;
    upgrade::retire_old_tree(target).map_err(unavailable)?;
    // The old log is void under the new manifest, but a new folder has none yet.
    if !Wal::exists(target)? {
        Wal::create(target)?;
    }
    manifest.write(target).map_err(Error::from)?;
    Wal::create(target)?;
    upgrade::settle(target).map_err(unavailable)?;
    Ok(tree::remove_other_editions(target, Some(edition))?)
}

fn write_trees(
    source: &dyn Disk,
    target: &dyn Disk,
    edition: u64,
) -> OpenResult<(Manifest, Vec<Flaw>)> {
    let trees = Shards::open(target, &Manifest { edition, ..Manifest::default() })?;
    let (mut batch, mut bytes, mut newest, mut written) = (Vec::new(), 0, 0, 0_u64);
    let (log, flaws) = read(source, &mut |key, version, value| {
        newest = newest.max(version.0);
        written = written.wrapping_add(fingerprint(key, version, value));
        bytes += key.len() + value.len() + 128;
        batch.push((Key::new(key), Slot::Live(version, value.into())));
        if bytes >= COPY_BYTES {
            bytes = 0;
            ingest(&trees, std::mem::take(&mut batch).iter().map(|(key, slot)| (key, slot)))?;
        }
        Ok(())
    })?;
    ingest(&trees, batch.iter().map(|(key, slot)| (key, slot)))?;
    verify(&trees, written)?;

    let mut logged: Slots = log.changes().map(|(key, slot)| (key.clone(), slot.clone())).collect();
    if !flaws.is_empty() {
        // The clock may be among the losses, and no version that was kept may be given out again.
        let versions = logged.values().filter_map(|slot| Some(slot.live()?.0.0));
        let time = encode_counters([versions.fold(newest, u64::max).cast_signed(), 0]);
        logged.insert(Key::clock(), Slot::Live(Version(0), time));
    }
    ingest(&trees, logged.iter())?;
    // Both generations count as checkpointed, so the old log is void even if it outlives this.
    let (checkpointed, trees_made) = (log.generations[1].number, trees.made());
    Ok((
        Manifest {
            salt: log.salt,
            checkpointed,
            edition,
            trees_made,
            purged_at: seconds_now(),
            ..Manifest::default()
        },
        flaws,
    ))
}

/// Gives each tree its part of the changes, which must be in order within each shard.
fn ingest<'a>(trees: &Shards, changes: impl Iterator<Item = (&'a Key, &'a Slot)>) -> Result<()> {
    let mut runs: [Vec<Update>; SHARDS] = Default::default();
    changes.for_each(|(key, slot)| runs[key.shard()].push((key.bytes(), slot.live())));
    let pace = Arc::new(|_| ControlFlow::Continue(()));
    let compaction =
        Compaction { whole: false, dropped: Default::default(), run_bytes: 8 << 20, pace };
    for (tree, run) in trees.0.iter().zip(runs) {
        tree.ingest(&mut run.into_iter())?;
        // A run that follows all the others just moves to the last level.
        tree.compact(&compaction)?;
    }
    Ok(())
}

/// Reads the new trees from the disk, and compares the sum of their entries' fingerprints.
fn verify(trees: &Shards, written: u64) -> Result<()> {
    let mut found = 0_u64;
    for tree in &trees.0 {
        let _never_breaks = tree.scan(EVERY_KEY, false, &mut |key, version, value| {
            found = found.wrapping_add(fingerprint(key, version, value));
            ControlFlow::Continue(())
        })?;
    }
    if found == written {
        Ok(())
    } else {
        Err(unavailable("the copy differs from what was written"))
    }
}

fn fingerprint(key: &[u8], Version(version): Version, value: &[u8]) -> u64 {
    xxh3_64_with_seed(value, xxh3_64_with_seed(key, version))
}

/// Gives each sound entry of the trees to `keep`, in order within each shard. Returns the log that
/// lies over them. Neither has the keys of dropped spaces.
fn read(disk: &dyn Disk, keep: &mut Keep<'_>) -> OpenResult<(Replay, Vec<Flaw>)> {
    let (manifest, mut flaws) = match OldTree::open(disk)? {
        Some(old) => (old.manifest(disk)?, old.read(keep)?),
        None => read_trees(disk, keep)?,
    };
    let mut log = Replay::read(disk, &manifest)?;
    log.forget(&manifest.dropped);
    flaws.extend(log.faults.iter().map(|(file, cause)| Flaw::Log(format!("{file}: {cause}"))));
    Ok((log, flaws))
}

fn read_trees(disk: &dyn Disk, keep: &mut Keep<'_>) -> OpenResult<(Manifest, Vec<Flaw>)> {
    let (mut flaws, file) = (Vec::new(), manifest::FILE);
    let manifest = match Manifest::read(disk) {
        Ok((manifest, true)) => manifest,
        Ok((manifest, false)) => {
            flaws.push(Flaw::Structure(format!("{file}: one of its two copies is damaged")));
            manifest
        }
        Err(OpenError::Store(Error::Damaged(_))) => {
            flaws.push(Flaw::Unknown(format!("{file}: it is missing or damaged")));
            // A later edition is a rewrite that may not have finished.
            let names = disk.names().map_err(unavailable)?;
            let edition = names.iter().filter_map(|name| tree::edition_of(name)).min();
            Manifest { edition: edition.unwrap_or(0), ..Replay::guess_manifest(disk)? }
        }
        Err(error) => return Err(error),
    };
    let is_dropped =
        |key: &[u8]| key::split(key).is_some_and(|it| manifest.dropped.contains(&it.0));
    let mut keep = |key: &[u8], version, value: &[u8]| match is_dropped(key) {
        true => Ok(()),
        false => keep(key, version, value),
    };
    for shard in 0..SHARDS {
        let (name, must_exist) = (tree::name(manifest.edition, shard), manifest.has_tree(shard));
        match disk.examine_tree(&name, must_exist, &mut |it| flaws.push(Flaw::Structure(it))) {
            Ok(tree) => flaws.extend(read_around_damage(&*tree, &mut keep)?),
            Err(Error::Damaged(_)) => flaws.push(Flaw::Unknown(format!(
                "{name}: it cannot be opened, and held about an eighth of the data"
            ))),
            Err(error) => return Err(error.into()),
        }
    }
    Ok((manifest, flaws))
}
