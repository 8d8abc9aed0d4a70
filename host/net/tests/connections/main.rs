//! The client against servers and proxies on loopback.

mod certificates;
mod issuing;
mod proxies;

use std::convert::Infallible;
use std::pin::Pin;

use bulkhead_net::{Client, Connector, Error, Proxies, Tls, TlsOptions};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper_openssl::SslStream;
use hyper_util::rt::TokioIo;
use openssl::ssl::{Ssl, SslAcceptor};
use tokio::net::TcpListener;

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Starts a server that answers with the request's target and `Proxy-Authorization`, and returns its port.
async fn serve(tls: Option<SslAcceptor>) -> u16 {
    let (listener, port) = listen().await;
    let echo = hyper::service::service_fn(|request: Request<_>| {
        let text = format!("{} {:?}", request.uri(), request.headers().get("proxy-authorization"));
        std::future::ready(Ok::<_, Infallible>(Response::new(Full::new(Bytes::from(text)))))
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let stream = TokioIo::new(stream);
            let Some(tls) = &tls else {
                tokio::spawn(http1::Builder::new().serve_connection(stream, echo));
                continue;
            };
            let mut stream = SslStream::new(Ssl::new(tls.context()).unwrap(), stream).unwrap();
            if Pin::new(&mut stream).accept().await.is_ok() {
                tokio::spawn(http1::Builder::new().serve_connection(stream, echo));
            }
        }
    });
    port
}

fn connector(options: &TlsOptions, proxies: Proxies) -> Connector {
    Connector::new(Tls::new(options).unwrap(), proxies)
}

async fn get(connector: Connector, url: String) -> Result<String, Error> {
    let response = Client::new(connector).send(Request::get(url).body(Bytes::new()).unwrap()).await?;
    Ok(String::from_utf8(response.into_body().collect().await.unwrap().to_bytes().into()).unwrap())
}
