//! Tunnels, forwarded requests, and the guard before them.

use bulkhead_net::{Endpoint, ErrorKind, Guard};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use crate::issuing::*;
use crate::*;

/// Starts a proxy that gives these replies and then leads to `target`. Returns its port and what it was told.
async fn tunnel(replies: &'static [&[u8]], target: u16) -> (u16, oneshot::Receiver<String>) {
    let (listener, port) = listen().await;
    let (sender, told) = oneshot::channel();
    tokio::spawn(async move {
        let (mut client, _) = listener.accept().await.unwrap();
        let mut received = Vec::with_capacity(4096);
        for reply in replies {
            client.read_buf(&mut received).await.unwrap();
            client.write_all(reply).await.unwrap();
        }
        sender.send(String::from_utf8_lossy(&received).into_owned()).unwrap();
        _ = copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", target)).await.unwrap()).await;
    });
    (port, told)
}

#[tokio::test]
async fn a_tunnel_gets_the_login_and_the_name_that_only_the_proxy_can_resolve() {
    let server = SERVER.issue();
    let target = serve(Some(server.acceptor().build())).await;
    let connect: &[&[u8]] = &[b"HTTP/1.1 200 OK\r\n\r\n"];
    let socks: &[&[u8]] = &[&[5, 2], &[1, 0], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]];
    for (scheme, replies, login) in [("http", connect, "Basic bWU6cHc="), ("socks5", socks, "\x02me\x02pw")] {
        let (port, told) = tunnel(replies, target).await;
        let proxies = Proxies::always(&format!("{scheme}://me:pw@127.0.0.1:{port}"));
        let guarded = connector(&server.trusted(), proxies).guarded(Guard::default());
        assert_eq!(get(guarded, "https://api.test/path".into()).await.unwrap(), "/path None");
        let told = told.await.unwrap();
        assert!(told.contains("api.test") && told.contains(login), "{told:?}");
    }
}

#[tokio::test]
async fn a_plain_request_is_handed_to_the_proxy_whether_or_not_that_has_tls() {
    let proxy = SERVER.issue();
    for (scheme, tls) in [("http", None), ("https", Some(proxy.acceptor().build()))] {
        let proxies = Proxies::always(&format!("{scheme}://me:pw@127.0.0.1:{}", serve(tls).await));
        let answer = get(connector(&proxy.trusted(), proxies), "http://api.test/path".into()).await.unwrap();
        assert_eq!(answer, r#"http://api.test/path Some("Basic bWU6cHc=")"#);
    }
}

#[tokio::test]
async fn the_guard_judges_a_literal_with_a_proxy_and_without() {
    let options = SERVER.issue().trusted();
    let port = serve(None).await;
    let mut opened = Guard::default();
    opened.open(Endpoint::new("127.0.0.1", port).unwrap());
    for proxies in [Proxies::default(), Proxies::always(&format!("127.0.0.1:{port}"))] {
        for host in ["127.0.0.1", "localhost"] {
            let guarded =
                |guard| get(connector(&options, proxies.clone()).guarded(guard), format!("http://{host}:{port}/"));
            assert_eq!(guarded(Guard::default()).await.unwrap_err().kind, ErrorKind::Refused);
            guarded(opened.clone()).await.unwrap();
        }
    }
}
