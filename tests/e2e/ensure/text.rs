//! What is stored is what was meant.

use super::setup::*;
use crate::support::*;

#[tokio::test]
async fn an_apply_stores_every_string_as_its_json_means_it() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    let rare: String = ('\0'..='\u{a0}').chain(['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}']).collect();
    let text = format!("{{\"data\"\n:\t{{\"rare\": {}, \"escaped\": \"\\ud83c\\udf89 a\\/b\"}}}}", json!(rare));
    stage.perform("text", json!([{"applyText": text}])).await?;
    let stored = live(&stage, &stage.map("text", json!({}))).await?;
    assert_eq!(stored["data"], json!({"rare": rare, "escaped": "\u{1f389} a/b"}));

    let long_key = json!({"spec": {"k".repeat(2000): rare}});
    let puppet = stage.cluster.object(crate::faults::stage::PUPPETS, "Puppet", "long", long_key);
    let orders = stage.puppet("orders", json!({"steps": [{"keep": {"object": puppet}}]}));
    create_as(&stage, "test", &orders).await?;
    stage.cluster.expect(&puppet).await;
    Ok(())
}

#[tokio::test]
async fn a_key_that_is_dropped_from_string_data_is_removed() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    let secret = |data| stage.cluster.object("v1", "Secret", "login", json!({"stringData": data}));
    write(&stage, &secret(json!({"token": "x", "old": "y"}))).await?;
    assert_eq!(write(&stage, &secret(json!({"token": "x"}))).await?["data"], json!({"token": "eA=="}));
    Ok(())
}

#[tokio::test]
async fn a_key_that_another_applies_as_string_data_is_put_back() -> Result<()> {
    let stage = start(Cluster::shared().await).await;
    let secret = |fields| stage.cluster.object("v1", "Secret", "login", fields);
    let ours = secret(json!({"metadata": {"labels": {"watched": "true"}}, "data": {"token": "eA=="}}));
    write(&stage, &ours).await?;
    for _ in 0..2 {
        stage.cluster.apply(&secret(json!({"stringData": {"token": "theirs", "note": "y"}}))).await?;
        stage.cluster.expect(&secret(json!({"data": {"token": "eA==", "note": "eQ=="}}))).await;
        assert_eq!(keep(&stage, json!({"object": ours})).await?, false);
    }
    Ok(())
}
