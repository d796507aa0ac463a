//! Text that refuses to grow past a limit.

pub(super) struct Bounded {
    pub text: String,
    limit: usize,
}

impl Bounded {
    pub fn new(limit: usize) -> Bounded {
        Bounded {
            text: String::new(),
            limit,
        }
    }

    pub fn push(&mut self, more: &str) -> Option<()> {
        (more.len() <= self.limit - self.text.len()).then(|| self.text.push_str(more))
    }

    pub fn end_list(&mut self) -> Option<()> {
        self.push(if self.text.ends_with("\n\n") {
            ""
        } else {
            "\n"
        })
    }
}
