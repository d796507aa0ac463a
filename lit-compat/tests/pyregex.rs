//! Generated patterns mean what they mean to Python.

mod common;

use floodlit_lit_compat::pyregex::Regex;

const PIECES: &str = r"a b A i é - _ 1 . ^ $ | | * + ? *? {2} {1,} {,2} { } {x} ] \b \B \w \W \d \s
    \S \Z \A \n \. \< \x41 \101 \1 \q [ab] [^a] [a-z] []a] [\w-] [^\s] [z-a] [a&&b] [[:a] ( ) (a)
    (a|b) (?:ab|a) (a*) (?=a) (?!b) (?<=a) (?<!\w) (?<=a|bb) (?i) (?m) (?s) (?a) (?x) (?i:a) (?#c)";
const SUBJECTS: [&str; 16] = [
    "", "a", "aa", "ab", "ba", "A", "a b", "a\n", "b\na", "éa", "É", "a\u{301}", "²٣", "\x1c", "İ",
    "{x}-1]",
];
const ORACLE: &str = "
import json, re, sys, warnings
warnings.simplefilter('ignore', FutureWarning)
warnings.simplefilter('error', DeprecationWarning)
def answers(pattern, subjects):
    try: r = re.compile(pattern)
    except (re.error, DeprecationWarning): return None
    return [[bool(f(s)) for f in (r.search, r.match, r.fullmatch)] for s in subjects]
patterns, subjects = json.load(open(sys.argv[1], 'rb'))
print(json.dumps([answers(p, subjects) for p in patterns]))
";

#[test]
fn generated_patterns() {
    let pieces: Vec<&str> = PIECES.split_whitespace().collect();
    let mut rng = fastrand::Rng::with_seed(3);
    let patterns: Vec<String> = (0..500)
        .map(|_| {
            (0..rng.usize(1..5))
                .map(|_| pieces[rng.usize(..pieces.len())])
                .collect()
        })
        .collect();
    let folder = common::Folder::new();
    let cases = folder.write("cases", serde_json::to_vec(&(&patterns, SUBJECTS)).unwrap());
    let output = common::python(common::NEWEST)
        .args(["-c", ORACLE])
        .arg(cases)
        .output()
        .unwrap();
    let answers: Vec<Option<Vec<[bool; 3]>>> = serde_json::from_slice(&output.stdout).unwrap();
    let (mut valid, mut refused) = (0, Vec::new());
    for (pattern, answers) in patterns.iter().zip(answers) {
        valid += usize::from(answers.is_some());
        match (Regex::new(pattern), answers) {
            (Ok(_), None) => panic!("Python rejects {pattern}"),
            (Err(_), None) => {}
            (Err(_), Some(_)) => refused.push(pattern),
            (Ok(regex), Some(answers)) => {
                for (s, theirs) in SUBJECTS.into_iter().zip(answers) {
                    // Python 3.14 changed this one case.
                    if !(s.is_empty() && pattern.contains(r"\B")) {
                        let ours = [
                            regex.search(s),
                            regex.matches_start(s),
                            regex.try_whole(s).unwrap(),
                        ];
                        assert_eq!(ours, theirs, "{pattern} on {s:?}");
                    }
                }
            }
        }
    }
    assert!(refused.len() * 10 < valid, "{refused:?}");
}

#[test]
fn case_can_be_ignored() {
    let regex = Regex::ignoring_case(r"codegen/[x]86/É").unwrap();
    assert!(regex.search("LLVM :: CodeGen/X86/é.ll"));
    assert!(!regex.search("LLVM :: CodeGen/X86/e.ll"));
}

#[test]
fn what_has_no_translation_is_refused() {
    for pattern in [r"(a)(?(1)b|c)", r"\N{DASH}", r"(?L)a", &"(".repeat(100_000)] {
        assert!(Regex::new(pattern).is_err());
    }
}
