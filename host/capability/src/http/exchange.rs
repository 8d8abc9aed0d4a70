//! Sends one request and reads its reply, and knows at each step whether the server may have seen it.

use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use hyper::body::Incoming;

use super::body::{Body, PIECE};
use super::outgoing::Outgoing;
use super::response::Response;
use crate::recording::Blob;
use bulkhead_leader::WriteGate;
use bulkhead_net::{self as net, Connection, Connector, Pool};
use bulkhead_runtime::cluster::{Error, ErrorKind};
use bulkhead_runtime::controller::Run;

/// After so many bytes of a body, the memory budget is asked and other plugins get the thread.
const BYTES_PER_TURN: usize = 64 << 10;

pub(super) struct Exchange<'a> {
    pub request: &'a Outgoing,
    pub pool: &'a Pool,
    pub connector: &'a Arc<Connector>,
    pub writes: &'a WriteGate,
    pub run: &'a Run,
    pub decodes_gzip: bool,
    pub longest_reply: usize,
}

impl Exchange<'_> {
    /// One deadline covers it all, from the wait for a socket to the last byte.
    pub async fn within(self, timeout: Duration) -> Result<Response, Error> {
        let mut is_sent = false;
        let outcome = tokio::time::timeout(timeout, self.perform(&mut is_sent)).await.unwrap_or_else(|_| {
            let awaited = if is_sent { "no whole reply came" } else { "no connection was made" };
            Err(Error::new(ErrorKind::Unavailable, format_args!("{awaited} within {timeout:?}")))
        });
        let is_in_doubt = is_sent && !self.request.is_read();
        outcome.map_err(|cause| {
            let Outgoing { method, origin, .. } = self.request;
            let kind = if is_in_doubt { ErrorKind::OutcomeUnknown } else { cause.kind };
            Error::new(kind, format_args!("{method} to {origin} failed: {cause}"))
        })
    }

    async fn perform(&self, is_sent: &mut bool) -> Result<Response, Error> {
        let request = self.request.to_http()?;
        let mut connection = self.pool.get(&self.request.origin, self.connector).await.map_err(from_net)?;
        let reply = loop {
            // As late as can be, since connecting may have outlasted the Lease.
            require_lease(self.request, self.writes)?;
            *is_sent = true;
            let error = match connection.send(request.clone()).await {
                Ok(reply) => break reply,
                Err(error) => error,
            };
            *is_sent = error.kind == net::ErrorKind::Broken;
            let may_go_again = connection.is_reused() && (!*is_sent || self.request.is_read());
            if !may_go_again {
                return Err(from_net(error));
            }
            connection = connection.reopen().await.map_err(from_net)?;
        };
        let response = self.read(reply, &mut connection).await?;
        connection.give_back();
        Ok(response)
    }

    async fn read(&self, reply: http::Response<Incoming>, from: &mut Connection<'_>) -> Result<Response, Error> {
        let (mut head, mut incoming) = reply.into_parts();
        let encoding = head.headers.get(CONTENT_ENCODING);
        let is_gzip = self.decodes_gzip && encoding.is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"gzip"));
        if is_gzip {
            head.headers.remove(CONTENT_ENCODING);
            head.headers.remove(CONTENT_LENGTH);
        }
        let mut body = Body::new(is_gzip, self.longest_reply);
        let mut reserved = 0;
        while let Some(chunk) = from.read(&mut incoming).await.map_err(from_net)? {
            for piece in chunk.chunks(PIECE) {
                let size = body.add(piece)?;
                if size >= reserved + BYTES_PER_TURN {
                    self.run.reserve_for_reply(size).await?;
                    reserved = size;
                    tokio::task::yield_now().await;
                }
            }
        }
        let headers = head.headers.iter().map(|(name, value)| (name.to_string(), Blob(value.as_bytes().into())));
        Ok(Response {
            status: head.status.as_u16(),
            headers: headers.collect(),
            body: Blob(body.finish()?),
            secrets: self.request.secrets.clone(),
        })
    }
}

pub(super) fn require_lease(request: &Outgoing, writes: &WriteGate) -> Result<(), Error> {
    if request.is_read() || writes.is_open() {
        return Ok(());
    }
    Err(Error::new(ErrorKind::NotLeader, "this replica does not hold the plugin's Lease"))
}

fn from_net(error: net::Error) -> Error {
    match error.kind {
        net::ErrorKind::Refused => {
            let advice = "a loopback, link-local or metadata address must be named as such in allow.http";
            Error::new(ErrorKind::NotGranted, format_args!("{error}: {advice}"))
        }
        net::ErrorKind::Untrusted => {
            Error::new(ErrorKind::Unavailable, format_args!("{error}: name its CA as the origin's `ca` in allow.http"))
        }
        net::ErrorKind::Unreachable | net::ErrorKind::Broken => Error::new(ErrorKind::Unavailable, error),
    }
}
