//! The limits hold for the code of the compiler that `dev` and `test` use.

use wasm_encoder::Instruction;

use super::handmade::Handmade;
use super::stage::*;
use crate::support::*;

#[tokio::test]
async fn a_loop_a_recursion_and_an_allocation_each_end_at_their_limit() {
    let mut stage = Stage::new().await;
    stage.install("rogue", json!({"limits": {"cpuSeconds": 1, "memory": "32Mi"}}));
    stage.host.args(["--compiler", "winch"]).start().await;
    for (order, deed, cause) in [
        ("spin", json!("spin"), "limits.cpuSeconds"),
        ("recurse", json!("recurse"), "overflowed its stack"),
        ("allocate", json!({"allocate": 64}), "limits.memory"),
    ] {
        stage.order("rogue", order, &deed).await;
        stage.expect_failure(order, cause).await;
    }
    assert!(!stage.host.log().contains("compiler=cranelift"));
}

#[tokio::test]
async fn what_winch_cannot_compile_goes_to_cranelift_and_has_its_limits_too() {
    let mut stage = Stage::new().await;
    stage.host.own_cache();
    let tail_calls = Handmade { start: vec![Instruction::ReturnCall(0)], ..Handmade::default() };
    stage.host.settings("endless", json!({"limits": {"cpuSeconds": 1}}));
    stage.host.write("endless.wasm", tail_calls.component()).args(["--compiler", "winch"]).spawn();
    stage.host.expect_log(&["compiled a component", "compiler=cranelift"]).await;
    stage.host.expect_log(&["plugin refused", "limits.cpuSeconds"]).await;
}
