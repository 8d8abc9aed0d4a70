//! The sweep, when its requests fail.

use super::hub::*;
use crate::support::*;

const PAGE_SIZE: u32 = 2;
const DELETED: &str = "bundle_orphans_deleted_total";

fn config() -> Value {
    json!({"orphanSweepSeconds": 1, "pageSize": PAGE_SIZE})
}

fn is_page(request: &Request, resource: &str, continued: bool) -> bool {
    is_sweep_list(request, resource, PAGE_SIZE) && request.query("continue").is_some() == continued
}

#[tokio::test]
async fn a_failed_or_expired_page_of_any_list_deletes_nothing() -> Result<()> {
    let hub = Hub::shared().await?;
    let orphan = hub.apply(&marked_work("east", "0-on-the-first-page", "cluster", "gone")).await?;
    let mut owners = Vec::new();
    for name in ["a", "b", "c"] {
        owners.extend([hub.apply(&cluster(name, Some("east"))).await?, hub.apply(&node_pool(name, name)).await?]);
    }
    let (mut host, proxy) = hub.proxied_host(config()).await;
    let hold_next_sweep = || proxy.inject(|request| is_page(request, "manifestworks", false), Fault::Stall);
    let mut held = hold_next_sweep();
    host.start().await;
    for owner in &owners {
        hub.expect_work(owner, "east").await;
    }
    held.expect_hits(1).await;

    for resource in ["manifestworks", "clusters", "nodepools"] {
        let cut_short = Fault::rewrite(|answer| answer.body.truncate(answer.body.len() / 2));
        for fault in [Fault::refuse(410, "Expired"), Fault::refuse(500, "InternalError"), cut_short] {
            let fault = proxy.inject_times(1, move |request| is_page(request, resource, true), fault);
            // One sweep runs, and has ended when the next is held.
            std::mem::replace(&mut held, hold_next_sweep()).clear();
            held.expect_hits(1).await;
            assert_eq!(fault.hits(), 1);
            assert_eq!(proxy.requests().count("delete", "*"), 0, "a page of {resource} had failed");
        }
    }

    held.clear();
    hub.expect_absent(&orphan).await;
    expect_counter(&host, DELETED, 1.0).await;
    assert_eq!(proxy.requests().count("delete", "*"), 1);
    Ok(())
}

#[tokio::test]
async fn a_failed_delete_does_not_stop_the_others() -> Result<()> {
    let hub = Hub::shared().await?;
    let stuck = hub.apply(&marked_work("east", "a-stuck", "cluster", "gone")).await?;
    let other = hub.apply(&marked_work("west", "b-other", "nodepool", "gone")).await?;
    let foreign = hub.apply(&marked_work("west", "c-foreign", "another-tool", "gone")).await?;
    let (mut host, proxy) = hub.proxied_host(config()).await;
    let refusal = proxy.inject(|it| it.is("delete", "*") && it.name == "a-stuck", Fault::refuse(403, "Forbidden"));
    host.start().await;

    hub.expect_absent(&other).await;
    expect_counter(&host, DELETED, 1.0).await;
    refusal.clear();
    hub.expect_absent(&stuck).await;
    expect_counter(&host, DELETED, 2.0).await;
    assert_eq!(hub.works().await?, [foreign]);
    Ok(())
}
