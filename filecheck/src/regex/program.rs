//! Lowers tokens to a list of operations, each of which is a state of the automaton.
//!
//! The states correspond one to one with those of LLVM's engine, idle ones included, because in
//! corner cases its answers depend on them.

use super::class::ByteSet;
use super::subject::Anchor;
use super::syntax::{Atom, Repeat, Syntax};
use crate::diagnostic::GaveUp;

/// Bounded repetition is written out, so nesting it multiplies the size.
const MAX_OPS: usize = 1 << 20;

/// Distances are relative, so that any part of a program can be copied or moved.
#[derive(Clone, Copy, PartialEq)]
pub enum Op<'a> {
    Byte(u8),
    Set(&'a ByteSet),
    Anchor(Anchor),
    Open(usize),
    Close(usize),
    /// Followed by a copy of the group, this long, which is how the automaton approximates it.
    Backreference {
        group: usize,
        copy_length: usize,
    },
    /// Go on, or else go this far ahead.
    Fork(usize),
    Jump(usize),
    /// The loop's end is this far ahead.
    LoopStart(usize),
    /// The loop's start is this far back.
    LoopEnd(usize),
    Join,
}

pub struct Program<'a> {
    pub ops: Vec<Op<'a>>,
    /// How many `^` and `$` were written, before any copying.
    pub line_starts: usize,
    pub line_ends: usize,
}

impl<'a> Program<'a> {
    pub fn lower(syntax: &'a Syntax) -> Result<Self, GaveUp> {
        let mut program = Program {
            ops: Vec::with_capacity(syntax.bytes.len() + 5 * syntax.tokens.len()),
            line_starts: 0,
            line_ends: 0,
        };
        // Where each branch of the innermost group starts, and the same for the groups around it.
        let mut branches = vec![0];
        let mut outer_branches = Vec::new();
        for token in &syntax.tokens {
            let ops = &mut program.ops;
            let mut operand = ops.len();
            match &token.atom {
                Atom::Text(range) => {
                    ops.extend(syntax.bytes[range.clone()].iter().copied().map(Op::Byte));
                }
                Atom::Set(set) => ops.push(Op::Set(set)),
                Atom::Anchor(anchor) => {
                    ops.push(Op::Anchor(*anchor));
                    program.line_starts += usize::from(*anchor == Anchor::LineStart);
                    program.line_ends += usize::from(*anchor == Anchor::LineEnd);
                }
                Atom::Open(group) => {
                    ops.push(Op::Open(*group));
                    outer_branches.push(std::mem::replace(&mut branches, vec![ops.len()]));
                }
                Atom::Or => branches.push(ops.len()),
                Atom::Close(group) => {
                    operand = branches[0] - 1;
                    program.alternate(&branches);
                    program.ops.push(Op::Close(*group));
                    branches = outer_branches.pop().ok_or(GaveUp)?;
                }
                Atom::Backreference(group) => program.refer_back(*group)?,
            }
            program.repeat(operand, token.repeat)?;
            if program.ops.len() > MAX_OPS {
                return Err(GaveUp);
            }
        }
        program.alternate(&branches);
        Ok(program)
    }

    /// Where the loop, choice or single operation that starts at `at` ends.
    pub fn item_end(&self, at: usize) -> usize {
        let last = match self.ops[at] {
            Op::LoopStart(ahead) => at + ahead,
            Op::Fork(ahead) => match self.ops[at + ahead - 1] {
                Op::Jump(to_join) => at + ahead - 1 + to_join,
                _ => at + ahead,
            },
            _ => at,
        };
        last + 1
    }

    /// Makes alternatives of the operations from `starts[0]` on.
    fn alternate(&mut self, starts: &[usize]) {
        let [first, .., last] = *starts else { return };
        let bodies = self.ops.split_off(first);
        let join = first + bodies.len() + 2 * starts.len() - 1;
        for pair in starts.windows(2) {
            let body = &bodies[pair[0] - first..pair[1] - first];
            self.ops.push(Op::Fork(body.len() + 2));
            self.ops.extend_from_slice(body);
            self.ops.push(Op::Jump(join - self.ops.len()));
        }
        self.ops.push(Op::Join);
        self.ops.extend_from_slice(&bodies[last - first..]);
        self.ops.push(Op::Join);
    }

    fn make_optional(&mut self, from: usize) {
        self.alternate(&[from, self.ops.len()]);
    }

    fn make_loop(&mut self, from: usize) {
        let distance = self.ops.len() - from + 1;
        self.ops.insert(from, Op::LoopStart(distance));
        self.ops.push(Op::LoopEnd(distance));
    }

    /// Repeats the operations from `from` on.
    fn repeat(&mut self, from: usize, repeat: Repeat) -> Result<(), GaveUp> {
        let (min, max) = match repeat {
            Repeat::Once => return Ok(()),
            Repeat::Star => {
                self.make_loop(from);
                self.ops.insert(from, Op::Fork(self.ops.len() - from + 1));
                self.ops.push(Op::Join);
                return Ok(());
            }
            Repeat::Between { min, max } => (min, max),
        };
        let body = self.ops.split_off(from);
        let needed = min.max(1);
        let copies = if max == usize::MAX { needed } else { max };
        if body.len() * copies > MAX_OPS {
            return Err(GaveUp);
        }
        for copy in 1..=copies {
            let start = self.ops.len();
            self.ops.extend_from_slice(&body);
            if (needed..copies).contains(&copy) {
                self.make_optional(start);
            } else if copy == copies && max == usize::MAX {
                self.make_loop(start);
            }
        }
        if min == 0 && max > 0 {
            self.make_optional(from);
        }
        Ok(())
    }

    fn refer_back(&mut self, group: usize) -> Result<(), GaveUp> {
        // A group repeated zero times is gone, and what LLVM then does is undefined.
        let find = |wanted| self.ops.iter().position(|op| *op == wanted).ok_or(GaveUp);
        let body = find(Op::Open(group))? + 1..find(Op::Close(group))?;
        let copy_length = body.len();
        self.ops.push(Op::Backreference { group, copy_length });
        self.ops.extend_from_within(body);
        self.ops.push(Op::Join);
        Ok(())
    }
}
