//! The write-ahead log: one checksummed frame and one sync for each group of commits.
//!
//! A generation is the log of one memtable. Generations go to two files alternately, and each file
//! is overwritten in place, since a sync that changes no file length is several times cheaper.
//!
//! ```text
//! | frame | frame | frame | seal | older generations' frames, or zeros | end mark |
//! ```
//!
//! A frame starts with its generation's tag, which tells it from the older frames. The seal is
//! written after each sync, and the next frame overwrites it. With the end mark, it lets a
//! [`Replay`] tell damage from a crash.

mod frame;
mod replay;

use std::io;

use self::frame::{HEADER, PIECE};
pub use self::replay::Replay;
use self::replay::file_of;
use super::disk::{Disk, DiskFile, Failure, LOG_FILES, WriteResult};
use super::disk::{damaged, means_full, unavailable};
use super::manifest::Manifest;
use super::memtable::{Memtable, Slots};
use crate::{Error, Outcome, Result};

/// A file grows by zeros before a frame is written there. Each step costs a slow sync, so it is a
/// quarter of the file, within these bounds.
const GROWTH: u64 = 256 << 10;
const MOST_GROWTH: u64 = 4 << 20;

pub struct Wal {
    files: [DiskFile; 2],
    /// Where each file's end mark is. Frames and the seal stay before it.
    marks: [Option<u64>; 2],
    /// Where each file's frames end.
    ends: [u64; 2],
    wipe_wanted: [bool; 2],
    salt: u64,
    generation: u64,
    /// Set by a failed append, until [`Self::repair`] succeeds.
    fault: Option<Error>,
}

/// The memtables that had not been checkpointed when the store last stopped.
pub struct Replayed {
    pub frozen: Option<Memtable>,
    pub active: Memtable,
}

impl Wal {
    /// Makes both files, empty.
    pub fn create(disk: &dyn Disk) -> Result<()> {
        LOG_FILES.into_iter().try_for_each(|name| disk.create(name).map(drop).map_err(unavailable))
    }

    pub fn exists(disk: &dyn Disk) -> Result<bool> {
        Ok(disk.open(LOG_FILES[0]).map_err(unavailable)?.is_some())
    }

    pub fn open(disk: &dyn Disk, manifest: &Manifest) -> Result<(Self, Replayed)> {
        let Replay { generations: [older, newer], faults, .. } = Replay::read(disk, manifest)?;
        if let Some((name, cause)) = faults.first() {
            return Err(damaged(name, cause));
        }
        let open =
            |name| disk.open(name).map_err(unavailable)?.ok_or(damaged(name, "it is missing"));
        let mut wal = Self {
            files: [open(LOG_FILES[0])?, open(LOG_FILES[1])?],
            marks: [None; 2],
            ends: [0; 2],
            wipe_wanted: [false; 2],
            salt: manifest.salt,
            generation: if newer.end > 0 { newer.number } else { older.number },
            fault: None,
        };
        for generation in [&older, &newer] {
            let file = file_of(generation.number);
            (wal.marks[file], wal.ends[file]) = (generation.mark, generation.end);
            // A killed process may have written its last frame without syncing or sealing it.
            if generation.end > 0 {
                wal.files[file].sync().map_err(unavailable)?;
                wal.seal(generation.number);
            }
        }
        let replayed = match newer.end {
            0 => Replayed { frozen: None, active: older.memtable },
            _ => Replayed { frozen: Some(older.memtable), active: newer.memtable },
        };
        Ok((wal, replayed))
    }

    /// Gives each file an end mark if it has none, and returns whether the disk allowed that.
    pub fn mark_ends(&mut self) -> bool {
        let marked = (0..2).try_for_each(|file| match self.marks[file] {
            Some(_) => Ok(()),
            None => self.mark(file, self.ends[file] + HEADER as u64),
        });
        marked.map_err(|cause| self.fail(&cause)).is_ok()
    }

    pub fn health(&self) -> Result<()> {
        self.fault.clone().map_or(Ok(()), Err)
    }

    /// Makes the changes durable. The outcome is unknown if a failed frame could not be erased.
    pub fn append(&mut self, slots: &Slots) -> WriteResult<Outcome> {
        self.repair()?;
        let length = frame::length(slots) as u64;
        if let Err(cause) = self.make_room(length) {
            // A full disk has not failed: a smaller frame may fit.
            return Err(if means_full(&cause) { self.error(&cause) } else { self.fail(&cause) });
        }
        let (file, tag) = (file_of(self.generation), frame::tag(self.salt, self.generation));
        let write = |at, piece: &[u8]| self.files[file].write(self.ends[file] + at as u64, piece);
        if let Err(cause) = frame::encode(tag, slots, write).and_then(|()| self.files[file].sync())
        {
            let error = self.fail(&cause);
            return self.erase_header().map_or(Ok(Outcome::Unknown), |()| Err(error));
        }
        self.ends[file] += length;
        self.seal(self.generation);
        Ok(Outcome::Committed)
    }

    /// After a fault, proves that the disk takes writes, and erases any frame that it left.
    pub fn repair(&mut self) -> WriteResult {
        if self.fault.is_some() {
            let erased = self.make_room(0).and_then(|()| self.erase_header());
            erased.map_err(|cause| self.fail(&cause))?;
            self.fault = None;
            self.seal(self.generation);
        }
        Ok(())
    }

    /// Starts the next generation over the one before this, which must have been checkpointed.
    /// The log must be healthy, or an unknown frame could be replayed under later ones.
    pub fn rotate(&mut self) {
        // This only makes the last seal durable, so a failure loses no commit.
        self.files[file_of(self.generation)].sync().ok();
        self.generation += 1;
        self.ends[file_of(self.generation)] = 0;
    }

    /// Asks that both files be wiped, each as soon as it holds nothing that is needed.
    pub fn want_wipe(&mut self) {
        self.wipe_wanted = [true; 2];
    }

    /// Erases the old frames of a file that has no new ones, and shrinks it. That is done on request,
    /// or if it is far longer than a generation now gets. No checkpoint may be under way.
    pub fn wipe_unused_files(&mut self, generation_bytes: u64) {
        for file in 0..2 {
            let is_in_use = file == file_of(self.generation) && self.ends[file] > 0;
            let Some(mark) = self.marks[file].filter(|_| !is_in_use && self.fault.is_none()) else {
                continue;
            };
            if self.wipe_wanted[file] || mark > 2 * (generation_bytes + GROWTH) {
                let kept = mark.min(GROWTH);
                let wiped = self.files[file].write(0, &vec![0; kept as usize]).and_then(|()| {
                    self.mark(file, kept)?;
                    self.files[file].set_size(kept + size_of::<u64>() as u64)
                });
                self.wipe_wanted[file] &= wiped.is_err();
            }
        }
    }

    /// Gives the files' space back. Every generation must have been checkpointed.
    pub fn truncate(self) -> Result<()> {
        self.files.iter().try_for_each(|file| file.set_size(0).map_err(unavailable))
    }

    /// Not synced, and allowed to fail: without a seal the frames are just as durable.
    fn seal(&self, generation: u64) {
        let (file, seal) = (file_of(generation), frame::seal(frame::tag(self.salt, generation)));
        self.files[file].write(self.ends[file], &seal).ok();
    }

    fn mark(&mut self, file: usize, at: u64) -> io::Result<()> {
        self.files[file].write(at, &frame::end_mark(self.salt))?;
        self.files[file].sync()?;
        self.marks[file] = Some(at);
        Ok(())
    }

    /// Moves the end mark beyond a frame and its seal. The new mark is synced before the frame
    /// overwrites the old one, so no crash leaves the file without one.
    fn make_room(&mut self, frame_bytes: u64) -> io::Result<()> {
        let file = file_of(self.generation);
        let needed = self.ends[file] + frame_bytes + HEADER as u64;
        let start = match self.marks[file] {
            Some(mark) if mark >= needed => return Ok(()),
            Some(mark) => mark + size_of::<u64>() as u64,
            None => self.ends[file] + HEADER as u64,
        };
        let mut grow = |to: u64| self.grow(file, start, needed.max(to).next_multiple_of(GROWTH));
        match grow(start + (start / 4).min(MOST_GROWTH)) {
            Err(cause) if means_full(&cause) => grow(start + 1),
            grown => grown,
        }
    }

    fn grow(&mut self, file: usize, start: u64, mark: u64) -> io::Result<()> {
        let zeros = vec![0; PIECE.min((mark - start) as usize)];
        let write = |at| self.files[file].write(at, &zeros[..PIECE.min((mark - at) as usize)]);
        let zeroed = (start..mark).step_by(PIECE).try_for_each(write);
        let grown = zeroed.and_then(|()| self.mark(file, mark));
        if grown.as_ref().is_err_and(means_full) {
            // The part that did fit would only keep space from a smaller write.
            self.files[file].set_size(start).ok();
        }
        grown
    }

    /// Makes sure that no frame follows the last one that was acknowledged.
    fn erase_header(&self) -> io::Result<()> {
        let file = file_of(self.generation);
        self.files[file].write(self.ends[file], &[0; HEADER])?;
        self.files[file].sync()
    }

    fn error(&self, cause: &io::Error) -> Failure {
        Failure::of(LOG_FILES[file_of(self.generation)], cause)
    }

    fn fail(&mut self, cause: &io::Error) -> Failure {
        let failure = self.error(cause);
        self.fault = Some(failure.error.clone());
        failure
    }
}
