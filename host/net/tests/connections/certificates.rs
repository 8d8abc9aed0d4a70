//! Which certificates are accepted, and what is said of the others.

use bulkhead_net::{ErrorKind, Identity, Trust};
use openssl::nid::Nid;
use openssl::ssl::SslVerifyMode;
use openssl::symm::Cipher;

use crate::issuing::*;
use crate::*;

/// The server shows the chain, whose first certificate is its own.
async fn visit(chain: &[&Issued], host: &str, options: &TlsOptions) -> Result<String, Error> {
    let mut acceptor = chain[0].acceptor();
    chain[1..].iter().for_each(|issuer| acceptor.add_extra_chain_cert(issuer.certificate.clone()).unwrap());
    let port = serve(Some(acceptor.build())).await;
    get(connector(options, Proxies::default()), format!("https://{host}:{port}/")).await
}

#[tokio::test]
async fn any_certificate_of_the_chain_may_be_the_trusted_one() {
    let root = CA.issue();
    let intermediate = Shape { subject: "intermediate", issuer: Some(&root), ..CA }.issue();
    let server = Shape { issuer: Some(&intermediate), curve: Nid::SECP521R1, ..SERVER }.issue();
    for trusted in [&root, &intermediate, &server] {
        visit(&[&server, &intermediate, &root], "127.0.0.1", &trusted.trusted()).await.unwrap();
    }
    visit(&[&server], "127.0.0.1", &server.trusted()).await.unwrap();
}

#[tokio::test]
async fn a_self_signed_certificate_that_is_a_ca_is_trusted_and_its_twin_is_not() {
    let server = Shape { is_ca: true, ..SERVER }.issue();
    let twin = Shape { is_ca: true, ..SERVER }.issue();
    visit(&[&server], "127.0.0.1", &server.trusted()).await.unwrap();
    assert_eq!(visit(&[&twin], "127.0.0.1", &server.trusted()).await.unwrap_err().kind, ErrorKind::Untrusted);
    visit(&[&twin], "127.0.0.1", &TlsOptions { trust: Trust::Anyone, ..TlsOptions::default() }).await.unwrap();
}

#[tokio::test]
async fn a_pinned_certificate_vouches_for_no_other() {
    let authority = CA.issue();
    let pinned = Shape { subject: "pinned", issuer: Some(&authority), ..SERVER }.issue();
    let sibling = Shape { subject: "pinned", issuer: Some(&authority), ..SERVER }.issue();
    let child = Shape { issuer: Some(&pinned), ..SERVER }.issue();
    visit(&[&sibling, &authority], "127.0.0.1", &pinned.trusted()).await.unwrap_err();
    visit(&[&child, &pinned], "127.0.0.1", &pinned.trusted()).await.unwrap_err();
}

#[tokio::test]
async fn a_refusal_says_what_is_wrong_with_the_certificate() {
    for (shape, host, words) in [
        (Shape { has_expired: true, ..SERVER }, "127.0.0.1", "has expired"),
        (Shape { is_for_clients: true, ..SERVER }, "127.0.0.1", "serverAuth"),
        (Shape { names: &["192.0.2.1", "api.test"], ..SERVER }, "127.0.0.1", "127.0.0.1 among its subject alternative"),
        (Shape { names: &[], ..SERVER }, "localhost", "localhost among its subject alternative names"),
    ] {
        let server = shape.issue();
        let refusal = visit(&[&server], host, &server.trusted()).await.unwrap_err();
        assert!(refusal.message.contains(words), "{refusal}");
    }
}

#[tokio::test]
async fn a_server_name_takes_the_place_of_the_urls() {
    let server = SERVER.issue();
    let named = |name: &str| TlsOptions { server_name: Some(name.into()), ..server.trusted() };
    visit(&[&server], "localhost", &named("api.test")).await.unwrap();
    visit(&[&server], "127.0.0.1", &named("other.test")).await.unwrap_err();
}

#[tokio::test]
async fn a_client_certificate_may_be_of_version_1() {
    let authority = CA.issue();
    let server = Shape { issuer: Some(&authority), ..SERVER }.issue();
    let client = Shape { names: &[], issuer: Some(&authority), is_version_1: true, ..SERVER }.issue();
    let mut acceptor = server.acceptor();
    acceptor.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    acceptor.cert_store_mut().add_cert(authority.certificate.clone()).unwrap();
    let url = format!("https://127.0.0.1:{}/", serve(Some(acceptor.build())).await);

    let known = TlsOptions { identity: Some(client.identity()), ..authority.trusted() };
    get(connector(&known, Proxies::default()), url.clone()).await.unwrap();
    get(connector(&authority.trusted(), Proxies::default()), url).await.unwrap_err();
}

#[test]
fn a_key_that_is_encrypted_or_of_another_certificate_is_refused() {
    let own = SERVER.issue();
    let refusal =
        |key: Vec<u8>| Identity::from_pem(&own.certificate.to_pem().unwrap(), &key).err().unwrap().to_string();
    let encrypted = own.key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_128_cbc(), b"hunter2").unwrap();
    assert!(refusal(encrypted).contains("passphrase"));
    assert!(refusal(SERVER.issue().key.private_key_to_pem_pkcs8().unwrap()).contains("does not belong"));
}
