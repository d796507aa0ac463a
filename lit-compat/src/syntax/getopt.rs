//! Options as Python's `gnu_getopt` reads them, with its messages.

#[derive(Debug, Default, PartialEq)]
pub struct Arguments {
    /// Each option's letter or long name, and its value.
    pub options: Vec<(String, String)>,
    pub operands: Vec<String>,
}

impl Arguments {
    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    /// The last one counts.
    pub fn value(&self, name: &str) -> Option<&str> {
        let (_, value) = self.options.iter().rfind(|(option, _)| option == name)?;
        Some(value)
    }
}

/// In `letters`, a colon follows each that takes a value. Long options take none.
pub fn getopt(args: Vec<String>, letters: &str, long_names: &[&str]) -> Result<Arguments, String> {
    let mut parsed = Arguments::default();
    let mut args = args.into_iter();
    while let Some(arg) = args.next() {
        if arg == "--" {
            parsed.operands.extend(args.by_ref());
        } else if let Some(long) = arg.strip_prefix("--") {
            let start = long.split('=').next().unwrap_or(long);
            let Some(name) = long_names.iter().find(|name| name.starts_with(start)) else {
                return Err(format!("option --{start} not recognized"));
            };
            if start != long {
                return Err(format!("option --{name} must not have an argument"));
            }
            parsed.options.push((name.to_string(), String::new()));
        } else if let Some(cluster) = arg.strip_prefix('-').filter(|rest| !rest.is_empty()) {
            let mut cluster = cluster.chars();
            while let Some(letter) = cluster.next() {
                let value = match letters.split_once(letter).filter(|_| letter != ':') {
                    None => return Err(format!("option -{letter} not recognized")),
                    Some((_, after)) if !after.starts_with(':') => String::new(),
                    Some(_) if !cluster.as_str().is_empty() => cluster.by_ref().collect(),
                    Some(_) => args
                        .next()
                        .ok_or(format!("option -{letter} requires argument"))?,
                };
                parsed.options.push((letter.to_string(), value));
            }
        } else {
            parsed.operands.push(arg);
        }
    }
    Ok(parsed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Arguments, String> {
        getopt(
            line.split(' ').map(String::from).collect(),
            "uU:",
            &["strip"],
        )
    }

    #[test]
    fn options_may_follow_operands() {
        let parsed = parse("a -uU3 - --st -U 4 -- -u").unwrap();
        assert_eq!(parsed.operands, ["a", "-", "-u"]);
        assert_eq!(parsed.value("U"), Some("4"));
        assert!(parsed.has("u") && parsed.has("strip"));
    }

    #[test]
    fn errors_read_as_pythons() {
        assert_eq!(parse("-ux").unwrap_err(), "option -x not recognized");
        assert_eq!(parse("-U").unwrap_err(), "option -U requires argument");
        assert_eq!(
            parse("--s=1").unwrap_err(),
            "option --strip must not have an argument"
        );
    }
}
