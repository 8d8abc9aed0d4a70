//! A serving certificate with its key and its CA.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use openssl::asn1::Asn1Time;
use openssl::bn::{BigNum, MsbOption};
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslAcceptor, SslMethod, SslVerifyMode};
use openssl::stack::Stack;
use openssl::x509::extension::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAlternativeName, SubjectKeyIdentifier,
};
use openssl::x509::store::{X509Store, X509StoreBuilder};
use openssl::x509::verify::{X509VerifyFlags, X509VerifyParam};
use openssl::x509::{X509, X509Builder, X509Name, X509StoreContext};

/// The API server's clock may be behind.
const BACKDATED_SECONDS: i64 = 3600;

/// The content of `ca.crt`, `tls.crt` and `tls.key`.
#[derive(Clone, PartialEq)]
pub struct Pems(pub [Vec<u8>; 3]);

impl Pems {
    pub const FILES: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];

    /// A new CA, and the one certificate that it will ever sign: its key is not kept.
    pub fn issue(host: &str, lifetime: Duration) -> Result<Self> {
        let now = Timestamp::now().as_second();
        let validity = [now - BACKDATED_SECONDS, now.saturating_add_unsigned(lifetime.as_secs())];

        let (mut authority, authority_key) = draft(&format!("bulkhead-webhooks-ca@{now}"), validity, None)?;
        authority.append_extension(BasicConstraints::new().critical().ca().pathlen(0).build()?)?;
        authority.append_extension(KeyUsage::new().critical().key_cert_sign().build()?)?;
        authority.append_extension(SubjectKeyIdentifier::new().build(&authority.x509v3_context(None, None))?)?;
        authority.sign(&authority_key, MessageDigest::sha256())?;
        let authority = authority.build();

        let (mut leaf, key) = draft("bulkhead-webhooks", validity, Some(&authority))?;
        let mut names = SubjectAlternativeName::new();
        if host.parse::<IpAddr>().is_ok() {
            names.ip(host)
        } else {
            names.dns(host)
        };
        let context = leaf.x509v3_context(Some(&authority), None);
        let names = names.build(&context)?;
        let issuer = AuthorityKeyIdentifier::new().keyid(true).build(&context)?;
        leaf.append_extension(names)?;
        leaf.append_extension(issuer)?;
        leaf.append_extension(KeyUsage::new().critical().digital_signature().build()?)?;
        leaf.append_extension(ExtendedKeyUsage::new().server_auth().build()?)?;
        leaf.sign(&authority_key, MessageDigest::sha256())?;
        Ok(Self([authority.to_pem()?, leaf.build().to_pem()?, key.private_key_to_pem_pkcs8()?]))
    }
}

fn draft(name: &str, [from, until]: [i64; 2], issuer: Option<&X509>) -> Result<(X509Builder, PKey<Private>)> {
    let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?)?)?;
    let mut subject = X509Name::builder()?;
    subject.append_entry_by_nid(Nid::COMMONNAME, name)?;
    let subject = subject.build();
    let mut serial = BigNum::new()?;
    serial.rand(127, MsbOption::ONE, false)?;

    let mut draft = X509::builder()?;
    draft.set_version(2)?;
    draft.set_serial_number(&*serial.to_asn1_integer()?)?;
    draft.set_subject_name(&subject)?;
    draft.set_issuer_name(issuer.map_or(&*subject, |issuer| issuer.subject_name()))?;
    draft.set_not_before(&*Asn1Time::from_unix(from)?)?;
    draft.set_not_after(&*Asn1Time::from_unix(until)?)?;
    draft.set_pubkey(&key)?;
    Ok((draft, key))
}

/// One that the API server would accept now, given its authorities.
pub struct Certificate {
    pub pems: Pems,
    /// Each as PEM.
    pub authorities: Vec<String>,
    pub expires: Timestamp,
    pub acceptor: SslAcceptor,
}

impl Certificate {
    /// With `client_authorities`, a client needs a certificate from one of them.
    pub fn new(pems: Pems, host: &str, client_authorities: &[X509]) -> Result<Self> {
        let [authorities, chain, key] = &pems.0;
        let authorities = read_certificates(authorities).context("ca.crt")?;
        let mut chain = read_certificates(chain).context("tls.crt")?;
        let leaf = chain.remove(0);
        // With no passphrase given, OpenSSL would ask for one on the terminal.
        let key = PKey::private_key_from_pem_passphrase(key, b"").ok().context("tls.key is no plain key in PEM")?;
        ensure!(leaf.public_key()?.public_eq(&key), "tls.key is not the key of tls.crt");
        verify(&leaf, &chain, &authorities, host)?;

        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        acceptor.set_certificate(&leaf)?;
        acceptor.set_private_key(&key)?;
        chain.into_iter().try_for_each(|issuer| acceptor.add_extra_chain_cert(issuer))?;
        // Otherwise each record takes two reads.
        acceptor.set_read_ahead(true);
        if !client_authorities.is_empty() {
            acceptor.set_verify_cert_store(store(client_authorities, X509VerifyParam::new()?)?)?;
            acceptor.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
            acceptor.set_session_id_context(b"bulkhead")?;
        }
        let since_epoch = Asn1Time::from_unix(0)?.diff(leaf.not_after())?;
        let expires = Timestamp::from_second(i64::from(since_epoch.days) * 86_400 + i64::from(since_epoch.secs));
        let authorities = authorities.iter().map(|it| Ok(String::from_utf8(it.to_pem()?)?)).collect::<Result<_>>()?;
        Ok(Self { pems, authorities, expires: expires.unwrap_or(Timestamp::MAX), acceptor: acceptor.build() })
    }

    /// Zero once it has expired.
    pub fn remaining(&self) -> Duration {
        self.expires.duration_since(Timestamp::now()).try_into().unwrap_or_default()
    }
}

pub fn read_certificates(pem: &[u8]) -> Result<Vec<X509>> {
    X509::stack_from_pem(pem).ok().filter(|all| !all.is_empty()).context("it holds no certificate in PEM")
}

fn verify(leaf: &X509, chain: &[X509], authorities: &[X509], host: &str) -> Result<()> {
    let mut wanted = X509VerifyParam::new()?;
    match host.parse() {
        Ok(address) => wanted.set_ip(address)?,
        Err(_) => wanted.set_host(host)?,
    }
    let mut issuers = Stack::new()?;
    chain.iter().try_for_each(|issuer| issuers.push(issuer.clone()))?;
    let fault = X509StoreContext::new()?.init(&*store(authorities, wanted)?, leaf, &issuers, |context| {
        Ok((!context.verify_cert()?).then(|| context.error()))
    })?;
    fault.map_or(Ok(()), |fault| Err(anyhow::anyhow!("tls.crt is not valid for {host} under ca.crt: {fault}")))
}

fn store(authorities: &[X509], mut wanted: X509VerifyParam) -> Result<X509Store> {
    // As in Go, an authority need not be a root.
    wanted.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    let mut store = X509StoreBuilder::new()?;
    store.set_param(&wanted)?;
    authorities.iter().try_for_each(|authority| store.add_cert(authority.clone()))?;
    Ok(store.build())
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);

    fn fault(pems: Pems, host: &str) -> String {
        format!("{:#}", Certificate::new(pems, host, &[]).err().expect("a fault"))
    }

    #[test]
    fn a_new_certificate_is_backdated_and_valid_for_its_host_alone() {
        for host in ["hooks.ops.svc", "127.0.0.1", "::1"] {
            let pems = Pems::issue(host, DAY).unwrap();
            let certificate = Certificate::new(pems.clone(), host, &[]).unwrap();
            assert!(certificate.remaining() > DAY / 2 && certificate.remaining() <= DAY);
            let a_while_ago = Asn1Time::from_unix(Timestamp::now().as_second() - 600).unwrap();
            assert!(pems.0[..2].iter().all(|pem| X509::from_pem(pem).unwrap().not_before() < a_while_ago));
            assert!(fault(pems, "other.example").contains("not valid for other.example"));
        }
    }

    #[test]
    fn files_that_do_not_belong_together_are_named() {
        let [one, other] = [(); 2].map(|()| Pems::issue("a.example", DAY).unwrap());
        for (file, message) in ["under ca.crt", "not the key of", "not the key of"].into_iter().enumerate() {
            let mut mixed = one.clone();
            mixed.0[file].clone_from(&other.0[file]);
            assert!(fault(mixed.clone(), "a.example").contains(message));
            mixed.0[file].clear();
            assert!(fault(mixed, "a.example").starts_with(Pems::FILES[file]));
        }
    }
}
