//! A scenario's mock HTTP servers on loopback. Each answers by its routes, and keeps the requests that it got.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, ensure};
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::variables::{self, Variables};

/// The variable that has each server's origin under its name.
pub const SERVER: &str = "server";

type Reply = (StatusCode, HeaderMap, Bytes);

/// Which requests get which reply, as a scenario has it.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Route {
    method: Option<String>,
    path: Option<String>,
    /// For how many requests it holds.
    times: Option<u64>,
    status: Option<u16>,
    headers: Map<String, Value>,
    json: Option<Value>,
    body: Option<String>,
}

impl Route {
    /// Finds its mistakes before there is a server.
    pub fn check(&self) -> Result<()> {
        self.expand(&Variables::default()).map(drop)
    }

    fn expand(&self, variables: &Variables) -> Result<ActiveRoute> {
        let path = self.path.as_deref().map(|path| variables.expand_text(path)).transpose()?;
        let is_path = |path: &String| path.starts_with(['/', '$']) && !path.contains('?');
        ensure!(path.iter().all(is_path), "`path` begins with `/`, and has no query");
        let status = Some(self.status.unwrap_or(200)).filter(|status| (200..600).contains(status));
        let status = StatusCode::from_u16(status.context("`status` is from 200 to 599")?)?;

        ensure!(self.json.is_none() || self.body.is_none(), "a reply has `json` or `body`, and not both");
        let mut headers = HeaderMap::new();
        let mut body = variables.expand_text(self.body.as_deref().unwrap_or_default())?;
        if let Some(json) = &self.json {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            body = variables.expand(json)?.to_string();
        }
        for (name, value) in &self.headers {
            let value = variables.expand_text(&value.as_str().map_or_else(|| value.to_string(), Into::into))?;
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) = header.with_context(|| format!("headers: {name:?} is not a valid header"))?;
            ensure!(name != header::CONTENT_LENGTH, "headers: the server sets the length itself");
            headers.insert(name, value);
        }
        Ok(ActiveRoute { method: self.method.clone(), path, times: self.times, reply: (status, headers, body.into()) })
    }
}

struct ActiveRoute {
    method: Option<String>,
    path: Option<String>,
    /// How many it has left.
    times: Option<u64>,
    reply: Reply,
}

#[derive(Default)]
struct Books {
    /// The first that fits answers.
    routes: Vec<ActiveRoute>,
    requests: Vec<Value>,
}

/// Serves until it is dropped.
pub struct Server {
    books: Arc<Mutex<Books>>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

impl Server {
    /// Puts these routes before those that it has.
    pub fn respond(&self, routes: &[Route], variables: &Variables) -> Result<()> {
        let routes = routes.iter().map(|route| route.expand(variables)).collect::<Result<Vec<_>>>()?;
        self.books.lock().routes.splice(..0, routes);
        Ok(())
    }

    /// All so far, as patterns see them.
    pub fn requests(&self) -> Vec<Value> {
        self.books.lock().requests.clone()
    }
}

pub struct Servers(BTreeMap<String, Server>);

impl Servers {
    /// Finds the mistakes in a scenario's `servers`. Returns stand-ins for their origins, to check the settings with.
    pub fn check(servers: &BTreeMap<String, Vec<Route>>) -> Result<Variables> {
        for (name, routes) in servers {
            ensure!(variables::is_plain_name(name), "{name:?}: a name has letters, digits, `-` and `_`");
            routes.iter().try_for_each(Route::check).with_context(|| name.clone())?;
        }
        let mut variables = Variables::default();
        let stand_ins = servers.keys().zip(1..).map(|(name, port)| (name, (Ipv4Addr::LOCALHOST, port).into()));
        publish(stand_ins.collect(), &mut variables);
        Ok(variables)
    }

    /// Sets the variables that hold their origins, which the routes may use too.
    pub async fn serve(servers: &BTreeMap<String, Vec<Route>>, variables: &mut Variables) -> Result<Self> {
        let mut all = BTreeMap::new();
        let mut addresses = Vec::new();
        for name in servers.keys() {
            let listener = TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).await?;
            addresses.push((name, listener.local_addr()?));
            let books = Arc::<Mutex<Books>>::default();
            let router = Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(books.clone());
            let task = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future()));
            all.insert(name.clone(), Server { books, _task: task });
        }
        publish(addresses, variables);
        Ok(Self(all))
    }

    /// Gives each the routes that the scenario begins with, and has it forget its requests.
    pub fn reset(&self, servers: &BTreeMap<String, Vec<Route>>, variables: &Variables) -> Result<()> {
        for ((name, server), routes) in self.0.iter().zip(servers.values()) {
            *server.books.lock() = Books::default();
            server.respond(routes, variables).with_context(|| format!("servers: {name}"))?;
        }
        Ok(())
    }

    /// The one of this name, or else the only one.
    pub fn get(&self, name: Option<&str>) -> Result<&Server> {
        let only = self.0.values().next().filter(|_| self.0.len() == 1);
        name.map_or(only, |name| self.0.get(name)).ok_or_else(|| {
            let names: Vec<_> = self.0.keys().collect();
            anyhow!("the step needs a `server` that is among the scenario's `servers`, which are {names:?}")
        })
    }
}

fn publish(addresses: Vec<(&String, SocketAddr)>, variables: &mut Variables) {
    if !addresses.is_empty() {
        variables.set(SERVER, addresses.into_iter().map(|(name, at)| (name, format!("http://{at}"))).collect());
    }
}

async fn answer(
    State(books): State<Arc<Mutex<Books>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Reply {
    let mut books = books.lock();
    books.requests.push(describe(&method, &uri, &headers, &body));
    let fits = |route: &&mut ActiveRoute| {
        route.times != Some(0)
            && route.method.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(method.as_str()))
            && route.path.as_ref().is_none_or(|wanted| wanted == uri.path())
    };
    let Some(route) = books.routes.iter_mut().find(fits) else {
        return (StatusCode::NOT_FOUND, HeaderMap::new(), "the scenario has no route for this request".into());
    };
    route.times = route.times.map(|times| times - 1);
    route.reply.clone()
}

fn describe(method: &Method, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Value {
    let pairs = |text| Value::from_iter(form_urlencoded::parse(text));
    let values = |name| headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    let is_form = values(&header::CONTENT_TYPE).any(|value| value.starts_with("application/x-www-form-urlencoded"));
    json!({
        "method": method.as_str(),
        "path": uri.path(),
        "query": pairs(uri.query().unwrap_or_default().as_bytes()),
        "headers": Value::from_iter(headers.keys().map(|name| (name.as_str(), Vec::from_iter(values(name)).join(", ")))),
        "body": String::from_utf8_lossy(body),
        "json": serde_json::from_slice::<Value>(body).ok(),
        "form": is_form.then(|| pairs(body)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn routes(text: &str) -> Vec<Route> {
        serde_json::from_value(bulkhead_yaml::documents(text).unwrap().remove(0)).unwrap()
    }

    #[tokio::test]
    async fn the_newest_route_that_fits_answers_for_its_times() {
        let declared = BTreeMap::from([("api".into(), routes("[{path: /a, body: '${server.api}'}]"))]);
        let mut variables = Variables::default();
        let servers = Servers::serve(&declared, &mut variables).await.unwrap();
        servers.reset(&declared, &variables).unwrap();
        let server = servers.get(None).unwrap();
        server.respond(&routes("[{method: put, status: 503, times: 1}]"), &variables).unwrap();
        let ask = |method, uri| {
            answer(State(server.books.clone()), method, Uri::from_static(uri), HeaderMap::new(), "[1]".into())
        };

        assert!(ask(Method::GET, "/a?b=c%20d").await.2.starts_with(b"http://127.0.0.1:"));
        assert_eq!(ask(Method::PUT, "/a").await.0, 503);
        assert_eq!(ask(Method::PUT, "/a").await.0, 200);
        assert_eq!(ask(Method::GET, "/b").await.0, 404);
        let first = &server.requests()[0];
        assert_eq!([&first["query"], &first["json"]], [&json!({"b": "c d"}), &json!([1])]);
        assert!(servers.get(Some("other")).is_err());
    }

    #[test]
    fn a_mistake_in_a_route_is_named() {
        for (route, cause) in [("path: a", "begins with"), ("status: 99", "from 200"), ("json: 1, body: a", "not both")]
        {
            assert!(routes(&format!("[{{{route}}}]"))[0].check().unwrap_err().to_string().contains(cause), "{route}");
        }
    }
}
