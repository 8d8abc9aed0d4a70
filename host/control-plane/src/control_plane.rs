//! etcd, kube-apiserver and the garbage collector as child processes.

use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::credentials::{CERTIFICATE_FILE, Credentials, KEY_FILE, SIGNING_KEY_FILE, TOKEN_FILE, VERIFYING_KEY_FILE};
use crate::etcd::SOCKET as ETCD_SOCKET;
use crate::{Admin, Port, Process, Scratch, find_program, kubeconfig};

const ETCD: &str = "etcd";
const API_SERVER: &str = "kube-apiserver";
const CONTROLLER_MANAGER: &str = "kube-controller-manager";

const ETCD_PEER_SOCKET: &str = "etcd:2380";
const ETCD_DATA: &str = "etcd-data";
const ETCD_BACKUP: &str = "etcd-backup";
const ADMIN_KUBECONFIG: &str = "admin.kubeconfig";
const HOST_KUBECONFIG: &str = "bulkhead.kubeconfig";
const AUDIT_POLICY: &str = "audit-policy.json";
const AUDIT_LOG: &str = "audit.log";

/// What runs beside etcd and the API server. Everything is off by default.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Runs the garbage collector and the namespace controller; see [`ControlPlane::start_garbage_collector`].
    pub garbage_collector: bool,
    /// Records requests in [`ControlPlane::audit_log`].
    pub audit_log: bool,
    /// A PEM file of CAs whose client certificates the API server accepts.
    pub client_ca: Option<PathBuf>,
    /// Has the API server answer every list from etcd.
    pub without_watch_cache: bool,
}

/// A running control plane with RBAC, service-account tokens and two superusers, `admin` and `bulkhead`.
///
/// Dropping it ends its processes and removes its files. It is tied to no async runtime.
pub struct ControlPlane {
    // Fields drop in this order: clients before their servers, and the folder last.
    controller_manager: Option<Process>,
    api_server: Option<Process>,
    etcd: Option<Process>,
    options: Options,
    credentials: Credentials,
    port: Port,
    folder: Scratch,
}

impl ControlPlane {
    /// Starts a control plane and waits until it serves. [`find_program`] says where its programs come from.
    pub async fn start(options: Options) -> Result<Self> {
        let folder = Scratch::new("control-plane")?;
        let mut plane = Self {
            controller_manager: None,
            api_server: None,
            etcd: None,
            options,
            credentials: Credentials::generate(&folder)?,
            port: Port::reserve()?,
            folder,
        };
        plane.write_configuration()?;
        plane.start_etcd().await?;
        plane.start_api_server().await?;
        if plane.options.garbage_collector {
            plane.start_garbage_collector().await?;
        }
        Ok(plane)
    }

    /// The API server's address, which survives restarts.
    pub fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    /// The API server's self-signed certificate.
    pub fn certificate_pem(&self) -> String {
        self.credentials.certificate_pem.clone()
    }

    /// The private folder with the data, the keys and each program's `<name>.log`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The kubeconfig of the user `admin`, for people and `kubectl`.
    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.folder().join(ADMIN_KUBECONFIG)
    }

    /// The kubeconfig of the user `bulkhead`, for the host.
    pub fn host_kubeconfig(&self) -> PathBuf {
        self.folder().join(HOST_KUBECONFIG)
    }

    /// The text of [`Self::host_kubeconfig`], with the URL of a proxy in the place of the API server's.
    pub fn host_kubeconfig_through(&self, url: &str) -> String {
        kubeconfig(url, &self.certificate_pem(), &json!({"token": self.credentials.host_token}))
    }

    /// If it was asked for, the file with an audit event per line for all users but `admin` and the server itself.
    pub fn audit_log(&self) -> Option<PathBuf> {
        self.options.audit_log.then(|| self.folder().join(AUDIT_LOG))
    }

    /// The configuration of a client that trusts the API server, has no credentials and never retries.
    pub fn client_config(&self) -> Result<kube::Config> {
        let mut config = kube::Config::new(self.url().parse()?);
        config.root_cert = Some(vec![self.credentials.certificate_der.clone()]);
        config.default_retry = false;
        config.read_timeout = Some(Duration::from_secs(90));
        Ok(config)
    }

    /// A new client for the user `admin`, which works as long as the current async runtime does.
    pub fn admin(&self) -> Result<Admin> {
        let mut config = self.client_config()?;
        config.auth_info.token = Some(self.credentials.admin_token.clone().into());
        Ok(Admin::new(config.try_into()?))
    }

    /// Starts the garbage collector and the namespace controller, and waits until garbage is collected.
    ///
    /// The collector looks for new kinds only every 30 seconds, so it pays to start it after the CRDs are installed.
    /// One that is running is replaced.
    pub async fn start_garbage_collector(&mut self) -> Result<()> {
        self.stop_garbage_collector();
        let mut process = self.spawn(
            CONTROLLER_MANAGER,
            &[
                &format!("--kubeconfig={ADMIN_KUBECONFIG}"),
                "--controllers=garbage-collector-controller,namespace-controller",
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=500",
                "--kube-api-burst=1000",
            ],
        )?;
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"});
        let orphan = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"namespace": "kube-system", "name": "garbage-collector-probe", "ownerReferences": [owner]},
        });
        let admin = self.admin()?;
        admin.apply(&orphan).await?;
        let collected = || async {
            ensure!(admin.get(&orphan).await?.is_none(), "it collects nothing");
            Ok(())
        };
        process.wait_until(collected).await?;
        self.controller_manager = Some(process);
        Ok(())
    }

    /// Kills the garbage collector and the namespace controller.
    pub fn stop_garbage_collector(&mut self) {
        self.controller_manager = None;
    }

    /// Kills the API server.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Kills the API server if it runs, starts it again and waits until it serves.
    pub async fn restart_api_server(&mut self) -> Result<()> {
        self.stop_api_server();
        self.start_api_server().await
    }

    /// Stops etcd, starts it again on its data and waits until the API server serves.
    pub async fn restart_etcd(&mut self) -> Result<()> {
        self.stop_etcd().await?;
        self.start_etcd().await?;
        self.wait_for_api_server().await
    }

    /// Saves etcd's data for [`Self::restore_etcd`], which restarts etcd.
    pub async fn back_up_etcd(&mut self) -> Result<()> {
        self.stop_etcd().await?;
        replace_folder(&self.folder().join(ETCD_DATA), &self.folder().join(ETCD_BACKUP))?;
        self.restart_etcd().await
    }

    /// Goes back to the last backup, resource versions included, and restarts etcd and the API server.
    pub async fn restore_etcd(&mut self) -> Result<()> {
        let backup = self.folder().join(ETCD_BACKUP);
        ensure!(backup.exists(), "etcd has not been backed up");
        self.stop_api_server();
        self.etcd = None;
        replace_folder(&backup, &self.folder().join(ETCD_DATA))?;
        self.start_etcd().await?;
        self.start_api_server().await
    }

    /// Returns only when one of the programs has stopped by itself, with the end of its log.
    pub async fn supervise(&mut self) -> Result<Infallible> {
        loop {
            for process in [&mut self.etcd, &mut self.api_server, &mut self.controller_manager].into_iter().flatten() {
                process.ensure_running()?;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    fn write_configuration(&self) -> Result<()> {
        let Credentials { admin_token, host_token, .. } = &self.credentials;
        for (file, token) in [(ADMIN_KUBECONFIG, admin_token), (HOST_KUBECONFIG, host_token)] {
            self.folder.write(file, kubeconfig(&self.url(), &self.certificate_pem(), &json!({"token": token})))?;
        }
        let rules = json!([{"level": "None", "users": ["admin", "system:apiserver"]}, {"level": "Metadata"}]);
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules});
        self.folder.write(AUDIT_POLICY, policy.to_string())?;
        Ok(())
    }

    async fn start_etcd(&mut self) -> Result<()> {
        let socket = self.folder().join(ETCD_SOCKET);
        if socket.exists() {
            fs::remove_file(&socket)?;
        }
        let mut process = self.spawn(
            ETCD,
            &[
                &format!("--data-dir={ETCD_DATA}"),
                &format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
                &format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
                &format!("--listen-peer-urls=unix://{ETCD_PEER_SOCKET}"),
                "--unsafe-no-fsync",
                // A lone member still sits out an election timeout before it serves.
                "--heartbeat-interval=50",
                "--election-timeout=250",
            ],
        )?;
        process.wait_until(|| async { socket.metadata().map(drop).context("it does not listen") }).await?;
        self.etcd = Some(process);
        Ok(())
    }

    /// Gently, since a lone etcd acknowledges a write before it is in its log.
    async fn stop_etcd(&mut self) -> Result<()> {
        match self.etcd.take() {
            Some(etcd) => etcd.terminate().await,
            None => Ok(()),
        }
    }

    async fn start_api_server(&mut self) -> Result<()> {
        let audit = [
            &format!("--audit-policy-file={AUDIT_POLICY}"),
            &format!("--audit-log-path={AUDIT_LOG}"),
            // In megabytes: the log is never rotated.
            "--audit-log-maxsize=1000000",
        ];
        let serve = [
            &format!("--etcd-servers=unix://{ETCD_SOCKET}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            &format!("--secure-port={}", self.port.address().port()),
            &format!("--tls-cert-file={CERTIFICATE_FILE}"),
            &format!("--tls-private-key-file={KEY_FILE}"),
            &format!("--token-auth-file={TOKEN_FILE}"),
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            &format!("--service-account-signing-key-file={SIGNING_KEY_FILE}"),
            &format!("--service-account-key-file={VERIFYING_KEY_FILE}"),
            "--service-cluster-ip-range=10.0.0.0/16",
            "--allow-privileged",
            // Endpoints may not be loopback addresses, and nothing here creates each namespace's default account.
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount",
            "--enable-priority-and-fairness=false",
        ];
        let client_ca = self.options.client_ca.as_ref().map(|file| format!("--client-ca-file={}", file.display()));
        let mut flags = [&serve[..], if self.options.audit_log { &audit } else { &[] }].concat();
        flags.extend(client_ca.as_deref());
        flags.extend(self.options.without_watch_cache.then_some("--watch-cache=false"));
        self.api_server = Some(self.spawn(API_SERVER, &flags)?);
        self.wait_for_api_server().await
    }

    async fn wait_for_api_server(&mut self) -> Result<()> {
        let admin = self.admin()?;
        let Some(process) = &mut self.api_server else { return Ok(()) };
        process.wait_until_ready(admin.client()).await
    }

    fn spawn(&self, program: &str, flags: &[&str]) -> Result<Process> {
        let mut command = Command::new(find_program(program)?);
        // Fewer garbage collections buy a much cheaper start for a little memory.
        command.args(flags).current_dir(self.folder()).env("GOGC", "400");
        Process::spawn(command, &self.folder().join(format!("{program}.log")))
    }
}

fn replace_folder(from: &Path, to: &Path) -> Result<()> {
    if to.exists() {
        fs::remove_dir_all(to)?;
    }
    let status = Command::new("cp").arg("-R").args([from, to]).status().context("cannot run cp")?;
    ensure!(status.success(), "cannot copy {} to {}", from.display(), to.display());
    Ok(())
}
