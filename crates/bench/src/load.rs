//! A closed loop: each connection sends its next request as soon as the last one is answered.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;

use crate::server::Server;

/// One request, and text that its reply must contain. The buffers are used again for the next.
#[derive(Default)]
pub struct Request {
    pub operation: &'static str,
    pub body: String,
    pub expected: String,
}

impl Request {
    pub fn set(&mut self, operation: &'static str, body: impl fmt::Display, expected: &str) {
        self.operation = operation;
        self.body.clear();
        append(&mut self.body, body);
        expected.clone_into(&mut self.expected);
    }
}

pub fn append(text: &mut String, more: impl fmt::Display) {
    // Writing to a string cannot fail.
    fmt::Write::write_fmt(text, format_args!("{more}")).ok();
}

/// Fills in the next request, or returns false when there is none.
pub type Work = Box<dyn FnMut(&mut Request) -> bool>;

pub struct Measured {
    /// Requests a second.
    pub rate: f64,
    pub p50: Micros,
    pub p99: Micros,
    /// The server's CPU time for each request, on all of its threads.
    pub cpu: Micros,
}

#[derive(Clone, Copy)]
pub struct Micros(pub f64);

impl From<Duration> for Micros {
    fn from(time: Duration) -> Self {
        Self(time.as_secs_f64() * 1e6)
    }
}

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ..1e3 => write!(f, "{:.0} µs", self.0),
            ..1e6 => write!(f, "{:.1} ms", self.0 / 1e3),
            _ => write!(f, "{:.1} s", self.0 / 1e6),
        }
    }
}

/// The value below which this share of the samples fall. There must be at least one.
pub fn percentile(samples: &mut [f64], share: f64) -> f64 {
    let rank = (samples.len() as f64 * share).ceil() as usize - 1;
    *samples.select_nth_unstable_by(rank, f64::total_cmp).1
}

pub async fn timed(server: &Server, lanes: usize, time: Duration, work: Work) -> Result<Measured> {
    let sleep = async {
        tokio::time::sleep(time).await;
        Ok(())
    };
    Ok(during(server, lanes, sleep, work).await?.0)
}

/// Runs the work for as long as `other` takes.
pub async fn during<T>(
    server: &Server,
    connections: usize,
    other: impl Future<Output = Result<T>>,
    mut work: Work,
) -> Result<(Measured, T)> {
    let done = Cell::new(false);
    let other = async { other.await.inspect(|_| done.set(true)) };
    tokio::try_join!(to_end(server, connections, |next| !done.get() && work(next)), other)
}

pub async fn to_end(
    server: &Server,
    connections: usize,
    work: impl FnMut(&mut Request) -> bool,
) -> Result<Measured> {
    let connections = try_join_all((0..connections).map(|_| server.connect())).await?;
    let (work, latencies) = (RefCell::new(work), RefCell::new(Vec::new()));
    let (started, cpu_before) = (Instant::now(), server.cpu_time()?);
    let lanes = connections.into_iter().map(|mut connection| {
        let (work, latencies) = (&work, &latencies);
        async move {
            let mut request = Request::default();
            while work.borrow_mut()(&mut request) {
                let sent = Instant::now();
                let reply = connection.call(request.operation, &request.body).await?;
                latencies.borrow_mut().push(Micros::from(sent.elapsed()).0);
                let Request { operation, expected, .. } = &request;
                let found = memchr::memmem::find(reply, expected.as_bytes()).is_some();
                ensure!(found, "{operation}: no {expected} in {}", String::from_utf8_lossy(reply));
            }
            Ok(())
        }
    });
    lanes.collect::<FuturesUnordered<_>>().try_collect::<()>().await?;

    let mut latencies = latencies.into_inner();
    ensure!(!latencies.is_empty(), "there was no time for a single request");
    let requests = latencies.len() as f64;
    Ok(Measured {
        rate: requests / started.elapsed().as_secs_f64(),
        cpu: Micros(Micros::from(server.cpu_time()? - cpu_before).0 / requests),
        p50: Micros(percentile(&mut latencies, 0.5)),
        p99: Micros(percentile(&mut latencies, 0.99)),
    })
}

#[cfg(test)]
mod tests {
    use super::percentile;

    #[test]
    fn a_percentile_is_the_nearest_rank() {
        let mut samples: Vec<f64> = (1..=200).rev().map(f64::from).collect();
        assert_eq!([0.5, 0.99].map(|share| percentile(&mut samples, share)), [100.0, 198.0]);
        assert_eq!(percentile(&mut [7.0], 0.99), 7.0);
    }
}
