//! Byte strings preceded by their length, seven bits to a byte, lowest bits first.

pub(crate) fn push(out: &mut Vec<u8>, bytes: &[u8]) {
    push_length(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// Like [`push`], for bytes whose length is only known once `write` has appended them.
pub(crate) fn push_with(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    write(out);
    let end = out.len();
    push_length(out, end - start);
    let prefix = out.len() - end;
    out[start..].rotate_right(prefix);
}

fn push_length(out: &mut Vec<u8>, mut length: usize) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

/// Takes one byte string off the front of `input`.
#[inline]
pub(crate) fn take<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    // The common case stays small enough to be inlined into every walk of an item.
    let (bytes, rest) = match input.split_first()? {
        (length @ ..0x80, rest) => rest.split_at_checked(usize::from(*length))?,
        _ => split_long(input)?,
    };
    *input = rest;
    Some(bytes)
}

#[cold]
fn split_long(mut input: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut length = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *input.split_off_first()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return input.split_at_checked(length);
        }
    }
    None
}
