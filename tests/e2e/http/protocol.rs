//! What is sent and what is not, and what the plugin learns of servers that misbehave.

use super::server::Server;
use super::setup::*;
use crate::faults::stage::Stage;
use crate::support::*;

async fn calling(server: &Server, limits: &[(&str, Value)]) -> Stage {
    let mut stage = Stage::new().await;
    start(&mut stage, json!([{"origin": server.origin}]), limits).await;
    stage
}

#[tokio::test]
async fn only_a_granted_origin_is_reached_and_a_name_does_not_open_loopback() -> Result<()> {
    let granted = Server::plain();
    let other = Server::plain();
    let port = other.address.port();
    let mut stage = Stage::new().await;
    start(&mut stage, json!([{"origin": granted.origin}, {"origin": format!("http://*.localhost:{port}")}]), &[]).await;

    let urls = [
        format!("http://127.1:{}/a?b#c", granted.address.port()),
        other.url("/"),
        format!("https://{}/", granted.address),
        format!("{}@{}/", granted.origin, other.address),
        format!("http://a.localhost:{port}/"),
    ];
    let [reached, at_port, at_scheme, as_user, by_name] = send(&stage, urls.map(|url| json!({"url": url}))).await?;
    assert_eq!(reached["body"], "ok");
    assert_fails(&at_port, "NotGranted", &format!("may not reach {}: add it to allow.http", other.origin));
    assert_fails(&at_scheme, "NotGranted", "may not reach https://");
    assert_fails(&as_user, "BadRequest", "has a user");
    assert_fails(&by_name, "NotGranted", "the host may not connect to a.localhost");

    assert_eq!([granted.accepted(), other.accepted()], [1, 0]);
    let seen = &granted.seen()[0];
    assert_eq!([Some(seen.target()), seen.header("host")], [Some("/a?b"), Some(&*granted.address.to_string())]);
    stage.check_metric("bulkhead_plugin_refusals_total", &[], 3).await?;
    let labels = [("origin", &*granted.origin), ("method", "GET"), ("code", "200")];
    stage.check_metric("bulkhead_http_requests_total", &labels, 1).await
}

#[tokio::test]
async fn a_proxy_gets_the_name_that_only_it_can_resolve_and_cannot_be_named_itself() -> Result<()> {
    let proxy = Server::plain();
    let mut stage = Stage::new().await;
    stage.host.env("HTTP_PROXY", format!("http://me:pw@{}", proxy.address));
    start(&mut stage, json!([{"origin": "http://*.shop.test"}]), &[]).await;

    let [through, itself] =
        send(&stage, [json!({"url": "http://a.shop.test/b"}), json!({"url": proxy.origin})]).await?;
    assert_eq!(through["body"], "ok");
    assert_fails(&itself, "NotGranted", "may not reach");
    let [seen] = &proxy.seen()[..] else { bail!("the proxy got {:?}", proxy.seen()) };
    assert_eq!(seen.target(), "http://a.shop.test/b");
    assert_eq!(seen.header("proxy-authorization"), Some("Basic bWU6cHc="));
    Ok(())
}

#[tokio::test]
async fn a_reply_reaches_the_plugin_as_it_is_and_nothing_is_followed_kept_or_repeated() -> Result<()> {
    let server = Server::plain();
    let stage = calling(&server, &[]).await;
    let get = |path| json!({"url": server.url(path)});
    let post = |path| json!({"method": "POST", "url": server.url(path), "body": "once"});

    let statuses = send(&stage, ["/status/307", "/status/429", "/status/503"].map(post)).await?;
    assert_eq!(statuses.map(|reply| reply["status"].clone()), [307, 429, 503]);
    assert_eq!(Vec::from_iter(server.seen().into_iter().map(|seen| seen.body)), ["once"; 3]);

    let [cookies, packed] = send(&stage, ["/cookies", "/gzip"].map(get)).await?;
    matches(&cookies["headers"], &json!(["set-cookie: a=1", "set-cookie: b=2", "latin: \\xe9"]))?;
    matches(&packed, &json!({"body": "unpacked", "headers": []}))?;
    assert!(server.seen().iter().all(|seen| seen.header("cookie").is_none()));

    let [_, read, written] = send(&stage, [get("/"), get("/close-if-reused"), post("/close-if-reused")]).await?;
    assert_eq!(read["body"], "ok");
    assert_fails(&written, "OutcomeUnknown", &format!("POST to {} failed", server.origin));
    assert_eq!(server.count("/close-if-reused"), 3, "the GET goes twice, and the POST once");

    let [_, closed] = send(&stage, [get("/"), get("/close")]).await?;
    assert_fails(&closed, "Unavailable", "GET to");
    assert_eq!(server.count("/close"), 2);

    // This connection is left idle.
    send(&stage, [get("/")]).await?;
    server.expect_open(0).await;
    Ok(())
}

#[tokio::test]
async fn a_reply_that_is_too_large_or_too_slow_is_an_error() -> Result<()> {
    let server = Server::plain();
    let stage = calling(&server, &[("replyBytes", json!("2Mi"))]).await;
    let get = |path| json!({"url": server.url(path)});
    let [endless, bomb, headers] = send(&stage, ["/endless", "/bomb", "/headers"].map(get)).await?;
    assert_fails(&endless, "LimitExceeded", "limits.replyBytes");
    assert_fails(&bomb, "LimitExceeded", "limits.replyBytes");
    assert_fails(&headers, "Unavailable", "too large");

    let slow = json!({"url": server.url("/trickle"), "timeoutMilliseconds": 300});
    let [slow, written] = send(&stage, [slow, json!({"method": "PUT", "url": server.url("/endless")})]).await?;
    assert_fails(&slow, "Unavailable", "within 300ms");
    assert_fails(&written, "OutcomeUnknown", "limits.replyBytes");
    matches(&origins(&stage.host).await?, &json!([{"requests": 5, "failures": 5, "lastFailure": written["message"]}]))
}

#[tokio::test]
async fn a_silent_server_holds_only_so_many_sockets_and_they_close_with_their_reconciles() -> Result<()> {
    let server = Server::plain();
    let limits = [("httpConnections", json!(2)), ("httpTimeoutSeconds", json!(300))];
    let mut stage = calling(&server, &limits).await;
    let hang = json!({"steps": [{"http": {"url": server.url("/hang")}}]});
    stage.apply_all((0..4).map(|number| stage.puppet(&format!("hang-{number}"), hang.clone()))).await?;
    server.expect_open(2).await;

    let [unsent] =
        send(&stage, [json!({"method": "POST", "url": server.url("/"), "timeoutMilliseconds": 100})]).await?;
    assert_fails(&unsent, "Unavailable", "no connection was made");
    assert_eq!(server.accepted(), 2);

    // Taking the origin away ends the reconciles at once.
    let narrower = settings(&stage, json!({}), json!([{"origin": format!("https://{}", server.address)}]));
    stage.host.settings("puppet", narrower);
    server.expect_open(0).await;
    Ok(())
}
