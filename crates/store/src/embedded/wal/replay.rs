//! Reading the log back, and telling what a crash leaves from what damage does.
//!
//! A crash can only tear the frame that was being written, which nobody was told of. So a bad
//! frame is dropped if nothing of its generation follows it. If a frame or a seal follows, it had
//! been synced, and acknowledged writes are lost.

use imbl::OrdSet;
use memchr::memmem;

use super::frame::{self, HEADER, Tag};
use crate::embedded::disk::{Disk, LOG_FILES, contents};
use crate::embedded::key::Key;
use crate::embedded::manifest::Manifest;
use crate::embedded::memtable::{Memtable, Slot};
use crate::{Result, Space};

/// A tag further than this from the manifest's generation has another store's salt.
const PLAUSIBLE_GENERATIONS: u64 = 1 << 40;

/// All that can be read of the two generations that may not be in the trees.
pub struct Replay {
    pub salt: u64,
    /// The older one first.
    pub generations: [Generation; 2],
    /// A file's name and what is wrong with it. A store with any of these must not start.
    pub faults: Vec<(&'static str, &'static str)>,
}

pub struct Generation {
    pub number: u64,
    pub memtable: Memtable,
    /// Where its last frame ends.
    pub end: u64,
    /// Where its file's last end mark begins, if one follows the frames.
    pub mark: Option<u64>,
}

/// The index of the file that holds a generation.
pub fn file_of(generation: u64) -> usize {
    (generation % 2) as usize
}

impl Replay {
    pub fn read(disk: &dyn Disk, manifest: &Manifest) -> Result<Self> {
        let (mut files, mut faults) = ([Vec::new(), Vec::new()], Vec::new());
        for (name, bytes) in LOG_FILES.into_iter().zip(&mut files) {
            match contents(disk, name)? {
                Some(found) => *bytes = found,
                None => faults.push((name, "it is missing")),
            }
        }
        let first = identify(&mut files, manifest, &mut faults);
        let generations = [first, first + 1].map(|number| {
            let name = LOG_FILES[file_of(number)];
            let mut fault = |cause| faults.push((name, cause));
            let generation = replay(&files[file_of(number)], manifest.salt, number, &mut fault);
            if manifest.logs_are_marked && generation.mark.is_none() {
                fault("it has been cut short");
            }
            generation
        });
        if generations[0].end == 0 && generations[1].end > 0 {
            faults.push((LOG_FILES[file_of(first)], "its frames are missing"));
        }
        Ok(Self { salt: manifest.salt, generations, faults })
    }

    /// For a log whose manifest is lost: one under which all of its frames are replayed.
    pub fn guess_manifest(disk: &dyn Disk) -> Result<Manifest> {
        let mut first_tags = Vec::new();
        for (index, name) in (0..).zip(LOG_FILES) {
            if let Some((tag, _)) = frame::parse(&contents(disk, name)?.unwrap_or_default()) {
                first_tags.push((u64::from_le_bytes(tag), index));
            }
        }
        // Any generation that belongs in the older file will do.
        Ok(first_tags.into_iter().min().map_or_else(Manifest::new, |(tag, file)| Manifest {
            salt: tag.wrapping_sub(2 + file),
            checkpointed: 1 + file,
            ..Manifest::default()
        }))
    }

    /// Leaves out the changes to these spaces.
    pub fn forget(&mut self, spaces: &OrdSet<Space>) {
        for Generation { memtable, .. } in &mut self.generations {
            let all = memtable.clone();
            let changes = spaces.iter().flat_map(|space| all.range(&Key::everything_in(*space)));
            changes.for_each(|(key, _)| _ = memtable.slots.remove(key));
        }
    }

    /// Each generation's last change to each key, the older generation first.
    pub fn changes(&self) -> impl Iterator<Item = (&Key, &Slot)> {
        self.generations.iter().flat_map(|generation| &generation.memtable.slots)
    }
}

/// Tells by its first frame whether each file is the one that its name says, and puts swapped
/// ones back. Returns the first generation to replay.
fn identify(
    files: &mut [Vec<u8>; 2],
    manifest: &Manifest,
    faults: &mut Vec<(&'static str, &'static str)>,
) -> u64 {
    let (mut first, mut swapped) = (manifest.checkpointed + 1, false);
    for (index, (name, bytes)) in LOG_FILES.into_iter().zip(&*files).enumerate() {
        let Some((tag, changes)) = frame::parse(bytes) else { continue };
        // In layout 1 a frame may have no stamp to cover its tag. If the right one follows, this one is damaged.
        let expected = (manifest.checkpointed + 1..).find(|number| file_of(*number) == index);
        let rest = &bytes[HEADER + changes.len()..];
        if expected.is_some_and(|number| rest.starts_with(&frame::tag(manifest.salt, number))) {
            continue;
        }
        let generation = u64::from_le_bytes(tag).wrapping_sub(manifest.salt);
        if generation > manifest.checkpointed + PLAUSIBLE_GENERATIONS {
            faults.push((name, "it belongs to another data folder than the manifest does"));
        } else if file_of(generation) != index {
            faults.push((name, "it holds the other journal's frames; the two may be swapped"));
            swapped = true;
        } else if generation > manifest.checkpointed + 2 {
            faults.push((name, "it is newer than the manifest, which may be an old copy"));
            first = first.max(generation - 1);
        }
    }
    if swapped {
        files.swap(0, 1);
    }
    first
}

fn replay(bytes: &[u8], salt: u64, number: u64, fault: &mut dyn FnMut(&'static str)) -> Generation {
    let tag = frame::tag(salt, number);
    let (mut memtable, mut end) = (Memtable::default(), 0);
    loop {
        if let Some(changes) = frame_at(bytes, end, tag) {
            if frame::apply(changes, &mut memtable).is_none() {
                fault("a frame is malformed");
            }
            end += HEADER + changes.len();
        } else if let Some(next) = next_synced(bytes, end + 1, tag) {
            fault("a frame fails its checksum");
            end = next;
        } else {
            break;
        }
    }
    let mark = memmem::rfind(&bytes[end..], &frame::end_mark(salt)).map(|at| (end + at) as u64);
    Generation { number, memtable, end: end as u64, mark }
}

fn frame_at(bytes: &[u8], at: usize, tag: Tag) -> Option<&[u8]> {
    let bytes = Some(&bytes[at..]).filter(|bytes| bytes.starts_with(&tag))?;
    frame::parse(bytes).map(|(_, changes)| changes)
}

/// The first whole frame or seal of this generation from `start` on.
fn next_synced(bytes: &[u8], start: usize, tag: Tag) -> Option<usize> {
    let seal = frame::seal(tag);
    let mut tags = memmem::find_iter(bytes.get(start..)?, &tag).map(|at| start + at);
    tags.find(|&at| bytes[at..].starts_with(&seal) || frame_at(bytes, at, tag).is_some())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::Version;
    use crate::embedded::memtable::Slots;

    const OLD: u64 = 2;
    const NEW: u64 = 4;

    fn frame_of(salt: u64, generation: u64, key: &[u8]) -> Vec<u8> {
        let slot = Slot::Live(Version(generation), [7; 20][..].into());
        encoded(frame::tag(salt, generation), &[(Key::new(key), slot)].into())
    }

    fn encoded(tag: Tag, slots: &Slots) -> Vec<u8> {
        let mut bytes = vec![0; frame::length(slots)];
        let write = |at, piece: &[u8]| (&mut bytes[at..]).write_all(piece);
        frame::encode(tag, slots, write).map(|()| bytes).unwrap()
    }

    fn keys_replayed(file: &[u8], salt: u64) -> Vec<Vec<u8>> {
        let generation = replay(file, salt, NEW, &mut |cause| panic!("{cause}, with salt {salt}"));
        generation.memtable.slots.keys().map(|key| key.bytes().to_vec()).collect()
    }

    #[test]
    fn a_frame_that_is_written_in_pieces_replays_whole() {
        let slot = |n| Slot::Live(Version(1), vec![n; frame::PIECE / 3].into());
        let slots = (0..10).map(|n| (Key::new(&[n; 9]), slot(n))).collect();
        let replayed = keys_replayed(&encoded(frame::tag(0, NEW), &slots), 0);
        assert_eq!(replayed, Vec::from_iter((0..10).map(|n| vec![n; 9])));
    }

    #[test]
    fn a_write_torn_over_an_old_frame_does_not_bring_that_frame_back() {
        let (old, new) = (frame_of(0, OLD, b"the old key"), frame_of(0, NEW, b"the new key"));
        for written in 0..=HEADER {
            assert!(keys_replayed(&[&new[..written], &old[written..]].concat(), 0).is_empty());
        }
    }

    #[test]
    fn a_seal_that_ends_in_an_old_tag_is_not_taken_for_damage() {
        // Enough salts that some seal ends with the first byte of its own tag.
        for salt in 0..2000 {
            let seal = |generation| frame::seal(frame::tag(salt, generation));
            let new = [frame_of(salt, NEW, b"the new key"), seal(NEW)].concat();
            for old in [frame_of(salt, OLD, b"the old key"), seal(OLD)] {
                assert_eq!(keys_replayed(&[&new, &old[1..]].concat(), salt), [b"the new key"]);
            }
        }
    }
}
