//! A host whose exec command hands out client certificates that last seconds.

use std::fs;
use std::path::Path;
use std::time::Duration;

use bulkhead_control_plane::kubeconfig;
use jiff::Timestamp;
use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::BasicConstraints;
use openssl::x509::{X509, X509Name};
use tokio::time::{Instant, interval};

use crate::faults::stage::Stage;
use crate::faults::workload::Workload;
use crate::support::*;

/// For how many seconds ahead certificates are issued.
const HORIZON: i64 = 600;
const PUPPET_COUNT: usize = 20;

/// The CA's own certificate, or with a CA an administrator's. One key serves for all.
fn issue(key: &PKey<Private>, ca: Option<&X509>, ends: i64) -> Result<X509> {
    let mut name = X509Name::builder()?;
    name.append_entry_by_text("O", "system:masters")?;
    name.append_entry_by_text("CN", if ca.is_some() { "host" } else { "ca" })?;
    let name = name.build();
    let mut draft = X509::builder()?;
    draft.set_pubkey(key)?;
    draft.set_version(2)?;
    if ca.is_none() {
        draft.append_extension(BasicConstraints::new().critical().ca().build()?)?;
    }
    draft.set_subject_name(&name)?;
    draft.set_issuer_name(ca.map_or(&name, |ca| ca.subject_name()))?;
    draft.set_not_after(&*Asn1Time::from_unix(ends)?)?;
    draft.set_not_before(&*Asn1Time::from_unix(0)?)?;
    draft.sign(key, MessageDigest::sha256())?;
    Ok(draft.build())
}

/// Writes `ca`, and the command's output for each coming second in a file named after it.
fn issue_ahead(folder: &Scratch, lifetime: i64) -> Result<()> {
    let key = PKey::ec_gen("prime256v1")?;
    let key_pem = String::from_utf8(key.private_key_to_pem_pkcs8()?)?;
    let now = Timestamp::now().as_second();
    let ca = issue(&key, None, now + 2 * HORIZON)?;
    folder.write("ca", ca.to_pem()?)?;
    for second in now..now + HORIZON {
        let ends = second + lifetime;
        let certificate = String::from_utf8(issue(&key, Some(&ca), ends)?.to_pem()?)?;
        let expiry = Timestamp::from_second(ends)?;
        let status =
            json!({"clientCertificateData": certificate, "clientKeyData": key_pem, "expirationTimestamp": expiry});
        folder.write(&format!("{second}.stated"), json!({"status": status}).to_string())?;
        let status = json!({"clientCertificateData": certificate, "clientKeyData": key_pem});
        folder.write(&format!("{second}.unstated"), json!({"status": status}).to_string())?;
    }
    Ok(())
}

fn runs(folder: &Path) -> usize {
    fs::read_to_string(folder.join("runs")).unwrap_or_default().lines().count()
}

/// Edits objects until the command has run this many more times. Every other time it keeps the expiry to itself, so that the
/// host learns of it from a 401.
async fn churn_through_renewals(lifetime: i64, renewals: usize, edits_per_second: u32) -> Result<()> {
    let folder = Scratch::new("credentials")?;
    issue_ahead(&folder, lifetime)?;
    let options = Options { client_ca: Some(folder.path().join("ca")), ..Options::default() };
    let mut stage = Stage::on(Cluster::own_with(options).await).await;

    let script = r#"cd "$0"; echo >>runs; [ $(($(wc -l <runs) % 2)) = 1 ] || un=un; cat "$(date +%s).${un}stated""#;
    let user = json!({"exec": {"command": "sh", "args": ["-c", script, folder.path()]}});
    let plane = stage.cluster.plane();
    let files = [
        folder.path().join("missing"),
        folder.write("emptied", "current-context: ''")?,
        folder.write("kubeconfig", kubeconfig(&plane.url(), &plane.certificate_pem(), &user))?,
    ];
    stage.host.env("KUBECONFIG", std::env::join_paths(files)?).env("HTTPS_PROXY", "unusable://not-for-loopback");
    stage.host.args(["--leader-elect", "--watch-timeout", "5"]);
    stage.script([Workload::controller()]);
    let workload = Workload::new(&stage, PUPPET_COUNT, 0).await?;
    stage.host.start().await;
    workload.expect_convergence(&stage, Duration::from_secs(90)).await;
    let lease = named("coordination.k8s.io/v1", "Lease", "default", "bulkhead-puppet");
    let before = stage.cluster.expect(&lease).await;

    let wanted_runs = runs(folder.path()) + renewals;
    let began = Instant::now();
    let mut ticks = interval(Duration::from_secs(1) / edits_per_second);
    let mut edits = 0;
    while runs(folder.path()) < wanted_runs {
        ensure!(began.elapsed().as_secs() < HORIZON as u64 / 2, "the command ran {} times", runs(folder.path()));
        ticks.tick().await;
        edits += 1;
        stage.set(&format!("puppet-{}", edits % PUPPET_COUNT), json!({"value": edits.to_string()})).await?;
    }
    workload.expect_convergence(&stage, Duration::from_secs(90)).await;

    let metrics = stage.host.metrics().await?;
    let reconciles = metrics.sum("controller_runtime_reconcile_total", &[])?;
    let refusals = metrics.sum("rest_client_requests_total", &[("code", "401")])?;
    println!("{:?}: {edits} edits, {reconciles} reconciles, {refusals} answers of 401", began.elapsed());
    assert_eq!(metrics.sum("controller_runtime_reconcile_errors_total", &[])?, 0.0);
    assert_eq!(metrics.sum("bulkhead_watch_errors_total", &[]).unwrap_or_default(), 0.0);
    let after = stage.cluster.expect(&lease).await;
    assert_eq!(after["spec"]["acquireTime"], before["spec"]["acquireTime"]);
    assert_ne!(after["spec"]["renewTime"], before["spec"]["renewTime"]);
    Ok(())
}

#[tokio::test]
async fn credentials_are_renewed_when_they_expire_and_when_they_are_refused() -> Result<()> {
    churn_through_renewals(6, 2, 5).await
}

#[tokio::test]
#[ignore = "it takes two minutes"]
async fn credentials_of_ten_seconds_cost_no_reconcile_in_two_minutes() -> Result<()> {
    churn_through_renewals(10, 13, 20).await
}
