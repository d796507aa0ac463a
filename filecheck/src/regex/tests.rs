use super::*;

/// The match and its outer groups, as text.
fn search(regex: &str, text: &str) -> Result<Option<Vec<String>>, GaveUp> {
    let mut searcher = Searcher::default();
    let input = Input::new(text.as_bytes(), false);
    let found = searcher.find(
        regex.as_bytes(),
        &input,
        0..text.len(),
        &mut Fuel(2_000_000),
    )?;
    let groups = searcher.captures.into_iter().flatten();
    Ok(found.map(|_| groups.map(|range| text[range].to_string()).collect()))
}

#[track_caller]
fn assert_finds(regex: &str, text: &str, groups: &[&str]) {
    let found = search(regex, text).unwrap().unwrap_or_default();
    assert_eq!(found, groups, "{regex}");
}

#[test]
fn the_leftmost_match_is_the_longest_there() {
    assert_finds("(a|ab|abc)", "xabcd", &["abc", "abc"]);
    assert_finds("(bcd|ab)", "abcd", &["ab", "ab"]);
    assert_finds("a{2,3}", "a aaaa", &["aaa"]);
}

#[test]
fn earlier_groups_take_as_much_as_they_can() {
    assert_finds("(a|ab)(bcd|cd)", "abcd", &["abcd", "ab", "cd"]);
    assert_finds("(.*),(.*)", "a,b,c", &["a,b,c", "a,b", "c"]);
}

#[test]
fn only_a_named_newline_crosses_lines() {
    assert_finds("a.b", "a\nb", &[]);
    assert_finds("a[^x]b", "a\nb", &[]);
    assert_finds("a[[:space:]]+bb", "a \n bb", &["a \n bb"]);
    assert_finds("a[[.newline.]]^b$", "a\nb\n", &["a\nb"]);
}

#[test]
fn a_backreference_repeats_the_text() {
    assert_finds(r"(r[0-9]+) \1", "r1 r3 r22 r22", &["r22 r22", "r22"]);
    assert_finds(r"(a+)b\1", "aaaba", &["aba", "a"]);
}

#[test]
fn oddities_of_llvms_engine_are_kept() {
    assert_finds("a[[:>:]]$", "a\n", &[]);
    assert_finds("(b*|a)c", "ac", &["c", ""]);
    assert_finds(r"(^a)\1", "aa", &[]);
}

#[test]
fn costly_backtracking_falls_back_to_the_automaton() {
    let text = format!("{}\naaaaaaaab", "a".repeat(300));
    let regex = "a*a*a*a*a*a*a*(a)[bc]";
    assert_finds(regex, &text, &["aaaaaaaab", "a"]);
}

#[test]
fn hopeless_searches_give_up() {
    let text = format!("{}cbaa", "a".repeat(60));
    assert_eq!(search(r"((a|aa)*)*(c|b)\3", &text), Err(GaveUp));
    assert_eq!(search("((a{255}){255}){255}", "a"), Err(GaveUp));
    assert_eq!(search(&"(".repeat(100_000), "a"), Err(GaveUp));
}

#[test]
fn invalid_regexes_say_why() {
    use SyntaxError::*;
    for (regex, error) in [
        ("", Empty),
        ("a|", Empty),
        ("(a{0})", Empty),
        ("(a", Parentheses),
        ("a)", Parentheses),
        ("[a", Brackets),
        ("[z-a]", Range),
        ("[[:word:]]", ClassName),
        ("[[.no.]]", Collation),
        ("a**", Repetition),
        ("^*", Repetition),
        ("a{256}", Bounds),
        ("a{2,1}", Bounds),
        ("a{2", Braces),
        ("a\\", Escape),
        (r"(a\1)", Backreference),
    ] {
        let parsed = Syntax::default().parse(regex.as_bytes(), false);
        assert_eq!(parsed, Err(error), "{regex}");
    }
}
