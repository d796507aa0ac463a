//! Standing in for FileCheck, where the real one has shown that it agrees with ours.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use floodlit_filecheck::{PROBES, StandIn, known_llvm_major};
use floodlit_inputs::Evidence;
use floodlit_lit_compat::syntax::is_filecheck;
use floodlit_proto::text;
use floodlit_store::Stamp;

use crate::context::Context;
use crate::on_demand::OnDemand;
use crate::pipeline::{Finished, InputCheck, Pipeline, Stream};
use crate::process::{Launch, empty_input, is_script};

const OPTIONS_VARIABLE: &str = "FILECHECK_OPTS";
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
const LARGEST_FILE: u64 = 256 << 20;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Binary {
    path: String,
    stamp: Stamp,
    library_path: Option<String>,
    observed: bool,
}

pub struct Trusted {
    agreed: Agreed,
    /// The binary and its libraries: inputs of each test that we check in its place.
    inputs: Option<Arc<Evidence>>,
}

struct Agreed {
    llvm_major: u32,
    /// Where the loader would look for its libraries, from a test's working folder.
    relative_libraries: Vec<PathBuf>,
}

/// The FileCheck programs that have agreed with ours.
pub struct TrustedFileChecks(OnDemand<Binary, Trusted>);

impl TrustedFileChecks {
    pub fn new() -> TrustedFileChecks {
        TrustedFileChecks(OnDemand::new(16))
    }

    pub fn start_over(&self) {
        self.0.discard_all();
    }

    /// `None` when the real program must run. `is_alone`: no command writes to its stdin.
    pub fn prepare(
        &self,
        context: &Arc<Context>,
        launch: &Launch,
        is_alone: bool,
    ) -> Option<InputCheck> {
        let tests_filecheck = || context.job.name.split([' ', '/']).any(|s| s == "FileCheck");
        if !context.allowed.checker
            || !is_filecheck(&launch.program)
            || !Path::new(&launch.program).is_absolute()
            || !launch.limits.is_empty()
            || launch.env.contains_key("LD_PRELOAD")
            || tests_filecheck()
        {
            return None;
        }
        let binary = Binary {
            path: launch.program.clone(),
            stamp: Stamp::of(&fs::metadata(text::to_path(&launch.program)).ok()?),
            library_path: launch.env.get(LIBRARY_PATH).cloned(),
            observed: context.recorder.is_some(),
        };
        let trusted = self.0.get(&binary, || examine(context, launch).ok())?;

        let args: Vec<_> = launch.args[1..].iter().map(|a| text::to_bytes(a)).collect();
        let args: Vec<&[u8]> = args.iter().map(AsRef::as_ref).collect();
        let options = launch.env.get(OPTIONS_VARIABLE).map(|o| text::to_bytes(o));
        let stand_in = StandIn::new(&args, options.as_deref(), trusted.agreed.llvm_major)?;
        let folder = text::to_path(&launch.directory);
        if (trusted.agreed.relative_libraries.iter()).any(|it| folder.join(it).exists()) {
            return None;
        }
        let read = |name| read_plain_file(&folder.join(text::to_os(&text::from_bytes(name))));
        let input = match stand_in.input_file() {
            // The real one would leave its stdin unread, which the writer can tell.
            Some(name) => Some(is_alone.then(|| read(name))??),
            None => None,
        };
        let check_text = read(stand_in.check_file())?;
        if let Some((recorder, inputs)) = context.recorder.as_ref().zip(trusted.inputs.as_ref()) {
            recorder.add_shared_work(inputs);
        }
        let passes =
            move |stdin: &[u8]| stand_in.passes(&check_text, input.as_deref().unwrap_or(stdin));
        // The real one cannot start in a folder that is gone.
        folder.is_dir().then(|| Box::new(passes) as InputCheck)
    }
}

/// Not a pipe or a device, which the real FileCheck might then find empty, nor a name that means
/// another file in another process.
fn read_plain_file(path: &Path) -> Option<Vec<u8>> {
    let found = fs::metadata(path).ok()?;
    let is_relative_to_process = path.starts_with("/dev") || path.starts_with("/proc");
    let is_plain = found.is_file() && found.len() <= LARGEST_FILE && !is_relative_to_process;
    is_plain.then(|| fs::read(path).ok())?
}

/// Asks for its version and runs the probes, as work that belongs to no test. The error says why
/// the real program must run.
pub fn examine(context: &Arc<Context>, launch: &Launch) -> io::Result<Trusted> {
    let services = &context.services;
    let folder = crate::observe::unobserved({
        let services = Arc::clone(services);
        move || services.scratch.lend_folder()
    })??;
    let mut launch = launch.clone();
    Arc::make_mut(&mut launch.env).remove(OPTIONS_VARIABLE);
    launch.directory = text::from_os(&folder);
    let shared = Arc::clone(context);
    let own_folders = vec![folder.clone()];
    let work = move || probe(&shared, launch, folder);
    let (agreed, inputs) = match context.recorder {
        Some(_) => {
            let (agreed, inputs) = services.record(own_folders, work)?;
            (agreed, Some(inputs))
        }
        None => (work(), None),
    };
    agreed.map(|agreed| Trusted { agreed, inputs })
}

fn probe(context: &Context, mut launch: Launch, folder: PathBuf) -> io::Result<Agreed> {
    // A script may add flags that no probe would notice.
    if is_script(&launch.program)? {
        return Err(io::Error::other("it is a script"));
    }
    let mut run = |args: &[&str], stdin| -> io::Result<Finished> {
        launch.args.truncate(1);
        launch.args.extend(args.iter().map(|arg| arg.to_string()));
        Pipeline::new(context).run_alone(&launch, stdin, Stream::Stdout)
    };
    let banner = run(&["--version"], empty_input()?)?.stdout.text();
    let Some(llvm_major) = known_llvm_major(banner.as_bytes()) else {
        return Err(io::Error::other(
            "its version is not one of LLVM's that floodlit knows",
        ));
    };
    for (number, probe) in PROBES.iter().enumerate() {
        let (check, input) = (
            format!("{number}.check"),
            folder.join(format!("{number}.input")),
        );
        fs::write(folder.join(&check), probe.check)?;
        fs::write(&input, probe.input)?;
        let status = run(
            &[&[check.as_str()], probe.args].concat(),
            File::open(input)?,
        )?
        .status;
        if (status == 0) != probe.passes {
            return Err(io::Error::other("it disagrees with the checker on a probe"));
        }
    }
    Ok(Agreed {
        llvm_major,
        relative_libraries: relative_libraries(context, launch)?,
    })
}

/// A trailing `:` is enough to make the loader search the working folder.
fn relative_libraries(context: &Context, mut launch: Launch) -> io::Result<Vec<PathBuf>> {
    let search_path = launch.env.get(LIBRARY_PATH).into_iter();
    let folders = search_path.flat_map(|it| it.split([':', ';']));
    let folders = folders.filter(|it| cfg!(target_os = "linux") && !it.starts_with('/'));
    let folders: Vec<_> = folders.map(text::to_path).collect();
    if folders.is_empty() {
        return Ok(Vec::new());
    }
    // As ldd does. Each line then starts with a library's name.
    Arc::make_mut(&mut launch.env).insert("LD_TRACE_LOADED_OBJECTS".into(), "1".into());
    launch.args.truncate(1);
    let listed = Pipeline::new(context).run_alone(&launch, empty_input()?, Stream::Stderr)?;
    let listing = listed.stdout.text();
    let names = listing
        .lines()
        .filter_map(|it| it.split_whitespace().next());
    let names = names.filter(|name| !name.contains('/'));
    let places = names.flat_map(|name| folders.iter().map(|it| it.join(text::to_os(name))));
    Ok(places.collect())
}
