//! What a component's instances cost outside their memories and tables.
//!
//! wasmtime keeps a record of each global, function and element for every instance of a core module, and asks no
//! limiter first. A small component could have it make gigabytes of them, by instantiating one module many times.

use wasmparser::{Parser, Payload};

/// Far more than any toolchain needs: a Python component has a few dozen.
const MOST_INSTANCES: usize = 256;
const MOST_BYTES: usize = 128 << 20;

/// How many core instances the component may make, were all of them of its heaviest module.
pub fn most_instances(component: &[u8]) -> usize {
    let mut current = 0_usize;
    let mut heaviest = 1;
    // What does not parse will not compile either.
    for payload in Parser::new(0).parse_all(component).map_while(Result::ok) {
        let (count, bytes_each) = match payload {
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
    MOST_INSTANCES.min(MOST_BYTES / heaviest)
}
