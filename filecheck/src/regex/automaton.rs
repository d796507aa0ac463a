//! Runs a program as a set of simultaneous states, in time linear in the input.

use std::ops::Range;

use super::prefilter::Prefilter;
use super::program::{Op, Program};
use super::subject::{Anchor, Captures, Subject};
use crate::diagnostic::{Fuel, GaveUp};

/// LLVM runs programs up to this size on a different representation. There, each pass over the
/// anchors gets past one anchor, rather than past any number.
const SMALL_PROGRAM: usize = 62;

pub struct Automaton<'a> {
    pub program: &'a Program<'a>,
    pub subject: Subject<'a>,
    pub fuel: &'a mut Fuel,
    has_anchors: bool,
    /// The state that accepts.
    goal: usize,
    live: Vec<usize>,
    previous: Vec<usize>,
    /// A state is live when its entry equals `generation`.
    entered: Vec<u64>,
    generation: u64,
}

impl<'a> Automaton<'a> {
    pub fn new(program: &'a Program<'a>, subject: Subject<'a>, fuel: &'a mut Fuel) -> Self {
        Automaton {
            program,
            subject,
            fuel,
            has_anchors: program.ops.iter().any(|op| matches!(op, Op::Anchor(_))),
            goal: 0,
            live: Vec::with_capacity(32),
            previous: Vec::with_capacity(32),
            entered: vec![0; program.ops.len() + 1],
            generation: 0,
        }
    }

    /// Where the first match at or after `from` starts, and everywhere that it can end, ascending.
    pub fn leftmost(
        &mut self,
        prefilter: &mut Prefilter,
        from: usize,
    ) -> Result<Option<(usize, Vec<usize>)>, GaveUp> {
        let Some(earliest) = self.last_idle_before_match(prefilter, from)? else {
            return Ok(None);
        };
        let end = self.subject.text.len();
        for start in earliest..=end {
            let ends = self.ends(0..self.program.ops.len(), start..end)?;
            if !ends.is_empty() {
                return Ok(Some((start, ends)));
            }
        }
        Err(GaveUp)
    }

    /// Shares out a match: from left to right, each item takes as much as the rest allows.
    pub fn dissect(&mut self, whole: Range<usize>, captures: &mut Captures) -> Result<(), GaveUp> {
        captures.fill(None);
        captures[0] = Some(whole.clone());
        let ops = &self.program.ops;
        let last_close = ops.iter().rposition(|op| matches!(op, Op::Close(_)));
        let (mut item, mut at) = (0, whole.start);
        while Some(item) <= last_close {
            let next = self.program.item_end(item);
            match ops[item] {
                Op::Byte(_) | Op::Set(_) => at += 1,
                Op::Open(group) => captures[group] = Some(at..at),
                Op::Close(group) => captures[group].as_mut().ok_or(GaveUp)?.end = at,
                Op::Anchor(_) => {}
                _ => at = self.longest_share(item..next, at..whole.end)?,
            }
            item = next;
        }
        Ok(())
    }

    fn longest_share(&mut self, item: Range<usize>, text: Range<usize>) -> Result<usize, GaveUp> {
        let rest = item.end..self.program.ops.len();
        for end in self.ends(item, text.clone())?.into_iter().rev() {
            if self.ends(rest.clone(), end..text.end)?.last() == Some(&text.end) {
                return Ok(end);
            }
        }
        Err(GaveUp)
    }

    /// Starts a match at every position until one completes. Returns the last position before
    /// that at which none was under way.
    fn last_idle_before_match(
        &mut self,
        prefilter: &mut Prefilter,
        from: usize,
    ) -> Result<Option<usize>, GaveUp> {
        self.restart(0..self.program.ops.len());
        let idle_states = self.live.len();
        let (mut at, mut idle_at) = (from, from);
        loop {
            if self.live.len() == idle_states {
                let Some(start) = prefilter.next_start(at) else {
                    return Ok(None);
                };
                (at, idle_at) = (start, start);
            }
            self.cross_anchors(at)?;
            if self.accepts() {
                return Ok(Some(idle_at));
            }
            let Some(&byte) = self.subject.text.get(at) else {
                return Ok(None);
            };
            self.consume(byte)?;
            self.enter(0);
            at += 1;
        }
    }

    /// Every position in `text` up to which `part` of the program matches from its start.
    fn ends(&mut self, mut part: Range<usize>, text: Range<usize>) -> Result<Vec<usize>, GaveUp> {
        let bytes = &self.subject.text[..text.end];
        let mut ends = Vec::new();
        let mut at = text.start;
        while !part.is_empty() {
            self.fuel.burn(1)?;
            match self.program.ops[part.start] {
                Op::Byte(byte) if bytes.get(at) == Some(&byte) => at += 1,
                Op::Byte(_) => return Ok(ends),
                Op::Open(_) | Op::Close(_) => {}
                _ => break,
            }
            part.start += 1;
        }
        self.restart(part);
        while !self.live.is_empty() {
            self.cross_anchors(at)?;
            if self.accepts() {
                ends.push(at);
            }
            let Some(&byte) = bytes.get(at) else { break };
            self.consume(byte)?;
            at += 1;
        }
        Ok(ends)
    }

    fn restart(&mut self, part: Range<usize>) {
        self.goal = part.end;
        self.generation += 1;
        self.live.clear();
        self.enter(part.start);
    }

    fn accepts(&self) -> bool {
        self.entered[self.goal] == self.generation
    }

    fn op(&self, state: usize) -> Option<Op<'a>> {
        (state != self.goal).then(|| self.program.ops[state])
    }

    fn mark(&mut self, state: usize) {
        if self.entered[state] != self.generation {
            self.entered[state] = self.generation;
            self.live.push(state);
        }
    }

    /// Makes `state` live, with all that follow from it without input.
    fn enter(&mut self, state: usize) {
        let mut visited = self.live.len();
        self.mark(state);
        while let Some(&state) = self.live.get(visited) {
            visited += 1;
            match self.op(state) {
                None | Some(Op::Byte(_) | Op::Set(_) | Op::Anchor(_)) => continue,
                Some(Op::Jump(ahead)) => {
                    self.mark(state + ahead);
                    continue;
                }
                Some(Op::Fork(ahead)) => self.mark(state + ahead),
                Some(Op::LoopEnd(back)) => self.mark(state - back),
                Some(_) => {}
            }
            self.mark(state + 1);
        }
    }

    fn consume(&mut self, byte: u8) -> Result<(), GaveUp> {
        self.fuel.burn(self.live.len())?;
        std::mem::swap(&mut self.live, &mut self.previous);
        self.live.clear();
        self.generation += 1;
        for index in 0..self.previous.len() {
            let state = self.previous[index];
            match self.op(state) {
                Some(Op::Byte(wanted)) if wanted == byte => self.enter(state + 1),
                Some(Op::Set(set)) if set.contains(byte) => self.enter(state + 1),
                _ => {}
            }
        }
        Ok(())
    }

    /// Line anchors come before word anchors, so that in LLVM `[[:>:]]$` never matches.
    fn cross_anchors(&mut self, at: usize) -> Result<(), GaveUp> {
        if !self.has_anchors {
            return Ok(());
        }
        let holds = |anchor| usize::from(self.subject.is_at(anchor, at));
        let line_passes = holds(Anchor::LineStart) * self.program.line_starts
            + holds(Anchor::LineEnd) * self.program.line_ends;
        let word_passes = holds(Anchor::WordStart) + holds(Anchor::WordEnd);
        self.cross([Anchor::LineStart, Anchor::LineEnd], at, line_passes)?;
        self.cross([Anchor::WordStart, Anchor::WordEnd], at, word_passes)
    }

    fn cross(&mut self, kinds: [Anchor; 2], at: usize, mut passes: usize) -> Result<(), GaveUp> {
        let mut visited = 0;
        while passes > 0 && visited < self.live.len() {
            let pending = visited..self.live.len();
            visited = pending.end;
            self.fuel.burn(pending.len())?;
            for index in pending {
                let state = self.live[index];
                if let Some(Op::Anchor(anchor)) = self.op(state)
                    && kinds.contains(&anchor)
                    && self.subject.is_at(anchor, at)
                {
                    self.enter(state + 1);
                }
            }
            passes -= usize::from(self.program.ops.len() <= SMALL_PROGRAM);
        }
        Ok(())
    }
}
