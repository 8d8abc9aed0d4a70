//! Commands that run to their end, while the test's own servers keep serving.

use std::process::Command;

use anyhow::{Result, ensure};

/// The standard output of a command that must succeed.
pub async fn output_of(command: &mut Command) -> Result<String> {
    let (succeeded, output, errors) = finish(command).await?;
    ensure!(succeeded, "it failed: {output}{errors}");
    Ok(output)
}

/// The standard output and the standard error of a command that must fail.
pub async fn failure_of(command: &mut Command) -> Result<(String, String)> {
    let (succeeded, output, errors) = finish(command).await?;
    ensure!(!succeeded, "it succeeded: {output}{errors}");
    Ok((output, errors))
}

async fn finish(command: &mut Command) -> Result<(bool, String, String)> {
    let taken = std::mem::replace(command, Command::new("false"));
    let ended = tokio::process::Command::from(taken).kill_on_drop(true).output().await?;
    Ok((ended.status.success(), String::from_utf8(ended.stdout)?, String::from_utf8(ended.stderr)?))
}
