//! Tests that are given by the name that a run prints, such as `LLVM :: MC/X86/ret.s`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use floodlit_config::FILE_NAME;
use floodlit_lit_compat::pyregex::Regex;
use floodlit_lit_compat::python_text::real_path;
use floodlit_lit_compat::{Discovery, LoadOptions, Test};
use floodlit_proto::text;

use super::recent::{Recent, RecentSuite};
use super::search::folders_below;
use super::site_config::{is_site_config, loaded_by, read_start};
use super::{BuildTree, config_above, current_folder, repository_around, shown};
use crate::Failure;

const SEPARATOR: &str = " :: ";
/// How far below the top of the checkout a suite is looked for.
const DEEPEST_SUITE: usize = 3;

/// The names among a command's tests.
#[derive(Default)]
pub struct Names {
    names: Vec<Name>,
    /// Of the tests that were given as paths.
    paths: Vec<PathBuf>,
}

struct Name {
    suite: String,
    path: String,
    place: Place,
    /// The start of `path` that exists. The rest is made up by the format, as GoogleTest's is.
    existing: PathBuf,
}

/// Where a suite is.
#[derive(Clone)]
struct Place {
    /// Through which lit reaches its tests.
    entrance: PathBuf,
    source_root: PathBuf,
}

impl Names {
    /// Replaces each name among the inputs with a path that leads to its test.
    pub fn resolve(options: &mut LoadOptions, recent: &Recent) -> Result<Names, Failure> {
        let mut found = Names::default();
        let mut places: HashMap<String, Place> = HashMap::new();
        let mut added = HashSet::new();
        for input in rejoined(std::mem::take(&mut options.inputs)) {
            let word = text::from_os(&input);
            let Some((suite, path)) = word.split_once(SEPARATOR).filter(|_| !input.exists()) else {
                found.paths.push(input.clone());
                options.inputs.push(input);
                continue;
            };
            let (suite, path) = (suite.trim(), path.trim().trim_start_matches('/'));
            let place = match places.get(suite) {
                Some(place) => place.clone(),
                None => locate(suite, path, options, recent)?,
            };
            places.insert(suite.to_owned(), place.clone());
            let whole = text::to_path(path);
            let mut starts = whole.ancestors();
            let existing = match place.source_root.join(&whole).exists() {
                true => &whole,
                false => (starts.find(|it| place.source_root.join(it).is_dir())).unwrap_or(&whole),
            };
            let input = place.entrance.join(existing);
            if added.insert(input.clone()) {
                options.inputs.push(input);
            }
            found.names.push(Name {
                suite: suite.to_owned(),
                path: path.to_owned(),
                existing: existing.to_owned(),
                place,
            });
        }
        Ok(found)
    }

    /// Drops the tests that only stand beside a named one. Fails if a name has no test.
    pub fn narrow(&self, discovery: &mut Discovery) -> Result<(), Failure> {
        if self.names.is_empty() {
            return Ok(());
        }
        let (files, made_up): (Vec<&Name>, Vec<&Name>) =
            (self.names.iter()).partition(|it| it.existing == text::to_path(&it.path));
        if !made_up.is_empty() {
            let names: Vec<String> = made_up.iter().map(|it| escaped(&it.full())).collect();
            let pattern = Regex::new(&format!("^(?:{})$", names.join("|")));
            let pattern = pattern.map_err(Failure::usage)?;
            let paths: Vec<PathBuf> = self.paths.iter().map(|it| real_path(it)).collect();
            discovery.tests.retain(|test| {
                !made_up.iter().any(|it| it.reaches(test))
                    || files.iter().any(|it| it.reaches(test))
                    || paths.iter().any(|it| test.file().starts_with(it))
                    || test.apply_filters(Some(&pattern), None)
            });
        }
        let exact: HashSet<String> = discovery.tests.iter().map(Test::full_name).collect();
        let has_test = |name: &Name| {
            exact.contains(&name.full()) || discovery.tests.iter().any(|it| name.reaches(it))
        };
        match self.names.iter().find(|it| !has_test(it)) {
            Some(name) => Err(Failure::usage(format!(
                "no test is named '{}' in the suite at {}\n\
                 hint: `floodlit list` prints the names of a folder's tests",
                name.full(),
                shown(&name.place.entrance)
            ))),
            None => Ok(()),
        }
    }
}

impl Name {
    fn full(&self) -> String {
        [&self.suite, SEPARATOR, &self.path].concat()
    }

    fn reaches(&self, test: &Test) -> bool {
        test.suite().name == self.suite && text::to_path(test.path()).starts_with(&self.existing)
    }
}

/// A name that is pasted without quotes arrives as three words.
fn rejoined(words: Vec<PathBuf>) -> Vec<PathBuf> {
    let (mut joined, mut words) = (Vec::<PathBuf>::new(), words.into_iter());
    while let Some(word) = words.next() {
        if word.as_os_str() == SEPARATOR.trim()
            && let Some(suite) = joined.last_mut()
            && let Some(path) = words.next()
        {
            suite.as_mut_os_string().push(SEPARATOR);
            suite.as_mut_os_string().push(path);
        } else {
            joined.push(word);
        }
    }
    joined
}

fn escaped(name: &str) -> String {
    let escape = |it: char| {
        it.is_ascii_punctuation()
            .then_some('\\')
            .into_iter()
            .chain([it])
    };
    name.chars().flat_map(escape).collect()
}

/// Many checkouts have a suite of one name, so only those of the current one count.
fn locate(
    suite: &str,
    path: &str,
    options: &LoadOptions,
    recent: &Recent,
) -> Result<Place, Failure> {
    let here = current_folder();
    let config = floodlit_config::find(&here).map_err(Failure::usage)?;
    let checkout = repository_around(&here).or(config.as_ref().map(|it| &*it.root));
    let checkout = checkout.unwrap_or(&here);
    let is_near = |folder: &Path| folder.starts_with(checkout) || here.starts_with(folder);
    let is_ours = |it: &&RecentSuite| {
        let folders = [it.config.parent(), it.build.as_deref()];
        it.name == suite && it.config.is_file() && folders.into_iter().flatten().any(is_near)
    };
    let run = config.as_ref().map(|it| &it.run);
    // A build that is named goes before the one that printed the name.
    let names_build = run.is_some_and(|it| it.build_dir.is_some())
        || options.lit.as_deref().and_then(BuildTree::of_lit).is_some();
    if let Some(known) = recent.suites.iter().find(is_ours) {
        let site = (known.site_config.as_ref()).filter(|it| !names_build && it.is_file());
        return Ok(Place {
            entrance: site.unwrap_or(&known.config).with_file_name(""),
            source_root: known.source_root.clone(),
        });
    }

    let defaults =
        (config.iter()).flat_map(|it| it.run.paths.iter().map(|path| it.root.join(path)));
    let around = defaults.chain([here.clone()]);
    let around = around.filter_map(|it| config_above(&it, options));
    let below = folders_below(checkout, DEEPEST_SUITE, |it| !BuildTree::is_cmake(it));
    let below = below.filter_map(|folder| {
        let described = || Some(folder.join(FILE_NAME)).filter(|it| it.is_file());
        options.lit_config_in(&folder).or_else(described)
    });
    let mut with_such_a_file = None;
    for first in around.chain(below) {
        let own = is_site_config(&first).then(|| loaded_by(&first)).flatten();
        let own = own.unwrap_or_else(|| first.clone());
        let place = Place {
            entrance: first.with_file_name(""),
            source_root: own.with_file_name(""),
        };
        let script = read_start(&own);
        let has_name = ['"', '\''].map(|it| script.contains(&format!("{it}{suite}{it}")));
        match place.source_root.join(text::to_path(path)).exists() {
            true if has_name.contains(&true) => return Ok(place),
            true => with_such_a_file = with_such_a_file.or(Some(place)),
            false => {}
        }
    }
    with_such_a_file.ok_or_else(|| {
        Failure::usage(format!(
            "no test is named '{suite}{SEPARATOR}{path}': no suite of that name has run in {}, and \
             none there has that file\nhint: give the test's path, or run this in its checkout",
            checkout.display()
        ))
    })
}
