//! The bytes of the write-ahead log: frames, the seal after the last one, and the end mark.

use std::io;

use crate::Version;
use crate::embedded::key::Key;
use crate::embedded::memtable::{Memtable, Slot, Slots};

/// The tag, the length of the changes, and their CRC-32.
pub const HEADER: usize = 16;

/// About the most of a frame that is written at once.
pub const PIECE: usize = 2 << 20;

/// No stored key has this length.
const STAMP: usize = 4;

const LIVE: u8 = 1;
const TOMBSTONE: u8 = 2;
const GONE: u8 = 3;

/// What every frame of one generation starts with.
pub type Tag = [u8; 8];

pub fn tag(salt: u64, generation: u64) -> Tag {
    salt.wrapping_add(generation).to_le_bytes()
}

/// Ties a frame or a seal to its tag. A file's generations have tags that differ in as little as
/// the first byte, so writing one byte over an old frame could otherwise make it look new.
fn stamp(tag: Tag) -> [u8; STAMP] {
    crc32fast::hash(&tag).to_le_bytes()
}

/// Says that every frame before it was synced. It is a header with a length of zero.
pub fn seal(tag: Tag) -> Vec<u8> {
    [&tag[..], &[0; 4], &stamp(tag)].concat()
}

/// Lies beyond the last frame of a file, so a file without it has been cut short.
pub fn end_mark(salt: u64) -> [u8; 8] {
    (!salt).to_le_bytes()
}

/// The bytes of the frame that has these changes.
pub fn length(slots: &Slots) -> usize {
    let counted = |bytes: &[u8]| size_of::<u32>() + bytes.len();
    let value = |slot: &Slot| slot.live().map_or(0, |(_, value)| size_of::<u64>() + counted(value));
    let changes = slots.iter().map(|(key, slot)| counted(key.bytes()) + 1 + value(slot));
    HEADER + counted(&[0; STAMP]) + 1 + changes.sum::<usize>()
}

/// Gives `write` the frame that has these changes, with the offset of each piece. Most frames are one
/// piece. A larger one is never in memory whole, and its header comes last.
pub fn encode(
    tag: Tag,
    slots: &Slots,
    mut write: impl FnMut(usize, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    fn put(piece: &mut Vec<u8>, bytes: &[u8]) {
        piece.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        piece.extend_from_slice(bytes);
    }
    // Each piece begins with room for the header.
    let mut piece = Vec::with_capacity(length(slots).min(2 * PIECE));
    let (mut written, mut sum) = (0, crc32fast::Hasher::new());
    piece.resize(HEADER, 0);
    // The stamp has the form of a change, the delete of a key that cannot exist.
    put(&mut piece, &stamp(tag));
    piece.push(GONE);
    for (key, slot) in slots {
        if piece.len() >= PIECE {
            sum.update(&piece[HEADER..]);
            write(HEADER + written, &piece[HEADER..])?;
            written += piece.drain(HEADER..).len();
        }
        put(&mut piece, key.bytes());
        match slot {
            Slot::Live(version, value) => {
                piece.push(LIVE);
                piece.extend_from_slice(&version.0.to_le_bytes());
                put(&mut piece, value);
            }
            Slot::Tombstone => piece.push(TOMBSTONE),
            Slot::Gone => piece.push(GONE),
        }
    }
    let (header, last) = piece.split_at_mut(HEADER);
    sum.update(last);
    header[..8].copy_from_slice(&tag);
    header[8..12].copy_from_slice(&((written + last.len()) as u32).to_le_bytes());
    header[12..].copy_from_slice(&sum.finalize().to_le_bytes());
    match written {
        0 => write(0, &piece),
        _ => write(HEADER + written, last).and_then(|()| write(0, header)),
    }
}

/// The tag and the changes of the whole frame that `bytes` start with, if they do.
pub fn parse(mut bytes: &[u8]) -> Option<(Tag, &[u8])> {
    let tag = take(&mut bytes)?;
    let length = u32::from_le_bytes(take(&mut bytes)?) as usize;
    let sum = u32::from_le_bytes(take(&mut bytes)?);
    let changes = bytes.get(..length)?;
    // This also refuses a torn header that ends in zeros, since zero is the checksum of nothing.
    let first_key = take_counted(&mut { changes })?;
    // A folder that is still to be upgraded may have frames with no stamp.
    let is_retagged = first_key.len() == STAMP && first_key != stamp(tag);
    (!is_retagged && crc32fast::hash(changes) == sum).then_some((tag, changes))
}

/// `None` if the changes are malformed.
pub fn apply(mut changes: &[u8], memtable: &mut Memtable) -> Option<()> {
    while !changes.is_empty() {
        let key = Key::new(take_counted(&mut changes)?);
        let slot = match take(&mut changes)? {
            [LIVE] => {
                let version = Version(u64::from_le_bytes(take(&mut changes)?));
                Slot::Live(version, take_counted(&mut changes)?.into())
            }
            [TOMBSTONE] => Slot::Tombstone,
            [GONE] => Slot::Gone,
            _ => return None,
        };
        memtable.apply(key, slot);
    }
    Some(())
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn take_counted<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(take(bytes)?) as usize;
    bytes.split_off(..length)
}
