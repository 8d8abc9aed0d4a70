//! A whole reply, and what a recording may keep of it.

use serde::{Deserialize, Serialize, Serializer};

use crate::recording::{Blob, Secrecy};

/// Any reply might have a shorter text by chance.
const SHORTEST_MASKED: usize = 8;

#[derive(Deserialize)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, Blob)>,
    pub body: Blob,
    /// The credentials that its request had.
    #[serde(skip)]
    pub(super) secrets: Vec<Vec<u8>>,
}

impl Response {
    /// The host cannot tell what in a reply is secret, nor where the plugin copies it to. Only a failure is taken to
    /// bring nothing worth copying, and even that may quote the request.
    pub(super) fn secrecy(&self) -> Secrecy<Self> {
        if self.status < 400 {
            return Secrecy::Secret;
        }
        let harmless = self.headers.iter().filter(|(name, _)| name == "content-type" || name == "retry-after");
        let headers = harmless.map(|(name, Blob(value))| (name.clone(), Blob(value.clone()))).collect();
        Secrecy::Redacted(Self { status: self.status, headers, body: Blob(Vec::new()), secrets: self.secrets.clone() })
    }

    fn masked(&self, Blob(bytes): &Blob) -> Blob {
        let mut copy = bytes.clone();
        for secret in self.secrets.iter().filter(|secret| secret.len() >= SHORTEST_MASKED) {
            memchr::memmem::find_iter(bytes, secret).for_each(|start| copy[start..][..secret.len()].fill(b'*'));
        }
        Blob(copy)
    }
}

/// Not even a recording with Secret data has a credential that the server has sent back.
impl Serialize for Response {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (name, self.masked(value))).collect();
        serde_json::json!({"status": self.status, "headers": headers, "body": self.masked(&self.body)})
            .serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(status: u16) -> Response {
        let headers = [("retry-after", "3"), ("set-cookie", "my-credential")];
        let headers = headers.map(|(name, value)| (name.into(), Blob(value.into()))).into();
        Response { status, headers, body: Blob("bad: my-credential".into()), secrets: vec!["my-credential".into()] }
    }

    #[test]
    fn only_a_failure_is_recorded_unasked_and_then_without_its_content() {
        assert!(matches!(reply(200).secrecy(), Secrecy::Secret) && matches!(reply(302).secrecy(), Secrecy::Secret));
        let Secrecy::Redacted(copy) = reply(503).secrecy() else { panic!("it is not redacted") };
        assert!(copy.status == 503 && copy.headers.len() == 1 && copy.body.0.is_empty());
    }

    #[test]
    fn a_credential_that_comes_back_is_masked_in_the_recording_alone() {
        let reply = reply(200);
        let recorded: Response = serde_json::from_value(serde_json::to_value(&reply).unwrap()).unwrap();
        assert_eq!(recorded.body.0, b"bad: *************");
        assert_eq!(recorded.headers[1].1.0, b"*************");
        assert_eq!(reply.body.0, b"bad: my-credential");
    }
}
