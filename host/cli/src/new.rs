//! `bulkhead new`: a project for a plugin.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use crate::print;
use bulkhead_control_plane::find_program;
use bulkhead_devkit::scaffold::{self, Language, Names};

#[derive(clap::Args)]
pub struct Args {
    /// The folder to create; the plugin has its name
    #[arg(value_name = "NAME")]
    folder: PathBuf,

    /// The plugin's language
    #[arg(long, env = "BULKHEAD_LANG", value_enum, default_value = "rust")]
    lang: Lang,

    /// The API group of the plugin's own kind [default: NAME.example.com]
    #[arg(long, env = "BULKHEAD_GROUP", value_name = "DOMAIN")]
    group: Option<String>,

    /// The plugin's own kind, such as WebApp [default: Greeting]
    #[arg(long, env = "BULKHEAD_KIND")]
    kind: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Lang {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
    #[value(alias = "typescript")]
    Ts,
    #[value(alias = "golang")]
    Go,
}

pub fn execute(Args { folder, lang, group, kind }: Args) -> Result<()> {
    let lang = match lang {
        Lang::Rust => Language::Rust,
        Lang::Python => Language::Python,
        Lang::Js => Language::Js,
        Lang::Ts => Language::Ts,
        Lang::Go => Language::Go,
    };
    let absolute = std::path::absolute(&folder)?;
    let name = absolute.file_name().unwrap_or_default().to_string_lossy();
    let files = scaffold::project(&Names::new(&name, group.as_deref(), kind.as_deref())?, lang)?;
    // A fresh repository counts as empty.
    let taken = fs::read_dir(&folder).into_iter().flatten().flatten().any(|entry| entry.file_name() != ".git");
    ensure!(!taken, "{} exists and is not empty: choose another name", folder.display());
    scaffold::write(&folder, &files)?;
    if find_program("bulkhead").is_err() {
        link_this_program(&folder.join(".bin")).context("cannot link to bulkhead, which is not on PATH")?;
    }
    print(&format!("Created {0}. To build the plugin and test it:\n\n    cd {0}\n    make test\n", folder.display()))
}

/// The project's Makefile looks here last.
fn link_this_program(folder: &Path) -> std::io::Result<()> {
    fs::create_dir(folder)?;
    std::os::unix::fs::symlink(std::env::current_exe()?, folder.join("bulkhead"))
}
