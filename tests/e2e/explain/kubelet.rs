//! Stands in for the kubelet of a node on which every pod is a process of this machine. It only forwards ports.

use std::net::Ipv4Addr;
use std::pin::Pin;

use futures::{SinkExt, StreamExt};
use hyper_openssl::SslStream;
use hyper_util::rt::TokioIo;
use openssl::ssl::{Ssl, SslAcceptor, SslFiletype, SslMethod};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};

use crate::support::{Cluster, Context, Result, json, named};

/// Registers a node of the test's name, and serves it until the test ends.
pub async fn start(cluster: &Cluster) -> Result<()> {
    let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls())?;
    tls.set_certificate_chain_file(cluster.plane().folder().join("server.crt"))?;
    tls.set_private_key_file(cluster.plane().folder().join("server.key"), SslFiletype::PEM)?;
    let tls = tls.build();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let mut node = named("v1", "Node", "", cluster.namespace());
    node["status"] = json!({
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.local_addr()?.port()}},
    });
    cluster.apply(&node).await?;
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(forward(tls.clone(), socket));
        }
    });
    Ok(())
}

#[allow(clippy::result_large_err, reason = "the callback's type is the library's")]
async fn forward(tls: SslAcceptor, socket: TcpStream) -> Result<()> {
    let mut stream = SslStream::new(Ssl::new(tls.context())?, TokioIo::new(socket))?;
    Pin::new(&mut stream).accept().await?;
    let mut port = None;
    let handshake = |request: &Request, mut response: Response| {
        port = request.uri().query().and_then(|query| query.strip_prefix("port=")?.parse::<u16>().ok());
        response.headers_mut().insert("sec-websocket-protocol", http::HeaderValue::from_static("v4.channel.k8s.io"));
        Ok(response)
    };
    let mut tunnel = tokio_tungstenite::accept_hdr_async(TokioIo::new(stream), handshake).await?;
    let port = port.context("no port")?;
    let on = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    tunnel.send(on(0, &port.to_le_bytes())).await?;
    tunnel.send(on(1, &port.to_le_bytes())).await?;
    let mut pod = match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
        Ok(pod) => pod,
        Err(error) => {
            return Ok(tunnel.send(on(1, format!("error forwarding port {port}: {error}").as_bytes())).await?);
        }
    };
    // Small, so that a reply takes several messages.
    let mut buffer = [0; 256];
    loop {
        tokio::select! {
            message = tunnel.next() => pod.write_all(message.context("closed")??.into_data().get(1..).unwrap_or_default()).await?,
            read = pod.read(&mut buffer) => match read? {
                0 => return Ok(()),
                length => tunnel.send(on(0, &buffer[..length])).await?,
            },
        }
    }
}
