//! The ledger's decisions, in a pool of 800 bytes. Work over its share may fill 700 of them, and charges 400.

use std::sync::Arc;

use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::*;

const POOL: u64 = 800;

fn ledger<const PLUGINS: usize>() -> (Ledger, [Id; PLUGINS]) {
    let mut ledger = Ledger::new(POOL);
    let accounts = [(); PLUGINS].map(|()| ledger.reservations.open_account(watch::Sender::default()));
    (ledger, accounts)
}

/// Does what the budget's thread would.
fn settle(ledger: &mut Ledger) {
    if ledger.reservations.needs_rebalancing() {
        ledger.reservations.rebalance();
    }
}

struct Work {
    id: Id,
    revoked: CancellationToken,
    pending: Option<oneshot::Receiver<Result<(), Shortage>>>,
}

impl Work {
    fn begin(ledger: &mut Ledger, account: Id, bytes: u64) -> Self {
        let revoked = CancellationToken::new();
        let id = ledger.reservations.open(account, revoked.clone());
        let mut work = Self { id, revoked, pending: None };
        work.grow(ledger, bytes);
        work
    }

    fn grow(&mut self, ledger: &mut Ledger, bytes: u64) {
        self.pending = ledger.reservations.request(self.id, bytes);
        settle(ledger);
    }

    /// To its last request. None while it waits.
    fn answer(&mut self) -> Option<Result<(), Shortage>> {
        let answer = match self.pending.as_mut().map(oneshot::Receiver::try_recv) {
            None => Ok(()),
            Some(Ok(answer)) => answer,
            Some(Err(TryRecvError::Empty)) => return None,
            Some(Err(TryRecvError::Closed)) => Err(Shortage::Revoked),
        };
        self.pending = None;
        Some(answer)
    }

    fn end(self, ledger: &mut Ledger) {
        ledger.reservations.close(self.id);
        settle(ledger);
    }
}

#[test]
fn work_over_its_share_waits_for_running_work_while_work_within_goes_ahead() {
    let (mut ledger, [heavy, light]) = ledger();
    let first = Work::begin(&mut ledger, heavy, 600);
    let mut second = Work::begin(&mut ledger, heavy, 600);
    assert_eq!(second.answer(), None);
    assert_eq!(ledger.reservations.waiting_of(heavy), 1);
    assert_eq!(Work::begin(&mut ledger, light, 100).answer(), Some(Ok(())));
    assert!(!first.revoked.is_cancelled());
    first.end(&mut ledger);
    assert_eq!(second.answer(), Some(Ok(())));
}

#[test]
fn work_within_its_share_takes_memory_from_the_youngest_that_is_over() {
    let (mut ledger, [heavy, light]) = ledger();
    let older = Work::begin(&mut ledger, heavy, 350);
    let younger = Work::begin(&mut ledger, heavy, 350);
    let mut small = Work::begin(&mut ledger, light, 200);
    assert!(younger.revoked.is_cancelled() && !older.revoked.is_cancelled());
    assert_eq!(small.answer(), None, "the memory is not gone yet");
    younger.end(&mut ledger);
    assert_eq!(small.answer(), Some(Ok(())));
}

#[test]
fn the_plugin_that_holds_the_most_gives_way_first() {
    let (mut ledger, [heavy, medium, light, _]) = ledger();
    let [_, second] = [(); 2].map(|()| Work::begin(&mut ledger, heavy, 280));
    let younger = [(); 4].map(|()| Work::begin(&mut ledger, medium, 30));
    let _newcomer = Work::begin(&mut ledger, light, 110);
    assert!(second.revoked.is_cancelled() && younger.iter().all(|work| !work.revoked.is_cancelled()));
}

#[test]
fn idle_memory_goes_before_any_work_is_ended() {
    let (mut ledger, [heavy, light]) = ledger();
    let idle = Work::begin(&mut ledger, heavy, 350);
    let running = Work::begin(&mut ledger, heavy, 350);
    ledger.reservations.idle(idle.id);
    let _small = Work::begin(&mut ledger, light, 200);
    assert!(!ledger.reservations.resume(idle.id) && !running.revoked.is_cancelled());
}

#[test]
fn a_busy_plugin_over_its_share_cannot_keep_its_memory_from_one_that_waits() {
    let (mut ledger, [busy, other]) = ledger();
    let running = Work::begin(&mut ledger, busy, 400);
    let _waiting = Work::begin(&mut ledger, other, 400);
    ledger.reservations.idle(running.id);
    assert!(!ledger.reservations.resume(running.id));
}

#[test]
fn a_plugin_within_its_share_causes_no_rebalancing_while_others_wait() {
    let (mut ledger, [heavy, light]) = ledger();
    let _heavy = [(); 2].map(|()| Work::begin(&mut ledger, heavy, 600));
    let small = Work::begin(&mut ledger, light, 50);
    ledger.reservations.idle(small.id);
    assert!(ledger.reservations.resume(small.id) && !ledger.reservations.needs_rebalancing());
}

#[test]
fn of_two_that_wait_for_each_other_the_younger_is_ended() {
    let (mut ledger, [one, other]) = ledger();
    let mut older = Work::begin(&mut ledger, one, 350);
    let mut younger = Work::begin(&mut ledger, other, 350);
    younger.grow(&mut ledger, 100);
    assert_eq!(younger.answer(), None);
    older.grow(&mut ledger, 100);
    assert_eq!(younger.answer(), Some(Err(Shortage::Revoked)));
    younger.end(&mut ledger);
    assert_eq!(older.answer(), Some(Ok(())));
}

#[test]
fn a_plugins_first_reconcile_does_not_wait_for_anothers_second() {
    let (mut ledger, [one, other]) = ledger();
    let [first, second] = [(); 2].map(|()| Work::begin(&mut ledger, one, 350));
    let mut third = Work::begin(&mut ledger, one, 350);
    let mut newcomer = Work::begin(&mut ledger, other, 300);
    assert!(second.revoked.is_cancelled() && !first.revoked.is_cancelled());
    second.end(&mut ledger);
    assert_eq!((newcomer.answer(), third.answer()), (Some(Ok(())), None));
}

#[test]
fn what_can_never_fit_is_refused_with_the_room_that_there_is() {
    let (mut ledger, [heavy, light]) = ledger();
    let _small = Work::begin(&mut ledger, light, 50);
    for bytes in [651, u64::MAX] {
        assert_eq!(Work::begin(&mut ledger, heavy, bytes).answer(), Some(Err(Shortage::NoRoom { room: 650 })));
    }
}

#[test]
fn freed_heap_counts_until_it_has_been_trimmed() {
    let (mut ledger, [plugin]) = ledger();
    let buffer = Work::begin(&mut ledger, plugin, 600);
    ledger.reservations.resize(buffer.id, 600, 0);
    assert!(!ledger.reservations.begin_trim(), "memory is ample");
    let mut next = Work::begin(&mut ledger, plugin, 600);
    assert!(next.answer().is_none() && ledger.reservations.begin_trim());
    ledger.reservations.trimmed(600);
    settle(&mut ledger);
    assert_eq!(next.answer(), Some(Ok(())));
}

/// Work that grows in random steps to a random size, and then ends.
#[test]
fn however_work_interleaves_it_fits_it_ends_and_a_plugin_within_its_share_never_fails() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut ledger, [light, one, two, three]) = ledger();
        let cache = ledger.charges.open(CancellationToken::new());
        let mut to_begin = 30;
        let mut under_way = Vec::<(Work, Id, u64)>::new();
        for step in 0.. {
            assert!(step < 20_000, "seed {seed}: work waits for ever");
            if to_begin > 0 && random.u8(..4) == 0 {
                let account = [light, one, two, three, HOST][random.usize(..5)];
                let is_busy = under_way.iter().any(|(_, other, _)| *other == light);
                let size = if account == light { random.u64(..=100) } else { random.u64(..750) };
                if account != light || !is_busy {
                    under_way.push((Work::begin(&mut ledger, account, 0), account, size));
                    to_begin -= 1;
                }
            }
            let free = POOL - ledger.reservations.total();
            if random.u8(..50) == 0 {
                ledger.set_charge(cache, random.u64(..=free.min(POOL / 2)));
            }
            if random.bool() && ledger.reservations.begin_trim() {
                ledger.reservations.trimmed(ledger.reservations.untrimmed());
            }
            settle(&mut ledger);
            assert!(ledger.reservations.total() + ledger.charges.total() <= POOL, "seed {seed}");
            if under_way.is_empty() {
                if to_begin == 0 {
                    break;
                }
                continue;
            }
            let which = random.usize(..under_way.len());
            let (work, account, left) = &mut under_way[which];
            let Some(answer) = work.answer() else { continue };
            let has_failed = answer.is_err() || work.revoked.is_cancelled();
            assert!(!has_failed || *account != light, "seed {seed}: {answer:?}");
            if has_failed || *left == 0 {
                under_way.swap_remove(which).0.end(&mut ledger);
            } else {
                let bytes = random.u64(1..=200).min(*left);
                *left -= bytes;
                work.grow(&mut ledger, bytes);
            }
        }
        assert_eq!(ledger.reservations.total(), 0);
    }
}

fn reader(ledger: &mut Ledger, account: Id, limit: Option<u64>) -> (Id, Arc<Stop>) {
    let stop = Arc::new(Stop::default());
    let limit = limit.map(|bytes| Limit { group: account, bytes });
    (ledger.charges.open_reader(account, limit, stop.clone()), stop)
}

/// Returns what tells of its eviction.
fn cache(ledger: &mut Ledger, bytes: u64, readers: &[Id]) -> CancellationToken {
    let evicted = CancellationToken::new();
    let id = ledger.charges.open(evicted.clone());
    readers.iter().for_each(|reader| ledger.charges.add_reader(id, *reader));
    ledger.set_charge(id, bytes);
    settle(ledger);
    evicted
}

#[test]
fn a_limit_stops_the_plugins_largest_reader_and_spares_what_others_read() {
    let (mut ledger, [limited, other]) = ledger();
    let [(large, large_stop), (small, small_stop)] = [(); 2].map(|()| reader(&mut ledger, limited, Some(100)));
    let (neighbour, neighbour_stop) = reader(&mut ledger, other, None);
    let shared = cache(&mut ledger, 50, &[large, large, neighbour]);
    let own = cache(&mut ledger, 40, &[large]);
    assert_eq!(ledger.charges.read_by_account(limited), 90);
    cache(&mut ledger, 20, &[small]);
    assert!(large_stop.reason.get().is_some_and(|reason| reason.contains("100 B (limits.cacheBytes)")));
    assert!(small_stop.reason.get().is_none() && neighbour_stop.reason.get().is_none());
    assert!(own.is_cancelled() && !shared.is_cancelled());
}

#[test]
fn when_caches_fill_their_half_the_unread_go_first_and_then_the_largest_plugins() {
    let (mut ledger, [heavy, light]) = ledger();
    let (hoarder, hoarder_stop) = reader(&mut ledger, heavy, None);
    let (modest, modest_stop) = reader(&mut ledger, light, None);
    let unread = cache(&mut ledger, 100, &[]);
    let hoard = cache(&mut ledger, 350, &[hoarder]);
    assert!(unread.is_cancelled() && !hoard.is_cancelled());
    cache(&mut ledger, 100, &[modest]);
    assert!(hoarder_stop.reason.get().is_some_and(|reason| reason.contains("--memory-budget")));
    assert!(hoard.is_cancelled() && modest_stop.reason.get().is_none());
}

#[test]
fn a_cache_that_grows_takes_back_its_half_from_work() {
    let (mut ledger, [heavy, light]) = ledger();
    let work = Work::begin(&mut ledger, heavy, 700);
    let (modest, _) = reader(&mut ledger, light, None);
    cache(&mut ledger, 200, &[modest]);
    assert!(work.revoked.is_cancelled());
}
