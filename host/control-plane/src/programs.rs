//! Where the control plane's programs are looked for.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::fs::Access;

/// Finds a program in `$KUBEBUILDER_ASSETS`, `$K8S_BIN`, `.tools/bin` or on `PATH`, in that order.
pub fn find_program(name: &str) -> Result<PathBuf> {
    let chosen = ["KUBEBUILDER_ASSETS", "K8S_BIN"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let found = chosen
        .chain([PathBuf::from(".tools/bin")])
        .chain(env::split_paths(&path))
        .filter(|folder| !folder.as_os_str().is_empty())
        .map(|folder| folder.join(name))
        .find(|file| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok())
        .with_context(|| {
            format!(
                "{name} is not in $KUBEBUILDER_ASSETS, $K8S_BIN, .tools/bin or on PATH; \
                 get it with `micromamba create -p ./.tools -c conda-forge {}`, or `make control-plane` in a plugin's project",
                packages(name)
            )
        })?;
    // Children run in their own folder.
    Ok(std::path::absolute(found)?)
}

/// The conda-forge packages that bring a program and those that it is used with.
fn packages(program: &str) -> &str {
    match program {
        "etcd" | "kube-apiserver" | "kube-controller-manager" | "kubectl" => "etcd kubernetes-server kubernetes-client",
        "helm" => "kubernetes-helm",
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_is_named_with_a_way_to_get_it() {
        let error = find_program("no-such-program").unwrap_err().to_string();
        assert!(error.starts_with("no-such-program is not in") && error.contains("micromamba create"), "{error}");
    }
}
