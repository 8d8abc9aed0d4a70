//! Notices when a key and another writer keep undoing each other, and slows that down.
//!
//! It goes in three stages, so that an ordinary write costs next to nothing:
//!
//! 1. A key that writes the very object whose change woke it becomes a suspect, and its writes to that object are counted.
//! 2. After a few, its writes are inspected: the object is read first, and compared with the reply.
//! 3. If several in a row change a field that someone else has changed since the last, and one side always sets the
//!    same value, that is a fight.
//!
//! A fight never holds back a write or a key, only the trigger of the other side's next move. So whatever else wakes
//! the key, such as an edit of its spec, runs it at once.

mod inspection;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bulkhead_telemetry::status::FightStatus;
pub use inspection::Inspection;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::history::REPEAT;
use crate::cluster::diff::{Field, FieldChange, MOST_FIELDS, changed_fields};
use crate::cluster::{Change, Key, Kind, Object};

const WRITES_BEFORE_INSPECTION: u32 = 4;
/// A suspect whose inspections show nothing is left alone for so many writes.
const MOST_INSPECTIONS: u32 = 6;
const WRITES_AFTER_ACQUITTAL: u32 = 50;
const REVERSALS_FOR_A_FIGHT: u32 = 3;

/// The least time from one write to the answer to the next move. It doubles with each round.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// With no round for this long, it is over. The other side may be slowed too.
const PEACE: Duration = Duration::from_secs(60);

const MOST_SUSPECTS: usize = 512;
const MOST_BYTES: usize = 2 << 20;
/// When there are too many suspects, one that has written just once this long ago gives way.
const SUSPECT_PATIENCE: Duration = Duration::from_secs(10);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// Roughly what a suspect takes besides its fields, and what a fight's names do.
const SUSPECT_BYTES: usize = 320;
const FIGHT_BYTES: usize = 512;

/// An object, and a key that writes it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    object: Key,
    /// As triggers spell it.
    kind: Arc<str>,
    key: Key,
}

struct Suspect {
    writes: u32,
    inspect_from: u32,
    last_write: Instant,
    /// What the last inspected write changed.
    changes: Vec<FieldChange>,
    /// In a row.
    reversals: u32,
    fight: Option<Box<Fight>>,
}

struct Fight {
    round: Round,
    fields: Vec<Field>,
    since: Timestamp,
    last_reversal: Instant,
    pause: Duration,
    announced: Option<Instant>,
}

/// What one inspected write did.
struct Round {
    kind: Kind,
    uid: String,
    manager: String,
    /// With who had last set each field, if that is known.
    changes: Vec<(FieldChange, Option<String>)>,
}

/// A fight that is to be announced.
pub(super) struct Announcement {
    pub key: Key,
    /// None for an object in another cluster.
    pub object: Option<(Kind, Key, String)>,
    pub status: FightStatus,
}

#[derive(Default)]
pub(super) struct Fights {
    table: Mutex<Table>,
    /// The table's, so that the common case takes no lock.
    fights: AtomicUsize,
    bytes: AtomicUsize,
}

#[derive(Default)]
struct Table {
    suspects: BTreeMap<Pair, Suspect>,
    fights: usize,
    bytes: usize,
    swept: Option<Instant>,
}

impl Suspect {
    fn bytes(&self) -> usize {
        let fields: usize = self.changes.iter().map(|change| size_of_val(change) + change.field.bytes()).sum();
        SUSPECT_BYTES + fields + self.fight.as_ref().map_or(0, |fight| fight.bytes())
    }

    fn is_over(&self, now: Instant) -> bool {
        self.fight.as_ref().map_or(self.last_write, |fight| fight.last_reversal) + PEACE < now
    }

    fn acquit(&mut self) {
        self.inspect_from = self.writes.saturating_add(WRITES_AFTER_ACQUITTAL);
        self.changes = Vec::new();
        self.reversals = 0;
    }

    /// Whether the write has undone what someone else did since the last one. If they set a new value each time and the
    /// key removes it, those are requests being served.
    fn is_reversed_by(&self, now: &FieldChange) -> bool {
        self.changes.iter().filter(|last| last.field == now.field).any(|last| {
            last.after != now.before && (last.before == now.before || (last.after == now.after && now.after.is_some()))
        })
    }
}

impl Fight {
    fn bytes(&self) -> usize {
        FIGHT_BYTES + self.fields.iter().map(|field| 2 * field.bytes() + 256).sum::<usize>()
    }

    fn status(&self, pair: &Pair) -> FightStatus {
        FightStatus {
            key: pair.key.to_string(),
            kind: pair.kind.to_string(),
            namespace: pair.object.namespace().map(Into::into),
            name: pair.object.name().into(),
            fields: self.fields.iter().map(Field::to_string).collect(),
            manager: self.round.manager.clone(),
            rival: self.round.changes.iter().find_map(|(_, rival)| rival.clone()),
            since: self.since,
            pause_seconds: self.pause.as_secs(),
        }
    }
}

impl Table {
    fn remove(&mut self, pair: &Pair) -> Option<Suspect> {
        let suspect = self.suspects.remove(pair)?;
        self.bytes -= suspect.bytes();
        self.fights -= usize::from(suspect.fight.is_some());
        Some(suspect)
    }

    fn insert(&mut self, pair: Pair, suspect: Suspect) {
        self.bytes += suspect.bytes();
        self.fights += usize::from(suspect.fight.is_some());
        self.suspects.insert(pair, suspect);
    }

    fn is_full(&self) -> bool {
        self.suspects.len() - self.fights >= MOST_SUSPECTS || self.bytes >= MOST_BYTES
    }

    fn sweep(&mut self, now: Instant) {
        if self.swept.is_some_and(|swept| now < swept + SWEEP_INTERVAL) {
            return;
        }
        self.swept = Some(now);
        let is_full = self.is_full();
        let gives_way = |it: &Suspect| is_full && it.writes == 1 && it.last_write + SUSPECT_PATIENCE < now;
        let stale = self.suspects.iter().filter(|(_, it)| it.is_over(now) || gives_way(it));
        for pair in stale.map(|(pair, _)| pair.clone()).collect::<Vec<_>>() {
            self.remove(&pair);
        }
    }
}

impl Fights {
    fn update<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        let table = &mut *self.table.lock();
        let result = change(table);
        self.fights.store(table.fights, Relaxed);
        self.bytes.store(table.bytes, Relaxed);
        result
    }

    pub fn are_on(&self) -> bool {
        self.fights.load(Relaxed) > 0
    }

    /// It is 0 while there is no suspect.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Counts a write that is about to be sent, and says whether to inspect it.
    fn will_write(&self, pair: &Pair, is_provoked: bool, now: Instant) -> bool {
        self.update(|table| {
            let known = table.remove(pair).filter(|suspect| !suspect.is_over(now));
            if known.is_none() && table.is_full() {
                table.sweep(now);
            }
            let new = (is_provoked && !table.is_full()).then(|| Suspect {
                writes: 0,
                inspect_from: WRITES_BEFORE_INSPECTION + 1,
                last_write: now,
                changes: Vec::new(),
                reversals: 0,
                fight: None,
            });
            let Some(mut suspect) = known.or(new) else { return false };
            suspect.writes = suspect.writes.saturating_add(1);
            suspect.last_write = now;
            // Each reversal earns it more inspections, since a repair may take several writes.
            let allowed = MOST_INSPECTIONS.saturating_mul(suspect.reversals.saturating_add(1));
            if suspect.fight.is_none() && suspect.writes >= suspect.inspect_from.saturating_add(allowed) {
                suspect.acquit();
            }
            let is_inspected = suspect.writes >= suspect.inspect_from;
            table.insert(pair.clone(), suspect);
            is_inspected
        })
    }

    /// Returns the fight that this round has shown, if it is a new one.
    fn inspected(&self, pair: &Pair, mut round: Round, now: Instant) -> Option<FightStatus> {
        if round.changes.is_empty() {
            return None;
        }
        self.update(|table| {
            let mut suspect = table.remove(pair)?;
            let changes = round.changes.iter().map(|(change, _)| change.clone()).collect();
            round.changes.retain(|(change, _)| suspect.is_reversed_by(change));
            let is_first = std::mem::replace(&mut suspect.changes, changes).is_empty();
            let fields: Vec<_> = round.changes.iter().map(|(change, _)| change.field.clone()).collect();
            suspect.reversals = suspect.reversals.saturating_add((!fields.is_empty()).into());
            let mut begun = None;
            match &mut suspect.fight {
                None if fields.is_empty() && !is_first => suspect.acquit(),
                _ if fields.is_empty() => {}
                Some(fight) => {
                    let pause = LONGEST_PAUSE.min(2 * fight.pause);
                    let has_rival = round.changes.iter().any(|(_, rival)| rival.is_some());
                    if has_rival {
                        fight.round = round;
                    } else {
                        fight.round.uid = round.uid;
                    }
                    fight.fields = fields;
                    fight.last_reversal = now;
                    fight.pause = pause;
                }
                None if suspect.reversals >= REVERSALS_FOR_A_FIGHT => {
                    let since = Timestamp::now();
                    let fight = Fight { round, fields, since, last_reversal: now, pause: FIRST_PAUSE, announced: None };
                    begun = Some(fight.status(pair));
                    suspect.fight = Some(Box::new(fight));
                }
                None => {}
            }
            table.insert(pair.clone(), suspect);
            begun
        })
    }

    /// The keys for which this change is the other side's move, and when each may answer it. `is_primary` says whether
    /// the object names the key of its own name.
    pub fn pauses(&self, kind: &Arc<str>, change: &Change, is_primary: bool) -> Vec<(Key, Instant)> {
        if !self.are_on() {
            return Vec::new();
        }
        let first = Pair { object: change.key.clone(), kind: kind.clone(), key: Key::new(None, "") };
        let table = self.table.lock();
        let pairs = table.suspects.range(first..).take_while(|(it, _)| it.object == change.key && it.kind == *kind);
        let fights: Vec<_> = pairs
            .filter_map(|(pair, suspect)| {
                let fight = suspect.fight.as_ref()?;
                Some((pair.key.clone(), suspect.last_write + fight.pause, fight.fields.clone(), fight.status(pair)))
            })
            .collect();
        drop(table);
        if fights.is_empty() {
            return Vec::new();
        }

        let json = |object: &Option<Arc<Object>>| object.as_ref().map(|it| it.to_json(&Kind::new("", "")));
        let changes = changed_fields(json(&change.old).as_deref(), json(&change.new).as_deref());
        let author = change.author.as_ref().filter(|author| author.is_certain).and_then(|it| it.managers.first());
        let is_move = |key: &Key, fields: &[Field], status: &FightStatus| {
            let is_contested = |change: &FieldChange| fields.iter().any(|field| field.overlaps(&change.field));
            // The cache does not show what has changed, so only the author can tell.
            if changes.is_empty() {
                return author.is_none_or(|it| it.is_status || status.rival.as_deref() == Some(&it.name));
            }
            // A controller that follows each move with a new status would otherwise keep the fight at full speed.
            let is_only_the_fight =
                changes.len() < MOST_FIELDS && changes.iter().all(|it| is_contested(it) || it.field.is_in_status());
            // A key's own object is where users make their edits, whatever those do to the field.
            let is_own = is_primary && *key == change.key;
            is_only_the_fight || (!is_own && changes.iter().any(is_contested))
        };
        let moves = fights.into_iter().filter(|(key, _, fields, status)| is_move(key, fields, status));
        moves.map(|(key, until, ..)| (key, until)).collect()
    }

    /// Those that are going on, each with its key.
    pub fn statuses(&self, now: Instant) -> Vec<(Key, FightStatus)> {
        self.update(|table| {
            table.sweep(now);
            let fights = table.suspects.iter().filter_map(|(pair, suspect)| Some((pair, suspect.fight.as_ref()?)));
            fights.map(|(pair, fight)| (pair.key.clone(), fight.status(pair))).collect()
        })
    }

    /// A fight that is to be announced now, and then counts as announced.
    pub fn take_due(&self, now: Instant) -> Option<Announcement> {
        self.update(|table| {
            table.sweep(now);
            let mut fights = table.suspects.iter_mut().filter_map(|(pair, it)| Some((pair, it.fight.as_mut()?)));
            let (pair, fight) = fights.find(|(_, fight)| fight.announced.is_none_or(|time| time + REPEAT <= now))?;
            fight.announced = Some(now);
            let Round { kind, uid, .. } = &fight.round;
            let object = (*pair.kind == *kind.kind).then(|| (kind.clone(), pair.object.clone(), uid.clone()));
            Some(Announcement { key: pair.key.clone(), object, status: fight.status(pair) })
        })
    }

    pub fn sweep(&self, now: Instant) {
        self.update(|table| table.sweep(now));
    }

    pub fn clear(&self) {
        self.update(|table| *table = Table::default());
    }
}
