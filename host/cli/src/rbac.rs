//! `bulkhead rbac`: the least that the host and each plugin must be allowed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use crate::flags::{EndpointFlags, LoadFlags, OriginFlags};
use crate::print_objects;
use bulkhead_capability::Rule;
use bulkhead_runtime::cluster::Key;
use bulkhead_supervisor::namespaced_name;
use bulkhead_supervisor::rbac::{
    Needs, lease_rule, least, objects, plugin_object_rules, retry_rule, review_rules, webhook_rules,
};
use bulkhead_webhook::Identity;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    origins: OriginFlags,

    /// The account that the host runs as
    #[arg(long, env = "BULKHEAD_SERVICE_ACCOUNT", value_name = "NAMESPACE/NAME")]
    #[arg(default_value = "bulkhead/bulkhead", value_parser = namespaced_name)]
    service_account: Key,

    /// Add what a host with this flag needs
    #[arg(long, env = "BULKHEAD_LEADER_ELECT")]
    leader_elect: bool,

    /// Where the Leases are [default: the account's namespace]
    #[arg(long, env = "BULKHEAD_LEADER_ELECT_NAMESPACE", value_name = "NAMESPACE")]
    leader_elect_namespace: Option<String>,

    /// Leave out the Secret, which a host with this flag does not need
    #[arg(long, env = "BULKHEAD_WEBHOOK_CERT_DIR", value_name = "DIR", help_heading = "Webhooks")]
    webhook_cert_dir: Option<PathBuf>,

    #[command(flatten)]
    webhooks: EndpointFlags,

    #[command(flatten)]
    load: LoadFlags,
}

/// Prints nothing unless every plugin loads, since applying a part would take rights from a running one.
pub async fn execute(args: Args) -> Result<()> {
    let host = &args.service_account;
    let leases = args.leader_elect_namespace.as_deref().or(host.namespace()).filter(|_| args.leader_elect);
    let for_objects = args.origins.plugin_namespace.as_deref().map(plugin_object_rules).unwrap_or_default();
    let retries = leases.or(host.namespace()).map(retry_rule);
    let own = review_rules().into_iter().chain(leases.map(lease_rule)).chain(retries).chain(for_objects).collect();
    let mut accounts = BTreeMap::<Key, Vec<Rule>>::from([(host.clone(), own)]);
    let mut endpoint = args.webhooks.endpoint();
    for plugin in args.load.load_all(args.origins.plugins.as_deref()).await? {
        let plugin = plugin?;
        if !plugin.manifest.webhooks.is_empty() {
            endpoint.get_or_insert_default();
        }
        let needs = Needs::of(&plugin)?;
        for (account, rules) in [(host.clone(), needs.host)].into_iter().chain(needs.account) {
            accounts.entry(account).or_default().extend(rules);
        }
    }
    if let Some(endpoint) = endpoint {
        let namespace = args.leader_elect_namespace.as_deref().or(host.namespace()).unwrap_or_default();
        let rules = webhook_rules(&Identity::of(&endpoint, namespace), args.webhook_cert_dir.is_none());
        accounts.entry(host.clone()).or_default().extend(rules);
    }
    print_objects(accounts.into_iter().flat_map(|(account, rules)| objects(&account, &least(rules))))
}
