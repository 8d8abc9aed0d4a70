//! Lists the contract's and the SDK's files for `src/scaffold.rs`, which carries them in the binary.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    for (list, folder, extension) in [
        ("contract.rs", "../../wit", "wit"),
        ("sdk.rs", "../../sdk/rust/src", "rs"),
        ("diff.rs", "../../sdk/rust/diff/src", "rs"),
    ] {
        println!("cargo::rerun-if-changed={folder}");
        let mut entries = Vec::new();
        for file in files_in(Path::new(folder))?.iter().filter(|it| it.extension().is_some_and(|it| it == extension)) {
            let name = file.strip_prefix(folder).map_err(io::Error::other)?;
            entries.push(format!("({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), '/', {file:?})))"));
        }
        entries.sort();
        fs::write(out.join(list), format!("&[{}]", entries.join(",\n")))?;
    }
    Ok(())
}

fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        files.extend(if path.is_dir() { files_in(&path)? } else { vec![path] });
    }
    Ok(files)
}
