//! Runs a kubeconfig's `exec` command. Its standard output holds credentials, so no error quotes it.

use std::io::{self, IsTerminal};
use std::process::Stdio;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_net::Identity;
use kube::config::{Cluster, ExecConfig, ExecInteractiveMode};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::credential::{Credential, bearer};
use super::kubeconfig::data_or_file;

const LONGEST_OUTPUT: u64 = 1 << 20;

pub(super) async fn run(exec: &ExecConfig, cluster: &Cluster) -> Result<Credential> {
    let program = exec.command.as_deref().context("its exec has no command")?;
    let credential = output(program, exec, cluster).await.and_then(|output| parse(&output));
    credential.with_context(|| format!("the exec command {program}"))
}

async fn output(program: &str, exec: &ExecConfig, cluster: &Cluster) -> Result<Vec<u8>> {
    let interactive = exec.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    ensure!(interactive || exec.interactive_mode != Some(ExecInteractiveMode::Always), "it needs a terminal");
    let mut info =
        json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if exec.provide_cluster_info {
        info["spec"]["cluster"] = cluster_info(cluster)?;
    }

    let mut command = Command::new(program);
    command.args(exec.args.iter().flatten());
    command.envs(exec.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value"))));
    command.env("KUBERNETES_EXEC_INFO", info.to_string());
    // Standard error stays the host's, since that is where a command tells its user how to log in.
    command.stdin(if interactive { Stdio::inherit() } else { Stdio::null() }).stdout(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().map_err(|cause| match &exec.install_hint {
        Some(hint) if cause.kind() == io::ErrorKind::NotFound => anyhow!("it is not installed. {}", hint.trim()),
        _ => anyhow!("it cannot be run: {cause}"),
    })?;

    let mut output = Vec::new();
    child.stdout.take().context("it has no output")?.take(LONGEST_OUTPUT + 1).read_to_end(&mut output).await?;
    ensure!(output.len() as u64 <= LONGEST_OUTPUT, "it printed more than {LONGEST_OUTPUT} bytes");
    let status = child.wait().await?;
    ensure!(status.success(), "it failed with {status}");
    Ok(output)
}

fn cluster_info(cluster: &Cluster) -> Result<Value> {
    let Cluster { certificate_authority: file, certificate_authority_data: data, .. } = cluster;
    let authority = data_or_file("certificate-authority", data.as_deref(), file.as_deref())?;
    let config = cluster.extensions.iter().flatten().find(|it| it.name == "client.authentication.k8s.io/exec");
    Ok(json!({
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": authority.map(|pem| BASE64_STANDARD.encode(pem)),
        "proxy-url": cluster.proxy_url,
        "config": config.map(|it| &it.extension),
    }))
}

fn parse(output: &[u8]) -> Result<Credential> {
    // client-go takes YAML as well as JSON.
    let documents = bulkhead_yaml::documents(&String::from_utf8_lossy(output)).unwrap_or_default();
    let status = documents.first().and_then(|it| it.get("status")).context("it printed no ExecCredential")?;
    let field = |name: &str| status[name].as_str().filter(|text| !text.is_empty());

    let authorization = field("token").map(bearer).transpose()?;
    let identity = match (field("clientCertificateData"), field("clientKeyData")) {
        (Some(chain), Some(key)) => Some(Identity::from_pem(chain.as_bytes(), key.as_bytes())?),
        (None, None) if authorization.is_some() => None,
        _ => bail!("it printed neither a token nor a certificate with its key"),
    };
    let expires = field("expirationTimestamp").map(str::parse).transpose();
    let expires = expires.map_err(|_| anyhow!("its expirationTimestamp is not an RFC 3339 time"))?;
    Ok(Credential { authorization, identity, expires })
}
