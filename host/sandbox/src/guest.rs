//! Calls into one plugin, and the instances that serve them.

use std::io;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use bulkhead_budget::{Account, Reservation, Shortage};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use wasmtime::component::Resource;
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use crate::Program;
use crate::bindings::Plugin;
use crate::lanes::{Interruption, Meter, Signals};
use crate::memory::{MemoryLimiter, Refusal};
use crate::resident::{Order, Resident, TooEarly};
use crate::reviewer::Reviewer;
use crate::state::State;
use crate::turn;
use bulkhead_capability::log::{RunLog, cut};
use bulkhead_capability::manifest::Manifest;
use bulkhead_capability::webhook::Reviewed;
use bulkhead_capability::{Limits, Session};
use bulkhead_runtime::controller::Outcome;
use bulkhead_telemetry::metrics::METRICS;

/// An instance is worth keeping only while there is work: a new one takes a fraction of a millisecond.
const IDLE_LIFETIME: Duration = Duration::from_secs(3);
/// The host is not ready until each plugin has described itself, so that gets less time than a reconcile may.
const DESCRIBE_CPU_SECONDS: NonZeroU32 = NonZeroU32::new(10).unwrap();
const DESCRIBE_SECONDS: NonZeroU32 = NonZeroU32::new(60).unwrap();
/// A key that fails for want of memory is tried again at least this often, since the cause passes by itself.
const SHORTAGE_RETRY: Duration = Duration::from_secs(30);
/// How long a key waits for the events of a new resident instance before it is requeued, and the delay then.
const EVENTS_WAIT: Duration = Duration::from_secs(1);

/// Instances with the time since which they have had no work. The most recently used last.
type Idle = Mutex<Vec<(Instant, Instance)>>;

pub struct Guest {
    account: Arc<Account>,
    program: Program,
    limits: Limits,
    meter: Arc<Meter>,
    resident: Option<Resident>,
    slots: Semaphore,
    idle: Arc<Idle>,
    /// So many idle instances stay, unless their memory is needed.
    kept_warm: usize,
    _dropping_revoked: AbortOnDropHandle<()>,
}

struct Instance {
    store: Store<State>,
    exports: Plugin,
    reviewer: Option<Reviewer>,
    /// A store drops its data before its memories, and the budget must not give those to another until they are gone.
    reservation: Arc<Reservation>,
}

/// A call that did not return. Its instance is gone.
struct Abort {
    /// For the metric.
    cause: &'static str,
    message: String,
}

impl Abort {
    const BUDGET: &str = "budget";
    /// The call has not begun.
    const TOO_EARLY: &str = "too early";

    fn short_of_memory(shortage: Shortage) -> Self {
        Self { cause: Self::BUDGET, message: shortage.to_string() }
    }
}

/// What a call does with its instance.
type Invoke<T> = for<'a> fn(&'a mut Instance) -> BoxFuture<'a, wasmtime::Result<T>>;

impl Guest {
    pub fn new(account: Arc<Account>, program: Program, limits: Limits) -> Self {
        let idle = Arc::<Idle>::default();
        let dropping_revoked = program.lanes.slow().spawn(drop_revoked(idle.clone(), account.idle_revoked()));
        Self {
            meter: Arc::new(Meter::new(account.usage.clone())),
            resident: None,
            account,
            program,
            limits,
            slots: Semaphore::new(limits.concurrency.get() as usize),
            idle,
            kept_warm: 0,
            _dropping_revoked: AbortOnDropHandle::new(dropping_revoked),
        }
    }

    /// It has slots of its own, since a reconcile may be waiting for the review of its write. One instance stays warm.
    pub fn for_reviews(account: Arc<Account>, program: Program, limits: Limits) -> Self {
        let meter = Arc::new(Meter::unthrottled(account.usage.clone()));
        Self { meter, kept_warm: 1, ..Self::new(account, program, limits) }
    }

    /// What the plugin declared, and its own verdict on its settings.
    pub async fn describe(&self, session: Session) -> anyhow::Result<(Manifest, Result<(), String>)> {
        let invoke: Invoke<_> = |Instance { store, exports, .. }| {
            Box::pin(async move {
                let manifest = store.data_mut().handles.hold(0, Manifest::default())?;
                let lent = Resource::new_borrow(manifest.rep());
                let verdict = exports.bulkhead_controller_reconciler().call_describe(&mut *store, lent).await?;
                Ok((
                    store.data_mut().handles.release(manifest)?,
                    verdict.map_err(|refusal| cut(&refusal, 2048).to_owned()),
                ))
            })
        };
        let limits = Limits {
            cpu_seconds: self.limits.cpu_seconds.min(DESCRIBE_CPU_SECONDS),
            timeout_seconds: self.limits.timeout_seconds.min(DESCRIBE_SECONDS),
            ..self.limits
        };
        let described = self.call(None, session, &limits, &CancellationToken::new(), invoke).await;
        described.map(|(described, _)| described).map_err(|Abort { cause, message }| {
            let message = format!("describe failed: {message}");
            // A busy host may be to blame, and an I/O error tells the caller that another attempt may succeed.
            if [Abort::BUDGET, "timeout"].contains(&cause) {
                io::Error::other(message).into()
            } else {
                anyhow!(message)
            }
        })
    }

    /// Must be called on the sandbox's runtime.
    pub async fn reconcile(&self, session: Session, cancelled: &CancellationToken) -> Outcome {
        self.reconcile_in_order(session, Order::Any, cancelled).await
    }

    /// The order matters only to a resident plugin.
    pub async fn reconcile_in_order(&self, session: Session, order: Order, cancelled: &CancellationToken) -> Outcome {
        let invoke: Invoke<_> = |Instance { store, exports, .. }| {
            Box::pin(async move {
                let context = store.data_mut().handles.hold(0, ())?;
                let lent = Resource::new_borrow(context.rep());
                let outcome = exports.bulkhead_controller_reconciler().call_reconcile(&mut *store, lent).await?;
                store.data_mut().handles.release(context).map(|()| Outcome::from(outcome))
            })
        };
        match self.call_in_slot(session, order, cancelled, invoke).await {
            Ok(outcome) => outcome,
            Err(Abort { cause: Abort::TOO_EARLY, .. }) => Outcome::RequeueAfter(EVENTS_WAIT),
            Err(Abort { cause, message }) => {
                Outcome::Retry { message, max_delay: (cause == Abort::BUDGET).then_some(SHORTAGE_RETRY) }
            }
        }
    }

    /// Answers the session's review, on the caller's thread unless that takes long.
    pub async fn review(&self, session: Session, cancelled: &CancellationToken) -> Result<Reviewed, String> {
        let invoke: Invoke<_> = |Instance { store, reviewer, .. }| {
            Box::pin(async move {
                match reviewer {
                    Some(reviewer) => reviewer.call(store).await,
                    None => Ok(Err("the plugin has no webhooks".into())),
                }
            })
        };
        self.call_in_slot(session, Order::Any, cancelled, invoke).await.unwrap_or_else(|abort| Err(abort.message))
    }

    /// Makes an instance ahead of the first call. If that fails, the call will tell why.
    pub async fn warm_up(&self, session: Session) {
        _ = self.call_in_slot(session, Order::Any, &CancellationToken::new(), |_| Box::pin(async { Ok(()) })).await;
    }

    /// Waiting for a slot counts against no limit.
    async fn call_in_slot<T: Send + 'static>(
        &self,
        session: Session,
        order: Order,
        cancelled: &CancellationToken,
        invoke: Invoke<T>,
    ) -> Result<T, Abort> {
        let too_early = |TooEarly| Abort { cause: Abort::TOO_EARLY, message: String::new() };
        let (_slot, instance) = self.slot_for_call(order, cancelled).await.map_err(too_early)?;
        let called = self.call(instance, session, &self.limits, cancelled, invoke).await;
        let (result, instance) = called.inspect_err(|Abort { cause, .. }| {
            METRICS.aborts.with_label_values(&[self.account.usage.plugin(), cause]).inc();
        })?;
        if let Some(instance) = instance {
            // Under the lock, so that `drop_revoked` cannot look for it too early.
            let mut idle = self.idle.lock();
            instance.reservation.idle();
            idle.push((Instant::now(), instance));
        }
        Ok(result)
    }

    /// From here on it has one instance, which stays. `start_over` is called before another takes its place.
    #[must_use]
    pub fn resident(self, start_over: impl Fn() + Send + Sync + 'static) -> Self {
        Self { resident: Some(Resident::new(Box::new(start_over))), slots: Semaphore::new(1), ..self }
    }

    /// A resident instance gets no further call.
    pub fn retire(&self) {
        self.resident.iter().for_each(Resident::retire);
    }

    /// With no instance if the call needs a new one.
    async fn slot_for_call(
        &self,
        order: Order,
        cancelled: &CancellationToken,
    ) -> Result<(Option<SemaphorePermit<'_>>, Option<Instance>), TooEarly> {
        let mut has_waited = false;
        loop {
            let slot = self.slots.acquire().await.ok();
            let Some(resident) = &self.resident else { return Ok((slot, self.take_idle())) };
            match resident.keep_or_restart(self.take_idle(), order, self.account.usage.plugin(), cancelled).await {
                Ok(instance) => return Ok((slot, instance)),
                Err(TooEarly) if has_waited => return Err(TooEarly),
                Err(TooEarly) => drop(slot),
            }
            // A requeue would count as a success, so a key that traps each time would never show as failing.
            _ = cancelled.run_until_cancelled(tokio::time::timeout(EVENTS_WAIT, resident.restarted())).await;
            has_waited = true;
        }
    }

    fn take_idle(&self) -> Option<Instance> {
        let mut idle = self.idle.lock();
        let position = idle.iter().rposition(|(_, instance)| instance.reservation.resume())?;
        Some(idle.remove(position).1)
    }

    /// Drops the instances that have not been needed lately.
    pub fn drop_idle(&self) {
        if self.resident.as_ref().is_some_and(|resident| !resident.is_retired()) {
            return;
        }
        let mut idle = self.idle.lock();
        let unneeded = idle.partition_point(|(since, _)| since.elapsed() > IDLE_LIFETIME);
        let unneeded = unneeded.min(idle.len().saturating_sub(self.kept_warm));
        let _dropped_after_the_lock: Vec<_> = idle.drain(..unneeded).collect();
        drop(idle);
    }

    /// Returns the instance too, if it is worth keeping.
    async fn call<T: Send + 'static>(
        &self,
        reused: Option<Instance>,
        session: Session,
        limits: &Limits,
        cancelled: &CancellationToken,
        invoke: Invoke<T>,
    ) -> Result<(T, Option<Instance>), Abort> {
        let linked = self.program.linked.clone();
        let log = session.log.clone();
        let urgent = session.is_live();
        let is_resident = self.resident.is_some();
        let (mut store, exports) = match reused {
            Some(Instance { store, exports, reviewer, .. }) => (store, Some((exports, reviewer))),
            None => (self.new_store(cancelled).await?, None),
        };
        // This outlives a store that is dropped during the call.
        let reservation = store.data().memory.reservation.clone();
        store.data_mut().set_session(Some(session));
        // A start function runs guest code too, so instantiating is within the limits.
        let call = async move {
            store.set_epoch_deadline(1);
            store.set_hostcall_fuel(store.data().memory.hostcall_fuel());
            let (exports, reviewer) = match exports {
                Some(exports) => exports,
                None => {
                    let instance = linked.instance_pre().instantiate_async(&mut store).await;
                    let instance = instance.map_err(|error| trapped(&error, &mut store, &log))?;
                    let reviewer = Reviewer::find(&mut store, &instance).map_err(mismatched)?;
                    (Plugin::new(&mut store, &instance).map_err(mismatched)?, reviewer)
                }
            };
            let reservation = store.data().memory.reservation.clone();
            let mut instance = Instance { store, exports, reviewer, reservation };
            let result = invoke(&mut instance).await.map_err(|error| trapped(&error, &mut instance.store, &log))?;
            let state = instance.store.data_mut();
            state.set_session(None);
            // Unmapping a large memory takes milliseconds, so it is done here, in the call's lane and at its cost.
            let is_spent = state.memory.is_half_spent() || state.handles.is_cluttered();
            Ok((result, (is_resident || !is_spent).then_some(instance)))
        };
        let signals = Signals { cancelled: cancelled.clone(), revoked: reservation.revoked().clone() };
        let ended = self.program.lanes.run(Box::pin(call), &self.meter, limits, signals, urgent).await;
        ended.unwrap_or_else(|interruption| Err(self.interrupted(interruption, limits)))
    }

    /// Waiting for the memory to begin with counts against no limit.
    async fn new_store(&self, cancelled: &CancellationToken) -> Result<Store<State>, Abort> {
        let Program { footprint, linked, .. } = &self.program;
        let reservation = Reservation::new(&self.account);
        match cancelled.run_until_cancelled(reservation.grow(footprint.bytes)).await {
            Some(admitted) => admitted.map_err(Abort::short_of_memory)?,
            None => return Err(self.interrupted(Interruption::Cancelled, &self.limits)),
        }
        let engine = linked.engine();
        let account = self.account.clone();
        let memory =
            MemoryLimiter::new(self.limits.memory, footprint.most_instances, engine.clone(), account, reservation);
        let mut store = Store::new(engine, State::new(memory));
        store.limiter_async(|state| &mut state.memory);
        store.epoch_deadline_callback(|mut store| {
            store.set_hostcall_fuel(store.data().memory.hostcall_fuel());
            match turn::is_due() {
                // wasmtime's own yield would be polled again at once, ahead of the lane's other tasks.
                true => Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))),
                false => Ok(UpdateDeadline::Continue(1)),
            }
        });
        Ok(store)
    }

    fn interrupted(&self, interruption: Interruption, applied: &Limits) -> Abort {
        let limit = |setting, of: fn(&Limits) -> NonZeroU32| {
            (of(applied), if of(applied) == of(&self.limits) { setting } else { "the most for describe" })
        };
        let (cause, message) = match interruption {
            Interruption::Cpu => {
                let (seconds, source) = limit("limits.cpuSeconds", |limits| limits.cpu_seconds);
                ("cpu", format!("it used more than {seconds} s of CPU ({source})"))
            }
            Interruption::Timeout => {
                let (seconds, source) = limit("limits.timeoutSeconds", |limits| limits.timeout_seconds);
                ("timeout", format!("it ran for more than {seconds} s ({source})"))
            }
            Interruption::Cancelled => ("cancelled", "the plugin was stopped".into()),
            Interruption::Revoked => return Abort::short_of_memory(Shortage::Revoked),
        };
        Abort { cause, message }
    }
}

async fn drop_revoked(idle: Arc<Idle>, mut revoked: tokio::sync::watch::Receiver<()>) {
    while revoked.changed().await.is_ok() {
        let is_revoked = |(_, instance): &mut (Instant, Instance)| instance.reservation.revoked().is_cancelled();
        let _dropped_after_the_lock: Vec<_> = idle.lock().extract_if(.., is_revoked).collect();
    }
}

fn trapped(error: &wasmtime::Error, store: &mut Store<State>, log: &RunLog) -> Abort {
    store.data_mut().set_session(None);
    let memory = &store.data().memory;
    if let Some(Refusal::Budget(shortage)) = memory.refusal {
        return Abort::short_of_memory(shortage);
    }
    let root = error.root_cause().to_string();
    let (cause, message) = match (error.downcast_ref::<Trap>(), error.downcast_ref::<I32Exit>(), log.last_error()) {
        _ if memory.refusal.is_some() => ("memory", root),
        _ if turn::is_overrun() => ("cpu", turn::OVERRUN.into()),
        (Some(Trap::StackOverflow), ..) => ("trap", "it overflowed its stack".into()),
        (Some(Trap::UnreachableCodeReached), _, Some(last_error)) => ("trap", format!("it aborted: {last_error}")),
        (_, Some(I32Exit(code)), Some(last_error)) => ("trap", format!("it exited with status {code}: {last_error}")),
        (_, Some(I32Exit(code)), None) => ("trap", format!("it exited with status {code}")),
        // wasmtime does not export this error's type, and its words are about fuel.
        _ if root.contains("fuel allocated for hostcalls") => {
            ("trap", format!("it passed more than {} MiB to the host at once", memory.hostcall_fuel() >> 20))
        }
        _ => ("trap", format!("it trapped: {}", cut(&root, 2048))),
    };
    if let Some(backtrace) = error.downcast_ref::<WasmBacktrace>() {
        log.report_trap(&message, &crate::backtrace::function_names(backtrace));
    }
    Abort { cause, message }
}

/// The types of a component's exports are checked only once it has an instance.
fn mismatched(error: wasmtime::Error) -> Abort {
    Abort { cause: "trap", message: format!("its exports do not match the contract: {}", error.root_cause()) }
}
