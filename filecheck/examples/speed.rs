//! Measures the stand-in's CPU time, on Linux.
//!
//!     speed CORPUS FILECHECK      against a real FileCheck, on recorded calls (see `record.sh`)
//!     speed                       as check files of several shapes grow to 200,000 lines

#[path = "support/case.rs"]
mod case;

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

use case::{Case, RealFileCheck};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const LLVM_MAJOR: u32 = 21;
const ROUNDS: u32 = 5;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match &args[..] {
        [] => scaling(),
        [corpus, filecheck] => against(Path::new(corpus), Path::new(filecheck)),
        _ => Err("usage: speed [CORPUS FILECHECK]".into()),
    }
}

/// User and system time so far, in seconds: our own, and that of our finished children.
fn cpu_seconds() -> Result<(f64, f64)> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let (_, after_name) = stat.rsplit_once(") ").ok_or("malformed /proc/self/stat")?;
    let fields = after_name.split(' ').skip(11).take(4).map(str::parse);
    let ticks: Vec<f64> = fields.collect::<std::result::Result<_, _>>()?;
    Ok(((ticks[0] + ticks[1]) / 100.0, (ticks[2] + ticks[3]) / 100.0))
}

/// The mean time of a round, and how many of the cases passed.
fn time_stand_in(cases: &[Case], rounds: u32) -> Result<(f64, usize)> {
    let (before, _) = cpu_seconds()?;
    let passes = |case: &&Case| case.stand_in_passes(LLVM_MAJOR) == Some(true);
    let passed = (0..rounds)
        .map(|_| cases.iter().filter(passes).count())
        .min();
    let seconds = (cpu_seconds()?.0 - before) / f64::from(rounds);
    Ok((seconds, passed.unwrap_or(0)))
}

fn against(corpus: &Path, filecheck: &Path) -> Result<()> {
    let cases = Case::load_corpus(corpus)?;
    let real = RealFileCheck::new(filecheck)?;
    let (ours, passed) = time_stand_in(&cases, ROUNDS)?;
    let (_, before) = cpu_seconds()?;
    for case in &cases {
        real.command(case)?.status()?;
    }
    let theirs = cpu_seconds()?.1 - before;
    println!(
        "{} calls, of which the stand-in passed {passed}",
        cases.len()
    );
    let ratio = theirs / ours;
    println!("FileCheck {theirs:.2} s, stand-in {ours:.3} s, ratio {ratio:.1}");
    Ok(())
}

/// A name, then check lines and input lines to repeat. `%N` counts up and `%R` counts down.
const SHAPES: &[(&str, &str, &str)] = &[
    (
        "CHECK",
        "CHECK: store i32 %N, ptr\n",
        "  store i32 %N, ptr\n",
    ),
    (
        "LABEL, NEXT, variables",
        "CHECK-LABEL: @f%N(\n\
         CHECK-NEXT: [[V%N:%.*]] = add i32 [[#A:]], {{.*}}\n\
         CHECK-NEXT: {{mul|shl}} i32 [[V%N]], [[#A+1]]\n\
         CHECK-NEXT: ret [[T:i[0-9]+]] [[V%N]] to [[T]]\n",
        "@f%N(\n  %v%N = add i32 4, %x\n  shl i32 %v%N, 5\n  ret i32 %v%N to i32\n",
    ),
    (
        "DAG, reversed",
        "CHECK-DAG: @g%R = global\n",
        "@g%N = global\n",
    ),
    (
        "DAG, variables",
        "CHECK-DAG: [[V%N:%.*]] = load @g%R,\n",
        "%v%N = load @g%N, align 4\n",
    ),
    (
        "DAG, identical",
        "CHECK-DAG: mov {{r[0-9]+}}\n",
        "mov r%N\n",
    ),
    (
        "NOT, one run",
        "CHECK-NOT: @h%N = global\n",
        "@g%N = global\n",
    ),
    (
        "NOT, between",
        "CHECK-NOT: {{call|jmp}}\nCHECK: store %N,\n",
        "nop\nstore %N,\n",
    ),
];

fn scaling() -> Result<()> {
    const LARGEST: usize = 200_000;
    println!("{:24} microseconds for each check line", "");
    println!("{:24} {:>8} {:>8} {:>8}", "lines", 2_000, 20_000, LARGEST);
    for (name, check, input) in SHAPES {
        let mut row = format!("{name:24}");
        for lines in [2_000, 20_000, LARGEST] {
            let copies = lines / check.lines().count();
            let number = |text: &str, n: usize| {
                (text.replace("%N", &n.to_string())).replace("%R", &(copies - 1 - n).to_string())
            };
            let repeat = |text| (0..copies).map(|n| number(text, n)).collect::<String>();
            let case = Case::new(&["--enable-var-scope"], &repeat(check), &repeat(input));
            let (seconds, passed) = time_stand_in(&[case], 2 * (LARGEST / lines) as u32)?;
            if passed == 0 {
                return Err(format!("{name} did not pass at {lines} lines").into());
            }
            write!(row, " {:8.2}", seconds * 1e6 / lines as f64)?;
        }
        println!("{row}");
    }
    Ok(())
}
