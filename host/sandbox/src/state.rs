//! What the host keeps for one instance.

use bulkhead_budget::Buffer;
use wasmtime::component::Resource;
use wasmtime::{Result, format_err};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::bindings::wit;
use crate::handles::{Handles, Held};
use crate::memory::MemoryLimiter;
use crate::output::Output;
use crate::{arguments, turn};
use bulkhead_capability::clusters::InCluster;
use bulkhead_capability::{Call, Session};
use bulkhead_telemetry::logging::Level;

/// What a fallible import returns: an error for the guest to handle, or else a trap.
pub type Answer<T> = Result<Result<T, wit::types::Error>>;

pub struct State {
    pub handles: Handles,
    pub memory: MemoryLimiter,
    /// Only during a call into the guest.
    session: Option<Session>,
    wasi: WasiCtx,
    outputs: [Output; 2],
}

impl State {
    pub fn new(memory: MemoryLimiter) -> Self {
        let outputs = [Output::new(Level::Info), Output::new(Level::Warn)];
        // Files and environment are absent unless given; the network has to be taken away.
        let wasi = WasiCtx::builder()
            .stdout(outputs[0].clone())
            .stderr(outputs[1].clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(1 << 16)
            .build();
        Self { handles: Handles::new(Buffer::new(&memory.reservation)), memory, session: None, wasi, outputs }
    }

    /// Begins a call into the guest, or with no session ends it.
    pub fn set_session(&mut self, mut session: Option<Session>) {
        session.iter_mut().for_each(|session| session.count_in(&self.memory.reservation));
        self.outputs.iter().for_each(|output| output.redirect(session.as_ref().map(|session| session.log.clone())));
        self.session = session;
    }

    pub fn session(&mut self) -> Result<&mut Session> {
        turn::check()?;
        self.session.as_mut().ok_or_else(|| format_err!("it called the host outside a call from the host"))
    }

    pub async fn call<C: Call>(&mut self, call: C) -> Answer<C::Reply> {
        // With no more fuel than that, wasmtime has checked.
        if self.memory.hostcall_fuel() > arguments::LARGEST
            && let Err(too_long) = arguments::check(&call)
        {
            return turn::check().map(|()| Err(too_long.into()));
        }
        Ok(self.session()?.call(call).await.map_err(Into::into))
    }

    /// Like `call`, in the cluster that a handle is for.
    pub async fn call_in<T: 'static, C: Call>(&mut self, handle: Resource<Held<T>>, call: C) -> Answer<C::Reply> {
        match self.handles.cluster_of(&handle)? {
            None => self.call(call).await,
            Some(cluster) => Box::pin(self.call(InCluster { cluster, call })).await,
        }
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        if turn::check().is_err() {
            // This cannot trap. But each WASI call that takes much data takes a handle too, and traps if that is gone.
            self.handles.table = Default::default();
        }
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles.table }
    }
}
