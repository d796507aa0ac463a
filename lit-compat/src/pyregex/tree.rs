//! A parsed pattern, with its flags already applied.

#[derive(Debug)]
pub enum Node {
    Char(char),
    Set(Set),
    Any {
        newline: bool,
    },
    Anchor(Anchor),
    Sequence(Vec<Node>),
    Either(Vec<Node>),
    Capture(Box<Node>),
    Atomic(Box<Node>),
    Look {
        behind: bool,
        negated: bool,
        inner: Box<Node>,
    },
    Repeat {
        inner: Box<Node>,
        min: usize,
        max: Option<usize>,
        lazy: bool,
    },
    Reference {
        group: usize,
        width: Width,
    },
}

#[derive(Debug, Default)]
pub struct Set {
    pub negated: bool,
    pub ignore_case: bool,
    /// Under `(?a)`.
    pub ascii: bool,
    pub ranges: Vec<(char, char)>,
    /// The letters of `\d`, `\S` and the like.
    pub classes: Vec<char>,
}

#[derive(Clone, Copy, Debug)]
pub enum Anchor {
    Start,
    End,
    /// `$`, which also matches before a final newline.
    LastLineEnd,
    LineStart,
    LineEnd,
    Boundary {
        negated: bool,
        ascii: bool,
    },
}

/// The fewest and the most characters in a match.
pub type Width = (usize, usize);

#[derive(Default)]
pub struct Required {
    pub text: String,
    pub leads: bool,
    pub is_all: bool,
}

impl Node {
    pub fn width(&self) -> Width {
        match self {
            Node::Char(_) | Node::Set(_) | Node::Any { .. } => (1, 1),
            Node::Anchor(_) | Node::Look { .. } => (0, 0),
            Node::Sequence(nodes) => nodes.iter().map(Node::width).fold((0, 0), |a, b| {
                (a.0.saturating_add(b.0), a.1.saturating_add(b.1))
            }),
            Node::Either(nodes) => nodes
                .iter()
                .map(Node::width)
                .fold((usize::MAX, 0), |a, b| (a.0.min(b.0), a.1.max(b.1))),
            Node::Capture(inner) | Node::Atomic(inner) => inner.width(),
            Node::Repeat {
                inner, min, max, ..
            } => {
                let (least, most) = inner.width();
                (
                    least.saturating_mul(*min),
                    most.saturating_mul(max.unwrap_or(usize::MAX)),
                )
            }
            Node::Reference { width, .. } => *width,
        }
    }

    /// Whether some loop's body can match an empty string.
    pub fn repeats_nothing(&self) -> bool {
        match self {
            Node::Sequence(nodes) | Node::Either(nodes) => nodes.iter().any(Node::repeats_nothing),
            Node::Capture(inner) | Node::Atomic(inner) | Node::Look { inner, .. } => {
                inner.repeats_nothing()
            }
            Node::Repeat { inner, max, .. } => {
                (*max != Some(1) && inner.width().0 == 0) || inner.repeats_nothing()
            }
            _ => false,
        }
    }

    /// The longest run of characters that every match holds.
    pub fn required_text(&self) -> Required {
        let mut parts = Vec::new();
        self.flatten(&mut parts);
        let is_all = parts.iter().all(|part| matches!(part, Node::Char(_)));
        parts.retain(|part| !matches!(part, Node::Anchor(_) | Node::Look { .. }));
        let mut best = Required {
            text: String::new(),
            leads: true,
            is_all,
        };
        for (index, run) in parts
            .split(|part| !matches!(part, Node::Char(_)))
            .enumerate()
        {
            let text: String = run
                .iter()
                .filter_map(|part| {
                    if let Node::Char(c) = part {
                        Some(c)
                    } else {
                        None
                    }
                })
                .collect();
            if text.len() > best.text.len() {
                best = Required {
                    text,
                    leads: index == 0,
                    is_all,
                };
            }
        }
        best
    }

    fn flatten<'a>(&'a self, parts: &mut Vec<&'a Node>) {
        match self {
            Node::Sequence(nodes) => nodes.iter().for_each(|node| node.flatten(parts)),
            Node::Capture(inner) => inner.flatten(parts),
            other => parts.push(other),
        }
    }
}
