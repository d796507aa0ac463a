use std::fs;

use floodlit_proto::Input;

use super::*;

fn set(path: &str) -> InputSet {
    let input = Input {
        path: path.to_owned(),
        ..Input::default()
    };
    InputSet {
        inputs: vec![input],
    }
}

fn add(results: &Results, key: &str, own: &str, output: &str) {
    let inputs = Inputs::of(&set(own), &set("/tool"));
    let key = sha256(key.as_bytes());
    results.add(key, &inputs, 1.5, Shortcuts::default(), output.to_owned());
}

fn outputs(results: &Results, key: &str) -> Vec<String> {
    let passes = results.passes(&sha256(key.as_bytes()));
    passes.iter().map(Pass::output).collect()
}

fn tamper(folder: &Path, statement: &str) {
    let connection = Connection::open(folder.join(LAYOUT.file_name)).unwrap();
    connection.execute_batch(statement).unwrap();
}

fn folder_with_one_pass() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let results = Results::open(folder.path()).unwrap();
    add(&results, "key", "/own", "log");
    results.close().unwrap();
    folder
}

#[test]
fn a_key_keeps_its_latest_few_passes() {
    let folder = tempfile::tempdir().unwrap();
    let results = Results::open(folder.path()).unwrap();
    for version in ["1", "2", "3", "4", "5", "5"] {
        add(&results, "key", version, version);
    }
    results.close().unwrap();

    let results = Results::open(folder.path()).unwrap();
    assert_eq!(outputs(&results, "key"), ["5", "4", "3", "2"]);
    assert!(outputs(&results, "another").is_empty());
    let latest = &results.passes(&sha256(b"key"))[0];
    assert_eq!(results.input_set(&latest.inputs.own), Some(set("5")));
}

#[test]
fn a_change_to_any_checked_column_is_a_miss() {
    for change in [
        "own = shared",
        "shared = own",
        "details = x''",
        "details = 7",
        "checksum = own",
    ] {
        let folder = folder_with_one_pass();
        tamper(folder.path(), &format!("UPDATE passes SET {change}"));
        let results = Results::open(folder.path()).unwrap();
        assert!(outputs(&results, "key").is_empty(), "{change}");
        assert_eq!(results.verify(), 1, "{change}");
        results.close().unwrap();
    }
}

#[test]
fn an_emptied_input_set_is_missing_until_it_is_stored_again() {
    let folder = folder_with_one_pass();
    tamper(folder.path(), "UPDATE contents SET bytes = x''");
    let results = Results::open(folder.path()).unwrap();
    let digest = Content::of(&set("/own")).digest;
    assert_eq!(results.input_set(&digest), None);
    add(&results, "key", "/own", "log");
    results.flush();
    assert_eq!(results.input_set(&digest), Some(set("/own")));
}

#[test]
fn no_damaged_byte_gives_another_pass() {
    let original = folder_with_one_pass();
    let whole = fs::read(original.path().join(LAYOUT.file_name)).unwrap();
    let expected = Inputs::of(&set("/own"), &set("/tool")).digests();
    let written = (0..whole.len()).filter(|&at| whole[at] != 0);
    for at in written.step_by(3) {
        let folder = tempfile::tempdir().unwrap();
        let mut bytes = whole.clone();
        bytes[at] ^= 0x11;
        fs::write(folder.path().join(LAYOUT.file_name), bytes).unwrap();
        let Ok(results) = Results::open(folder.path()) else {
            continue;
        };
        for pass in results.passes(&sha256(b"key")) {
            assert_eq!((pass.inputs, &*pass.output()), (expected, "log"));
            let own = results.input_set(&pass.inputs.own);
            assert!(own.is_none_or(|own| own == set("/own")));
        }
    }
}

#[test]
fn a_newer_format_is_left_alone() {
    let folder = folder_with_one_pass();
    tamper(folder.path(), "PRAGMA user_version = 3");
    let file = folder.path().join(LAYOUT.file_name);
    let before = fs::read(&file).unwrap();
    let refusal = Results::open(folder.path()).err();
    assert!(matches!(refusal, Some(StoreError::Newer { found: 3, .. })));
    assert_eq!(fs::read(&file).unwrap(), before);
}

#[test]
fn eviction_takes_the_oldest_and_shrinks_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let results = Results::open(folder.path()).unwrap();
    for number in 0..500 {
        let own = format!("/{number:0>2000}");
        add(&results, &number.to_string(), &own, "log");
    }
    results.flush();
    assert_eq!(results.collect_garbage(results.bytes()), 0);
    assert!(results.collect_garbage(300_000) > 300);
    assert!(outputs(&results, "0").is_empty());
    assert_eq!(outputs(&results, "499"), ["log"]);
    assert_eq!(results.verify(), 0);
    results.close().unwrap();
    let file = fs::metadata(folder.path().join(LAYOUT.file_name)).unwrap();
    assert!(file.len() <= 300_000, "{}", file.len());
}

#[test]
fn many_may_create_and_fill_one_store_at_once() {
    let folder = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let folder = folder.path();
            scope.spawn(move || {
                let results = Results::open(folder).unwrap();
                for number in 0..10 {
                    add(&results, &format!("{writer}/{number}"), "/own", "log");
                    results.flush();
                }
                results.close().unwrap();
            });
        }
    });
    assert_eq!(Results::open(folder.path()).unwrap().count(), 80);
}
