//! Who gets memory for work, who waits, and whose is revoked.
//!
//! A request within its plugin's share comes first, and takes memory from those that are over theirs if it must. Other
//! requests stand in one line: each plugin's oldest reservation, then each one's second, and so on.
//!
//! Those who wait hold memory, so they could wait for each other for ever. They do not, because the first in line waits
//! only for work that is running or has been told to end. It revokes those behind it if it needs their memory too, and
//! is refused if even that would not do.
//!
//! Noting a change takes constant time. All that looks at the whole line is left to [`Reservations::rebalance`].

use std::cmp::Reverse;
use std::collections::HashMap;

use bytesize::ByteSize;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::Id;

/// The account of the compiler, which has no share.
pub const HOST: Id = 0;

/// Why work that is over its plugin's share does not get the memory that it needs.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Shortage {
    #[error("it was ended to make room: memory is short, and the plugin is over its share (--memory-budget)")]
    Revoked,
    /// It could have no more than `room`, even if it waited.
    #[error("it needs more than the {} of memory that the host has room for (--memory-budget)", ByteSize(*.room))]
    NoRoom { room: u64 },
}

type Answer = Result<(), Shortage>;

enum State {
    Running,
    Idle,
    Waiting { wanted: u64, answer: oneshot::Sender<Answer> },
    Revoked,
}

struct Entry {
    account: Id,
    bytes: u64,
    /// When its present work began, by a count of such beginnings.
    since: u64,
    state: State,
    revoked: CancellationToken,
}

impl Entry {
    fn wanted(&self) -> Option<u64> {
        if let State::Waiting { wanted, .. } = self.state { Some(wanted) } else { None }
    }
}

#[derive(Default)]
struct Holder {
    /// With what has been revoked and is not yet gone.
    held: u64,
    revoked: u64,
    /// By those of its reservations that wait.
    wanted: u64,
    idle_revoked: watch::Sender<()>,
}

impl Holder {
    fn staying(&self) -> u64 {
        self.held - self.revoked
    }
}

/// A reservation's place in the line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// How many of its plugin's are ahead of it.
    rank: usize,
    since: u64,
    id: Id,
}

#[derive(Clone, Copy, PartialEq)]
enum Trim {
    Unneeded,
    Needed,
    Begun,
}

pub struct Reservations {
    pool: u64,
    total: u64,
    charged: u64,
    /// Heap that has been freed, and that the allocator may still hold.
    untrimmed: u64,
    trim: Trim,
    waiting: usize,
    /// Since the last rebalancing.
    has_changed: bool,
    clock: u64,
    accounts: HashMap<Id, Holder>,
    entries: HashMap<Id, Entry>,
}

/// Reading.
impl Reservations {
    pub fn new(pool: u64) -> Self {
        Self {
            pool,
            total: 0,
            charged: 0,
            untrimmed: 0,
            trim: Trim::Unneeded,
            waiting: 0,
            has_changed: false,
            clock: HOST,
            accounts: HashMap::from([(HOST, Holder::default())]),
            entries: HashMap::new(),
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn untrimmed(&self) -> u64 {
        self.untrimmed
    }

    pub fn held_by(&self, account: Id) -> u64 {
        self.accounts[&account].held
    }

    pub fn waiting_of(&self, account: Id) -> u64 {
        self.entries.values().filter(|entry| entry.account == account && entry.wanted().is_some()).count() as u64
    }

    /// Of each plugin, for its reservations and again for its charges.
    pub fn share(&self) -> u64 {
        let plugins = self.accounts.len() as u64 - 1;
        self.pool / 2 / plugins.max(1)
    }

    pub fn needs_rebalancing(&self) -> bool {
        self.has_changed && self.is_short()
    }

    fn is_short(&self) -> bool {
        self.waiting > 0 || self.used() > self.pool
    }

    fn used(&self) -> u64 {
        self.total + self.charged + self.worth_trimming()
    }

    /// A trim takes milliseconds, so a little freed heap is left to what the host keeps for itself.
    fn worth_trimming(&self) -> u64 {
        self.untrimmed.saturating_sub(self.pool / 32)
    }

    /// The rest of the pool is kept for requests within their share, so that those seldom wait for a revocation.
    fn ceiling(&self) -> u64 {
        self.pool - self.pool / 8
    }

    fn is_within_share(&self, account: Id, more: u64) -> bool {
        account != HOST && self.accounts[&account].staying().saturating_add(more) <= self.share()
    }

    fn may_be_revoked(&self, entry: &Entry) -> bool {
        !self.is_within_share(entry.account, entry.wanted().unwrap_or(0))
    }

    /// Whether it is idle, and its plugin has or wants more than its share.
    fn is_unused(&self, entry: &Entry) -> bool {
        matches!(entry.state, State::Idle) && !self.is_within_share(entry.account, self.accounts[&entry.account].wanted)
    }

    /// What will be in use once the heap has been trimmed and all that was revoked is gone.
    fn staying(&self) -> u64 {
        self.charged + self.accounts.values().map(Holder::staying).sum::<u64>()
    }

    /// Those that hold or want memory for work under way.
    fn line(&self) -> Vec<Place> {
        let is_in_line = |entry: &Entry| match entry.state {
            State::Running => entry.bytes > 0,
            State::Waiting { .. } => true,
            State::Idle | State::Revoked => false,
        };
        let entries = self.entries.iter().filter(|(_, entry)| is_in_line(entry));
        let mut line: Vec<_> = entries.map(|(id, entry)| Place { rank: 0, since: entry.since, id: *id }).collect();
        line.sort();
        let mut ahead = HashMap::new();
        for place in &mut line {
            let count = ahead.entry(self.entries[&place.id].account).or_insert(0);
            place.rank = *count;
            *count += 1;
        }
        line.sort();
        line
    }

    /// The work by which plugins are over their share, in the order in which it is revoked. That is the youngest of
    /// whichever plugin holds the most, and last of all a plugin's oldest.
    fn excess(&self, line: &[Place]) -> Vec<Place> {
        let mut passed = HashMap::new();
        let mut excess = Vec::new();
        for place in line.iter().rev() {
            let entry = &self.entries[&place.id];
            let passed = passed.entry(entry.account).or_insert(0);
            let held = self.accounts[&entry.account].staying() - *passed;
            *passed += entry.bytes;
            if entry.bytes > 0 && (entry.account == HOST || held + entry.wanted().unwrap_or(0) > self.share()) {
                excess.push((*place, held));
            }
        }
        excess.sort_by_key(|(place, held)| (place.rank == 0, Reverse(*held)));
        excess.into_iter().map(|(place, _)| place).collect()
    }
}

/// What happens to accounts and reservations.
impl Reservations {
    pub fn open_account(&mut self, idle_revoked: watch::Sender<()>) -> Id {
        self.clock += 1;
        self.accounts.insert(self.clock, Holder { idle_revoked, ..Holder::default() });
        self.has_changed = true;
        self.clock
    }

    /// Its reservations have been closed.
    pub fn close_account(&mut self, account: Id) {
        self.accounts.remove(&account);
        self.has_changed = true;
    }

    pub fn open(&mut self, account: Id, revoked: CancellationToken) -> Id {
        self.clock += 1;
        self.entries.insert(self.clock, Entry { account, bytes: 0, since: self.clock, state: State::Running, revoked });
        self.clock
    }

    /// Grants the bytes at once, or else returns where the answer will come.
    pub fn request(&mut self, id: Id, wanted: u64) -> Option<oneshot::Receiver<Answer>> {
        let entry = &self.entries[&id];
        let is_revoked = matches!(entry.state, State::Revoked);
        let most = match self.is_within_share(entry.account, wanted) {
            true => self.pool,
            false if self.waiting == 0 => self.ceiling(),
            false => 0,
        };
        if !is_revoked && self.used().saturating_add(wanted) <= most {
            self.set_bytes(id, entry.bytes + wanted);
            return None;
        }
        let (answer, receiver) = oneshot::channel();
        if !is_revoked {
            // A larger number is refused all the same, and could overflow a sum.
            self.set_state(id, State::Waiting { wanted: wanted.min(self.pool), answer });
            self.has_changed = true;
        }
        Some(receiver)
    }

    /// No one may be waiting for the answer any more.
    pub fn withdraw(&mut self, id: Id) {
        if matches!(&self.entries[&id].state, State::Waiting { answer, .. } if answer.is_closed()) {
            self.set_state(id, State::Running);
            self.has_changed = true;
        }
    }

    /// A part of it that is on the heap has changed its size, without asking.
    pub fn resize(&mut self, id: Id, before: u64, after: u64) {
        self.set_bytes(id, self.entries[&id].bytes - before + after);
        self.untrimmed += before.saturating_sub(after);
        self.has_changed = true;
    }

    pub fn idle(&mut self, id: Id) {
        let entry = &self.entries[&id];
        if matches!(entry.state, State::Revoked) {
            self.accounts[&entry.account].idle_revoked.send_replace(());
            return;
        }
        self.set_state(id, State::Idle);
        // At once, or a busy plugin would always have resumed it by the next rebalancing.
        if self.is_short() && self.is_unused(&self.entries[&id]) {
            self.revoke(id);
            self.has_changed = true;
        }
    }

    /// It goes to the end of the line, unless it has been revoked.
    pub fn resume(&mut self, id: Id) -> bool {
        let Some(entry) = self.entries.get_mut(&id).filter(|entry| matches!(entry.state, State::Idle)) else {
            return false;
        };
        self.clock += 1;
        entry.since = self.clock;
        entry.state = State::Running;
        true
    }

    pub fn close(&mut self, id: Id) {
        self.set_bytes(id, 0);
        self.set_state(id, State::Running);
        self.entries.remove(&id);
        self.has_changed = true;
    }

    pub fn set_charged(&mut self, bytes: u64) {
        self.untrimmed += self.charged.saturating_sub(bytes);
        self.charged = bytes;
        self.has_changed = true;
    }

    /// Whether the caller is to trim the heap, and then to say that it has.
    pub fn begin_trim(&mut self) -> bool {
        let is_needed = self.trim == Trim::Needed;
        if is_needed {
            self.trim = Trim::Begun;
        }
        is_needed
    }

    pub fn trimmed(&mut self, bytes: u64) {
        self.untrimmed = self.untrimmed.saturating_sub(bytes);
        self.trim = Trim::Unneeded;
        self.has_changed = true;
    }

    fn set_bytes(&mut self, id: Id, bytes: u64) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let Some(holder) = self.accounts.get_mut(&entry.account) else { return };
        let before = std::mem::replace(&mut entry.bytes, bytes);
        self.total = self.total - before + bytes;
        holder.held = holder.held - before + bytes;
        if matches!(entry.state, State::Revoked) {
            holder.revoked = holder.revoked - before + bytes;
        }
    }

    /// Returns the state before.
    fn set_state(&mut self, id: Id, state: State) -> Option<State> {
        let entry = self.entries.get_mut(&id)?;
        let holder = self.accounts.get_mut(&entry.account)?;
        self.waiting -= usize::from(entry.wanted().is_some());
        holder.wanted -= entry.wanted().unwrap_or(0);
        let before = std::mem::replace(&mut entry.state, state);
        self.waiting += usize::from(entry.wanted().is_some());
        holder.wanted += entry.wanted().unwrap_or(0);
        Some(before)
    }
}

/// Deciding.
impl Reservations {
    /// Answers the requests that can be answered, and makes room for the next.
    pub fn rebalance(&mut self) {
        self.has_changed = false;
        while self.is_short() {
            let line = self.line();
            let waiters = || line.iter().filter_map(|place| Some((*place, self.entries[&place.id].wanted()?)));
            let within_share = waiters().find(|(place, _)| !self.may_be_revoked(&self.entries[&place.id]));
            match (within_share, waiters().next()) {
                (Some((place, wanted)), _) if self.used() + wanted <= self.pool => self.grant(place.id, wanted),
                (Some((_, wanted)), _) => return self.take_back(wanted, &line),
                (None, Some((first, wanted))) if self.used() + wanted <= self.ceiling() => self.grant(first.id, wanted),
                (None, Some((first, wanted))) if self.staying() <= self.pool => {
                    // With less that is idle, some plugin may be within its share again.
                    if self.free_unused() {
                        continue;
                    }
                    match self.make_room(first, wanted, &line) {
                        Ok(()) => return,
                        Err(shortage) => self.answer(first.id, Err(shortage)),
                    }
                }
                (None, _) => return self.take_back(0, &line),
            }
        }
    }

    /// Makes room in the pool at the cost of those who are over their share.
    fn take_back(&mut self, wanted: u64, line: &[Place]) {
        self.free_unused();
        for place in self.excess(line) {
            if self.staying() + wanted > self.pool {
                self.revoke(place.id);
            }
        }
    }

    /// Sees to it that the first in line, which is over its share, has room once the work that is running has ended.
    fn make_room(&mut self, first: Place, wanted: u64, line: &[Place]) -> Result<(), Shortage> {
        let Entry { account, bytes, .. } = self.entries[&first.id];
        let missing = (self.staying() + wanted).saturating_sub(self.ceiling());
        if first.rank == 0 {
            // A plugin's oldest work need not wait for another's second.
            let is_surplus = |place: &Place| place.rank > 0 && self.entries[&place.id].account != account;
            let surplus: Vec<_> = self.excess(line).into_iter().filter(is_surplus).map(|place| place.id).collect();
            if self.revoke_enough(&surplus, missing) {
                return Ok(());
            }
        }
        let mut behind = Vec::new();
        let mut running = 0;
        for place in line.iter().rev().filter(|place| place.id != first.id) {
            let entry = &self.entries[&place.id];
            if entry.bytes == 0 || (entry.account != account && !self.may_be_revoked(entry)) {
                continue;
            }
            match entry.wanted() {
                Some(_) => behind.push(place.id),
                None => running += entry.bytes,
            }
        }
        behind.sort_by_key(|id| Reverse(self.held_by(self.entries[id].account)));
        if self.revoke_enough(&behind, missing.saturating_sub(running)) {
            return Ok(());
        }
        let room = (bytes + wanted + running + self.bytes_of(&behind)).saturating_sub(missing);
        Err(Shortage::NoRoom { room })
    }

    /// Has the heap trimmed, and revokes the unused reservations. Returns whether there were any.
    fn free_unused(&mut self) -> bool {
        if self.trim == Trim::Unneeded && self.worth_trimming() > 0 {
            self.trim = Trim::Needed;
        }
        let unused: Vec<_> = self.entries.iter().filter(|(_, it)| self.is_unused(it)).map(|(id, _)| *id).collect();
        unused.iter().for_each(|id| self.revoke(*id));
        !unused.is_empty()
    }

    /// Revokes the first of these that hold so many bytes together. If all hold less, it revokes none.
    fn revoke_enough(&mut self, candidates: &[Id], mut missing: u64) -> bool {
        if self.bytes_of(candidates) < missing {
            return false;
        }
        for id in candidates {
            if missing > 0 {
                missing = missing.saturating_sub(self.entries[id].bytes);
                self.revoke(*id);
            }
        }
        true
    }

    fn bytes_of(&self, ids: &[Id]) -> u64 {
        ids.iter().map(|id| self.entries[id].bytes).sum()
    }

    fn revoke(&mut self, id: Id) {
        let before = self.set_state(id, State::Revoked);
        let entry = &self.entries[&id];
        entry.revoked.cancel();
        let Some(holder) = self.accounts.get_mut(&entry.account) else { return };
        holder.revoked += entry.bytes;
        if matches!(before, Some(State::Idle)) {
            holder.idle_revoked.send_replace(());
        }
    }

    fn grant(&mut self, id: Id, wanted: u64) {
        self.set_bytes(id, self.entries[&id].bytes + wanted);
        self.answer(id, Ok(()));
    }

    fn answer(&mut self, id: Id, outcome: Answer) {
        if let Some(State::Waiting { answer, .. }) = self.set_state(id, State::Running) {
            _ = answer.send(outcome);
        }
    }
}
