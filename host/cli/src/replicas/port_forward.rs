//! One request to a pod's port through the API server, which authorises it as it would `kubectl port-forward`.
//!
//! The tunnel is a WebSocket. Each message starts with the number of its channel, one for data and one for errors, and
//! the first message on each channel only repeats the port.

use anyhow::{Context as _, Result, bail};
use bulkhead_runtime::cluster::{Client, Key, Request, Resource, Target, Verb};
use futures::{SinkExt, StreamExt};
use http::header::{CONNECTION, HOST, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Message, Role};

const PROTOCOL: &str = "v4.channel.k8s.io";
const DATA: u8 = 0;
const ERRORS: u8 = 1;
const BUFFER: usize = 32 << 10;

type Tunnel = WebSocketStream<TokioIo<Upgraded>>;

pub async fn send(
    client: &Client,
    pod: &Key,
    port: u16,
    mut request: http::Request<String>,
) -> Result<(StatusCode, String)> {
    let tunnel = open(client, pod, port).await.with_context(|| format!("cannot forward a port of pod {pod}"))?;
    request.headers_mut().insert(HOST, format!("localhost:{port}").try_into()?);
    let (near, far) = tokio::io::duplex(BUFFER);
    let exchange = async {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(near)).await?;
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok((head.status, String::from_utf8(body.collect().await?.to_bytes().into())?))
    };
    tokio::select! {
        // What the tunnel says of its end is of more use than that the connection was closed.
        biased;
        Err(error) = relay(tunnel, far) => Err(error),
        reply = exchange => reply,
    }
}

async fn open(client: &Client, pod: &Key, port: u16) -> Result<Tunnel> {
    let pods = Resource::new("v1", "Pod", "pods", true);
    let request = Request::new(Verb::Get, &Target::object(&pods, pod, Some("portforward"))?)?;
    let headers = HeaderMap::from_iter([
        (CONNECTION, "Upgrade".try_into()?),
        (UPGRADE, "websocket".try_into()?),
        (SEC_WEBSOCKET_VERSION, 13.into()),
        (SEC_WEBSOCKET_KEY, generate_key().try_into()?),
        (SEC_WEBSOCKET_PROTOCOL, PROTOCOL.try_into()?),
    ]);
    let response = client.upgrade(request.query("ports", &port.to_string()), headers).await?;
    Ok(WebSocketStream::from_raw_socket(TokioIo::new(hyper::upgrade::on(response).await?), Role::Client, None).await)
}

/// Carries bytes both ways, until either side ends.
async fn relay(mut tunnel: Tunnel, mut local: DuplexStream) -> Result<()> {
    let mut has_begun = [false; 2];
    let mut outgoing = vec![DATA; BUFFER];
    loop {
        tokio::select! {
            read = local.read(&mut outgoing[1..]) => match read? {
                0 => return Ok(()),
                length => tunnel.send(Message::binary(outgoing[..=length].to_vec())).await?,
            },
            message = tunnel.next() => {
                // The kubelet may close the socket with no goodbye, once the whole reply is through.
                let Some(Ok(message)) = message else { return Ok(()) };
                let Message::Binary(message) = message else { continue };
                let Some((channel @ (&DATA | &ERRORS), content)) = message.split_first() else { continue };
                let is_first = !std::mem::replace(&mut has_begun[usize::from(*channel)], true);
                match (*channel, if is_first { content.get(size_of::<u16>()..).unwrap_or_default() } else { content }) {
                    (_, []) => {}
                    (DATA, content) => local.write_all(content).await?,
                    (_, error) => bail!("{}", String::from_utf8_lossy(error)),
                }
            }
        }
    }
}
