//! Kubeconfigs of all shapes, against a server on loopback that takes one token at a time.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::future::try_join_all;
use http::{HeaderMap, StatusCode};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Handle;

use crate::cluster::{Client, ConnectOptions, Error, Request};

struct Bench {
    folder: TempDir,
    address: String,
    accepted: Arc<Mutex<String>>,
}

impl Bench {
    /// The server is also an identity provider, which wants its client in the form.
    async fn accepting(token: &str) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let accepted = Arc::new(Mutex::new(token.to_owned()));
        let checked = accepted.clone();
        let api = async move |headers: HeaderMap| {
            let is_known = headers.get("authorization").is_some_and(|it| *it == format!("Bearer {}", checked.lock()));
            (if is_known { StatusCode::OK } else { StatusCode::UNAUTHORIZED }, format!("{headers:?}"))
        };
        let issued = json!({"id_token": token, "refresh_token": "next"});
        let issue = async move |form: String| match &*form {
            "grant_type=refresh_token&refresh_token=first&client_id=me" => Ok(Json(issued)),
            _ => Err(StatusCode::BAD_REQUEST),
        };
        let provider = Json(json!({"token_endpoint": format!("http://{address}/token")}));
        let routes = Router::new()
            .route("/prefix/api", get(api))
            .route("/.well-known/openid-configuration", get(provider))
            .route("/token", post(issue));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { folder: TempDir::new().unwrap(), address, accepted }
    }

    fn write(&self, name: &str, text: impl ToString) -> PathBuf {
        let file = self.folder.path().join(name);
        fs::write(&file, text.to_string()).unwrap();
        file
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    fn kubeconfig(&self, user: Value) -> Value {
        let cluster =
            json!({"server": format!("{}/prefix/", self.address), "certificate-authority": "", "proxy-url": ""});
        json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a", "namespace": ""}}],
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": user}],
        })
    }

    async fn client(&self, user: Value) -> Result<Client, String> {
        let kubeconfig = Some(self.write("config", self.kubeconfig(user)));
        Client::new(&ConnectOptions { kubeconfig, ..ConnectOptions::default() }).await.map_err(|it| format!("{it:#}"))
    }

    /// A user whose command notes each run in `runs`, prints the file `output`, and then runs `last`.
    fn exec(&self, last: &str) -> Value {
        let script = format!(r#"cd "$FOLDER"; echo "$KUBERNETES_EXEC_INFO" >>runs; cat output; {last}"#);
        let env = json!([{"name": "FOLDER", "value": self.folder.path()}]);
        json!({"exec": {"command": "sh", "args": ["-c", script], "env": env, "provideClusterInfo": true}})
    }

    fn issue(&self, token: &str) {
        let output = json!({"status": {"token": token}});
        self.write("output", format!("{output:#}").replace("  ", "\t"));
    }
}

/// Returns the headers that the server saw.
async fn ask(client: &Client) -> Result<String, Error> {
    Ok(client.send(Request::get("/api".into())).await?.body)
}

fn id_token(expires: Timestamp) -> String {
    format!("e30.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expires.as_second()}).to_string()))
}

#[tokio::test]
async fn empty_fields_count_as_absent_and_a_token_file_goes_before_the_token() {
    let bench = Bench::accepting("right").await;
    bench.write("token", "\u{feff}right\r\n");
    for user in [
        json!({"token": "wrong", "tokenFile": "token"}),
        json!({"token": "right", "tokenFile": "gone", "client-certificate": "", "client-key-data": "", "as": ""}),
        json!({"token": "right", "exec": {"command": "false"}}),
    ] {
        let client = bench.client(user).await.unwrap();
        ask(&client).await.unwrap();
        assert!(!client.impersonates() && client.default_namespace() == "default");
    }
}

#[tokio::test]
async fn whom_the_kubeconfig_impersonates_is_sent() {
    let bench = Bench::accepting("right").await;
    let user = json!({"token": "right", "as": "ann", "as-groups": ["a", "b"], "as-user-extra": {"x.io/y": ["z"]}});
    let seen = ask(&bench.client(user).await.unwrap()).await.unwrap();
    for header in [r#"-user": "ann""#, r#"-group": "a""#, r#"-group": "b""#, r#"-extra-x.io%2fy": "z""#] {
        assert!(seen.contains(header), "{seen}");
    }
}

#[tokio::test]
async fn a_refusal_runs_the_command_once_for_all_clients_and_fails_no_request() {
    let bench = Bench::accepting("first").await;
    bench.issue("first");
    let client = bench.client(bench.exec("true")).await.unwrap();
    let near = client.near(&Handle::current());
    ask(&near).await.unwrap();

    bench.issue("second");
    *bench.accepted.lock() = "second".into();
    try_join_all([&client, &near].repeat(10).into_iter().map(ask)).await.unwrap();
    let runs = bench.read("runs");
    assert!(runs.lines().count() == 2 && runs.contains(&bench.address), "{runs}");
}

#[tokio::test]
async fn files_are_read_again_each_minute_and_the_last_token_outlives_its_file() {
    let bench = Bench::accepting("unused").await;
    let file = bench.write("token", "first");
    let kubeconfig = bench.write("config", bench.kubeconfig(json!({"tokenFile": "token"})));
    let connection = super::Connection::new(Some(&kubeconfig), None).await.unwrap();
    let minute = std::time::Duration::from_secs(60);
    let in_a_minute = async || {
        tokio::time::advance(minute).await;
        connection.credentials().current(minute).await.unwrap().authorization.unwrap()
    };
    tokio::time::pause();
    bench.write("token", "second");
    assert_eq!(in_a_minute().await, "Bearer second");
    fs::remove_file(file).unwrap();
    assert_eq!(in_a_minute().await, "Bearer second");
}

#[tokio::test]
async fn a_new_login_in_the_kubeconfig_is_taken_up_unless_it_is_for_another_server() {
    let bench = Bench::accepting("second").await;
    let client = bench.client(json!({"token": "first"})).await.unwrap();
    let mut kubeconfig = bench.kubeconfig(json!({"token": "second"}));
    bench.write("config", kubeconfig.to_string().replace("/prefix/", "/other/"));
    assert_eq!(ask(&client).await.unwrap_err().code, 401);

    kubeconfig["current-context"] = "other".into();
    bench.write("config", kubeconfig);
    ask(&client).await.unwrap();
}

#[tokio::test]
async fn neither_a_logout_nor_a_login_as_someone_else_is_taken_up() {
    let bench = Bench::accepting("second").await;
    let kubeconfig = bench.write("config", bench.kubeconfig(json!({"token": "first"})));
    let mut context = super::Context::find(Some(&kubeconfig), None).unwrap().unwrap();
    let before = json!(context.user);
    for user in [json!({}), json!({"token": "second", "as": "limited"})] {
        bench.write("config", bench.kubeconfig(user));
        context.read_again();
        assert_eq!(json!(context.user), before);
    }
}

#[tokio::test]
async fn credentials_are_not_for_plain_http_across_a_network() {
    let bench = Bench::accepting("unused").await;
    for (server, gets_credentials) in [("http://api.test", false), ("api.test:8080", false), ("https://api.test", true)]
    {
        let mut kubeconfig = bench.kubeconfig(json!({"token": "first"}));
        kubeconfig["clusters"][0]["cluster"] = json!({"server": server});
        let connection = super::Connection::new(Some(&bench.write("config", kubeconfig)), None).await.unwrap();
        assert_eq!(connection.server.gets_credentials, gets_credentials, "{server}");
    }
}

#[test]
fn a_kubeconfig_that_ends_in_half_a_character_is_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, [0xff, 0xfe, b'a', 0, b'\n']).unwrap();
    assert!(super::Context::find(Some(file.path()), None).is_err());
}

#[tokio::test]
async fn no_failure_quotes_the_output_of_the_command() {
    let bench = Bench::accepting("unused").await;
    for (output, last, words) in [
        (r#"{"status": {"token": "hunter2"}}"#, "exit 3", "exit status: 3"),
        (r#"{"status": {"token": "hunter2"#, "true", "no ExecCredential"),
        (r#"{"status": {"token": "a", "expirationTimestamp": "hunter2"}}"#, "true", "expirationTimestamp"),
        (r#"{"status": {"clientKeyData": "hunter2"}}"#, "true", "neither a token nor a certificate"),
        ("hunter2", "exec yes", "more than"),
    ] {
        bench.write("output", output);
        let error = bench.client(bench.exec(last)).await.err().unwrap();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn an_expired_id_token_is_refreshed_and_saved_with_the_rest_of_the_kubeconfig() {
    let fresh = id_token(Timestamp::now() + SignedDuration::from_hours(1));
    let bench = Bench::accepting(&fresh).await;
    let issuer = format!("http://{}/", bench.address);
    let user = |id_token: &str, refresh_token: &str| {
        let config =
            json!({"idp-issuer-url": issuer, "client-id": "me", "id-token": id_token, "refresh-token": refresh_token});
        json!({"auth-provider": {"name": "oidc", "config": config}, "unknown": "yes"})
    };
    let expired = id_token(Timestamp::now());
    ask(&bench.client(user(&expired, "first")).await.unwrap()).await.unwrap();
    assert_eq!(bulkhead_yaml::documents(&bench.read("config")).unwrap(), [bench.kubeconfig(user(&fresh, "next"))]);

    ask(&bench.client(user(&fresh, "")).await.unwrap()).await.unwrap();
    assert!(bench.client(user(&expired, "spent")).await.err().unwrap().contains("log in again"));
}
