//! All that the plugin can be told to do.

use std::hint::black_box;

use serde::Deserialize;

use crate::attempt::Attempt;
use crate::flood::Flood;
use crate::wasi::Wasi;
use crate::wit::types::{Cluster, Error, Key};
use crate::wit::{self, log};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Deed {
    /// Nothing but to answer with this text.
    Say(String),
    Spin,
    /// Fills this many MiB.
    Allocate(usize),
    /// Fills this many MiB, and keeps them for so many seconds.
    Hold(usize, u64),
    /// Makes calls with an argument of this many MiB, and answers with what came of each.
    Oversize(usize),
    Recurse,
    Panic,
    /// Logs a message of this many MiB.
    Shout(usize),
    /// Logs a line that tries to pass for two.
    Forge,
    /// Asks for this many random bytes.
    Random(u32),
    /// Makes handles of this many bytes each, and drops none.
    Hoard(usize),
    Wasi(Wasi),
    Flood(Flood),
    Attempt(Attempt),
}

impl Deed {
    /// There is no cluster in `describe`.
    pub fn commit(&self, cluster: Option<&Cluster>) -> Result<String, Error> {
        match self {
            Self::Say(text) => return Ok(text.clone()),
            Self::Spin => loop {
                black_box(());
            },
            Self::Allocate(mebibytes) => drop(fill(*mebibytes)),
            Self::Hold(mebibytes, seconds) => {
                let _held = fill(*mebibytes);
                wasip2::clocks::monotonic_clock::subscribe_duration(seconds * 1_000_000_000).block();
            }
            Self::Oversize(mebibytes) => return Ok(oversize(cluster.expect("a cluster"), *mebibytes)),
            Self::Recurse => return Ok(recurse(black_box(0)).to_string()),
            Self::Panic => panic!("as ordered"),
            Self::Shout(mebibytes) => log::write(log::Level::Info, &"x".repeat(mebibytes << 20), &[]),
            Self::Forge => log::write(log::Level::Info, "one\nERROR forged\x1b[2J", &[("a\nb".into(), "c\nd".into())]),
            Self::Random(count) => drop(wit::random::bytes(*count)),
            Self::Hoard(bytes) => loop {
                std::mem::forget(wit::oci::Source::new(&"x".repeat(*bytes)));
            },
            Self::Wasi(deed) => return Ok(deed.commit()),
            Self::Flood(flood) => return Ok(flood.commit(cluster.expect("a cluster"))),
            Self::Attempt(attempt) => return attempt.commit(cluster.expect("a cluster")),
        }
        Ok("done".into())
    }
}

fn fill(mebibytes: usize) -> Vec<Vec<u8>> {
    black_box((0..mebibytes).map(|_| vec![1_u8; 1 << 20]).collect())
}

fn oversize(cluster: &Cluster, mebibytes: usize) -> String {
    let request = wit::client::Request::new(cluster, &crate::core("ConfigMap"));
    let short = Key { namespace: Some("default".into()), name: "short".into() };
    let long = Key { namespace: None, name: "x".repeat(mebibytes << 20) };
    let results = [
        request.apply(&short, long.name.as_bytes()).map(drop),
        request.get(&long).map(drop),
        wit::cache::get(cluster, &long.name, &short).map(drop),
    ];
    log::write(log::Level::Info, &long.name, &[]);
    results.map(|result| result.map_or_else(|error| crate::describe(&error), |()| "done".into())).join("\n")
}

/// Keeps nothing in linear memory, so it is the machine's stack that runs out.
fn recurse(depth: u32) -> u32 {
    if depth == u32::MAX { 0 } else { recurse(depth + 1).rotate_left(depth) ^ depth }
}
