use std::sync::Arc;

use sparsedb_store::testing::{Counts, Fault, Probe};
use sparsedb_store::{Embedded, Outcome, Store};

use crate::{SPACE, contents, put, write};

#[tokio::test]
async fn a_probe_counts_what_is_done_to_each_space() {
    let probe = Probe::new(Arc::new(Embedded::memory()));
    assert_eq!(write(&probe, vec![put(1, b""), put(2, b"")]).await, Ok(Outcome::Committed));
    contents(&probe).await.unwrap();
    let counts = Counts { puts: 2, scans: 1, visited: 2, ..Counts::default() };
    assert_eq!(probe.take_counts(), [(SPACE, counts)].into());
    assert!(probe.take_counts().is_empty());
}

#[tokio::test]
async fn only_an_applied_unknown_fault_writes() {
    let probe = Probe::new(Arc::new(Embedded::memory()));
    for (key, fault, outcome) in [
        (1, Fault::Conflict, Some(Outcome::Conflict)),
        (2, Fault::TooLarge, Some(Outcome::TooLarge)),
        (3, Fault::UnknownLost, Some(Outcome::Unknown)),
        (4, Fault::UnknownApplied, Some(Outcome::Unknown)),
        (5, Fault::Unavailable, None),
    ] {
        probe.inject(fault);
        assert_eq!(write(&probe, vec![put(key, b"")]).await.ok(), outcome);
    }
    probe.inject_randomly(1, 1.0, &[Fault::Conflict]);
    assert_eq!(write(&probe, vec![put(6, b"")]).await, Ok(Outcome::Conflict));
    assert_eq!(contents(&probe).await.unwrap(), [(4, vec![])]);
    probe.set_down(true);
    assert!(contents(&probe).await.is_err() && probe.health().await.is_err());
}
