//! The steps of a scenario. A kind of step is a file that implements [`Action`], and a line in the table below.

mod absent;
mod action;
mod amount;
mod apply;
mod arguments;
mod count;
mod delete;
mod event;
mod expect;
mod holds;
mod http;
mod install;
mod lifecycle;
mod log;
mod metric;
mod no_errors;
mod patch;
mod quiet;
mod refused;
mod rest;
mod sleep;
mod upgrade;

use std::mem;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value};

use super::activity::Calm;
use super::journal::{Server, listed};
use super::stage::Stage;
use action::Action;
use amount::Amount;
use arguments::Arguments;
pub use arguments::{Surroundings, check_object, component, deserialize, one_or_many};

macro_rules! actions {
    ($($word:literal => $module:ident::$action:ident,)+) => {
        const WORDS: &[&str] = &[$($word),+];

        enum AnyAction {
            $($action($module::$action),)+
        }

        impl AnyAction {
            fn parse(word: &str, arguments: &mut Arguments) -> Result<Self> {
                match word {
                    $($word => Action::parse(arguments).map(Self::$action),)+
                    _ => bail!("there is no step `{word}`, only `{}`", WORDS.join("`, `")),
                }
            }

            fn acts(&self) -> bool {
                match self {
                    $(Self::$action(_) => $module::$action::ACTS,)+
                }
            }

            fn has_objects(&self) -> bool {
                match self {
                    $(Self::$action(_) => $module::$action::HAS_OBJECTS,)+
                }
            }

            async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
                match self {
                    $(Self::$action(action) => action.take(stage).await,)+
                }
            }
        }
    };
}

actions! {
    "apply" => apply::Apply,
    "patch" => patch::Patch,
    "delete" => delete::Delete,
    "refused" => refused::Refused,
    "expect" => expect::Expect,
    "absent" => absent::Absent,
    "count" => count::Count,
    "event" => event::Event,
    "log" => log::Log,
    "metric" => metric::Metric,
    "holds" => holds::Holds,
    "never" => holds::Never,
    "quiet" => quiet::Quiet,
    "no-errors" => no_errors::NoErrors,
    "rest" => rest::Rest,
    "sleep" => sleep::Sleep,
    "respond" => http::Respond,
    "expect-requests" => http::ExpectRequests,
    "restart" => lifecycle::Restart,
    "stop" => lifecycle::Stop,
    "kill" => lifecycle::Kill,
    "start" => lifecycle::Start,
    "upgrade" => upgrade::Upgrade,
    "install" => install::Install,
}

pub struct Step {
    action: AnyAction,
    server: Server,
    /// How long it waits, in place of `--step-timeout`.
    within: Option<Duration>,
    /// How many writes the plugins may answer it with.
    writes: Option<Amount>,
}

impl Step {
    /// A step is a mapping with one action and its options, or just the word of an action.
    pub fn parse(step: Value, scenario: &Surroundings) -> Result<Self> {
        let mut keys = match step {
            Value::Object(keys) => keys,
            Value::String(word) => Map::from_iter([(word, Value::Null)]),
            _ => bail!("expected a step, such as `restart`, or `apply:` with an object"),
        };
        let word = action_among(&keys)?;
        let value = keys.remove(&word).unwrap_or_default();
        let mut arguments = Arguments::new(&word, value, keys, scenario);
        let action = AnyAction::parse(&word, &mut arguments)?;
        let server = if action.has_objects() { arguments.cluster()? } else { Server::Home };
        let within = arguments.seconds("within")?;
        let writes = arguments.option("writes")?;
        arguments.finish()?;
        Ok(Self { action, server, within, writes })
    }

    pub async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        stage.turn_to(&self.server)?;
        let patience = self.within.unwrap_or(stage.patience);
        let usual = mem::replace(&mut stage.patience, patience);
        let taken = self.take_action(stage).await;
        stage.patience = usual;
        taken
    }

    pub fn is_rest(&self) -> bool {
        matches!(self.action, AnyAction::Rest(_))
    }

    async fn take_action(&self, stage: &mut Stage<'_>) -> Result<()> {
        if self.action.acts() && !stage.is_checking() {
            stage.pause().await?;
        }
        let Some(wanted) = self.writes.filter(|_| stage.is_checking()) else { return self.action.take(stage).await };
        stage.settle(Calm::STEADY).await?;
        let position = stage.journal.position();
        self.action.take(stage).await?;
        stage.settle(Calm::STEADY).await?;
        let writes = stage.journal.writes_since(position);
        let count = writes.len();
        ensure!(wanted.admits(count as f64), "the count of writes is {count}, not {wanted}{}", listed(&writes));
        Ok(())
    }
}

fn action_among(keys: &Map<String, Value>) -> Result<String> {
    let all: Vec<_> = keys.keys().collect();
    let is_option = |key: &str| key == "count" && keys.contains_key("expect-requests");
    let actions: Vec<_> = keys.keys().filter(|key| WORDS.contains(&key.as_str()) && !is_option(key)).collect();
    match (&actions[..], &all[..]) {
        ([word], _) | ([], [word]) => Ok((*word).clone()),
        ([], _) => bail!("this has {all:?}, but none of the steps `{}`", WORDS.join("`, `")),
        _ => bail!("a step has one action, but this has {actions:?}: begin each with `-`"),
    }
}
