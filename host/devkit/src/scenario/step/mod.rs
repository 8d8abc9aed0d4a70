//! The steps of a scenario. A kind of step is a file that implements [`Action`], and a line in the table below.

mod absent;
mod action;
mod apply;
mod arguments;
mod delete;
mod expect;
mod http;
mod lifecycle;
mod log;
mod patch;

use std::mem;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use super::stage::Stage;
use action::Action;
use arguments::Arguments;
pub use arguments::{check_object, deserialize, one_or_many};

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

            async fn take(&self, stage: &mut Stage) -> Result<()> {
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
    "expect" => expect::Expect,
    "absent" => absent::Absent,
    "log" => log::Log,
    "respond" => http::Respond,
    "expectRequests" => http::ExpectRequests,
    "restart" => lifecycle::Restart,
    "stop" => lifecycle::Stop,
    "start" => lifecycle::Start,
}

pub struct Step {
    action: AnyAction,
    /// How long it waits, in place of `--step-timeout`.
    within: Option<Duration>,
}

impl Step {
    /// A step is a mapping with one action and its options, or just the word of an action.
    pub fn parse(step: Value, scenario: &Path) -> Result<Self> {
        let mut keys = match step {
            Value::Object(keys) => keys,
            Value::String(word) => Map::from_iter([(word, Value::Null)]),
            _ => bail!("expected a step, such as `restart`, or `apply:` with an object"),
        };
        let word = action_among(&keys)?;
        let value = keys.remove(&word).unwrap_or_default();
        let mut arguments = Arguments::new(&word, value, keys, scenario);
        let action = AnyAction::parse(&word, &mut arguments)?;
        let within = arguments.seconds("within")?;
        arguments.finish()?;
        Ok(Self { action, within })
    }

    pub async fn take(&self, stage: &mut Stage) -> Result<()> {
        let patience = self.within.unwrap_or(stage.patience);
        let usual = mem::replace(&mut stage.patience, patience);
        let taken = self.action.take(stage).await;
        stage.patience = usual;
        taken
    }
}

fn action_among(keys: &Map<String, Value>) -> Result<String> {
    let all: Vec<_> = keys.keys().collect();
    let actions: Vec<_> = keys.keys().filter(|key| WORDS.contains(&key.as_str())).collect();
    match (&actions[..], &all[..]) {
        ([word], _) | ([], [word]) => Ok((*word).clone()),
        ([], _) => bail!("this has {all:?}, but none of the steps `{}`", WORDS.join("`, `")),
        _ => bail!("a step has one action, but this has {actions:?}: begin each with `-`"),
    }
}
