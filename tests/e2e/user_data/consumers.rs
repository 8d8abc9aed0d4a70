//! The generated files, given to the programs that read them on a node.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bulkhead_control_plane::{Port, Process};
use flate2::read::GzDecoder;
use http::Method;

use super::fleet::{Fleet, PLUGIN, Secrets, data};
use crate::support::*;

/// HAProxy resolves the server's name even to check its configuration, so these clusters' servers are on loopback.
const SERVER: &str = "https://api.shop.example:6443";

#[tokio::test]
async fn the_programs_of_a_node_accept_every_form_of_its_files() -> Result<()> {
    let fleet = Fleet::start().await?;
    let port = Port::reserve()?;
    let local = format!("networking:\n    apiServer: {{advertiseAddress: 127.0.0.1, port: {}}}", port.address().port());
    let proxy = "configuration: {proxy: {httpProxy: 'http://gate.example', httpsProxy: 'https://gate.example'}}";
    fleet.add_with("direct", &[(SERVER, &fleet.plane().url()), ("networking:", &local)]).await?;
    fleet.add_with("ipv6", &[(SERVER, "https://[::1]"), ("10.96.0.0/16", "'fd02::/112'")]).await?;
    fleet.add_with("tunnel", &[("networking:", &format!("{proxy}\n  networking:"))]).await?;
    let _host = Host::run(&fleet, PLUGIN, json!({})).await;

    let mut nodes = Vec::new();
    for (name, has_haproxy) in [("direct", true), ("ipv6", true), ("tunnel", false)] {
        let node = unpack(&fleet.expect_secrets(name).await)?;
        let file = |name| node.path().join(name);
        check("ignition-validate", &[], &file("user-data.ign"))?;
        check("ignition-validate", &[], &file("api-proxy.ign"))?;
        check("bash", &["-n"], &file("setup-apiserver-ip.sh"))?;
        check("bash", &["-n"], &file("teardown-apiserver-ip.sh"))?;
        assert_eq!(file("haproxy.cfg").exists(), has_haproxy, "{name}");
        if has_haproxy {
            check("haproxy", &["-c", "-f"], &file("haproxy.cfg"))?;
        }
        let pod = bulkhead_yaml::document(&std::fs::read_to_string(file("kube-apiserver-proxy.yaml"))?)?;
        let path = "/api/v1/namespaces/kube-system/pods?dryRun=All&fieldValidation=Strict";
        eventually("the API server, with its priority classes, takes the Pod", async || {
            fleet.request(Method::POST, path, Some(&pod)).await?.success()
        })
        .await;
        nodes.push(node);
    }

    let Some(haproxy) = installed("haproxy") else { return Ok(()) };
    let mut command = Command::new(haproxy);
    let folder = nodes[0].path();
    // Few connections, since 7000 need more open files than a user may be allowed.
    let config = std::fs::read_to_string(folder.join("haproxy.cfg"))?.replace("maxconn 7000", "maxconn 10");
    command.arg("-f").arg(nodes[0].write("small.cfg", config)?);
    let mut haproxy = Process::spawn(command, &folder.join("haproxy.log"))?;
    let mut through = fleet.plane().client_config()?;
    through.cluster_url = format!("https://{}", port.address()).parse()?;
    let through = Admin::new(through.try_into()?);
    haproxy.wait_until(|| async { through.request(Method::GET, "/version", None).await?.success().map(drop) }).await
}

/// Writes out both Ignition configs, and the API proxy's files under their base names.
fn unpack(secrets: &Secrets) -> Result<Scratch> {
    let node = Scratch::new("node")?;
    node.write("user-data.ign", data(&secrets.user_data, "value")?)?;
    let mut payload = String::new();
    GzDecoder::new(&*BASE64_STANDARD.decode(data(&secrets.token, "config")?)?).read_to_string(&mut payload)?;
    let documents = bulkhead_yaml::documents(&payload)?;
    let api_proxy = documents.iter().find(|document| document["metadata"]["name"] == "20-apiserver-haproxy");
    let config = &api_proxy.context("the payload has no API proxy")?["spec"]["config"];
    node.write("api-proxy.ign", config.to_string())?;
    for file in config["storage"]["files"].as_array().context("files")? {
        let (_, name) = file["path"].as_str().and_then(|path| path.rsplit_once('/')).context("a path")?;
        let (_, content) = file["contents"]["source"].as_str().and_then(|url| url.split_once(',')).context("a URL")?;
        node.write(name, BASE64_STANDARD.decode(content)?)?;
    }
    Ok(node)
}

/// A warning counts as a refusal.
fn check(program: &str, flags: &[&str], file: &Path) -> Result<()> {
    let Some(path) = installed(program) else { return Ok(()) };
    let output = Command::new(path).args(flags).arg(file).output()?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).to_lowercase();
    ensure!(output.status.success() && !said.contains("warning"), "{program} refuses {}: {said}", file.display());
    Ok(())
}

/// `.ci/run` installs them all.
fn installed(program: &str) -> Option<PathBuf> {
    find_program(program).inspect_err(|_| eprintln!("{program} is not installed, so its check is left out")).ok()
}
