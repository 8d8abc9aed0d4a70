//! The imports that the host answers itself.

use std::time::Duration;

use wasmtime::component::Resource;
use wasmtime::{Result, format_err};

use crate::bindings::wit::{clock, config, log, metrics, oci, queue, random, run, types, verbosity};
use crate::handles::{Cluster, Context, Image, ImageSource, weigh};
use crate::state::{Answer, State};
use bulkhead_capability::ReconcileRequest;
use bulkhead_capability::metrics::{Forget, Report};
use bulkhead_capability::oci::{ListDirectory, Open, ReadFile};
use bulkhead_capability::queue::Enqueue;
use bulkhead_capability::system::{GetVerbosity, SetVerbosity};

impl run::Host for State {}

impl run::HostContext for State {
    fn controller(&mut self, _: Resource<Context>) -> Result<String> {
        Ok(self.request()?.controller.clone())
    }

    fn key(&mut self, _: Resource<Context>) -> Result<types::Key> {
        Ok((&self.request()?.key).into())
    }

    fn trigger(&mut self, _: Resource<Context>) -> Result<run::Trigger> {
        Ok((&self.request()?.trigger).into())
    }

    fn cluster(&mut self, _: Resource<Context>) -> Result<Resource<Cluster>> {
        self.handles.hold(0, ())
    }

    fn drop(&mut self, context: Resource<Context>) -> Result<()> {
        self.handles.release(context)
    }
}

impl State {
    fn request(&mut self) -> Result<&ReconcileRequest> {
        self.session()?.request.as_ref().ok_or_else(|| format_err!("it used a context outside reconcile"))
    }
}

impl queue::Host for State {
    async fn enqueue(&mut self, controller: String, key: types::Key) -> Answer<()> {
        self.enqueue_after(controller, key, 0).await
    }

    async fn enqueue_after(&mut self, controller: String, key: types::Key, delay: u64) -> Answer<()> {
        self.call(Enqueue { controller, key: key.into(), delay: Duration::from_millis(delay) }).await
    }
}

impl log::Host for State {
    fn write(&mut self, level: log::Level, message: String, fields: Vec<(String, String)>) -> Result<()> {
        self.session().map(|session| session.log.write(level.into(), &message, &fields))
    }

    fn enabled(&mut self, level: log::Level) -> Result<bool> {
        Ok(self.session()?.log.enabled(level.into()))
    }
}

impl verbosity::Host for State {
    async fn get(&mut self) -> Answer<log::Level> {
        Ok(self.call(GetVerbosity).await?.map(Into::into))
    }

    async fn set(&mut self, level: log::Level) -> Answer<()> {
        self.call(SetVerbosity(level.into())).await
    }
}

impl metrics::Host for State {
    async fn report(&mut self, name: String, labels: Vec<String>, value: f64) -> Answer<()> {
        self.call(Report { name, labels, value }).await
    }

    async fn forget(&mut self, name: String, labels: Vec<String>) -> Answer<()> {
        self.call(Forget { name, labels }).await
    }
}

impl clock::Host for State {
    fn now(&mut self) -> Result<u64> {
        Ok(self.session()?.now()?)
    }
}

impl random::Host for State {
    fn bytes(&mut self, count: u32) -> Result<Vec<u8>> {
        Ok(self.session()?.random_bytes(count)?)
    }
}

impl config::Host for State {
    fn get(&mut self) -> Result<types::Json> {
        Ok(self.session()?.config.as_bytes().into())
    }

    fn plugin_name(&mut self) -> Result<String> {
        Ok(self.session()?.log.plugin_name().into())
    }
}

impl oci::Host for State {}

impl oci::HostSource for State {
    fn new(&mut self, reference: String) -> Result<Resource<ImageSource>> {
        self.handles.hold(reference.len(), Open { reference, pull_secret: None })
    }

    fn set_pull_secret(
        &mut self,
        source: Resource<ImageSource>,
        cluster: Resource<Cluster>,
        secret: types::Key,
    ) -> Result<()> {
        self.handles.direct(&source, self.handles.cluster_of(&cluster)?)?;
        self.handles.set(&source, secret, |open, secret| open.pull_secret = Some(secret.into()))
    }

    async fn open(&mut self, source: Resource<ImageSource>) -> Answer<Resource<Image>> {
        let open = self.handles.get(&source)?.clone();
        Ok(match self.call_in(source, open).await? {
            Ok(opened) => Ok(self.handles.hold(weigh(&opened), opened)?),
            Err(error) => Err(error),
        })
    }

    fn drop(&mut self, source: Resource<ImageSource>) -> Result<()> {
        self.handles.release(source).map(drop)
    }
}

impl oci::HostImage for State {
    fn digest(&mut self, image: Resource<Image>) -> Result<String> {
        Ok(self.handles.get(&image)?.digest.clone())
    }

    fn labels(&mut self, image: Resource<Image>) -> Result<Vec<(String, String)>> {
        Ok(self.handles.get(&image)?.labels.clone().into_iter().collect())
    }

    async fn list_directory(&mut self, image: Resource<Image>, path: String) -> Answer<Option<Vec<oci::Entry>>> {
        let image = self.handles.get(&image)?.image;
        let entries = |all: Vec<_>| all.into_iter().map(|(name, directory)| oci::Entry { name, directory }).collect();
        Ok(self.call(ListDirectory { image, path }).await?.map(|found| found.map(entries)))
    }

    async fn read_file(&mut self, image: Resource<Image>, path: String) -> Answer<Option<Vec<u8>>> {
        let image = self.handles.get(&image)?.image;
        Ok(self.call(ReadFile { image, path }).await?.map(|found| found.map(|blob| blob.0)))
    }

    fn drop(&mut self, image: Resource<Image>) -> Result<()> {
        self.handles.release(image).map(drop)
    }
}
