//! Secrets and ConfigMaps like a cluster's: 1 to 3 KB of data each, and no two alike.
//!
//! A Secret's keys and tokens are random bytes. A ConfigMap's files mix words with random numbers, hosts and digests.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use bulkhead_control_plane::named;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::stage::{namespace, source_name};

const WORDS: &str = "account address agent alert audit backend backoff batch billing broker bucket buffer burst cache \
    catalog channel checkout client cluster codec connection consumer cookie cursor database deadline domain driver \
    endpoint engine export feature filter format gateway gossip header health history identity image index ingest \
    interval journal latency leader ledger level limit listener locale logging member metrics mirror mode network \
    notify offset order origin partition payment policy pool port prefix profile proxy queue quota ratio reader \
    region replica request retention retry route runtime sampling scheduler schema search segment server session \
    shard shipping signal snapshot socket storage stream suffix target tenant threshold timeout topic tracing upload \
    upstream vault version volume weight window worker writer zone";

pub struct Content {
    random: Rng,
    words: Vec<&'static str>,
}

impl Content {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), words: WORDS.split_whitespace().collect() }
    }

    pub fn config_map(&mut self, number: usize) -> Value {
        let bytes = self.random.usize(1000..3000);
        let data = match number % 5 {
            0 => self.trust_bundle(bytes),
            1 => {
                json!({"application.properties": self.lines(bytes, |[a, b, c], value| format!("{a}.{b}.{c}={value}\n"))})
            }
            2 => {
                json!({"config.yaml": self.lines(bytes, |[a, b, c], value| format!("{a}:\n  {b}:\n    {c}: {value}\n"))})
            }
            3 => json!({"rules.jsonl": self.lines(bytes, |[a, b, c], value| format!("{}\n", json!({a: b, c: value})))}),
            _ => (0..bytes / 36)
                .map(|_| (format!("{}_{}", self.word(), self.word()).to_uppercase(), self.value()))
                .collect(),
        };
        self.object("ConfigMap", number, data)
    }

    /// The `data` of a ConfigMap.
    pub fn trust_bundle(&mut self, bytes: usize) -> Value {
        json!({"ca.crt": self.pem("CERTIFICATE", bytes)})
    }

    pub fn secret(&mut self, number: usize) -> Value {
        // Base64 makes four bytes of three.
        let bytes = self.random.usize(750..2250);
        let data = match number % 4 {
            0 => vec![
                ("tls.crt", self.pem("CERTIFICATE", bytes * 3 / 5).into()),
                ("tls.key", self.pem("PRIVATE KEY", bytes * 2 / 5).into()),
            ],
            1 => vec![("token", URL_SAFE_NO_PAD.encode(self.bytes(bytes * 3 / 4)).into())],
            2 => vec![("keystore.p12", self.bytes(bytes))],
            _ => vec![("credentials.env", self.lines(bytes, |[a, b, _], value| format!("{a}_{b}={value}\n")).into())],
        };
        let data = data.into_iter().map(|(key, value): (_, Vec<u8>)| (key, STANDARD.encode(value))).collect();
        self.object("Secret", number, data)
    }

    fn object(&mut self, kind: &str, number: usize, data: Value) -> Value {
        let mut object = named("v1", kind, &namespace(number), &source_name(number));
        object["metadata"]["labels"] =
            json!({"app.kubernetes.io/name": self.word(), "app.kubernetes.io/part-of": self.word()});
        object["data"] = data;
        object
    }

    fn lines(&mut self, bytes: usize, line: impl Fn([&str; 3], String) -> String) -> String {
        let mut text = String::new();
        while text.len() < bytes {
            text += &line([self.word(), self.word(), self.word()], self.value());
        }
        text
    }

    fn value(&mut self) -> String {
        match self.random.u8(0..6) {
            0 => self.random.bool().to_string(),
            1 => self.random.u32(1..100_000).to_string(),
            2 => format!("{}s", self.random.u32(1..600)),
            3 => format!("https://{}.{}.example:{}/{}", self.word(), self.word(), self.random.u16(1024..), self.word()),
            4 => hex::encode(self.bytes(16)),
            _ => self.word().into(),
        }
    }

    fn pem(&mut self, label: &str, bytes: usize) -> String {
        let lines: String = self.bytes(bytes * 3 / 4).chunks(48).map(|line| STANDARD.encode(line) + "\n").collect();
        format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
    }

    fn word(&mut self) -> &'static str {
        self.words[self.random.usize(..self.words.len())]
    }

    fn bytes(&mut self, count: usize) -> Vec<u8> {
        (0..count).map(|_| self.random.u8(..)).collect()
    }
}
