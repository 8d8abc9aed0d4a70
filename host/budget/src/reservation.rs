//! Memory for work that ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio_util::sync::CancellationToken;

use crate::ledger::{HOST, Id};
use crate::{Account, Budget, Shortage};

/// A buffer is counted in steps of this size, and not at all while it is smaller, which most stay.
const STEP: u64 = 64 << 10;

/// The memory of one instance, one page of a list or one compilation. It is given back when this is dropped.
pub struct Reservation {
    budget: Arc<Budget>,
    id: Id,
    revoked: CancellationToken,
    _account: Option<Arc<Account>>,
}

impl Reservation {
    pub fn new(account: &Arc<Account>) -> Arc<Self> {
        Self::open(&account.budget, Some(account.clone()))
    }

    /// For the compiler, which has no share, and so waits its turn like a plugin that is over its own.
    pub fn for_host(budget: &Arc<Budget>) -> Arc<Self> {
        Self::open(budget, None)
    }

    fn open(budget: &Arc<Budget>, account: Option<Arc<Account>>) -> Arc<Self> {
        let revoked = CancellationToken::new();
        let owner = account.as_ref().map_or(HOST, |account| account.id);
        let id = budget.update(|ledger| ledger.reservations.open(owner, revoked.clone()));
        Arc::new(Self { budget: budget.clone(), id, revoked, _account: account })
    }

    /// Waits until there is room for so many more bytes. It never fails for a plugin that stays within its share.
    pub async fn grow(&self, bytes: u64) -> Result<(), Shortage> {
        let Some(answer) = self.budget.update(|ledger| ledger.reservations.request(self.id, bytes)) else {
            return Ok(());
        };
        let _in_line = InLine(self);
        answer.await.unwrap_or(Err(Shortage::Revoked))
    }

    /// Once this is cancelled, the work must end promptly: others wait for its memory.
    pub fn revoked(&self) -> &CancellationToken {
        &self.revoked
    }

    /// The memory is kept only in case more work comes, and is the first to be revoked.
    pub fn idle(&self) {
        self.budget.update(|ledger| ledger.reservations.idle(self.id));
    }

    /// More work has come. Returns false if the memory has been revoked.
    pub fn resume(&self) -> bool {
        self.budget.update(|ledger| ledger.reservations.resume(self.id))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.update(|ledger| ledger.reservations.close(self.id));
    }
}

/// Takes a request out of the line if its future is dropped.
struct InLine<'a>(&'a Reservation);

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        self.0.budget.update(|ledger| ledger.reservations.withdraw(self.0.id));
    }
}

/// A part of a reservation that comes and goes on the heap, such as a reply.
pub struct Buffer {
    reservation: Arc<Reservation>,
    bytes: AtomicU64,
}

impl Buffer {
    pub fn new(reservation: &Arc<Reservation>) -> Self {
        Self { reservation: reservation.clone(), bytes: AtomicU64::new(0) }
    }

    /// Waits until it may have this size.
    pub async fn reach(&self, bytes: usize) -> Result<(), Shortage> {
        let missing = counted(bytes).saturating_sub(self.bytes.load(Relaxed));
        if missing > 0 {
            self.reservation.grow(missing).await?;
            self.bytes.fetch_add(missing, Relaxed);
        }
        Ok(())
    }

    /// It has this size already. If there is no room for that, reservations are revoked until there is.
    pub fn set(&self, bytes: usize) {
        let after = counted(bytes);
        let before = self.bytes.swap(after, Relaxed);
        if before != after {
            let Reservation { budget, id, .. } = &*self.reservation;
            budget.update(|ledger| ledger.reservations.resize(*id, before, after));
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.set(0);
    }
}

fn counted(bytes: usize) -> u64 {
    let bytes = bytes as u64;
    if bytes < STEP { 0 } else { bytes.next_multiple_of(STEP) }
}
