//! Keeps the SDK's bindings, which are written by hand, in step with the contract.
//!
//! Making a component checks each function's name and how many words it takes. It cannot tell if fields, cases or
//! parameters have changed places, so `contract.txt` has those as the bindings assume them.

use std::collections::BTreeSet;

use wit_parser::{Function, Handle, Resolve, Type, TypeDefKind};

use crate::SDK;
use crate::component::contract;

const FOLDER: &str = "internal/wit";

/// The interface and the name of each function that the bindings import or export.
fn bound() -> Vec<(&'static str, &'static str)> {
    let sources = SDK.get_dir(FOLDER).unwrap().files().filter_map(|file| file.contents_utf8());
    let bound = sources.flat_map(str::lines).filter_map(|line| {
        let import = line.strip_prefix("//go:wasmimport ").and_then(|it| it.split_once(' '));
        import.or_else(|| line.strip_prefix("//go:wasmexport ")?.split_once('#'))
    });
    bound.filter(|(_, function)| !function.starts_with("[resource-drop]")).collect()
}

struct Definitions<'a> {
    resolve: &'a Resolve,
    lines: BTreeSet<String>,
}

impl Definitions<'_> {
    fn add_function(&mut self, interface: &str, function: &Function) {
        let parameters: Vec<_> = function.params.iter().map(|it| self.named(&it.name, Some(it.ty))).collect();
        let result = self.optional(function.result);
        self.lines.insert(format!("{interface} {}({}) -> {result}", function.name, parameters.join(", ")));
    }

    fn named(&mut self, name: &str, type_: Option<Type>) -> String {
        type_.map_or_else(|| name.into(), |it| format!("{name}: {}", self.name_of(it)))
    }

    fn optional(&mut self, type_: Option<Type>) -> String {
        type_.map_or_else(|| "_".into(), |it| self.name_of(it))
    }

    /// A record, a variant or an enum also gets a line of its own.
    fn name_of(&mut self, type_: Type) -> String {
        let Type::Id(id) = type_ else { return format!("{type_:?}").to_lowercase() };
        let definition = &self.resolve.types[id];
        let name = definition.name.clone().unwrap_or_default();
        let members: Vec<_> = match &definition.kind {
            TypeDefKind::Record(it) => it.fields.iter().map(|field| self.named(&field.name, Some(field.ty))).collect(),
            TypeDefKind::Variant(it) => it.cases.iter().map(|case| self.named(&case.name, case.ty)).collect(),
            TypeDefKind::Enum(it) => it.cases.iter().map(|case| case.name.clone()).collect(),
            TypeDefKind::Type(it) => return self.name_of(*it),
            TypeDefKind::List(it) => return format!("list<{}>", self.name_of(*it)),
            TypeDefKind::Option(it) => return format!("option<{}>", self.name_of(*it)),
            TypeDefKind::Result(it) => return format!("result<{}, {}>", self.optional(it.ok), self.optional(it.err)),
            TypeDefKind::Tuple(it) => {
                return format!(
                    "tuple<{}>",
                    it.types.iter().map(|it| self.name_of(*it)).collect::<Vec<_>>().join(", ")
                );
            }
            TypeDefKind::Handle(Handle::Own(_)) => return "own".into(),
            TypeDefKind::Handle(Handle::Borrow(_)) => return "borrow".into(),
            other => panic!("the bindings have no way to pass {other:?}"),
        };
        self.lines.insert(format!("{} {name} {{{}}}", definition.kind.as_str(), members.join(", ")));
        name
    }
}

#[test]
fn the_contract_is_as_the_bindings_assume() {
    let (resolve, _) = contract().unwrap();
    let mut definitions = Definitions { resolve: &resolve, lines: BTreeSet::new() };
    for (path, name) in bound() {
        let found = resolve.interfaces.iter().find(|(id, _)| resolve.id_of(*id).as_deref() == Some(path));
        let (_, interface) = found.unwrap_or_else(|| panic!("the contract has no {path}"));
        let function = interface.functions.get(name).unwrap_or_else(|| panic!("{path} has no {name}"));
        definitions.add_function(interface.name.as_deref().unwrap(), function);
    }
    let assumed = SDK.get_file(format!("{FOLDER}/contract.txt")).and_then(|file| file.contents_utf8()).unwrap();
    let assumed: BTreeSet<_> = assumed.lines().map(String::from).collect();
    let gone = assumed.difference(&definitions.lines).map(|line| format!("-{line}\n"));
    let changes: String = gone.chain(definitions.lines.difference(&assumed).map(|line| format!("+{line}\n"))).collect();
    assert!(changes.is_empty(), "change the bindings in sdk/go/{FOLDER} to fit, and then contract.txt:\n{changes}");
}
