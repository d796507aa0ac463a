//! The probes: those of `probes.txt`, and those that are made for a lit's own words.

use crate::construct::Construct;
use crate::python::Identity;

/// `# ` starts a comment, and `== ` names the construct of the probes below it, in JSON. Any other
/// line starts a probe, which the indented lines after it continue. A probe may begin with
/// `IN FOLDER`, `DECIDES TRAIT` or `MAY SKIP`, and [`BYTES`] stand for what a line cannot show.
pub const PROBES: &str = include_str!("probes.txt");
const BYTES: [(&str, &[u8]); 5] = [
    ("<CR>", b"\r"),
    ("<TAB>", b"\t"),
    ("<SPACE>", b" "),
    ("<FF>", b"\xff"),
    ("<EOF>\n", b""),
];
const BUILTINS_WITH_FLAGS: [&str; 9] = [
    "diff FLAG %in/a %in/a",
    "diff FLAG 1 %in/a %in/a",
    "rm FLAG own/a.txt",
    "cat FLAG %in/bytes > out",
    "diff FLAG %in/a %in/upper",
    "echo FLAG 'a\\tb' > out",
    "env FLAG A variables",
    "mkdir FLAG own/new/deep",
    "rm FLAG own/sub",
];

#[derive(Clone)]
pub struct Probe {
    pub construct: Construct,
    /// The folder of the probes' suite whose config it needs.
    pub folder: String,
    /// The trait that is inverted if only that makes floodlit agree.
    pub decides: Option<String>,
    /// It also agrees if lit passes it without running it, which is a bug of some releases.
    pub may_skip: bool,
    text: String,
}

impl Probe {
    fn new(construct: Construct, text: impl Into<String>) -> Self {
        Self {
            construct,
            folder: "plain".into(),
            decides: None,
            may_skip: false,
            text: text.into(),
        }
    }

    fn add_line(&mut self, line: &str) {
        if let Some(folder) = line.strip_prefix("IN ") {
            self.folder = folder.into();
        } else if let Some(name) = line.strip_prefix("DECIDES ") {
            self.decides = Some(name.into());
        } else if line == "MAY SKIP" {
            self.may_skip = true;
        } else {
            self.text.extend([line, "\n"]);
        }
    }

    pub fn has_own_files(&self) -> bool {
        self.text.contains("own")
    }

    pub fn content(&self) -> Vec<u8> {
        let (mut rest, mut content) = (self.text.as_bytes(), Vec::new());
        while !rest.is_empty() {
            let named = BYTES.iter().find(|it| rest.starts_with(it.0.as_bytes()));
            let (length, bytes) = named.map_or((1, &rest[..1]), |it| (it.0.len(), it.1));
            content.extend(bytes);
            rest = &rest[length..];
        }
        content
    }
}

fn written() -> Vec<Probe> {
    let (mut construct, mut probes) = (Construct::Core, Vec::<Probe>::new());
    let lines = PROBES.lines();
    for line in lines.filter(|it| !it.is_empty() && !it.starts_with("# ")) {
        if let Some(json) = line.strip_prefix("== ") {
            construct = serde_json::from_str(json).unwrap_or(Construct::Core);
            continue;
        }
        if !line.starts_with("  ") {
            probes.push(Probe::new(construct.clone(), ""));
        }
        if let Some(probe) = probes.last_mut() {
            probe.add_line(line.strip_prefix("  ").unwrap_or(line));
        }
    }
    probes
}

pub fn standard(identity: &Identity) -> Vec<Probe> {
    let mut probes = written();
    // A lit may give a meaning to a character that has none.
    probes.extend("!#$%()+,-./:=@[]^_`{}~é".chars().map(|c| {
        let words = format!("{c} a{c}b {c}A a{c} {c}{{A}} {c}/a {c}A{c} own/{c}a].txt {c}a,b}}");
        Probe::new(Construct::Character(c), format!("RUN: note {words}\n"))
    }));
    probes.extend(identity.default_substitutions().map(|pattern| Probe {
        folder: "a@b&c/d.e".into(),
        ..Probe::new(
            Construct::Text(pattern.into()),
            format!("RUN: note '{pattern}' 'a{pattern}{pattern}b'\n"),
        )
    }));
    let many = |part: &str| part.repeat(130);
    probes.extend(
        [
            format!("RUN: note {} {}\n", many("a b "), many(&many("c"))),
            format!("{}RUN: note last\nRUN: exits 1\n", many("RUN: :\n")),
            format!("{}RUN: note far\n", many(&many("\n"))),
        ]
        .map(|text| Probe::new(Construct::Core, text)),
    );
    probes
}

/// Tries a string or number from a lit's changed code in each place where it could mean something.
pub fn of_constant(constant: &str) -> Vec<Probe> {
    if let Ok(number) = constant.parse::<u64>() {
        return of_number(number);
    }
    // Anything else is a message or a pattern, or could name a file outside the probes' folder.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "%{}:@_-+=.".contains(c);
    let is_word = constant.contains(char::is_alphanumeric) && constant.chars().all(is_plain);
    if !is_word || constant.len() > 40 {
        return Vec::new();
    }
    let mut texts = vec![
        format!("RUN: note {constant} a{constant} {constant}a"),
        format!("RUN: {constant} a"),
        format!("RUN: not {constant} exits 1"),
        format!("{constant}\n{constant} yes\n{constant}: yes\nRUN: note"),
        format!("REQUIRES: {constant}\nRUN: :"),
    ];
    if constant.starts_with('-') {
        let commands = BUILTINS_WITH_FLAGS.map(|it| it.replace("FLAG", constant));
        texts.extend(commands.map(|it| format!("RUN: {it}")));
    }
    let probe = |text| Probe::new(Construct::Text(constant.into()), text + "\n");
    texts.into_iter().map(probe).collect()
}

fn of_number(number: u64) -> Vec<Probe> {
    let mut probes = Vec::new();
    for near in number.saturating_sub(1)..=number.saturating_add(1).min(255) {
        let retries = format!("ALLOW_RETRIES: {near}\nRUN: flaky 99\n");
        probes.extend((near < 20).then(|| Probe::new(Construct::Retries, retries)));
        let lines = [
            (Construct::Core, format!("exits {near}")),
            (Construct::Pipelines, format!("exits {near} | exits 0")),
            (
                Construct::Command("not".into()),
                format!("not exits {near}"),
            ),
        ];
        probes.extend(lines.map(|(construct, it)| Probe::new(construct, format!("RUN: {it}\n"))));
    }
    probes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_heading_names_a_construct() {
        for json in PROBES.lines().filter_map(|it| it.strip_prefix("== ")) {
            assert!(serde_json::from_str::<Construct>(json).is_ok(), "{json}");
        }
    }

    #[test]
    fn a_constant_that_could_be_a_path_is_not_probed() {
        for constant in ["/", "/bin/rm", "..", "-r /", "-*", ""] {
            assert!(of_constant(constant).is_empty(), "{constant}");
        }
    }
}
