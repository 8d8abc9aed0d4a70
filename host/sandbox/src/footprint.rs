//! What a component's instances cost outside their memories and tables.
//!
//! wasmtime keeps a record of each global, function and element for every instance of a core module, and asks no
//! limiter first. A small component could have it make gigabytes of them, by instantiating one module many times.

use wasmparser::{Instance, Parser, Payload};

/// Far more than any toolchain needs: a Python component has a few dozen.
const MOST_INSTANCES: usize = 256;
const MOST_BYTES: usize = 128 << 20;
/// The part of its stack that a guest can touch, and the host's own state for it.
const BASE_BYTES: usize = 1 << 20;

/// All of it holds were each core instance of the component's heaviest module.
#[derive(Clone, Copy)]
pub struct Footprint {
    /// How many core instances the component may make.
    pub most_instances: usize,
    pub bytes: u64,
}

pub fn of(component: &[u8]) -> Footprint {
    let mut current = 0_usize;
    let mut heaviest = 1;
    let mut depth = 0_usize;
    let mut instances = 0_usize;
    // What does not parse will not compile either.
    for payload in Parser::new(0).parse_all(component).map_while(Result::ok) {
        let (count, bytes_each) = match payload {
            Payload::Version { .. } => {
                depth += 1;
                continue;
            }
            Payload::End(_) => {
                depth = depth.saturating_sub(1);
                continue;
            }
            Payload::InstanceSection(section) => {
                let made = section.into_iter().filter(|it| matches!(it, Ok(Instance::Instantiate { .. }))).count();
                // A component within this one can itself be instantiated many times.
                instances = instances.saturating_add(if depth > 1 && made > 0 { MOST_INSTANCES } else { made });
                continue;
            }
            Payload::ModuleSection { .. } => {
                current = 0;
                continue;
            }
            Payload::GlobalSection(globals) => (globals.count() as usize, 16),
            Payload::FunctionSection(functions) => (functions.count() as usize, 32),
            // No import takes less than four bytes, and no element less than one.
            Payload::ImportSection(imports) => (imports.range().len() / 4, 32),
            Payload::ElementSection(segments) => (segments.range().len(), 16),
            _ => continue,
        };
        current = current.saturating_add(count.saturating_mul(bytes_each));
        heaviest = heaviest.max(current);
    }
    let most_instances = MOST_INSTANCES.min(MOST_BYTES / heaviest);
    Footprint { most_instances, bytes: (BASE_BYTES + instances.min(most_instances) * heaviest) as u64 }
}
