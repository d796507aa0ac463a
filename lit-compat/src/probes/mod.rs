//! Judges a lit that is not a known release by what it does.
//!
//! A [`Probe`] is a small test of one [`Construct`]. The [`Bench`] runs it through the lit's own
//! code and through ours, and compares what each left. A construct is doubted if one of its probes
//! disagrees, or leads to changed code that no probe runs ([`coverage`]). The [`Findings`] are kept
//! in the cache folder ([`memory`]).

mod bench;
mod coverage;
mod list;
mod memory;
mod scratch;

use std::collections::BTreeSet;

use crate::construct::Construct;
use crate::findings::Findings;
use crate::python::Identity;
use crate::python::locate::Lit;
use crate::{Loader, Prober};
use bench::{Bench, Fault, Trial};
use list::Probe;

/// Beyond this many new strings and numbers in a lit's code, probing them would take too long.
const MOST_CONSTANTS: usize = 60;

pub fn judge(loader: &Loader, lit: &Lit, identity: &Identity) -> Findings {
    let unprobed = |cause| format!("this lit is no release that floodlit knows, and {cause}");
    let Some(prober) = loader.prober.as_ref().filter(|_| cfg!(unix)) else {
        return Findings::nothing(unprobed("it cannot be probed here".into()));
    };
    if let Some(findings) = memory::recall(prober, identity) {
        return findings;
    }
    let (findings, is_final) = match examine(prober, lit, identity) {
        Ok(findings) => (findings, true),
        // A machine that was very busy can be to blame.
        Err(Fault::Hang(construct)) => {
            let cause = format!("a probe of {construct} did not end");
            (Findings::nothing(unprobed(cause)), false)
        }
        Err(Fault::Other(cause)) => {
            return Findings::nothing(unprobed(format!("probing it failed: {cause}")));
        }
    };
    memory::keep(prober, identity, &findings, is_final);
    findings
}

fn examine(prober: &Prober, lit: &Lit, identity: &Identity) -> Result<Findings, Fault> {
    let mut bench = Bench::set_up(prober, lit, identity)?;
    let mut findings = Findings {
        settings: bench.settings(),
        ..Findings::default()
    };
    let (of_traits, others): (Vec<_>, Vec<_>) =
        (list::standard(identity).into_iter()).partition(|it| it.decides.is_some());
    let mut trials = Vec::new();
    for probe in of_traits {
        trials.extend(bench.try_with_either_trait(probe, &mut findings.inverted_traits)?);
    }
    run_all(&bench, others, &mut trials)?;

    let constants = coverage::constants(bench.sites(), &trials);
    let mut of_constants = (constants.iter().map(|it| (it, list::of_constant(it))))
        .filter(|(_, probes)| !probes.is_empty());
    let usual = coverage::reached(&trials);
    for (word, probes) in of_constants.by_ref().take(MOST_CONSTANTS) {
        let (word, first) = (Construct::Text(word.clone()), trials.len());
        run_all(&bench, probes, &mut trials)?;
        // These few probes cannot cover a word that has code of its own, even if they agree.
        let of_word = trials[first..].iter().filter(|it| it.construct == word);
        let sites = of_word.flat_map(|it| it.reached.difference(&usual));
        let mut sites = sites.filter_map(|it| bench.sites().get(*it));
        if sites.any(|it| it.is_changed) {
            let reason = format!("this lit gives {word} a meaning that floodlit does not know");
            findings.doubt(word, reason);
        }
    }
    for (constant, _) in of_constants {
        let reason = "this lit has more new words than floodlit probes".into();
        findings.doubt(Construct::Text(constant.to_string()), reason);
    }

    for construct in blame(trials.iter().filter(|it| !it.agrees)) {
        let reason = format!("this lit and floodlit disagree on {construct}");
        findings.doubt(construct, reason);
    }
    for gap in coverage::gaps(bench.sites(), &trials) {
        let reaching = trials.iter().filter(|it| gap.follows(it));
        for construct in blame(reaching).into_iter().chain(gap.construct.clone()) {
            let reason = format!("no probe runs all of this lit's change at {}", gap.place);
            findings.doubt(construct, reason);
        }
    }
    Ok(findings)
}

fn run_all(bench: &Bench, probes: Vec<Probe>, trials: &mut Vec<Trial>) -> Result<(), Fault> {
    for probe in probes {
        trials.extend(bench.try_probe(probe)?);
    }
    Ok(())
}

/// Constructs of which each of these probes uses at least one. A probe's own construct is spared
/// if it also uses that of a simpler probe, as a probe of `cat` may use a pipeline.
fn blame<'a>(trials: impl Iterator<Item = &'a Trial>) -> Vec<Construct> {
    let mut trials = Vec::from_iter(trials);
    let candidates: BTreeSet<_> = trials.iter().map(|it| &it.construct).collect();
    trials.sort_by_cached_key(|trial| {
        let used = candidates.iter().filter(|it| trial.usage.has(it));
        (used.count(), trial.construct == Construct::Core)
    });
    let mut blamed = Vec::new();
    for trial in trials {
        if !blamed.iter().any(|it| trial.usage.has(it)) {
            blamed.push(trial.construct.clone());
        }
    }
    blamed
}
