//! A request on its way from the plugin to the server. Its URL is parsed once, so what is checked is what is dialled.

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE, RANGE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method};
use url::{Position, Url, form_urlencoded};

use super::credential::Place;
use super::headers;
use bulkhead_net::Origin;
use bulkhead_runtime::cluster::json::{self, Members, ObjectWriter};
use bulkhead_runtime::cluster::{Error, ErrorKind};

const LONGEST_URL: usize = 16 << 10;
const LONGEST_BODY: usize = 8 << 20;
/// Of one that the host has to take apart, which costs several times its size.
pub(super) const LONGEST_PARSED_BODY: usize = 256 << 10;

/// It has no `Debug`, since it comes to hold credentials.
pub(super) struct Outgoing {
    pub method: Method,
    pub origin: Origin,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The credentials that are in it, as they are sent.
    pub secrets: Vec<Vec<u8>>,
}

impl Outgoing {
    pub fn new(method: &str, url: &str, headers: &[(String, Vec<u8>)], body: Vec<u8>) -> Result<Self, Error> {
        if url.len() > LONGEST_URL || body.len() > LONGEST_BODY {
            let message = format!("a URL may have {} KiB, and a body {} MiB", LONGEST_URL >> 10, LONGEST_BODY >> 20);
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let (url, origin) = parse_url(url)?;
        let headers = headers::parse(headers)?;
        Ok(Self { method: parse_method(method)?, origin, url, headers, body: body.into(), secrets: Vec::new() })
    }

    /// Whether it changes nothing, and so needs no Lease and may be sent again.
    pub fn is_read(&self) -> bool {
        matches!(self.method, Method::GET | Method::HEAD)
    }

    /// Adds the headers that the plugin has left to the host. Returns whether gzip is the host's to decode.
    pub fn complete(&mut self, plugin: &str) -> bool {
        if let Ok(agent) = HeaderValue::try_from(format!("bulkhead/{} plugin/{plugin}", env!("CARGO_PKG_VERSION"))) {
            self.headers.entry(USER_AGENT).or_insert(agent);
        }
        // hyper leaves it out for an empty body, which some servers answer with 411.
        if self.body.is_empty() && matches!(self.method, Method::POST | Method::PUT | Method::PATCH) {
            self.headers.insert(http::header::CONTENT_LENGTH, 0.into());
        }
        let decodes =
            self.method != Method::HEAD && ![ACCEPT_ENCODING, RANGE].iter().any(|it| self.headers.contains_key(it));
        if decodes {
            self.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        decodes
    }

    /// Puts a credential in its place, instead of whatever the plugin has there.
    pub fn attach(&mut self, place: &Place, value: &str) -> Result<(), Error> {
        self.secrets
            .extend([value.into(), form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>().into()]);
        match place {
            Place::Header { name, prefix } => {
                let unfit = |_| Error::new(ErrorKind::Invalid, "it has a line break or a control character");
                let mut value = HeaderValue::try_from(format!("{prefix}{}", value.trim())).map_err(unfit)?;
                value.set_sensitive(true);
                self.headers.insert(name, value);
            }
            Place::Query(name) => {
                let query = with_pair(self.url.query().unwrap_or_default(), name, value);
                self.url.set_query(Some(&query));
            }
            Place::FormField(name) => {
                let form = with_pair(self.body_text()?, name, value);
                self.set_body("application/x-www-form-urlencoded", form);
            }
            Place::JsonField(path) => {
                let object = with_member(self.body_text()?, path, &json::quote(value))?;
                self.set_body("application/json", object);
            }
            Place::Url => self.move_below(value.trim())?,
        }
        Ok(())
    }

    fn body_text(&self) -> Result<&str, Error> {
        let text = std::str::from_utf8(&self.body).ok().filter(|text| text.len() <= LONGEST_PARSED_BODY);
        let most = LONGEST_PARSED_BODY >> 10;
        text.ok_or_else(|| {
            Error::bad_request(format_args!("it goes into the body, which must be text within {most} KiB"))
        })
    }

    fn set_body(&mut self, content_type: &'static str, body: String) {
        self.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
        self.body = body.into();
    }

    /// The plugin's own path and query are added to those of `base`.
    fn move_below(&mut self, base: &str) -> Result<(), Error> {
        let base = parse_url(base).ok().filter(|(_, origin)| *origin == self.origin);
        let elsewhere = || Error::new(ErrorKind::Invalid, format_args!("it is not a URL at {}", self.origin));
        let (mut url, _) = base.ok_or_else(elsewhere)?;
        self.secrets.push(url[Position::BeforePath..].into());
        if self.url.path() != "/" {
            let path = format!("{}{}", url.path().trim_end_matches('/'), self.url.path());
            url.set_path(&path);
        }
        if let Some(own) = self.url.query() {
            let query = url.query().map_or(own.into(), |secret| format!("{secret}&{own}"));
            url.set_query(Some(&query));
        }
        self.url = url;
        Ok(())
    }

    pub fn to_http(&self) -> Result<http::Request<Bytes>, Error> {
        let target = self.url[Position::BeforePath..Position::AfterQuery].parse();
        let mut request = http::Request::new(self.body.clone());
        *request.uri_mut() = target.map_err(|_| Error::bad_request("the URL has a character that must be escaped"))?;
        *request.method_mut() = self.method.clone();
        *request.headers_mut() = self.headers.clone();
        Ok(request)
    }
}

fn parse_method(text: &str) -> Result<Method, Error> {
    // One opens a tunnel, and the others are answered with the request's own credentials.
    if matches!(text, "CONNECT" | "TRACE" | "TRACK") {
        return Err(Error::bad_request(format_args!("no plugin may send {text}")));
    }
    let is_plain = text.len() <= 32 && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'-');
    let method = Method::from_bytes(text.as_bytes()).ok().filter(|_| is_plain);
    method.ok_or_else(|| Error::bad_request("the method must be a word in upper case, such as GET"))
}

/// An error quotes none of it.
pub(super) fn parse_url(text: &str) -> Result<(Url, Origin), Error> {
    let url = Url::parse(text).map_err(|cause| Error::bad_request(format_args!("the URL is not valid: {cause}")))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::bad_request("the URL has a user or a password: use a credential for that"));
    }
    let origin = Origin::of(&url).map_err(Error::bad_request)?;
    Ok((url, origin))
}

/// A query or a form with this pair in place of any of that name. The others stay as they are spelled.
fn with_pair(pairs: &str, name: &str, value: &str) -> String {
    let is_other = |pair: &&str| form_urlencoded::parse(pair.as_bytes()).next().is_some_and(|(other, _)| other != name);
    let others: Vec<_> = pairs.split('&').filter(is_other).collect();
    form_urlencoded::Serializer::for_suffix(others.join("&"), 0).append_pair(name, value).finish()
}

/// A JSON object with this value at a dotted path. An empty text counts as an empty object.
fn with_member(object: &str, path: &str, value: &str) -> Result<String, Error> {
    let members = if object.is_empty() { Ok(Members::default()) } else { Members::parse(object) };
    let members = members.map_err(|_| Error::bad_request("it goes into the body, which must be a JSON object"))?;
    let (name, value) = match path.split_once('.') {
        Some((name, rest)) => (name, with_member(members.get(name).unwrap_or_default(), rest, value)?),
        None => (path, value.to_owned()),
    };
    let mut written = ObjectWriter::with_capacity(object.len() + value.len());
    members.iter().filter(|(other, _)| *other != name).for_each(|(other, json)| written.member(other, json));
    written.member(name, &value);
    Ok(written.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn post(url: &str, body: &str) -> Outgoing {
        Outgoing::new("POST", url, &[], body.into()).unwrap()
    }

    fn refusal(method: &str, url: &str, header: (&str, &str)) -> Error {
        Outgoing::new(method, url, &[(header.0.into(), header.1.into())], Vec::new()).err().unwrap()
    }

    #[test]
    fn the_host_alone_sets_the_authority_and_the_framing() {
        let harmless = ("Accept", "*/*");
        let mut refusals = Vec::new();
        for method in ["CONNECT", "TRACE", "trace", "GET /x HTTP/1.1", ""] {
            refusals.push(refusal(method, "https://a.test", harmless));
        }
        for url in ["https://a.test:hunter2@b.test", "file:///hunter2", "/hunter2", "https://hunter2 .test"] {
            refusals.push(refusal("GET", url, harmless));
        }
        for name in ["Host", "content-length", "Transfer-Encoding", "Upgrade", "Proxy-Authorization", "a: hunter2"] {
            refusals.push(refusal("GET", "https://a.test", (name, "1")));
        }
        refusals.push(refusal("GET", "https://a.test", ("A", "hunter2\r\nB: c")));
        for Error { kind, message, .. } in refusals {
            assert!(kind == ErrorKind::BadRequest && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_credential_stays_text_and_replaces_what_the_plugin_has_in_its_place() {
        let value = r#"a&b="c""#;
        let mut request = post("https://a.test/?k%65y=own&x=%7e#part", "key=own&y");
        request.attach(&Place::Query("key".into()), value).unwrap();
        request.attach(&Place::FormField("key".into()), value).unwrap();
        assert_eq!(request.to_http().unwrap().uri(), "/?x=%7e&key=a%26b%3D%22c%22");
        assert_eq!(request.body, "y&key=a%26b%3D%22c%22");

        let mut request = post("https://a.test", r#"{"auth": {"key": "own", "n": 1.50}, "role": "r"}"#);
        request.attach(&Place::JsonField("auth.key".into()), value).unwrap();
        assert_eq!(request.body, r#"{"role":"r","auth":{"n":1.50,"key":"a&b=\"c\""}}"#);
        assert!(post("https://a.test", "[]").attach(&Place::JsonField("key".into()), value).is_err());
    }

    #[test]
    fn a_secret_url_is_only_for_its_own_origin() {
        let target = |own: &str, secret: &str| {
            let mut request = post(own, "");
            request.attach(&Place::Url, secret).map(|()| request.to_http().unwrap().uri().to_string())
        };
        assert_eq!(target("https://a.test", "https://a.test/hook/s?t=1").unwrap(), "/hook/s?t=1");
        assert_eq!(target("https://a.test/../send?u=2", "https://a.test/s/?t=1").unwrap(), "/s/send?t=1&u=2");
        assert_eq!(
            target("https://a.test", "https://b.test/s").unwrap_err().message,
            "it is not a URL at https://a.test"
        );
    }
}
