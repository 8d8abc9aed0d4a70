//! One plugin's store, and what each reconcile has to do with it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::entries::Entries;
use crate::Limits;
use crate::http::SecretVersion;
use bulkhead_budget::{Account, CacheLimit, Charge, Reader};
use bulkhead_runtime::cluster::{Error, ErrorKind};
use bulkhead_runtime::controller::Run;

const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// A reconcile that has so many gets misses with no claim.
const MOST_CLAIMS: usize = 64;

pub struct Store {
    state: Mutex<State>,
    /// How long a reconcile waits for another's claim.
    patience: Duration,
    account: Arc<Account>,
}

struct State {
    entries: Entries<Stored>,
    /// Each is cancelled when its claim ends.
    claims: HashMap<String, CancellationToken>,
    /// From the first value on.
    memory: Option<(Charge, Arc<Reader>)>,
}

struct Stored {
    bytes: Vec<u8>,
    earned_with: Vec<SecretVersion>,
}

/// One reconcile's part. Its claims end when it is dropped.
#[derive(Default)]
pub(crate) struct StoreUser {
    secrets: Vec<SecretVersion>,
    claims: HashMap<String, DropGuard>,
}

impl StoreUser {
    /// What it stores from now on lasts only as long as these.
    pub fn note_use_of(&mut self, secrets: &[SecretVersion]) {
        for secret in secrets {
            if !self.secrets.contains(secret) {
                self.secrets.push(secret.clone());
            }
        }
    }
}

impl Store {
    pub fn new(limits: &Limits, account: Arc<Account>) -> Self {
        let entries = Entries::new(limits.store_bytes.as_u64().try_into().unwrap_or(usize::MAX));
        let state = Mutex::new(State { entries, claims: HashMap::new(), memory: None });
        Self { state, patience: limits.http_timeout(), account }
    }

    pub(super) fn get(&self, key: &str, user: &mut StoreUser, run: &Run) -> Option<Vec<u8>> {
        self.state.lock().get(key, user, run)
    }

    pub(super) async fn get_or_claim(&self, key: &str, user: &mut StoreUser, run: &Run) -> Option<Vec<u8>> {
        let deadline = Instant::now() + self.patience;
        loop {
            let others = {
                let mut state = self.state.lock();
                if let Some(value) = state.get(key, user, run) {
                    return Some(value);
                }
                state.claim(key, user)?
            };
            // Two that each have a claim could wait for each other.
            if !user.claims.is_empty() {
                return None;
            }
            tokio::time::timeout_at(deadline, others.cancelled()).await.ok()?;
        }
    }

    pub(super) fn set(&self, key: &str, bytes: Vec<u8>, lifetime: Duration, user: &mut StoreUser) -> Result<(), Error> {
        let now = Instant::now();
        let size = bytes.len() + size_of_val(&*user.secrets);
        let stored = Stored { bytes, earned_with: user.secrets.clone() };
        let mut state = self.state.lock();
        let fits = state.entries.set(key, stored, size, now + lifetime.min(LONGEST_LIFETIME), now);
        self.count(&mut state);
        user.claims.remove(key);
        let too_large = || Error::new(ErrorKind::LimitExceeded, "the value does not fit the store (limits.storeBytes)");
        fits.then_some(()).ok_or_else(too_large)
    }

    pub(super) fn delete(&self, key: &str, user: &mut StoreUser) {
        self.state.lock().entries.remove(key);
        user.claims.remove(key);
    }

    /// Counts it among the plugin's caches. If the memory budget stops it for its size, it starts afresh.
    fn count(&self, state: &mut State) {
        let (charge, reader) = state.memory.get_or_insert_with(|| {
            let reader = Reader::new(&self.account, CacheLimit::new(None));
            (Charge::of(&reader), reader)
        });
        charge.set(state.entries.bytes());
        if reader.stop_reason().is_some() {
            state.entries.clear();
            state.memory = None;
        }
    }
}

impl State {
    fn get(&mut self, key: &str, user: &mut StoreUser, run: &Run) -> Option<Vec<u8>> {
        let stored = self.entries.get(key, Instant::now())?;
        if !stored.earned_with.iter().all(|secret| secret.is_current(run)) {
            self.entries.remove(key);
            return None;
        }
        user.note_use_of(&stored.earned_with);
        Some(stored.bytes.clone())
    }

    /// Returns the claim that is in the way, if there is one.
    fn claim(&mut self, key: &str, user: &mut StoreUser) -> Option<CancellationToken> {
        self.claims.retain(|_, claim| !claim.is_cancelled());
        let existing = self.claims.get(key).cloned();
        if existing.is_none() && user.claims.len() < MOST_CLAIMS {
            let claim = CancellationToken::new();
            user.claims.insert(key.into(), claim.clone().drop_guard());
            self.claims.insert(key.into(), claim);
        }
        existing
    }
}
