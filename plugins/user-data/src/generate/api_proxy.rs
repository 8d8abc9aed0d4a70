//! The MachineConfig that gives each node a local address for the API server, and a static Pod that forwards it.
//!
//! Every byte of these templates enters the hash: even a changed space replaces all of a user's nodes.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::documents::{MACHINE_CONFIG_V1, ROLE};
use super::endpoint::{self, Endpoint, Host};
use super::no_proxy;
use crate::cluster::HostedCluster;
use crate::failure::{Reason, Result};

const SETUP: &str = "/usr/local/bin/setup-apiserver-ip.sh";
const TEARDOWN: &str = "/usr/local/bin/teardown-apiserver-ip.sh";
const POD: &str = "/etc/kubernetes/manifests/kube-apiserver-proxy.yaml";
const CONFIG_ON_NODE: &str = "/etc/kubernetes/apiserver-proxy-config";
const CONFIG_IN_POD: &str = "/usr/local/etc/haproxy";

pub struct ApiProxy<'a> {
    address: IpAddr,
    local: Endpoint,
    remote: Endpoint,
    image: &'a str,
    form: Form,
}

enum Form {
    /// HAProxy connects to the API server.
    Direct,
    /// The control plane operator's binary connects through the cluster's proxy.
    Tunnel { through: Endpoint },
}

impl<'a> ApiProxy<'a> {
    pub fn new(
        cluster: &HostedCluster,
        remote: Endpoint,
        haproxy_image: &'a str,
        operator_image: &'a str,
    ) -> Result<Self> {
        let (address, port) = endpoint::local(cluster)?;
        let local = Endpoint { host: Host::Address(address), port };
        let (image, form) = match cluster.proxy("httpsProxy") {
            Some(url) if !cluster.is_private() && !no_proxy::exempts_api(cluster, &local, &remote) => {
                let problem =
                    "spec.configuration.proxy.httpsProxy is not an http or https URL with a valid host and port";
                let through = Endpoint::of_url(url).ok_or_else(|| Reason::InvalidConfig.because(problem))?;
                (operator_image, Form::Tunnel { through })
            }
            _ => (haproxy_image, Form::Direct),
        };
        Ok(Self { address, local, remote, image, form })
    }

    pub fn machine_config(&self) -> Value {
        let (setup, teardown) = self.scripts();
        let mut files = vec![
            file(SETUP, 0o755, &setup),
            file(TEARDOWN, 0o755, &teardown),
            file(POD, 0o644, &bulkhead_yaml::to_string(&self.pod())),
        ];
        if matches!(self.form, Form::Direct) {
            files.push(file(&format!("{CONFIG_ON_NODE}/haproxy.cfg"), 0o644, &self.haproxy_config()));
        }
        json!({
            "apiVersion": MACHINE_CONFIG_V1,
            "kind": "MachineConfig",
            "metadata": {"name": "20-apiserver-haproxy", "labels": {ROLE: "worker"}},
            "spec": {"config": {
                "ignition": {"version": "3.2.0"},
                "storage": {"files": files},
                "systemd": {"units": [{"name": "apiserver-ip.service", "enabled": true, "contents": unit()}]},
            }},
        })
    }

    fn scripts(&self) -> (String, String) {
        let address = self.address;
        let (network, broadcast) = match address {
            IpAddr::V4(_) => (format!("{address}/32"), format!(" brd {address}")),
            IpAddr::V6(_) => (format!("{address}/128"), String::new()),
        };
        let route = format!("{network} dev lo scope link src {address}");
        let script = |first: String, second: String| format!("#!/usr/bin/env bash\nset -x\n{first}\n{second}\n");
        (
            script(format!("ip addr add {network}{broadcast} scope host dev lo"), format!("ip route add {route}")),
            script(format!("ip route del {route}"), format!("ip addr del {network} dev lo")),
        )
    }

    fn pod(&self) -> Value {
        let Self { local, remote, .. } = self;
        let mut spec = json!({"hostNetwork": true, "priorityClassName": "system-node-critical"});
        let mut container = match &self.form {
            Form::Direct => {
                spec["volumes"] = json!([{"name": "config", "hostPath": {"path": CONFIG_ON_NODE}}]);
                self.haproxy_container()
            }
            Form::Tunnel { through } => json!({
                "name": "kubernetes-default-proxy",
                "command": [
                    "control-plane-operator",
                    "kubernetes-default-proxy",
                    format!("--listen-addr={local}"),
                    format!("--proxy-addr={through}"),
                    format!("--apiserver-addr={remote}"),
                ],
            }),
        };
        container["image"] = self.image.into();
        container["resources"] = json!({"requests": {"cpu": "13m", "memory": "16Mi"}});
        container["securityContext"] = json!({"runAsUser": 1001});
        spec["containers"] = json!([container]);
        let name = "kube-apiserver-proxy";
        let metadata = json!({"namespace": "kube-system", "name": name, "labels": {"k8s-app": name}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    }

    fn haproxy_container(&self) -> Value {
        let port = self.local.port;
        json!({
            "name": "haproxy",
            "command": ["haproxy", "-f", CONFIG_IN_POD],
            "volumeMounts": [{"name": "config", "mountPath": CONFIG_IN_POD}],
            "ports": [{"name": "apiserver", "protocol": "TCP", "containerPort": port, "hostPort": port}],
            "livenessProbe": {
                "httpGet": {"scheme": "HTTPS", "host": self.address, "port": port, "path": "/version"},
                "initialDelaySeconds": 120,
                "periodSeconds": 120,
                "failureThreshold": 3,
                "successThreshold": 1,
            },
        })
    }

    /// The server line has no `check`: the probe is plain HTTP, and would mark a TLS port down.
    fn haproxy_config(&self) -> String {
        let Self { local, remote, .. } = self;
        format!(
            "\
global
  maxconn 7000
  log stdout local0
  log stdout local1 notice

defaults
  mode tcp
  log global
  retries 3
  timeout connect 10s
  timeout client 10m
  timeout server 10m
  timeout client-fin 5s
  timeout server-fin 5s
  timeout queue 5s

frontend local_apiserver
  bind {local}
  option tcplog
  default_backend remote_apiserver

backend remote_apiserver
  option httpchk GET /version
  option log-health-checks
  default-server inter 10s fall 3 rise 3
  server controlplane {remote}
"
        )
    }
}

fn unit() -> String {
    format!(
        "\
[Unit]
Description=Local address of the Kubernetes API server
Wants=network-online.target
After=network-online.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={SETUP}
ExecStop={TEARDOWN}

[Install]
WantedBy=multi-user.target
"
    )
}

fn file(path: &str, mode: u32, content: &str) -> Value {
    let source = format!("data:text/plain;charset=utf-8;base64,{}", BASE64_STANDARD.encode(content));
    json!({"path": path, "mode": mode, "overwrite": true, "contents": {"source": source}})
}
