use crate::Shortcuts;

impl Shortcuts {
    /// The names that reports give to those that are set.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        [
            (self.checker, "checker"),
            (self.warm, "warm"),
            (self.no_bash, "no-bash"),
            (self.split, "split"),
        ]
        .into_iter()
        .filter_map(|(set, name)| set.then_some(name))
    }

    pub fn any(self) -> bool {
        self != Shortcuts::default()
    }
}
