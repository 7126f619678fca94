//! A request's body, read and unpacked within the size limit and the shared budget.

use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{CONTENT_ENCODING, HeaderMap};
use sparsedb_engine::memory::{Budget, Held};
use tokio::time::{Instant, timeout_at};

use crate::refusal::{MAX_BODY, Refusal};

/// A body up to this size is not counted, so that it never waits behind large ones. The limit on
/// connections bounds their total.
const SMALL: usize = 16 << 10;
/// How long room is kept for bytes that a client has announced and not sent.
const PROMISE: Duration = Duration::from_secs(1);

pub struct Body {
    pub bytes: Bytes,
    _held: Held,
}

/// Reads a body to its end.
///
/// A large one waits in line for all that it announces, since bodies that were each let in halfway
/// could block each other. A client that is then slow keeps only the room that it has filled, and
/// is refused if there is no more when it needs it.
pub async fn read(incoming: &mut Incoming, budget: &Budget) -> Result<Body, Refusal> {
    let announced = usize::try_from(incoming.size_hint().lower()).unwrap_or(usize::MAX);
    if announced > MAX_BODY {
        return Err(Refusal::TooLarge);
    }
    let (mut buffer, mut promised_until) = (Buffer::default(), None);
    if announced > SMALL {
        let held = Box::pin(budget.take_for_body(announced)).await;
        buffer.held = held.map_err(|_| Refusal::Overloaded)?;
        buffer.bytes.reserve_exact(announced);
        promised_until = Some(Instant::now() + PROMISE);
    }
    loop {
        let frame = match promised_until {
            Some(time) => Box::pin(timeout_at(time, incoming.frame())).await,
            None => Ok(incoming.frame().await),
        };
        let Ok(frame) = frame else {
            // The allocator keeps all of a large buffer's addresses if it is only shrunk.
            buffer.bytes = buffer.bytes.to_vec();
            buffer.held.shrink_to(buffer.bytes.len());
            promised_until = None;
            continue;
        };
        let Some(frame) = frame else { return Ok(buffer.finish()) };
        let Ok(piece) = frame.map_err(|_| Refusal::CutShort)?.into_data() else { continue };
        // Most bodies arrive in one piece, which needs no copy.
        if buffer.bytes.is_empty() && incoming.is_end_stream() && piece.len() <= SMALL {
            return Ok(Body { bytes: piece, _held: buffer.held });
        }
        buffer.push(&piece, budget)?;
    }
}

/// Undoes a body's `Content-Encoding`.
pub fn unpack(body: Body, headers: &HeaderMap, budget: &Budget) -> Result<Body, Refusal> {
    match headers.get(CONTENT_ENCODING).map(|encoding| encoding.as_bytes()) {
        None | Some(b"") => Ok(body),
        Some(encoding) if encoding.eq_ignore_ascii_case(b"identity") => Ok(body),
        Some(encoding) if encoding.eq_ignore_ascii_case(b"gzip") => gunzip(&body.bytes, budget),
        Some(_) => Err(Refusal::UnknownEncoding),
    }
}

fn gunzip(packed: &[u8], budget: &Budget) -> Result<Body, Refusal> {
    let mut decoder = MultiGzDecoder::new(packed);
    let mut buffer = Buffer::default();
    let mut piece = vec![0; 32 << 10];
    loop {
        match decoder.read(&mut piece).map_err(|_| Refusal::BadGzip)? {
            0 => return Ok(buffer.finish()),
            length => buffer.push(&piece[..length], budget)?,
        }
    }
}

/// Reads and drops what is left of a refused request, while its reply is sent. Most clients write
/// their whole request before they read, and would see a broken pipe instead of the reply. The
/// connection's deadline bounds this.
pub fn discard(mut incoming: Incoming) {
    if !incoming.is_end_stream() {
        tokio::spawn(async move { while let Some(Ok(_)) = incoming.frame().await {} });
    }
}

#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    held: Held,
}

impl Buffer {
    fn push(&mut self, piece: &[u8], budget: &Budget) -> Result<(), Refusal> {
        let length = self.bytes.len() + piece.len();
        if length > MAX_BODY {
            return Err(Refusal::TooLarge);
        }
        if length > SMALL && !budget.try_grow_body(&mut self.held, length) {
            return Err(Refusal::Overloaded);
        }
        self.bytes.extend_from_slice(piece);
        Ok(())
    }

    fn finish(self) -> Body {
        Body { bytes: self.bytes.into(), _held: self.held }
    }
}
