//! Calls into one plugin, and the instances that serve them.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use wasmtime::component::Resource;
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use crate::Program;
use crate::bindings::Plugin;
use crate::lanes::{Interruption, Meter};
use crate::memory::MemoryBudget;
use crate::state::State;
use crate::turn;
use bulkhead_capability::log::{RunLog, cut};
use bulkhead_capability::manifest::Manifest;
use bulkhead_capability::{Limits, Session};
use bulkhead_runtime::controller::Outcome;
use bulkhead_telemetry::metrics::METRICS;
use bulkhead_telemetry::usage::Usage;

/// What a guest may pass to one host call. The API server takes no request of even half this size.
const LARGEST_ARGUMENTS: usize = 8 << 20;
/// An instance is worth keeping only while there is work: a new one takes a fraction of a millisecond.
const IDLE_LIFETIME: Duration = Duration::from_secs(3);
/// The host is not ready until each plugin has described itself, so that gets less time than a reconcile may.
const DESCRIBE_CPU_SECONDS: NonZeroU32 = NonZeroU32::new(10).unwrap();
const DESCRIBE_SECONDS: NonZeroU32 = NonZeroU32::new(60).unwrap();

pub struct Guest {
    usage: Arc<Usage>,
    program: Program,
    limits: Limits,
    meter: Arc<Meter>,
    slots: Semaphore,
    /// The most recently used last.
    idle: Mutex<Vec<(Instant, Instance)>>,
}

struct Instance {
    store: Store<State>,
    exports: Plugin,
}

/// A call that did not return. Its instance is gone.
struct Abort {
    /// For the metric.
    cause: &'static str,
    message: String,
}

/// What a call does with its instance.
type Invoke<T> = for<'a> fn(&'a mut Instance) -> BoxFuture<'a, wasmtime::Result<T>>;

impl Guest {
    pub fn new(usage: Arc<Usage>, program: Program, limits: Limits) -> Self {
        Self {
            meter: Arc::new(Meter::new(usage.clone())),
            usage,
            program,
            limits,
            slots: Semaphore::new(limits.concurrency.get() as usize),
            idle: Mutex::default(),
        }
    }

    /// What the plugin declared, and its own verdict on its settings.
    pub async fn describe(&self, session: Session) -> anyhow::Result<(Manifest, Result<(), String>)> {
        let invoke: Invoke<_> = |Instance { store, exports }| {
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
        described.map(|(described, _)| described).map_err(|abort| anyhow!("describe failed: {}", abort.message))
    }

    /// Must be called on the sandbox's runtime.
    pub async fn reconcile(&self, session: Session, cancelled: &CancellationToken) -> Outcome {
        let invoke: Invoke<_> = |Instance { store, exports }| {
            Box::pin(async move {
                let context = store.data_mut().handles.hold(0, ())?;
                let lent = Resource::new_borrow(context.rep());
                let outcome = exports.bulkhead_controller_reconciler().call_reconcile(&mut *store, lent).await?;
                store.data_mut().handles.release(context).map(|()| Outcome::from(outcome))
            })
        };
        // Waiting for a slot counts against no limit.
        let _slot = self.slots.acquire().await;
        let reused = self.idle.lock().pop().map(|(_, instance)| instance);
        match self.call(reused, session, &self.limits, cancelled, invoke).await {
            Ok((outcome, instance)) => {
                self.idle.lock().extend(instance.map(|instance| (Instant::now(), instance)));
                outcome
            }
            Err(Abort { cause, message }) => {
                METRICS.aborts.with_label_values(&[self.usage.plugin(), cause]).inc();
                Outcome::retry(message)
            }
        }
    }

    /// Drops the instances that have not been needed lately.
    pub fn drop_idle(&self) {
        let mut idle = self.idle.lock();
        let unneeded = idle.partition_point(|(since, _)| since.elapsed() > IDLE_LIFETIME);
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
        let (mut store, exports) = reused.map_or_else(|| (self.new_store(), None), |it| (it.store, Some(it.exports)));
        store.data_mut().set_session(Some(session));
        // A start function runs guest code too, so instantiating is within the limits.
        let call = async move {
            store.set_epoch_deadline(1);
            let exports = match exports {
                Some(exports) => exports,
                None => {
                    let instance = linked.instance_pre().instantiate_async(&mut store).await;
                    let instance = instance.map_err(|error| trapped(&error, &mut store, &log))?;
                    Plugin::new(&mut store, &instance).map_err(mismatched)?
                }
            };
            let mut instance = Instance { store, exports };
            let result = invoke(&mut instance).await.map_err(|error| trapped(&error, &mut instance.store, &log))?;
            let state = instance.store.data_mut();
            state.set_session(None);
            // Unmapping a large memory takes milliseconds, so it is done here, in the call's lane and at its cost.
            let is_spent = state.memory.is_half_spent() || state.handles.is_cluttered();
            Ok((result, (!is_spent).then_some(instance)))
        };
        let ended = self.program.lanes.run(Box::pin(call), &self.meter, limits, cancelled, urgent).await;
        ended.unwrap_or_else(|interruption| Err(self.interrupted(interruption, limits)))
    }

    fn new_store(&self) -> Store<State> {
        let memory = MemoryBudget::new(self.limits.memory, self.program.most_instances, self.usage.clone());
        let mut store = Store::new(self.program.linked.engine(), State::new(memory));
        store.limiter(|state| &mut state.memory);
        store.set_hostcall_fuel(LARGEST_ARGUMENTS);
        store.epoch_deadline_callback(|_| match turn::is_due() {
            // wasmtime's own yield would be polled again at once, ahead of the lane's other tasks.
            true => Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))),
            false => Ok(UpdateDeadline::Continue(1)),
        });
        store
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
        };
        Abort { cause, message }
    }
}

fn trapped(error: &wasmtime::Error, store: &mut Store<State>, log: &RunLog) -> Abort {
    store.data_mut().set_session(None);
    let root = error.root_cause().to_string();
    let (cause, message) = match (error.downcast_ref::<Trap>(), error.downcast_ref::<I32Exit>(), log.last_error()) {
        _ if store.data().memory.exceeded => ("memory", root),
        _ if turn::is_overrun() => ("cpu", turn::OVERRUN.into()),
        (Some(Trap::StackOverflow), ..) => ("trap", "it overflowed its stack".into()),
        (Some(Trap::UnreachableCodeReached), _, Some(last_error)) => ("trap", format!("it aborted: {last_error}")),
        (_, Some(I32Exit(code)), _) => ("trap", format!("it exited with status {code}")),
        // wasmtime does not export this error's type, and its words are about fuel.
        _ if root.contains("fuel allocated for hostcalls") => {
            ("trap", format!("it passed more than {} MiB to the host at once", LARGEST_ARGUMENTS >> 20))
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
