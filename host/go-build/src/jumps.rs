//! Turns the forward jumps in Go's code into plain branches, so that it is smaller, compiles sooner and runs faster.
//!
//! A goroutine must be able to resume in the middle of a function. So Go gives every function this form:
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
//! It uses that table for every other jump too, by setting local 0 and going round the loop. Each `if` in the source
//! then costs an indirect jump and the sandbox's look at the clock. But a later part begins at the end of a block that is
//! still open, where a `br` can go by itself.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::Result;
use wasm_encoder::{CodeSection, Encode, Instruction, Module, RawSection};
use wasmparser::Operator::{Block, Br, BrIf, BrTable, End, I32Const, If, LocalGet, LocalSet, Loop};
use wasmparser::{BinaryReader, BlockType, CodeSectionReader, FunctionBody, Operator, Parser, Payload};

/// Some of a function's operators, by position, and what takes their place.
type Edit = (Range<usize>, Instruction<'static>);

pub fn make_direct(module: &[u8]) -> Result<Vec<u8>> {
    let mut rewritten = Module::new();
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload?;
        let Some((id, range)) = payload.as_section() else { continue };
        let data = &module[range];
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
    let Some(edits) = edits(&operators) else { return Ok(bytes.into()) };
    let offset = |position: usize| offsets[position] - body.range().start;
    let mut rewritten = Vec::with_capacity(bytes.len());
    let mut copied = 0;
    for (replaced, instruction) in edits {
        rewritten.extend_from_slice(&bytes[copied..offset(replaced.start)]);
        instruction.encode(&mut rewritten);
        copied = offset(replaced.end);
    }
    rewritten.extend_from_slice(&bytes[copied..]);
    Ok(rewritten.into())
}

/// In order. None for a function of any other form.
fn edits(operators: &[Operator<'_>]) -> Option<Vec<Edit>> {
    let header = operators.iter().position(|it| matches!(it, Loop { blockty: BlockType::Empty }))?;
    let blocks =
        operators[header + 1..].iter().take_while(|it| matches!(it, Block { blockty: BlockType::Empty })).count();
    let [LocalGet { local_index: 0 }, BrTable { targets }, End, ..] = &operators[header + 1 + blocks..] else {
        return None;
    };
    let parts: Vec<u32> = targets.targets().chain([Ok(targets.default())]).collect::<Result<_, _>>().ok()?;
    let last_part = u32::try_from(blocks).ok()?.checked_sub(1)?;
    let first = header + blocks + 4;
    if reads_jump_target(&operators[first..]) {
        return None;
    }

    let mut edits = Vec::new();
    let mut jumps_back = false;
    let mut part = 0;
    let mut nesting = 0;
    for (position, operator) in operators.iter().enumerate().skip(first) {
        let to_header = nesting + last_part - part;
        match operator {
            Block { .. } | Loop { .. } | If { .. } => nesting += 1,
            End if nesting > 0 => nesting -= 1,
            End if part < last_part => part += 1,
            End => break,
            Br { relative_depth } if *relative_depth == to_header => {
                let [before, I32Const { value }, LocalSet { local_index: 0 }] = &operators[position - 3..position]
                else {
                    return None;
                };
                let target = *parts.get(*value as usize).or(parts.last()).filter(|it| **it <= last_part)?;
                let Some(depth) = target.checked_sub(part + 1).map(|skipped| nesting + skipped) else {
                    jumps_back = true;
                    continue;
                };
                edits.push(match (before, &operators[position + 1]) {
                    (If { blockty: BlockType::Empty }, End) => {
                        (position - 3..position + 2, Instruction::BrIf(depth - 1))
                    }
                    _ => (position - 2..position + 1, Instruction::Br(depth)),
                });
            }
            BrIf { relative_depth } if *relative_depth == to_header => return None,
            BrTable { .. } => return None,
            _ => {}
        }
    }
    if !jumps_back {
        edits.insert(0, (header..header + 1, Instruction::Block(wasm_encoder::BlockType::Empty)));
    }
    Some(edits)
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
    use wasm_encoder::Function;
    use wasm_encoder::Instruction::{self, *};

    use super::rewrite;

    /// Local 0 is 0 or 1 for the first part, and 2 and 3 for the others.
    fn function(header: Instruction<'_>, parts: [&[Instruction<'_>]; 3]) -> Vec<u8> {
        let table = BrTable([0, 0, 1].as_slice().into(), 2);
        let start = [header, Block(Empty), Block(Empty), Block(Empty), LocalGet(0), table];
        let parts = parts.iter().flat_map(|part| [&End].into_iter().chain(*part));
        let mut function = Function::new([]);
        start.iter().chain(parts).chain(&[End, Unreachable, End]).for_each(|it| _ = function.instruction(it));
        function.into_raw_body()
    }

    fn rewritten(body: &[u8]) -> Vec<u8> {
        rewrite(&wasmparser::FunctionBody::new(wasmparser::BinaryReader::new(body, 7))).unwrap().into()
    }

    #[test]
    fn forward_jumps_become_branches_and_the_loop_goes() {
        let first = [LocalGet(1), If(Empty), I32Const(3), LocalSet(0), Br(3), End, I32Const(2), LocalSet(0), Br(2)];
        let second = [LocalGet(1), If(Empty), Nop, I32Const(9), LocalSet(0), Br(2), End];
        let before = function(Loop(Empty), [&first, &second, &[Return]]);
        let first = [LocalGet(1), BrIf(1), Br(0)];
        let second = [LocalGet(1), If(Empty), Nop, Br(1), End];
        assert_eq!(rewritten(&before), function(Block(Empty), [&first, &second, &[Return]]));
    }

    #[test]
    fn a_jump_back_keeps_the_loop() {
        let again = [I32Const(2), LocalSet(0), Br(1)];
        let before = function(Loop(Empty), [&[I32Const(2), LocalSet(0), Br(2)], &again, &[]]);
        assert_eq!(rewritten(&before), function(Loop(Empty), [&[Br(0)], &again, &[]]));
    }

    #[test]
    fn a_function_that_could_tell_the_difference_stays_as_it_is() {
        let jump = [I32Const(2), LocalSet(0), Br(2)];
        for second in [&[LocalGet(0), Drop][..], &[Br(1)], &[LocalGet(1), BrIf(1)]] {
            let before = function(Loop(Empty), [&jump, second, &[]]);
            assert_eq!(rewritten(&before), before);
        }
    }
}
