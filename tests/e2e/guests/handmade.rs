//! Components that no Rust compiler would make. They do their worst while they are instantiated.

use wasm_encoder::*;

pub const RECONCILER: &str = "bulkhead:controller/reconciler@0.1.0";

/// A core module, and the component around it. Its exports have the contract's names and not its types.
pub struct Handmade {
    /// The body of its start function.
    pub start: Vec<Instruction<'static>>,
    /// The size of each, in pages of 64 KiB.
    pub memories: Vec<u64>,
    /// The size of each, in elements.
    pub tables: Vec<u64>,
    pub globals: usize,
    pub instances: usize,
    /// A function that it imports.
    pub import: Option<&'static str>,
    pub export: &'static str,
}

impl Default for Handmade {
    fn default() -> Self {
        Self {
            start: Default::default(),
            memories: Default::default(),
            tables: Default::default(),
            globals: 0,
            instances: 1,
            import: None,
            export: RECONCILER,
        }
    }
}

impl Handmade {
    pub fn spinning() -> Self {
        Self {
            start: vec![Instruction::Loop(BlockType::Empty), Instruction::Br(0), Instruction::End],
            ..Self::default()
        }
    }

    pub fn module(&self) -> Module {
        let mut types = TypeSection::new();
        let mut functions = FunctionSection::new();
        let mut exports = ExportSection::new();
        types.ty().function([], []);
        functions.function(0);
        exports.export("run", ExportKind::Func, 0);
        if !self.memories.is_empty() {
            exports.export("memory", ExportKind::Memory, 0);
        }
        let mut tables = TableSection::new();
        let mut memories = MemorySection::new();
        let mut globals = GlobalSection::new();
        for &minimum in &self.tables {
            let element_type = RefType::FUNCREF;
            tables.table(TableType { element_type, table64: false, minimum, maximum: None, shared: false });
        }
        for &minimum in &self.memories {
            memories.memory(MemoryType {
                minimum,
                maximum: None,
                memory64: false,
                shared: false,
                page_size_log2: None,
            });
        }
        for _ in 0..self.globals {
            globals
                .global(GlobalType { val_type: ValType::I32, mutable: true, shared: false }, &ConstExpr::i32_const(1));
        }
        let mut start = Function::new([]);
        let mut code = CodeSection::new();
        let mut module = Module::new();
        self.start.iter().chain([&Instruction::End]).for_each(|instruction| _ = start.instruction(instruction));
        code.function(&start);
        module.section(&types).section(&functions).section(&tables).section(&memories).section(&globals);
        module.section(&exports).section(&StartSection { function_index: 0 }).section(&code);
        module
    }

    pub fn component(&self) -> Vec<u8> {
        let mut builder = ComponentBuilder::default();
        let (nothing, mut signature) = builder.type_function(None);
        signature.params::<_, ComponentValType>([]).result(None);
        self.import.iter().for_each(|name| _ = builder.import(*name, ComponentTypeRef::Func(nothing)));
        let module = builder.core_module(None, &self.module());
        (0..self.instances).for_each(|_| _ = builder.core_instantiate(None, module, []));
        finish(builder, self.export)
    }
}

/// A component whose start function logs 6 MiB thousands of times, with no loop or function between the calls.
pub fn barrage() -> Vec<u8> {
    const STRING: ComponentValType = ComponentValType::Primitive(PrimitiveValType::String);
    let mut log = InstanceType::new();
    log.ty().defined_type().enum_type(["error", "warn", "info", "debug", "trace"]);
    log.export("level", ComponentTypeRef::Type(TypeBounds::Eq(0)));
    log.ty().defined_type().tuple([STRING, STRING]);
    log.ty().defined_type().list(ComponentValType::Type(2));
    let parameters = [("level", ComponentValType::Type(1)), ("message", STRING), ("fields", ComponentValType::Type(3))];
    log.ty().function().params(parameters).result(None);
    log.export("write", ComponentTypeRef::Func(4));

    let mut types = TypeSection::new();
    let mut imports = ImportSection::new();
    let mut functions = FunctionSection::new();
    types.ty().function([], []);
    types.ty().function([ValType::I32; 5], []);
    imports.import("log", "write", EntityType::Function(1));
    functions.function(0);
    let mut start = Function::new([]);
    let mut code = CodeSection::new();
    let mut caller = Module::new();
    for _ in 0..10_000 {
        start.instructions().i32_const(4).i32_const(0).i32_const(6 << 20).i32_const(0).i32_const(0).call(0);
    }
    start.instructions().end();
    code.function(&start);
    caller.section(&types).section(&imports).section(&functions);
    caller.section(&StartSection { function_index: 1 }).section(&code);

    let mut builder = ComponentBuilder::default();
    let log = builder.type_instance(None, &log);
    let log = builder.import("bulkhead:controller/log@0.1.0", ComponentTypeRef::Instance(log));
    let write = builder.alias_export(log, "write", ComponentExportKind::Func);
    let holder = builder.core_module(None, &Handmade { memories: vec![100], ..Handmade::default() }.module());
    let holder = builder.core_instantiate(None, holder, []);
    let memory = builder.core_alias_export(None, holder, "memory", ExportKind::Memory);
    let write = builder.lower_func(None, write, [CanonicalOption::Memory(memory)]);
    let host = builder.core_instantiate_exports(None, [("write", ExportKind::Func, write)]);
    let caller = builder.core_module(None, &caller);
    builder.core_instantiate(None, caller, [("log", ModuleArg::Instance(host))]);
    finish(builder, RECONCILER)
}

/// Exports the first core instance's `run` as both functions of an interface.
fn finish(mut builder: ComponentBuilder, interface: &str) -> Vec<u8> {
    let run = builder.core_alias_export(None, 0, "run", ExportKind::Func);
    let (nothing, mut signature) = builder.type_function(None);
    signature.params::<_, ComponentValType>([]).result(None);
    let run = builder.lift_func(None, run, nothing, []);
    let mut instances = ComponentInstanceSection::new();
    let mut exports = ComponentExportSection::new();
    instances.export_items(["describe", "reconcile"].map(|name| (name, ComponentExportKind::Func, run)));
    exports.export(interface, ComponentExportKind::Instance, builder.instance_count(), None);
    let mut component = builder.finish();
    instances.append_to_component(&mut component);
    exports.append_to_component(&mut component);
    component
}
