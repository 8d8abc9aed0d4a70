//! Certificates of all shapes.

use bulkhead_net::{Certificates, Identity, TlsOptions, Trust};
use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslAcceptor, SslAcceptorBuilder, SslMethod};
use openssl::x509::extension::{BasicConstraints, ExtendedKeyUsage, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};

#[derive(Clone, Copy)]
pub struct Shape<'a> {
    pub subject: &'a str,
    pub names: &'a [&'a str],
    /// With none, it signs itself.
    pub issuer: Option<&'a Issued>,
    pub is_ca: bool,
    pub is_for_clients: bool,
    pub is_version_1: bool,
    pub has_expired: bool,
    pub curve: Nid,
}

pub const SERVER: Shape<'_> = Shape {
    subject: "localhost",
    names: &["127.0.0.1", "api.test"],
    issuer: None,
    is_ca: false,
    is_for_clients: false,
    is_version_1: false,
    has_expired: false,
    curve: Nid::X9_62_PRIME256V1,
};

pub const CA: Shape<'_> = Shape { subject: "authority", names: &[], is_ca: true, ..SERVER };

pub struct Issued {
    pub certificate: X509,
    pub key: PKey<Private>,
}

impl Shape<'_> {
    pub fn issue(self) -> Issued {
        self.try_issue().unwrap()
    }

    fn try_issue(self) -> Result<Issued, openssl::error::ErrorStack> {
        let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(self.curve)?)?)?;
        let mut subject = X509Name::builder()?;
        subject.append_entry_by_text("CN", self.subject)?;
        let subject = subject.build();

        let mut draft = X509::builder()?;
        draft.set_version(if self.is_version_1 { 0 } else { 2 })?;
        draft.set_issuer_name(self.issuer.map_or(&subject, |issuer| issuer.certificate.subject_name()))?;
        draft.set_subject_name(&subject)?;
        draft.set_not_before(&*Asn1Time::from_unix(0)?)?;
        draft.set_not_after(&*if self.has_expired { Asn1Time::from_unix(1)? } else { Asn1Time::days_from_now(1)? })?;
        draft.set_pubkey(&key)?;
        if self.is_ca {
            draft.append_extension(BasicConstraints::new().critical().ca().build()?)?;
        }
        if self.is_for_clients {
            draft.append_extension(ExtendedKeyUsage::new().client_auth().build()?)?;
        }
        if let [address, name] = self.names {
            let names = SubjectAlternativeName::new().ip(address).dns(name).build(&draft.x509v3_context(None, None))?;
            draft.append_extension(names)?;
        }
        draft.sign(self.issuer.map_or(&key, |issuer| &issuer.key), MessageDigest::sha256())?;
        Ok(Issued { certificate: draft.build(), key })
    }
}

impl Issued {
    /// The options of a client that trusts this alone.
    pub fn trusted(&self) -> TlsOptions {
        let certificates = Certificates::from_pem(&self.certificate.to_pem().unwrap()).unwrap();
        TlsOptions { trust: Trust::Only(certificates), ..TlsOptions::default() }
    }

    pub fn identity(&self) -> Identity {
        Identity::from_pem(&self.certificate.to_pem().unwrap(), &self.key.private_key_to_pem_pkcs8().unwrap()).unwrap()
    }

    pub fn acceptor(&self) -> SslAcceptorBuilder {
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
        acceptor.set_certificate(&self.certificate).unwrap();
        acceptor.set_private_key(&self.key).unwrap();
        acceptor
    }
}
