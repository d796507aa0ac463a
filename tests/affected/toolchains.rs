//! Every trap, as each compiler and linker builds it.

use std::path::PathBuf;

use crate::fixture::spared;
use crate::support::{Project, Ran, required_program};
use crate::traps::{CODE, DATA, LINKING, Trap};

const HEADER: &str = r#"
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#define NOINLINE __attribute__((noinline))
#ifdef __cplusplus
extern "C" {
#endif
extern volatile int one;
void *keep(const volatile void *);
int hit(void);
#ifdef __cplusplus
}
#endif
"#;

const MAIN: &str = r#"
volatile int one = 1;
void *keep(const volatile void *pointer) { return (void *)pointer; }
NOINLINE int other(void) { return puts("It calls nothing of the trap's.") < 0; }
int main(int count, char **words) { return (words[1][0] == 'h' ? hit() : other()) != 0; }
"#;

struct Toolchain {
    project: Project,
    compiler: PathBuf,
    flags: Vec<String>,
}

fn gcc() -> PathBuf {
    "gcc".into()
}

fn clang() -> PathBuf {
    required_program("FLOODLIT_TEST_CLANG")
}

impl Toolchain {
    fn new(compiler: PathBuf, flags: &str) -> Toolchain {
        let toolchain = Toolchain {
            project: Project::new(),
            flags: flags.split(' ').map(String::from).collect(),
            compiler,
        };
        toolchain.project.write("common.h", HEADER);
        toolchain.project.write("main.c", MAIN);
        toolchain.compile(false, &["-c", "main.c"]);
        toolchain
    }

    fn compile(&self, is_new: bool, words: &[&str]) {
        let mut command = self.project.command(&self.compiler);
        let is_library = words.contains(&"-shared");
        command.args(
            self.flags
                .iter()
                .filter(|it| !is_library || !it.contains("pie")),
        );
        command.args(["-w", "-D_GNU_SOURCE", "-pthread", "-include", "common.h"]);
        command.arg(if is_new {
            "-DV(old,new)=new"
        } else {
            "-DV(old,new)=old"
        });
        Ran::of(command.args(words)).expect_exit(0);
    }

    fn build(&self, trap: &Trap, is_new: bool) {
        let source = if trap.is_cpp { "trap.cpp" } else { "trap.c" };
        self.project.write(source, trap.source);
        let (program, library) = (
            format!("bin/{}", trap.name),
            format!("bin/lib{}.so", trap.name),
        );
        let library = self.project.path(&library).display().to_string();
        let mut words = vec!["-o", &program, "main.o", source];
        if let Some(source) = trap.library {
            self.project.write("library.c", source);
            self.compile(is_new, &["-shared", "-fPIC", "-o", &library, "library.c"]);
            words.extend([&*library, "-ldl"]);
        }
        words.extend(trap.is_cpp.then_some("-lstdc++"));
        // Only a library has changed then, and the program is not linked again.
        if !is_new || trap.source.contains("V(") {
            self.compile(is_new, &words);
        }
    }

    fn check(&self, groups: &[&[Trap]]) {
        let traps = || groups.iter().copied().flatten();
        for trap in traps() {
            self.build(trap, false);
            for test in ["hit", "other"] {
                (self.project).test(
                    &format!("{}-{test}", trap.name),
                    &[&format!("{} {test}", trap.name)],
                );
            }
        }
        let first = self.project.run(&[]);
        first.expect_exit(0);
        assert!(
            !first.stderr.contains("without shortcuts"),
            "{}",
            first.stderr
        );
        traps().for_each(|trap| self.build(trap, true));
        let why = self
            .project
            .call(&["why", "--affected", "--filter=-other", "suite"])
            .stdout;
        let second = self.project.run(&["--affected"]);
        let is_missed = |it: &&Trap| second.test(&format!("{}-hit", it.name)).code != "FAIL";
        let is_too_wide =
            |it: &&Trap| it.is_narrow && !spared(&second).contains(&&*format!("{}-other", it.name));
        let missed: Vec<_> = traps().filter(is_missed).map(|it| it.name).collect();
        let too_wide: Vec<_> = traps().filter(is_too_wide).map(|it| it.name).collect();
        assert_eq!(
            (missed, too_wide),
            (vec![], vec![]),
            "missed, and not spared:\n{why}"
        );
    }

    /// The same objects in two orders, with all that each refers to in another place.
    fn check_order_of_linking(&self) {
        let traps = DATA
            .iter()
            .chain(CODE)
            .filter(|it| it.is_narrow && !it.is_cpp);
        let traps: Vec<_> = traps.filter(|it| ORDERED.contains(&it.name)).collect();
        let (mut objects, mut calls) =
            (vec!["main.o".to_owned(), "all.c".to_owned()], String::new());
        for (number, trap) in traps.iter().enumerate() {
            self.project.write("trap.c", trap.source);
            objects.push(format!("{number}.o"));
            self.compile(
                false,
                &[
                    "-c",
                    "trap.c",
                    &format!("-Dhit=hit{number}"),
                    "-o",
                    &objects[number + 2],
                ],
            );
            calls += &format!("{{ int hit{number}(void); sum += hit{number}(); }}");
        }
        self.project.write(
            "all.c",
            format!("int hit(void) {{ int sum = 0; {calls} return sum; }}"),
        );
        self.project.test("all", &["all hit"]);
        for is_second in [false, true] {
            let objects_in_order = objects.iter().map(String::as_str);
            self.compile(
                false,
                &Vec::from_iter(objects_in_order.chain(["-o", "bin/all"])),
            );
            let ran = self.project.run(&["--affected", "--filter=:: all"]);
            assert_eq!(ran.expect_exit(0).test("all").by_function, is_second);
            objects.reverse();
        }
    }
}

/// The traps whose names do not clash, and that hold no address outside their own data.
const ORDERED: [&str; 12] = [
    "string",
    "table-of-strings",
    "switch-to-strings",
    "table-of-functions",
    "generated-table",
    "jump-table",
    "floating-constant",
    "first-value",
    "bytes-after-a-zero",
    "tail-of-a-string",
    "cold-part",
    "tail-call",
];

fn check(compiler: PathBuf, flags: &str) {
    let toolchain = Toolchain::new(compiler, flags);
    match flags.contains("-static") {
        true => toolchain.check(&[&DATA[..8], &CODE[..12]]),
        // With fixed addresses, the linker settles the last trap's weak import itself.
        false if flags.contains("-no-pie") => {
            toolchain.check(&[DATA, CODE, &LINKING[..LINKING.len() - 1]])
        }
        false => toolchain.check(&[DATA, CODE, LINKING]),
    }
    toolchain.check_order_of_linking();
}

#[test]
fn gcc_unoptimised() {
    check(gcc(), "-O0");
}

#[test]
fn gcc_optimised() {
    check(gcc(), "-O2");
}

#[test]
fn gcc_with_fixed_addresses() {
    check(gcc(), "-O2 -fno-pie -no-pie -fcf-protection");
}

#[test]
fn gcc_static() {
    check(gcc(), "-O2 -static");
}

#[test]
fn clang_unoptimised() {
    check(clang(), "-O0");
}

#[test]
fn clang_optimised_with_lld() {
    check(
        clang(),
        "-O2 -fuse-ld=lld -ffunction-sections -fdata-sections -Wl,--icf=all,-O2",
    );
}

#[test]
fn clang_with_fixed_addresses_and_lld() {
    check(clang(), "-O2 -fno-pie -no-pie -fuse-ld=lld");
}
