//! Which of a tool's parents a command is forked from.
//!
//! Children of one parent share an address layout, and LLVM seeds its hashes from an address. A test
//! that compares two runs of a tool, to show that its output does not depend on that, would always
//! pass if both came from one parent. So a test uses a parent again only if no file was written
//! while its last child ran, for then nothing is left of that child's output.

/// The most parents of one tool. A test's further runs start afresh.
const LAYOUTS: u32 = 8;

/// The parents that one test's lines may not use again.
#[derive(Default)]
pub struct Layouts {
    taken: Vec<(String, u32)>,
    /// How many of those were taken before the current pipeline.
    taken_earlier: usize,
}

impl Layouts {
    pub fn begin_pipeline(&mut self, last_one_wrote: bool) {
        if !last_one_wrote {
            self.taken.truncate(self.taken_earlier);
        }
        self.taken_earlier = self.taken.len();
    }

    /// `None` if the test has used them all.
    pub fn next_for(&self, program: &str) -> Option<u32> {
        let is_taken = |layout: &u32| {
            self.taken
                .iter()
                .any(|it| it.0 == program && it.1 == *layout)
        };
        (0..LAYOUTS).find(|layout| !is_taken(layout))
    }

    pub fn take(&mut self, program: &str, layout: u32) {
        self.taken.push((program.to_owned(), layout));
    }
}
