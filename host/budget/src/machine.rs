//! The budget of a host that is not given one.

use std::fs;
use std::path::Path;

/// Where `/proc` does not say how much memory there is.
const UNKNOWN_MACHINE: u64 = 4 << 30;

/// Nine tenths of the cgroup's limit or, if there is none, half of the machine's memory. `root` is `/`.
pub fn default_budget(root: &Path) -> u64 {
    let machine = machine_memory(root).unwrap_or(UNKNOWN_MACHINE);
    // Version 1 of cgroups spells "no limit" as a huge number.
    match cgroup_limit(root).filter(|limit| *limit < machine) {
        Some(limit) => limit / 10 * 9,
        None => machine / 2,
    }
}

fn machine_memory(root: &Path) -> Option<u64> {
    let text = fs::read_to_string(root.join("proc/meminfo")).ok()?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix("MemTotal:")?.strip_suffix("kB"))?;
    kibibytes.trim().parse::<u64>().ok()?.checked_mul(1024)
}

/// The lowest limit of this process's cgroup and of those above it. In a container, the topmost is its own.
fn cgroup_limit(root: &Path) -> Option<u64> {
    let memberships = fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
    let lowest = |membership: &str| {
        let (controllers, path) = membership.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            "memory" => ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit = |cgroup: &Path| fs::read_to_string(root.join(mount).join(cgroup).join(file)).ok();
        let cgroups = Path::new(path.trim_start_matches('/')).ancestors();
        cgroups.filter_map(|cgroup| limit(cgroup)?.trim().parse::<u64>().ok()).min()
    };
    memberships.lines().filter_map(lowest).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn budget_with(membership: &str, limits: &[(&str, &str)]) -> u64 {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        };
        write("proc/meminfo", "MemTotal:       1000 kB");
        write("proc/self/cgroup", membership);
        limits.iter().for_each(|(path, limit)| write(&format!("sys/fs/cgroup/{path}"), limit));
        default_budget(root.path())
    }

    #[test]
    fn the_lowest_limit_above_the_process_counts() {
        assert_eq!(budget_with("0::/", &[("memory.max", "1000")]), 900);
        assert_eq!(budget_with("0::/a/b", &[("a/b/memory.max", "max"), ("a/memory.max", "2000")]), 1800);
        assert_eq!(budget_with("4:memory:/not/mounted\n0::/", &[("memory/memory.limit_in_bytes", "1000")]), 900);
    }

    #[test]
    fn with_no_limit_it_is_half_of_the_machine() {
        assert_eq!(budget_with("0::/", &[("memory.max", "max")]), 512_000);
        assert_eq!(budget_with("4:memory:/", &[("memory/memory.limit_in_bytes", "9223372036854771712")]), 512_000);
    }
}
