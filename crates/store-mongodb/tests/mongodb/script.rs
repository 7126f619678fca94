//! The local cluster, as `scripts/cluster` tells of it.

use std::process::{Command, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};

/// Runs the script and returns what it printed.
pub fn cluster(arguments: &[&str]) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/cluster");
    let output = Command::new(script).args(arguments).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "scripts/cluster {arguments:?} failed");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// The URL of a database on one process.
pub fn url(process: &str, database: &str) -> String {
    cluster(&["url", process]).replace("/?", &format!("/{database}?"))
}

/// The name of a database that nothing has used.
pub fn new_database() -> String {
    format!("test{}", SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos())
}

/// Sends one of the cluster's processes a signal, such as `KILL`.
pub fn signal(process: &str, signal: &str) {
    let kill = format!("kill -{signal} {}", cluster(&["pid", process]));
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}
