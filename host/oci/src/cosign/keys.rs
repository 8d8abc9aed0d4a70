//! The public keys that the admin trusts.

use std::{
    fmt::{self, Display},
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use openssl::{
    hash::MessageDigest,
    nid::Nid,
    pkey::{Id, PKey, Public},
    sign::Verifier,
};
use sha2::{Digest, Sha256};

const BEGIN: &str = "-----BEGIN PUBLIC KEY-----";
const END: &str = "-----END PUBLIC KEY-----";
const LARGEST_FILE: u64 = 1 << 20;
const SUPPORTED: &str = "use ECDSA with P-256, P-384 or P-521, or RSA with at least 2048 bits";

/// Tells one key from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyId([u8; 32]);

/// What a PEM file, or a folder of them, held when it was read. It displays as a phrase for a refusal.
#[derive(Debug, PartialEq)]
pub struct PublicKeys {
    path: PathBuf,
    keys: Vec<PublicKey>,
    problems: Vec<String>,
}

#[derive(Debug)]
struct PublicKey {
    id: KeyId,
    key: PKey<Public>,
    /// Those that cosign may have used with it.
    hashes: &'static [Nid],
}

impl PublicKeys {
    /// What cannot be read gives no key, and is among the [`problems`](Self::problems). This blocks.
    pub fn read(path: &Path) -> Self {
        let mut all = Self { path: path.into(), keys: Vec::new(), problems: Vec::new() };
        match files_at(path) {
            Ok(files) => files.iter().for_each(|file| all.add_file(file)),
            Err(cause) => all.problems.push(format!("{}: {cause}", path.display())),
        }
        all
    }

    /// One line for each file or key that is of no use.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    pub fn contains(&self, id: KeyId) -> bool {
        self.keys.iter().any(|key| key.id == id)
    }

    pub(super) fn ensure_some(&self) -> Result<(), String> {
        if self.keys.is_empty() { Err(format!("no signature can count, since there are {self}")) } else { Ok(()) }
    }

    pub(super) fn signer_of(&self, message: &[u8], signature: &[u8]) -> Option<KeyId> {
        self.keys.iter().find(|key| key.has_signed(message, signature)).map(|key| key.id)
    }

    fn add_file(&mut self, file: &Path) {
        for key in keys_in(file).unwrap_or_else(|cause| vec![Err(cause)]) {
            match key {
                Ok(key) => self.keys.push(key),
                Err(cause) => self.problems.push(format!("{}: {cause}", file.display())),
            }
        }
    }
}

impl Display for PublicKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let which = if self.keys.is_empty() { "no" } else { "the" };
        write!(f, "{which} trusted keys in {}", self.path.display())?;
        self.problems.iter().take(3).try_for_each(|problem| write!(f, " ({problem})"))
    }
}

/// Hidden entries are passed over, since a ConfigMap's volume keeps its own books in them.
fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.metadata()?.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") && !entry.path().is_dir() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

fn keys_in(file: &Path) -> anyhow::Result<Vec<anyhow::Result<PublicKey>>> {
    let metadata = file.metadata()?;
    ensure!(metadata.is_file() && metadata.len() <= LARGEST_FILE, "it is not a file of at most 1 MiB");
    let mut bytes = Vec::new();
    File::open(file)?.take(LARGEST_FILE).read_to_end(&mut bytes)?;
    // PEM is ASCII, so this also reads the UTF-16 that PowerShell writes.
    let text: String = bytes.into_iter().filter(|byte| (1..128).contains(byte)).map(char::from).collect();
    let keys: Vec<_> = text.split(BEGIN).skip(1).map(PublicKey::parse).collect();
    ensure!(!keys.is_empty() || !text.contains("PRIVATE KEY"), "it is a private key: give the public one, cosign.pub");
    ensure!(!keys.is_empty(), "it has no line {BEGIN}");
    Ok(keys)
}

impl PublicKey {
    /// Takes what follows the first line of a PEM block.
    fn parse(block: &str) -> anyhow::Result<Self> {
        let (encoded, _) = block.split_once(END).context("a key in it is cut short")?;
        let der = BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>()).unwrap_or_default();
        let key = PKey::public_key_from_der(&der).ok().context("a key in it is damaged")?;
        let curve = key.ec_key().ok().and_then(|key| key.group().curve_name());
        // Before version 3, cosign used SHA-256 with every curve.
        let hashes: &[Nid] = match (key.id(), curve) {
            (Id::EC, Some(Nid::X9_62_PRIME256V1)) => &[Nid::SHA256],
            (Id::EC, Some(Nid::SECP384R1)) => &[Nid::SHA384, Nid::SHA256],
            (Id::EC, Some(Nid::SECP521R1)) => &[Nid::SHA512, Nid::SHA256],
            (Id::RSA, _) if key.bits() >= 2048 => &[Nid::SHA256],
            (Id::RSA, _) => bail!("an RSA key of {} bits is not supported: {SUPPORTED}", key.bits()),
            (id, curve) => {
                let algorithm = curve.unwrap_or(Nid::from_raw(id.as_raw()));
                let name = if id == Id::ED25519 { "Ed25519" } else { algorithm.short_name().unwrap_or("unknown") };
                bail!("a key of the type {name} is not supported: {SUPPORTED}")
            }
        };
        Ok(Self { id: KeyId(Sha256::digest(&der).into()), key, hashes })
    }

    fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let verify = |hash| Verifier::new(hash, &self.key)?.verify_oneshot(signature, message);
        self.hashes.iter().copied().filter_map(MessageDigest::from_nid).any(|hash| verify(hash).unwrap_or(false))
    }
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}
