//! `stop`, `kill`, `start` and `restart`: of the host.

use anyhow::Result;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub struct Stop;

impl Action for Stop {
    const ACTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        arguments.no_value().map(|()| Self)
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        stage.host.stop().await
    }
}

pub struct Kill;

impl Action for Kill {
    const ACTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        arguments.no_value().map(|()| Self)
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        stage.host.kill().await
    }
}

pub struct Start;

impl Action for Start {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        arguments.no_value().map(|()| Self)
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        stage.host.start().await
    }
}

pub struct Restart;

impl Action for Restart {
    const ACTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        arguments.no_value().map(|()| Self)
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        stage.host.stop().await?;
        stage.host.start().await
    }
}
