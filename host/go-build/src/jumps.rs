//! Turns the jumps in Go's code into plain branches, so that it is smaller, compiles sooner and runs faster.
//!
//! A goroutine must be able to resume in the middle of a function. So Go gives every function this form, with the loop
//! only if it has a jump:
//!
//! ```wat
//! loop
//!   block block block
//!     (br_table 0 1 2 (local.get 0))
//!   end ;; part 0 follows
//!   end ;; part 1
//!   end ;; part 2
//! end
//! ```
//!
//! It uses that table for every other jump too, by setting local 0 and going round the loop. So each call and each `if`
//! in the source costs an indirect jump, and the compiler must expect any part to come after any other. But a later part
//! begins at the end of a block that is still open, where a `br` can go by itself.
//!
//! A call then starts at the first part without the table. The table keeps only the targets of jumps back, and the parts
//! at which a goroutine resumes: the one after each call, and a call with no arguments. That is `deferreturn` after a panic,
//! or `goexit1` at the end. Any other entry traps. Go needs one only under its debugging flag `maymorestack`.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Context as _, Result};
use wasm_encoder::BlockType::Empty;
use wasm_encoder::{CodeSection, Encode, Instruction, Module, RawSection};
use wasmparser::Operator::{
    Block, Br, BrIf, BrTable, Call, End, GlobalGet, I32Const, I64Store, If, LocalGet, LocalSet, Loop,
};
use wasmparser::{BinaryReader, BlockType, CodeSectionReader, FunctionBody, Operator, Parser, Payload};

/// So many of a function's jumps back find their part by comparing, and the others through the table.
const MOST_COMPARISONS: usize = 6;

/// Some of a function's operators, by position, and what takes their place.
type Edit = (Range<usize>, Vec<Instruction<'static>>);

pub fn make_direct(module: &[u8]) -> Result<Vec<u8>> {
    let mut rewritten = Module::new();
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload?;
        let Some((id, range)) = payload.as_section() else { continue };
        let data = module.get(range).context("it is cut short")?;
        if let Payload::CodeSectionStart { .. } = payload {
            let mut code = CodeSection::new();
            for body in CodeSectionReader::new(BinaryReader::new(data, 0))? {
                code.raw(&rewrite(&body?)?);
            }
            rewritten.section(&code);
        } else {
            rewritten.section(&RawSection { id, data });
        }
    }
    Ok(rewritten.finish())
}

fn rewrite<'a>(body: &FunctionBody<'a>) -> Result<Cow<'a, [u8]>> {
    let read = body.get_operators_reader()?.into_iter_with_offsets();
    let (operators, offsets): (Vec<_>, Vec<_>) = read.collect::<Result<_, _>>()?;
    let bytes = body.as_bytes();
    let Some(function) = Function::read(&operators) else { return Ok(bytes.into()) };
    let offset = |position: usize| offsets[position] - body.range().start;
    let mut rewritten = Vec::with_capacity(bytes.len());
    let mut copied = 0;
    for (replaced, instructions) in function.edits() {
        rewritten.extend_from_slice(&bytes[copied..offset(replaced.start)]);
        instructions.iter().for_each(|instruction| instruction.encode(&mut rewritten));
        copied = offset(replaced.end);
    }
    rewritten.extend_from_slice(&bytes[copied..]);
    Ok(rewritten.into())
}

/// The control flow of a function of Go's form.
struct Function {
    /// From the loop, or else the first block, to the table.
    header: Range<usize>,
    has_loop: bool,
    /// The part for each value of local 0.
    table: Vec<usize>,
    parts: Vec<Part>,
    branches: Vec<Branch>,
    /// The parts that a jump from an earlier one leads to.
    jumped_to: BTreeSet<usize>,
    /// The value of local 0 and the part, for each jump that has to go round the loop.
    jumps_back: BTreeMap<i32, usize>,
}

struct Part {
    /// The position of the `end` before it.
    start: usize,
    /// A goroutine may resume at it, or a jump goes back to it.
    is_in_table: bool,
}

struct Branch {
    operators: Range<usize>,
    part: usize,
    /// How many of the part's own blocks it leaves.
    nesting: u32,
    is_conditional: bool,
    target: Target,
}

enum Target {
    LaterPart(usize),
    /// A label around all parts, of which the innermost is 0.
    Outside(u32),
}

impl Function {
    /// None for a function of any other form.
    fn read(operators: &[Operator<'_>]) -> Option<Self> {
        let at_table = operators.iter().position(|it| matches!(it, BrTable { .. }))?;
        let (before, [BrTable { targets }, End, body @ ..]) = operators.split_at(at_table) else { return None };
        let [before @ .., LocalGet { local_index: 0 }] = before else { return None };
        let last_part = targets.default() as usize;
        let (before, blocks) = before.split_at(before.len().checked_sub(last_part + 1)?);
        let table = targets.targets().chain([Ok(targets.default())]).map(|part| Some(part.ok()? as usize));
        let table: Vec<_> = table.collect::<Option<_>>()?;
        let is_plain = blocks.iter().all(|it| matches!(it, Block { blockty: BlockType::Empty }));
        if !is_plain || table[0] != 0 || table.iter().any(|part| *part > last_part) || reads_jump_target(body) {
            return None;
        }
        let has_loop = matches!(before, [.., Loop { blockty: BlockType::Empty }]);
        let mut function = Self {
            header: before.len() - usize::from(has_loop)..at_table + 1,
            has_loop,
            table,
            parts: vec![Part { start: at_table + 1, is_in_table: false }],
            branches: Vec::new(),
            jumped_to: BTreeSet::new(),
            jumps_back: BTreeMap::new(),
        };
        function.read_parts(operators, last_part)?;
        Some(function)
    }

    fn read_parts(&mut self, operators: &[Operator<'_>], last_part: usize) -> Option<()> {
        let mut nesting = 0;
        for (position, operator) in operators.iter().enumerate().skip(self.header.end + 1) {
            let part = self.parts.len() - 1;
            match operator {
                Block { .. } | Loop { .. } | If { .. } => nesting += 1,
                End if nesting > 0 => nesting -= 1,
                End if part == last_part => return Some(()),
                End => self.end_part(&operators[..position]),
                Br { relative_depth } | BrIf { relative_depth } if *relative_depth >= nesting => {
                    let outside = (relative_depth - nesting).checked_sub(u32::try_from(last_part - part).ok()?)?;
                    let is_conditional = matches!(operator, BrIf { .. });
                    let target = Target::Outside(outside);
                    let branch = Branch { operators: position..position + 1, part, nesting, is_conditional, target };
                    let branch = match &operators[..=position] {
                        _ if self.has_loop && outside == 0 => self.read_jump(operators, branch)?,
                        // Within a block, only calls of `morestack` and `sigpanic` end so, and they always unwind. Code
                        // that does not lead back is laid out last, and so leaves the usual path in one piece.
                        [.., Call { .. }, GlobalGet { .. }, LocalSet { .. }, BrIf { .. }] if nesting > 0 => {
                            Branch { operators: position - 2..position + 1, is_conditional: false, ..branch }
                        }
                        _ => branch,
                    };
                    self.branches.push(branch);
                }
                BrTable { .. } => return None,
                _ => {}
            }
        }
        None
    }

    fn end_part(&mut self, so_far: &[Operator<'_>]) {
        let ended = self.parts.len() - 1;
        let operators = &so_far[self.parts[ended].start..];
        // A call ends in a `br_if` that unwinds. With no arguments, it stores only the return address.
        let is_call = matches!(operators, [.., BrIf { .. }]);
        let stores = operators.iter().filter(|it| matches!(it, I64Store { .. })).count();
        self.parts[ended].is_in_table |= is_call && stores == 1;
        self.parts.push(Part { start: so_far.len(), is_in_table: is_call });
    }

    /// `branch` goes round the loop. Returns it with the operators before it, and direct if it can be.
    fn read_jump(&mut self, operators: &[Operator<'_>], branch: Branch) -> Option<Branch> {
        let position = branch.operators.start;
        let [before, I32Const { value }, LocalSet { local_index: 0 }, Br { .. }, after, ..] =
            &operators[position - 3..]
        else {
            return None;
        };
        let part = *self.table.get(*value as usize).or(self.table.last())?;
        if part <= branch.part {
            self.jumps_back.insert(*value, part);
            self.parts[part].is_in_table = true;
            return Some(branch);
        }
        self.jumped_to.insert(part);
        let direct = Branch { operators: position - 2..position + 1, target: Target::LaterPart(part), ..branch };
        Some(match (before, after) {
            (If { blockty: BlockType::Empty }, End) => Branch {
                operators: position - 3..position + 2,
                nesting: direct.nesting - 1,
                is_conditional: true,
                ..direct
            },
            _ => direct,
        })
    }

    /// In order.
    fn edits(&self) -> Vec<Edit> {
        // A part that only the one before it leads to needs no block. `labels[n]` is how many parts before `n` keep theirs.
        let mut labels = vec![0];
        let mut edits = Vec::new();
        for (number, part) in self.parts.iter().enumerate() {
            let has_block = part.is_in_table || self.jumped_to.contains(&number);
            labels.push(labels[number] + u32::from(has_block));
            edits.extend((!has_block).then(|| (part.start..part.start + 1, Vec::new())));
        }
        for Branch { operators, part, nesting, is_conditional, target } in &self.branches {
            let label = match target {
                Target::LaterPart(later) => labels[*later],
                Target::Outside(outside) => labels[self.parts.len()] + outside,
            };
            let depth = nesting + label - labels[part + 1];
            let instruction = if *is_conditional { Instruction::BrIf(depth) } else { Instruction::Br(depth) };
            edits.push((operators.clone(), vec![instruction]));
        }
        edits.push((self.header.clone(), self.new_header(&labels)));
        edits.sort_by_key(|(operators, _)| operators.start);
        edits
    }

    fn new_header(&self, labels: &[u32]) -> Vec<Instruction<'static>> {
        use Instruction::{Block, BrIf, BrTable, End, I32Const, I32Eq, If, LocalGet, Loop, Unreachable};

        let around = if self.jumps_back.is_empty() { Block(Empty) } else { Loop(Empty) };
        let mut header = Vec::from_iter(self.has_loop.then_some(around));
        header.extend((0..labels[self.parts.len()]).map(|_| Block(Empty)));
        header.extend([LocalGet(0), If(Empty)]);
        for (value, part) in self.jumps_back.iter().take(MOST_COMPARISONS) {
            header.extend([LocalGet(0), I32Const(*value), I32Eq, BrIf(labels[*part] + 1)]);
        }
        let depth = |part: &usize| if self.parts[*part].is_in_table { labels[*part] + 2 } else { 0 };
        let mut depths: Vec<_> = self.table.iter().map(depth).collect();
        while depths.pop_if(|depth| *depth == 0).is_some() {}
        header.extend([Block(Empty), LocalGet(0), BrTable(depths.into(), 0), End, Unreachable, End]);
        header
    }
}

/// A direct jump leaves local 0 as it was. Go also uses it for a moment, to get a value past a constant on the stack.
fn reads_jump_target(operators: &[Operator<'_>]) -> bool {
    let has_just_set = |before: &[Operator<'_>]| matches!(before, [.., LocalSet { local_index: 0 }, I32Const { .. }]);
    let mut all = operators.iter().enumerate();
    all.any(|(position, it)| matches!(it, LocalGet { local_index: 0 }) && !has_just_set(&operators[..position]))
}

#[cfg(test)]
mod tests {
    use wasm_encoder::BlockType::Empty;
    use wasm_encoder::Instruction::{self, *};
    use wasm_encoder::{Function, MemArg};

    use super::rewrite;

    const CALL: [Instruction<'_>; 3] = [Call(7), GlobalGet(0), LocalSet(1)];
    const STORE: Instruction<'_> = I64Store(MemArg { offset: 0, align: 3, memory_index: 0 });

    fn function(pieces: &[&[Instruction<'_>]]) -> Vec<u8> {
        let mut function = Function::new([]);
        pieces.concat().iter().for_each(|it| _ = function.instruction(it));
        function.into_raw_body()
    }

    /// Local 0 is 0 or 1 for the first part, and 2 and 3 for the others.
    fn from_go(around: Instruction<'_>, [first, second, third]: [&[Instruction<'_>]; 3]) -> Vec<u8> {
        let header = [around, Block(Empty), Block(Empty), Block(Empty), LocalGet(0), BrTable(vec![0, 0, 1].into(), 2)];
        function(&[&header, &[End], first, &[End], second, &[End], third, &[End, Unreachable, End]])
    }

    fn direct(
        blocks: &[Instruction<'_>],
        back: &[Instruction<'_>],
        table: &[u32],
        parts: &[Instruction<'_>],
    ) -> Vec<u8> {
        let table = [Block(Empty), LocalGet(0), BrTable(table.into(), 0), End, Unreachable, End];
        function(&[blocks, &[LocalGet(0), If(Empty)], back, &table, parts, &[End, Unreachable, End]])
    }

    fn rewritten(body: &[u8]) -> Vec<u8> {
        rewrite(&wasmparser::FunctionBody::new(wasmparser::BinaryReader::new(body, 7))).unwrap().into()
    }

    #[test]
    fn forward_jumps_become_branches_and_leave_the_table() {
        let first = [LocalGet(2), If(Empty), I32Const(3), LocalSet(0), Br(3), End, I32Const(2), LocalSet(0), Br(2)];
        let second = [LocalGet(2), If(Empty), Nop, I32Const(9), LocalSet(0), Br(2), End];
        let before = from_go(Loop(Empty), [&first, &second, &[Return]]);
        let parts = [LocalGet(2), BrIf(1), Br(0), End, LocalGet(2), If(Empty), Nop, Br(1), End, End, Return];
        assert_eq!(rewritten(&before), direct(&vec![Block(Empty); 3], &[], &[], &parts));
    }

    #[test]
    fn a_jump_back_keeps_the_loop_and_a_part_that_nothing_jumps_to_loses_its_block() {
        let before = from_go(Loop(Empty), [&[Nop], &[I32Const(2), LocalSet(0), Br(1)], &[Return]]);
        let back = [LocalGet(0), I32Const(2), I32Eq, BrIf(1)];
        let parts = [Nop, End, I32Const(2), LocalSet(0), Br(0), Return];
        assert_eq!(rewritten(&before), direct(&[Loop(Empty), Block(Empty)], &back, &[0, 0, 2], &parts));
    }

    #[test]
    fn a_goroutine_resumes_after_a_call_and_at_one_with_no_arguments() {
        let bare = [&[Nop, STORE], &CALL[..], &[BrIf(1)]].concat();
        let before = from_go(Block(Empty), [&[Nop], &bare, &[Return]]);
        let parts = [&[Nop, End], &bare[..], &[End, Return]].concat();
        assert_eq!(rewritten(&before), direct(&vec![Block(Empty); 3], &[], &[0, 0, 2, 3], &parts));

        let with_argument = [&[STORE, STORE], &CALL[..], &[BrIf(1)]].concat();
        let before = from_go(Block(Empty), [&[Nop], &with_argument, &[Return]]);
        let parts = [&[Nop], &with_argument[..], &[End, Return]].concat();
        assert_eq!(rewritten(&before), direct(&vec![Block(Empty); 2], &[], &[0, 0, 0, 2], &parts));
    }

    #[test]
    fn a_call_within_a_block_does_not_lead_back() {
        let nil_check = [&[If(Empty)], &CALL[..], &[BrIf(3), End]].concat();
        let before = from_go(Block(Empty), [&nil_check, &[], &[]]);
        assert_eq!(rewritten(&before), direct(&[Block(Empty)], &[], &[], &[If(Empty), Call(7), Br(1), End]));
    }

    #[test]
    fn a_function_that_could_tell_the_difference_stays_as_it_is() {
        let jump = [I32Const(2), LocalSet(0), Br(2)];
        for second in [&[LocalGet(0), Drop][..], &[Br(1)], &[LocalGet(2), BrIf(1)], &[Br(0)]] {
            let before = from_go(Loop(Empty), [&jump, second, &[]]);
            assert_eq!(rewritten(&before), before);
        }
    }
}
