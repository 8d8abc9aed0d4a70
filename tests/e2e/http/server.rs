//! A server on loopback that behaves and misbehaves as a request's path says, and notes all that it gets.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use flate2::write::GzEncoder;
use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslAcceptor, SslMethod, SslVerifyMode};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};
use parking_lot::Mutex;

use crate::support::*;

#[derive(Clone, Debug)]
pub struct Seen {
    /// The request line and the headers, as they came.
    pub head: String,
    pub body: String,
    /// How many requests its connection had before it.
    pub earlier: usize,
    /// The name in the client's certificate.
    pub client: Option<String>,
}

impl Seen {
    pub fn target(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

#[derive(Default)]
struct Books {
    seen: Vec<Seen>,
    accepted: usize,
    open: usize,
    is_stopped: bool,
}

pub struct Server {
    pub address: SocketAddr,
    pub origin: String,
    books: Arc<Mutex<Books>>,
}

impl Server {
    pub fn plain() -> Self {
        Self::start(None)
    }

    /// It asks for a client certificate, and takes any or none.
    pub fn with_tls(own: &Certificate) -> Result<Self> {
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        acceptor.set_certificate(&own.certificate)?;
        acceptor.set_private_key(&own.key)?;
        acceptor.set_verify_callback(SslVerifyMode::PEER, |_, _| true);
        Ok(Self::start(Some(acceptor.build())))
    }

    fn start(tls: Option<SslAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let address = listener.local_addr().expect("an address");
        let origin = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let server = Self { address, origin, books: Arc::default() };
        let books = server.books.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !books.lock().is_stopped) {
                let books = books.clone();
                let tls = tls.clone();
                thread::spawn(move || accept(stream, tls, &books));
            }
        });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.books.lock().seen.clone()
    }

    pub fn count(&self, target: &str) -> usize {
        self.seen().iter().filter(|seen| seen.target() == target).count()
    }

    /// How many connections it has had.
    pub fn accepted(&self) -> usize {
        self.books.lock().accepted
    }

    #[track_caller]
    pub fn expect_open(&self, connections: usize) -> impl Future<Output = ()> {
        eventually("so many connections are open", async move || {
            let open = self.books.lock().open;
            ensure!(open == connections, "{open} are");
            Ok(())
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.books.lock().is_stopped = true;
        _ = TcpStream::connect(self.address);
    }
}

fn accept(stream: TcpStream, tls: Option<SslAcceptor>, books: &Mutex<Books>) {
    books.lock().accepted += 1;
    books.lock().open += 1;
    match tls {
        None => _ = serve(stream, None, books),
        Some(tls) => {
            if let Ok(stream) = tls.accept(stream) {
                let name =
                    |it: X509| String::from_utf8(it.subject_name().entries().next()?.data().as_slice().into()).ok();
                let client = stream.ssl().peer_certificate().and_then(name);
                _ = serve(stream, client, books);
            }
        }
    }
    books.lock().open -= 1;
}

fn serve(stream: impl Read + Write, client: Option<String>, books: &Mutex<Books>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    for earlier in 0.. {
        let mut seen = Seen { head: String::new(), body: String::new(), earlier, client: client.clone() };
        while !seen.head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut seen.head)? == 0 {
                return Ok(());
            }
        }
        let length = seen.header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
        stream.by_ref().take(length).read_to_string(&mut seen.body)?;
        books.lock().seen.push(seen.clone());
        let number = books.lock().seen.len();
        answer(&seen, number, stream.get_mut())?;
    }
    Ok(())
}

/// An error closes the connection.
fn answer(seen: &Seen, number: usize, stream: &mut impl Write) -> io::Result<()> {
    let mut reply = |status: &str, headers: &[u8], body: &[u8]| {
        let start = format!("HTTP/1.1 {status} Whatever\r\ncontent-length: {}\r\n", body.len());
        stream.write_all(&[start.as_bytes(), headers, b"\r\n", body].concat())
    };
    let gzip = |body: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(body).and_then(|()| encoder.finish())
    };
    match seen.target().split(['/', '?']).skip(1).collect::<Vec<_>>()[..] {
        ["status", status] => reply(status, b"location: /moved\r\n", b""),
        ["cookies"] => reply("200", b"set-cookie: a=1\r\nset-cookie: b=2\r\nlatin: \xe9\r\n", b""),
        ["login"] => reply("200", b"", format!("session-canary-{number}").as_bytes()),
        ["quote", ..] => reply("500", b"", format!("{}{}", seen.head, seen.body).as_bytes()),
        ["gzip"] => reply("200", b"content-encoding: gzip\r\n", &gzip(b"unpacked")?),
        ["bomb"] => reply("200", b"content-encoding: gzip\r\n", &gzip(&[0; 1 << 20])?.repeat(20)),
        ["headers"] => reply("200", &b"a: b\r\n".repeat(10_000), b""),
        ["hang"] => Ok(()),
        ["close", ..] => Err(io::ErrorKind::ConnectionAborted.into()),
        ["close-if-reused"] if seen.earlier > 0 => Err(io::ErrorKind::ConnectionAborted.into()),
        [pace @ ("endless" | "trickle")] => {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let (bytes, pause) = if pace == "endless" { (1 << 16, 0) } else { (1, 20) };
            loop {
                stream.write_all(&vec![b'a'; bytes])?;
                thread::sleep(Duration::from_millis(pause));
            }
        }
        _ => reply("200", b"", b"ok"),
    }
}

/// It signs itself, and is good for 127.0.0.1.
pub struct Certificate {
    certificate: X509,
    key: PKey<Private>,
}

impl Certificate {
    pub fn new(common_name: &str) -> Result<Self> {
        let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?)?)?;
        let mut name = X509Name::builder()?;
        name.append_entry_by_text("CN", common_name)?;
        let name = name.build();
        let mut draft = X509::builder()?;
        draft.set_version(2)?;
        draft.set_subject_name(&name)?;
        draft.set_issuer_name(&name)?;
        draft.set_not_before(&*Asn1Time::from_unix(0)?)?;
        draft.set_not_after(&*Asn1Time::days_from_now(1)?)?;
        draft.set_pubkey(&key)?;
        draft.append_extension(
            SubjectAlternativeName::new().ip("127.0.0.1").build(&draft.x509v3_context(None, None))?,
        )?;
        draft.sign(&key, MessageDigest::sha256())?;
        Ok(Self { certificate: draft.build(), key })
    }

    /// As a Secret's `stringData`.
    pub fn data(&self) -> Result<Value> {
        let certificate = String::from_utf8(self.certificate.to_pem()?)?;
        let key = String::from_utf8(self.key.private_key_to_pem_pkcs8()?)?;
        Ok(json!({"tls.crt": certificate, "tls.key": key, "ca.crt": certificate}))
    }
}
