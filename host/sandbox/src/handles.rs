//! The host's side of the resources that a guest holds. They live outside its memory, so they have a budget of their own.

use std::fmt::{self, Debug, Write};

use bulkhead_budget::Buffer;
use wasmtime::component::{Resource, ResourceTable};
use wasmtime::{Result, bail};

use crate::turn;
use bulkhead_capability::{client, http, manifest, oci, webhook};
use bulkhead_runtime::controller::{self, ControllerSpec, WatchSpec};

const MOST_HANDLES: usize = 10_000;
const MOST_BYTES: usize = 8 << 20;
/// Roughly what a value takes before the guest has put anything into it.
const HANDLE_BYTES: usize = 512;

pub type Cluster = Held<()>;
pub type Context = Held<()>;
pub type Watch = Held<WatchSpec>;
pub type Controller = Held<ControllerSpec>;
pub type Manifest = Held<manifest::Manifest>;
pub type Webhook = Held<webhook::WebhookSpec>;
pub type Converter = Held<webhook::ConverterSpec>;
pub type Admission = Held<webhook::Admission>;
pub type Conversion = Held<webhook::Conversion>;
pub type Query = Held<controller::Query>;
pub type Request = Held<client::Options>;
pub type HttpRequest = Held<http::Request>;
pub type ImageSource = Held<oci::Open>;
pub type Image = Held<oci::Opened>;

/// A value, and roughly the bytes that the guest has put into it.
pub struct Held<T> {
    value: T,
    bytes: usize,
    /// The name of the cluster that it is for, if not the host's own.
    cluster: Option<String>,
}

pub struct Handles {
    /// Shared with WASI, whose resources count against the same cap.
    pub table: ResourceTable,
    count: usize,
    bytes: usize,
    /// The most that they have taken.
    peak: usize,
    memory: Buffer,
}

impl Handles {
    pub fn new(memory: Buffer) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(MOST_HANDLES);
        Self { table, count: 0, bytes: 0, peak: 0, memory }
    }

    /// `weight` is that of the guest's arguments that went into the value.
    pub fn hold<T: Send + 'static>(&mut self, weight: usize, value: T) -> Result<Resource<Held<T>>> {
        self.charge(weight)?;
        self.count += 1;
        self.table
            .push(Held { value, bytes: weight, cluster: None })
            .or_else(|_| bail!("it holds more than {MOST_HANDLES} handles"))
    }

    pub fn get<T: 'static>(&self, handle: &Resource<Held<T>>) -> Result<&T> {
        Ok(&self.table.get(handle)?.value)
    }

    pub fn cluster_of<T: 'static>(&self, handle: &Resource<Held<T>>) -> Result<Option<String>> {
        Ok(self.table.get(handle)?.cluster.clone())
    }

    /// Says which cluster the calls on a handle are for.
    pub fn direct<T: 'static>(&mut self, handle: &Resource<Held<T>>, cluster: Option<String>) -> Result<()> {
        cluster.iter().try_for_each(|name| self.grow(handle, name.len()).map(drop))?;
        self.table.get_mut(handle)?.cluster = cluster;
        Ok(())
    }

    /// Like `hold`, for the same cluster as another handle.
    pub fn hold_in<T: Send + 'static>(
        &mut self,
        cluster: &Resource<Cluster>,
        weight: usize,
        value: T,
    ) -> Result<Resource<Held<T>>> {
        let handle = self.hold(weight, value)?;
        self.direct(&handle, self.cluster_of(cluster)?).map(|()| handle)
    }

    /// Puts an argument of the guest's into a value.
    pub fn set<T: 'static, A: Debug>(
        &mut self,
        handle: &Resource<Held<T>>,
        argument: A,
        set: impl FnOnce(&mut T, A),
    ) -> Result<()> {
        self.grow(handle, weigh(&argument)).map(|value| set(value, argument))
    }

    /// Like `set`, for the arguments that most calls have. Their weight is their length, with no formatting.
    pub fn set_text<T: 'static>(
        &mut self,
        handle: &Resource<Held<T>>,
        text: String,
        field: fn(&mut T) -> &mut Option<String>,
    ) -> Result<()> {
        self.grow(handle, text.len()).map(|value| *field(value) = Some(text))
    }

    /// A value that is about to take in this many bytes.
    pub fn grow<T: 'static>(&mut self, handle: &Resource<Held<T>>, weight: usize) -> Result<&mut T> {
        self.charge(weight)?;
        let held = self.table.get_mut(handle)?;
        held.bytes += weight;
        Ok(&mut held.value)
    }

    pub fn release<T: 'static>(&mut self, handle: Resource<Held<T>>) -> Result<T> {
        let held = self.table.delete(handle)?;
        self.count -= 1;
        self.bytes -= held.bytes;
        Ok(held.value)
    }

    /// Also returns what the guest had put into it, for a value that goes into another.
    pub fn release_weighed<T: 'static>(&mut self, handle: Resource<Held<T>>) -> Result<(T, usize)> {
        let weight = self.table.get(&handle)?.bytes;
        Ok((self.release(handle)?, weight))
    }

    /// A guest with a garbage collector lets go of its handles late. Its instance is retired well before the cap.
    pub fn is_cluttered(&self) -> bool {
        self.count > MOST_HANDLES / 10 || self.bytes > MOST_BYTES / 10
    }

    fn charge(&mut self, weight: usize) -> Result<()> {
        turn::check()?;
        self.bytes = self.bytes.saturating_add(weight);
        if self.bytes > MOST_BYTES {
            bail!("its handles hold more than {} MiB", MOST_BYTES >> 20);
        }
        self.peak = self.peak.max(self.bytes + self.count * HANDLE_BYTES);
        self.memory.set(self.peak);
        Ok(())
    }
}

/// The length of a value's debug form, with a little for each piece so that many empty strings weigh something too.
pub fn weigh(value: &impl Debug) -> usize {
    struct Scale(usize);
    impl Write for Scale {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            self.0 += piece.len() + 4;
            Ok(())
        }
    }
    let mut scale = Scale(0);
    _ = write!(scale, "{value:?}");
    scale.0
}
