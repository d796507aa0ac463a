//! Damaged programs give an error or a table, and never a panic.
//!
//! `FLOODLIT_TEST_CASES` and `FLOODLIT_TEST_SEED` set the length and the seed.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;

use floodlit_functions::{Changes, Linkage, RequestCall, Role, Table};

const SOURCE: &str = r#"
extern "C" int puts(const char *);
struct Base { virtual int value(int); };
thread_local int own = 3;
static const char *const names[] = {"first", "second", "third"};
int Base::value(int n) {
    switch (n) { case 0: return puts("a"); case 1: return own; case 2: throw 1.5;
                 case 3: return puts(names[own]); case 4: return n * 1.25; }
    __builtin_abort();
}
int main(int count, char **) { try { return (new Base)->value(count); } catch (double) { return 1; } }
"#;

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

fn build(flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.cpp"), SOURCE).unwrap();
    let mut command = Command::new("gcc");
    command
        .current_dir(&folder)
        .args(["-O2", "a.cpp", "-lstdc++"]);
    assert!(command.args(flags).status().unwrap().success());
    fs::read(folder.path().join("a.out")).unwrap()
}

fn file_with(bytes: &[u8]) -> File {
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(bytes, 0).unwrap();
    file
}

/// Most of a small program is padding, so the damage goes to bytes near those that hold something.
fn damage(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let filled: Vec<usize> = (0..bytes.len()).filter(|at| bytes[*at] != 0).collect();
    for _ in 0..random.usize(1..4) {
        let at = filled[random.usize(..filled.len())] + random.usize(..4);
        let extremes = [
            0,
            1,
            1 << 30,
            (1 << 30) - 1,
            u32::MAX.into(),
            1 << 63,
            u64::MAX,
        ];
        let (value, length) = match random.bool() {
            true => (random.u64(..), 1),
            false => (
                extremes[random.usize(..extremes.len())],
                4 << random.usize(..2),
            ),
        };
        let place = bytes.iter_mut().skip(at / length * length).take(length);
        place
            .zip(value.to_le_bytes())
            .for_each(|(byte, new)| *byte = new);
    }
    if random.usize(..50) == 0 {
        bytes.truncate(random.usize(..bytes.len()));
    }
}

#[test]
fn damaged_programs_are_refused_or_understood() {
    let mut random = fastrand::Rng::with_seed(setting("FLOODLIT_TEST_SEED", 15));
    let cases = setting("FLOODLIT_TEST_CASES", 1500) / 3;
    let call = RequestCall {
        number: 1,
        marker: 1,
        copy: 1,
    };
    for (flags, role) in [
        (&["-pie"][..], Role::Program),
        (&["-fno-pie", "-no-pie"], Role::Program),
        (&["-shared", "-fPIC"], Role::Library),
    ] {
        let original = build(flags);
        let sound = Table::of(&file_with(&original)).unwrap();
        assert!(Table::from_bytes(&sound.to_bytes()) == Some(sound.clone()));
        let (mut refused, mut changed) = (0, 0);
        for _ in 0..cases {
            let mut bytes = original.clone();
            damage(&mut bytes, &mut random);
            let file = file_with(&bytes);
            let _ = Linkage::of(&file);
            let Ok(table) = Table::of(&file) else {
                refused += 1;
                continue;
            };
            let changes = Changes::between(&sound, &table);
            changed += u64::from(changes.whole.is_some() || !changes.changed.is_empty());
            sound.names(&changes.changed, &file);
            let _ = table.write_copy(&file, &file_with(&[]), role, call);
        }
        assert!(
            refused > cases / 20 && changed > cases / 20,
            "{refused} {changed}"
        );
    }
}
