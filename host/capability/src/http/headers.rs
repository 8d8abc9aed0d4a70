//! The headers that a plugin may set.

use http::{HeaderMap, HeaderName, HeaderValue};

use bulkhead_runtime::cluster::{Error, ErrorKind};

const MOST_HEADERS: usize = 100;
const MOST_BYTES: usize = 64 << 10;

/// Whether it says who gets the request, or how it is framed.
pub(super) fn is_the_hosts(name: &HeaderName) -> bool {
    let framing = ["content-length", "transfer-encoding", "te", "trailer", "expect"];
    let routing = ["host", "connection", "keep-alive", "upgrade"];
    framing.contains(&name.as_str()) || routing.contains(&name.as_str()) || name.as_str().starts_with("proxy-")
}

/// An error quotes no value, and no name that is not one.
pub(super) fn parse(pairs: &[(String, Vec<u8>)]) -> Result<HeaderMap, Error> {
    let bytes: usize = pairs.iter().map(|(name, value)| name.len() + value.len()).sum();
    if pairs.len() > MOST_HEADERS || bytes > MOST_BYTES {
        let message = format!("a request may have {MOST_HEADERS} headers, of {} KiB in all", MOST_BYTES >> 10);
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let name = HeaderName::try_from(name).map_err(|_| Error::bad_request("a header's name is not valid"))?;
        if is_the_hosts(&name) {
            return Err(Error::bad_request(format_args!("the header {name} is the host's to set: leave it out")));
        }
        let unfit = |_| Error::bad_request(format_args!("the header {name} has a line break or a control character"));
        let value = HeaderValue::from_bytes(value).map_err(unfit)?;
        headers.append(name, value);
    }
    Ok(headers)
}
