//! Credentials go where the grant says, follow their Secrets, and are seen by no one else.

use bulkhead_control_plane::Port;
use http::Method;

use super::server::{Certificate, Server};
use super::setup::*;
use crate::faults::stage::{Stage, controller};
use crate::support::*;

#[tokio::test]
async fn each_credential_goes_to_its_own_place_and_origin_and_is_shown_nowhere() -> Result<()> {
    let server = Server::plain();
    let other = Server::plain();
    let untrusted = Server::with_tls(&Certificate::new("unknown")?)?;
    let closed_port = Port::reserve()?;
    let closed = format!("http://{}", closed_port.address());
    let mut stage = Stage::new().await;
    let data = json!({
        "token": "token-canary\n", "username": "me", "password": "pw", "hook": server.url("/hook/path-canary"),
    });
    set_secret(&stage, "login", data).await?;
    let from_login = |name: &str, mut place: Value| {
        place["name"] = name.into();
        place["secret"] = own(&stage, "login").into();
        place
    };
    let query = from_login("query", json!({"key": "token", "query": "key"}));
    let credentials = json!([
        from_login("bearer", json!({"key": "token", "header": "Authorization", "prefix": "Bearer"})),
        query,
        from_login("json", json!({"key": "token", "jsonField": "secret", "paths": ["/a"]})),
        from_login("form", json!({"key": "token", "formField": "secret", "paths": ["/a"]})),
        from_login("hook", json!({"key": "hook", "url": true})),
        from_login("basic", json!({"basicAuth": true})),
    ]);
    let http = json!([
        {"origin": server.origin, "credentials": credentials},
        {"origin": other.origin},
        {"origin": untrusted.origin, "credentials": [query]},
        {"origin": closed, "credentials": [query]},
    ]);
    stage.host.args(["--log-level", "trace"]);
    start(&mut stage, http, &[]).await;
    let post = |url: String, credential: &str| json!({"method": "POST", "url": url, "credentials": [credential]});

    let mut requests = ["bearer", "query", "json", "form", "basic"].map(|name| post(server.url("/a"), name));
    requests[0]["headers"] = json!([["Authorization", "the plugin's own"]]);
    requests[2]["body"] = r#"{"role":"r"}"#.into();
    send(&stage, requests).await?;
    send(&stage, [post(server.url(""), "hook"), json!({"url": server.url("/plain")})]).await?;
    let [bearer, query, json, form, basic, hook, plain] = &server.seen()[..] else { bail!("{:?}", server.seen()) };
    assert_eq!(bearer.header("authorization"), Some("Bearer token-canary"));
    assert_eq!(query.target(), "/a?key=token-canary");
    assert_eq!(json.body, r#"{"role":"r","secret":"token-canary"}"#);
    assert_eq!(form.body, "secret=token-canary");
    assert_eq!(basic.header("authorization"), Some("Basic bWU6cHc="));
    assert_eq!(hook.target(), "/hook/path-canary");
    assert!(!plain.head.contains("canary") && plain.header("authorization").is_none());

    let [elsewhere, off_path, unknown] =
        send(&stage, [post(other.url("/"), "bearer"), post(server.url("/b"), "json"), post(server.url("/"), "login")])
            .await?;
    assert_fails(&elsewhere, "NotGranted", "allow.http has none of that name");
    assert_fails(&off_path, "NotGranted", "not among its `paths`");
    assert_fails(&unknown, "NotGranted", "allow.http has none of that name");
    assert_eq!([server.seen().len(), other.accepted()], [7, 0]);

    let failing = [format!("{closed}/path-canary"), untrusted.url("/path-canary"), server.url("/close/path-canary")];
    let [at_connect, at_tls, unanswered] = send(&stage, failing.map(|url| post(url, "query"))).await?;
    assert_fails(&at_connect, "Unavailable", "refused");
    assert_fails(&at_tls, "Unavailable", "name its CA");
    assert_fails(&unanswered, "OutcomeUnknown", "POST to");
    assert!(!shown(&stage.host).await?.contains("canary"));
    Ok(())
}

#[tokio::test]
async fn a_change_of_the_secret_wakes_the_keys_that_used_it_and_no_others() -> Result<()> {
    let server = Server::plain();
    let mut stage = Stage::new().await;
    let http = json!([{"origin": server.origin, "credentials": [token(&stage)]}]);
    start(&mut stage, http, &[]).await;
    let expect_message = async |message: String| {
        stage.expect_run("main", json!({"results": [{"kind": "NotFound", "message": message}]})).await;
    };
    let expect_token = async |token| {
        let is_sent = || server.seen().iter().any(|seen| seen.header("x-token") == Some(token));
        eventually("the token is sent", async || is_sent().then_some(()).context("it is not")).await;
    };
    stage.perform("bystander", json!([{"http": {"url": server.url("/bystander")}}])).await?;

    let missing = format!("the Secret {} does not exist", own(&stage, "login"));
    let [unsent] = send(&stage, [json!({"url": server.url("/a"), "credentials": ["token"]})]).await?;
    assert_fails(&unsent, "NotFound", &missing);
    matches(&origins(&stage.host).await?, &json!([{"credentials": [{"name": "token", "problem": missing}]}]))?;

    set_secret(&stage, "login", json!({"token": "first"})).await?;
    expect_token("first").await;
    let labelled = json!({"metadata": {"labels": {"means": "nothing"}}});
    stage.cluster.patch(&stage.cluster.object("v1", "Secret", "login", labelled)).await?;
    set_secret(&stage, "login", json!({"token": "second"})).await?;
    expect_token("second").await;

    let keyless = json!({"data": {"token": null, "other": "YQ=="}});
    stage.cluster.patch(&stage.cluster.object("v1", "Secret", "login", keyless)).await?;
    let lacks = format!(r#"credential token: the key "token" of the Secret {} does not exist"#, own(&stage, "login"));
    expect_message(lacks).await;
    stage.settle().await?;
    assert_eq!([server.count("/a"), server.count("/bystander")], [2, 1]);
    Ok(())
}

#[tokio::test]
async fn the_server_sees_the_right_client_each_time_and_certificates_rotate() -> Result<()> {
    let own_certificate = Certificate::new("server")?;
    let server = Server::with_tls(&own_certificate)?;
    let mut stage = Stage::new().await;
    set_secret(&stage, "ca", own_certificate.data()?).await?;
    for name in ["a", "b"] {
        set_secret(&stage, name, Certificate::new(name)?.data()?).await?;
    }
    let client = |name| json!({"name": name, "secret": own(&stage, name), "clientCertificate": true});
    let ca = json!({"secret": own(&stage, "ca")});
    let http = json!([{"origin": server.origin, "ca": ca, "credentials": [client("a"), client("b")]}]);
    start(&mut stage, http, &[]).await;
    let clients = || Vec::from_iter(server.seen().into_iter().map(|seen| seen.client.unwrap_or_default()));
    let get_as = |names: &[&str]| json!({"url": server.url("/"), "credentials": names});

    send(&stage, [get_as(&["a"]), get_as(&["b"]), get_as(&[]), get_as(&["a"])]).await?;
    assert_eq!(clients(), ["a", "b", "", "a"]);

    send(&stage, [get_as(&["a"])]).await?;
    set_secret(&stage, "a", Certificate::new("renewed")?.data()?).await?;
    stage.expect_runs("main", 3).await;
    assert_eq!(clients()[4..], ["a", "renewed"]);

    set_secret(&stage, "ca", Certificate::new("another")?.data()?).await?;
    assert_fails(&stage.expect_runs("main", 4).await[3]["results"][0], "Unavailable", "certificate is refused");
    stage.cluster.delete(&stage.cluster.named("v1", "Secret", "ca")).await?;
    assert_fails(&stage.expect_runs("main", 5).await[4]["results"][0], "NotFound", "/ca does not exist");
    assert_eq!(clients().len(), 6);
    Ok(())
}

#[tokio::test]
async fn a_service_account_token_is_for_its_audience_alone_and_needs_only_the_printed_rights() -> Result<()> {
    let server = Server::plain();
    let mut stage = Stage::new().await;
    stage.cluster.apply(&stage.cluster.named("v1", "ServiceAccount", "caller")).await?;
    let identity = json!({"name": "id", "serviceAccount": own(&stage, "caller"), "audience": "shop", "header": "X-Id"});
    let mut settings =
        settings(&stage, controller(json!({})), json!([{"origin": server.origin, "credentials": [identity]}]));
    // Otherwise the host would get all of the puppet's rules.
    settings["serviceAccount"] = own(&stage, "puppet").into();
    stage.host.settings("puppet", settings);
    grant_what_rbac_prints(&stage.cluster, &stage.host).await?;
    stage.host.start().await;

    let request = json!({"url": server.url("/"), "credentials": ["id"]});
    let [reply, _] = send(&stage, [request.clone(), request]).await?;
    assert_eq!(reply["status"], 200, "{reply}");
    let seen = server.seen();
    let token = seen[0].header("x-id").context("no token was sent")?;
    assert_eq!(seen[1].header("x-id"), Some(token));
    let review = async |spec: Value| {
        let path = "/apis/authentication.k8s.io/v1/tokenreviews";
        anyhow::Ok(
            stage.cluster.request(Method::POST, path, Some(&json!({"spec": spec}))).await?.success()?["status"].take(),
        )
    };
    let user = format!("system:serviceaccount:{}:caller", stage.cluster.namespace());
    matches(&review(json!({"token": token, "audiences": ["shop"]})).await?, &json!({"user": {"username": user}}))?;
    assert_ne!(review(json!({"token": token})).await?["authenticated"], true);
    assert!(!shown(&stage.host).await?.contains(token));
    Ok(())
}
