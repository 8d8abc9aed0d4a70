//! The certificate: the host's own after a long outage, and one from files.

use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_control_plane::loopback_certificate;
use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::x509::X509;

use super::stage::*;
use crate::guests::stage::assert_has;
use crate::support::*;

async fn expect_denial(cluster: &Cluster) -> Result<()> {
    refusal(&create(cluster, &thing(cluster, "denied", "deny"), "").await?, 422);
    Ok(())
}

async fn bundle(cluster: &Cluster) -> Result<String> {
    let stored = cluster.get(&configuration(cluster, "Validating")).await?.context("nothing is registered")?;
    Ok(decoded(&stored["webhooks"][0]["clientConfig"]["caBundle"]))
}

/// The PEMs of a certificate that is its own CA, and of its key.
fn self_signed(has_expired: bool) -> Result<[Vec<u8>; 2]> {
    let (mut certificate, key) = loopback_certificate()?;
    if has_expired {
        let mut expired = X509::builder()?;
        expired.set_version(2)?;
        expired.set_subject_name(certificate.subject_name())?;
        expired.set_issuer_name(certificate.subject_name())?;
        expired.set_not_before(&*Asn1Time::from_unix(1)?)?;
        expired.set_not_after(&*Asn1Time::from_unix(2)?)?;
        expired.set_pubkey(&key)?;
        let names = openssl::x509::extension::SubjectAlternativeName::new()
            .ip("127.0.0.1")
            .build(&expired.x509v3_context(None, None))?;
        expired.append_extension(names)?;
        expired.sign(&key, MessageDigest::sha256())?;
        certificate = expired.build();
    }
    Ok([certificate.to_pem()?, key.private_key_to_pem_pkcs8()?])
}

#[tokio::test]
async fn a_certificate_that_expired_while_no_host_ran_is_replaced() -> Result<()> {
    let cluster = Cluster::shared().await;
    let mut replica = start_doorman(&cluster, doorman(&cluster, json!([{"name": "check"}]))).await?;
    replica.host.stop().await;
    let [certificate, key] = self_signed(true)?.map(|pem| BASE64_STANDARD.encode(pem));
    let mut expired = secret(&cluster);
    expired["data"] = json!({"ca.crt": certificate, "tls.crt": certificate, "tls.key": key});
    cluster.patch(&expired).await?;

    replica.host.start().await;
    expect_denial(&cluster).await?;

    // At rest it only reads, and what someone deletes comes back.
    let writes = cluster.requests().writes().len();
    cluster.delete(&configuration(&cluster, "Validating")).await?;
    expect_validators(&cluster, &["check"]).await;
    replica.host.stop().await;
    assert_eq!(cluster.requests().writes().len(), writes + 1);
    Ok(())
}

#[tokio::test]
async fn files_are_followed_with_no_restart_and_no_secret() -> Result<()> {
    let cluster = Cluster::shared().await;
    let folder = Scratch::new("certificate")?;
    let write = |[certificate, key]: [Vec<u8>; 2]| {
        for (file, pem) in [("ca.crt", &certificate), ("tls.crt", &certificate), ("tls.key", &key)] {
            folder.write(file, pem)?;
        }
        anyhow::Ok(String::from_utf8(certificate)?)
    };
    let mut replica = with_doorman(&cluster, doorman(&cluster, json!([{"name": "check"}]))).await?;
    write(self_signed(true)?)?;
    replica.host.env("BULKHEAD_WEBHOOK_CERT_DIR", folder.path()).spawn();
    ensure!(!replica.host.wait_for_exit().await.success());
    assert_has(&replica.host.log(), &["tls.crt is not valid for 127.0.0.1", "expired"]);

    let first = write(self_signed(false)?)?;
    replica.host.start().await;
    assert_eq!(bundle(&cluster).await?, first);
    let second = write(self_signed(false)?)?;
    eventually("the new certificate is served", async || {
        expect_denial(&cluster).await?;
        ensure!(replica.host.log().matches("serving webhooks under a new certificate").count() == 2);
        Ok(())
    })
    .await;
    assert_has(&bundle(&cluster).await?, &[&first, &second]);
    ensure!(cluster.get(&secret(&cluster)).await?.is_none());
    Ok(())
}

#[tokio::test]
async fn with_a_client_ca_only_its_clients_are_answered() -> Result<()> {
    let cluster = Cluster::shared().await;
    let folder = Scratch::new("clients")?;
    let known = self_signed(false)?;
    let mut replica = with_doorman(&cluster, doorman(&cluster, json!([{"name": "check"}]))).await?;
    replica.host.env("BULKHEAD_WEBHOOK_CLIENT_CA", folder.write("ca.crt", &known[0])?).start().await;
    let post_as = async |[certificate, key]: &[Vec<u8>; 2]| {
        let client = reqwest::Client::builder().no_proxy().danger_accept_invalid_certs(true);
        let client = client.identity(reqwest::Identity::from_pkcs8_pem(certificate, key)?).build()?;
        anyhow::Ok(client.post(replica.url()).send().await?.status())
    };
    assert_eq!(post_as(&known).await?, 404);
    ensure!(post_as(&self_signed(false)?).await.is_err() && replica.post("/", String::new()).await.is_err());
    Ok(())
}
