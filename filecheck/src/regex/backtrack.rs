//! Matches a regex with back-references: the automaton proposes spans, and backtracking tests them.

use std::ops::Range;

use super::automaton::Automaton;
use super::prefilter::Prefilter;
use super::program::Op;
use super::subject::{Anchor, Captures, Subject};
use crate::diagnostic::{Fuel, GaveUp};

/// LLVM abandons a path after this many references to empty groups.
const MAX_EMPTY_REFERENCES: usize = 101;
/// LLVM recurses where we add to the trail, and not much deeper than this its stack overflows.
const MAX_TRAIL: usize = 50_000;

pub fn find(
    automaton: &mut Automaton,
    prefilter: &mut Prefilter,
    mut from: usize,
    captures: &mut Captures,
) -> Result<(), GaveUp> {
    let mut search = Search {
        ops: &automaton.program.ops,
        subject: automaton.subject,
        edges: vec![None; 2 * captures.len()],
        pass_starts: Vec::new(),
        trail: Vec::new(),
    };
    while let Some((start, ends)) = automaton.leftmost(prefilter, from)? {
        for &end in ends.iter().rev() {
            // At the very end of the text, LLVM takes the automaton's word for it.
            if search.matches(start..end, automaton.fuel)? || start == search.subject.text.len() {
                for (capture, edges) in captures.iter_mut().zip(search.edges.chunks(2)) {
                    *capture = Some(edges[0].unwrap_or(start)..edges[1].unwrap_or(start));
                }
                captures[0] = Some(start..end);
                return Ok(());
            }
        }
        from = start + 1;
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Path {
    op: usize,
    at: usize,
    loop_depth: usize,
    empty_references: usize,
}

enum Undo {
    Try(Path),
    Restore { edge: usize, to: Option<usize> },
}

struct Search<'a> {
    ops: &'a [Op<'a>],
    subject: Subject<'a>,
    /// The start and the end of each group in turn.
    edges: Vec<Option<usize>>,
    /// Where the current pass of the loop at each depth began. LLVM does not restore these when it
    /// backtracks, so neither do we.
    pass_starts: Vec<usize>,
    trail: Vec<Undo>,
}

impl Search<'_> {
    fn matches(&mut self, span: Range<usize>, fuel: &mut Fuel) -> Result<bool, GaveUp> {
        self.trail.push(Undo::Try(Path {
            op: 0,
            at: span.start,
            loop_depth: 0,
            empty_references: 0,
        }));
        while let Some(undo) = self.trail.pop() {
            match undo {
                Undo::Restore { edge, to } => self.edges[edge] = to,
                Undo::Try(mut path) => {
                    while path.op < self.ops.len() && self.advance(&mut path, span.end) {
                        fuel.burn(1)?;
                        if self.trail.len() > MAX_TRAIL {
                            return Err(GaveUp);
                        }
                        path.op += 1;
                    }
                    if path.op == self.ops.len() && path.at == span.end {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    /// Carries out one operation. If it succeeds, the path goes on just after `path.op`.
    fn advance(&mut self, path: &mut Path, end: usize) -> bool {
        let at = path.at;
        let next_byte = self.subject.text[..end].get(at).copied();
        match self.ops[path.op] {
            Op::Byte(byte) if next_byte == Some(byte) => path.at += 1,
            Op::Set(set) if next_byte.is_some_and(|byte| set.contains(byte)) => path.at += 1,
            Op::Byte(_) | Op::Set(_) => return false,
            // Here alone, LLVM sees no line after a final newline.
            Op::Anchor(Anchor::LineStart) if at == self.subject.text.len() => {
                return at == self.subject.start;
            }
            Op::Anchor(anchor) => return self.subject.is_at(anchor, at),
            Op::Open(group) => self.set_edge(2 * group, at),
            Op::Close(group) => self.set_edge(2 * group + 1, at),
            Op::Backreference { group, copy_length } => {
                path.op += copy_length;
                return self.repeat_group(group, path, end).is_some();
            }
            Op::Fork(ahead) => self.trail.push(Undo::Try(Path {
                op: path.op + ahead,
                ..*path
            })),
            Op::Jump(ahead) => path.op += ahead - 1,
            Op::LoopStart(_) => {
                if self.pass_starts.len() == path.loop_depth {
                    self.pass_starts.push(at);
                }
                self.pass_starts[path.loop_depth] = at;
                path.loop_depth += 1;
            }
            Op::LoopEnd(back) => {
                let loop_depth = path.loop_depth - 1;
                if std::mem::replace(&mut self.pass_starts[loop_depth], at) == at {
                    path.loop_depth = loop_depth;
                } else {
                    self.trail.push(Undo::Try(Path {
                        op: path.op + 1,
                        loop_depth,
                        ..*path
                    }));
                    path.op -= back;
                }
            }
            Op::Join => {}
        }
        true
    }

    fn set_edge(&mut self, edge: usize, at: usize) {
        let to = self.edges[edge].replace(at);
        self.trail.push(Undo::Restore { edge, to });
    }

    fn repeat_group(&self, group: usize, path: &mut Path, end: usize) -> Option<()> {
        // Case matters in a back-reference even when it is otherwise ignored.
        let text = &self.subject.input.text[..end];
        let earlier = text.get(self.edges[2 * group]?..self.edges[2 * group + 1]?)?;
        path.empty_references += usize::from(earlier.is_empty());
        let repeats = text[path.at..].starts_with(earlier);
        path.at += earlier.len();
        (repeats && path.empty_references <= MAX_EMPTY_REFERENCES).then_some(())
    }
}
