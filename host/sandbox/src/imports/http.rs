//! The imports that reach other servers, and the store for what a login there gives.

use std::time::Duration;

use wasmtime::Result;
use wasmtime::component::Resource;

use crate::bindings::wit::{http, store};
use crate::handles::HttpRequest;
use crate::state::{Answer, State};
use bulkhead_capability::http::{Request, Response};
use bulkhead_capability::store::{Delete, Get, Set};

impl http::Host for State {}

impl http::HostRequest for State {
    fn new(&mut self, method: String, url: String) -> Result<Resource<HttpRequest>> {
        self.handles.hold(method.len() + url.len(), Request { method, url, ..Request::default() })
    }

    fn add_header(&mut self, request: Resource<HttpRequest>, name: String, value: Vec<u8>) -> Result<()> {
        let weight = size_of::<(String, Vec<u8>)>() + name.len() + value.len();
        self.handles.grow(&request, weight).map(|request| request.headers.push((name, value)))
    }

    fn add_credential(&mut self, request: Resource<HttpRequest>, name: String) -> Result<()> {
        self.handles.set(&request, name, |request, name| request.options.credentials.push(name))
    }

    fn set_timeout(&mut self, request: Resource<HttpRequest>, timeout: u64) -> Result<()> {
        self.handles.grow(&request, 0).map(|request| request.options.timeout = Some(Duration::from_millis(timeout)))
    }

    async fn send(&mut self, request: Resource<HttpRequest>, body: Vec<u8>) -> Answer<http::Response> {
        let request = Request { body, ..self.handles.get(&request)?.clone() };
        Ok(self.call(request).await?.map(|Response { status, headers, body, .. }| {
            let headers = headers.into_iter().map(|(name, value)| (name, value.0)).collect();
            http::Response { status, headers, body: body.0 }
        }))
    }

    fn drop(&mut self, request: Resource<HttpRequest>) -> Result<()> {
        self.handles.release(request).map(drop)
    }
}

impl store::Host for State {
    async fn get(&mut self, key: String) -> Answer<Option<Vec<u8>>> {
        Ok(self.call(Get { key, claim: false }).await?.map(|found| found.map(|value| value.0)))
    }

    async fn get_or_claim(&mut self, key: String) -> Answer<Option<Vec<u8>>> {
        Ok(self.call(Get { key, claim: true }).await?.map(|found| found.map(|value| value.0)))
    }

    async fn set(&mut self, key: String, value: Vec<u8>, lifetime: u64) -> Answer<()> {
        self.call(Set { key, value, lifetime: Duration::from_millis(lifetime) }).await
    }

    async fn delete(&mut self, key: String) -> Answer<()> {
        self.call(Delete { key }).await
    }
}
