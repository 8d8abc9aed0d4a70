//! Who holds how much of the budget. It is a state machine with no clock and no thread, so its tests are exact.
//!
//! Charges may take up to half of the pool, and reservations have all that the charges leave. A plugin's share is an
//! even part of each half. So all plugins' shares always fit, and whatever stands in the way of one is over its own.

mod charges;
mod reservations;
#[cfg(test)]
mod tests;

pub use charges::{Limit, Stop};
pub use reservations::{HOST, Shortage};

use self::charges::Charges;
use self::reservations::Reservations;

/// Of an account, a reservation, a charge or a reader.
pub type Id = u64;

pub struct Ledger {
    pub reservations: Reservations,
    pub charges: Charges,
}

impl Ledger {
    pub fn new(pool: u64) -> Self {
        Self { reservations: Reservations::new(pool), charges: Charges::new(pool / 2) }
    }

    pub fn set_charge(&mut self, id: Id, bytes: u64) {
        self.charges.set(id, bytes);
        self.reservations.set_charged(self.charges.total());
    }

    pub fn close_charge(&mut self, id: Id) {
        self.charges.close(id);
        self.reservations.set_charged(self.charges.total());
    }
}
