//! Compares us with a real FileCheck on recorded calls (see `record.sh`), each with one line of its
//! input or its check file dropped, doubled, swapped or altered.
//!
//!     mutate CORPUS FILECHECK COUNT SEED

#[path = "support/case.rs"]
mod case;
#[path = "support/random.rs"]
mod random;

use std::error::Error;
use std::path::Path;

use case::{Case, RealFileCheck, compare_all};
use random::Random;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [corpus, filecheck, count, seed] = &args[..] else {
        return Err("usage: mutate CORPUS FILECHECK COUNT SEED".into());
    };
    let corpus = Case::load_corpus(Path::new(corpus))?;
    let real = RealFileCheck::new(Path::new(filecheck))?;
    let mut random = Random(seed.parse()?);
    let cases = corpus.iter().cycle().take(count.parse()?).map(|original| {
        let mut case = original.clone();
        if random.below(5) == 0 {
            case.check = mutate(&case.check, &mut random);
        } else {
            case.input = mutate(&case.input, &mut random);
        }
        // The dump of a long input would take most of the time.
        if random.below(10) != 0 {
            case.flags.push("--dump-input=never".into());
        }
        case
    });
    Ok(compare_all(cases, &real)?)
}

fn mutate(text: &[u8], random: &mut Random) -> Vec<u8> {
    let mut lines: Vec<&[u8]> = text.split(|&byte| byte == b'\n').collect();
    let at = random.below(lines.len());
    let mut altered = lines[at].to_vec();
    match random.below(5) {
        0 => drop(lines.remove(at)),
        1 => lines.insert(at, lines[at]),
        2 => {
            let other = if random.below(2) == 0 {
                (at + 1) % lines.len()
            } else {
                random.below(lines.len())
            };
            lines.swap(at, other);
        }
        _ => {
            let start = random.below(altered.len() + 1);
            let end = (start + random.below(2)).min(altered.len());
            let replacement = random.pick(&["", "0", "7", "x", "Q", " ", ",", "%", "\n"]);
            altered.splice(start..end, replacement.bytes());
            lines[at] = &altered;
        }
    }
    lines.join(&b'\n')
}
