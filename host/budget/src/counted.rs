//! Memory for bytes whose size is known before they are read, such as the file of a plugin.

use std::sync::Arc;

use crate::{Account, Buffer, Reservation, Shortage};

/// A value that counts as a plugin's work for as long as it lives.
///
/// Others may wait for its memory, so whoever holds it must not wait for memory in turn.
pub struct Counted<T> {
    value: T,
    _buffer: Option<Buffer>,
}

impl<T> Counted<T> {
    /// Waits until there is room for so many bytes, and only then runs `read`.
    pub async fn read<E>(
        account: &Arc<Account>,
        bytes: u64,
        read: impl Future<Output = Result<T, E>>,
    ) -> Result<Result<Self, E>, Shortage> {
        let reservation = Reservation::new(account);
        let buffer = Buffer::new(&reservation);
        buffer.reach(bytes as usize).await?;
        let value = reservation.revoked().run_until_cancelled(read).await.ok_or(Shortage::Revoked)?;
        Ok(value.map(|value| Self { value, _buffer: Some(buffer) }))
    }

    /// For a value that is no plugin's.
    pub fn exempt(value: T) -> Self {
        Self { value, _buffer: None }
    }

    /// Stops counting it.
    pub fn into_inner(self) -> T {
        self.value
    }
}

impl<T: AsRef<[u8]>> AsRef<[u8]> for Counted<T> {
    fn as_ref(&self) -> &[u8] {
        self.value.as_ref()
    }
}
