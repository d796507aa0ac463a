//! One tool, stopped before `main`, and the conversation with the shim inside it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use floodlit_inputs::{Evidence, State};
use floodlit_proto::text;
use floodlit_shim::{ChildEvent, ForkRequest, Greeting, Remapping};
use floodlit_store::Stamp;
use rustix::fs::FileType;
use rustix::process::Pid;

use super::process::{Role, ShimProcess, socket_pair};
use super::shared_code::{Loaded, SharedCode};
use super::tool::{Tool, is_per_test};
use super::trial::Trial;
use crate::context::{Context, finish_unobserved};
use crate::functions::{FunctionLog, Inheritance};
use crate::huge_pages::{Budget, FORKS_BEFORE_COPYING, Grant, HUGE_PAGE};
use crate::observe::{ObservedWork, Observer, Recorder, unobserved};
use crate::process::{Child, Launch, Streams};

pub struct Parent {
    process: ShimProcess,
    pub trial: Arc<Trial>,
    /// It answers the calls of all the children.
    pub observer: Arc<Observer>,
    /// The trial's, with the functions that the parent entered. It counts for each child's test.
    evidence: Option<Arc<Evidence>>,
    inherited: Vec<Inheritance>,
    forks: AtomicU32,
    stderr_is_file: bool,
    code_size: u64,
    budget: Arc<Budget>,
    /// `None` where only a private copy can put the code on huge pages.
    shared_code: Option<Vec<Loaded>>,
    private_copy: OnceLock<Option<Grant>>,
}

impl Parent {
    /// Fails if the tool could tell, or would gain nothing.
    pub fn start(
        tool: &Tool,
        trial: &Arc<Trial>,
        context: &Context,
        shared_code: &SharedCode,
        budget: &Arc<Budget>,
    ) -> io::Result<Parent> {
        let observer = Observer::for_warm_parent()?;
        let (start, stop) = (
            ShimProcess::starter(tool, Role::Parent, &context.services),
            context.stop.clone(),
        );
        let log = context
            .recording
            .map(|it| FunctionLog::new(&context.services.copies, it));
        let files = Arc::clone(&context.services.files);
        let recorder = log.map(|log| Recorder::with_functions(files, None, Vec::new(), Some(log)));
        let work = ObservedWork::apart(recorder.clone());
        let (process, greeting) = observer.run(&work, move || {
            let process = start()?;
            process
                .read_greeting(&stop)
                .map(|greeting| (process, greeting))
        })??;
        work.stop.check()?;
        let libraries = match Greeting::parse(&greeting) {
            Some(Greeting::Ready { libraries, .. }) => libraries,
            Some(Greeting::Refused(reason)) => {
                return Err(io::Error::other(text::from_bytes(reason)));
            }
            None => return Err(io::Error::other("it ended before main")),
        };
        trial.check_working_folder(&libraries)?;
        let names = libraries
            .into_iter()
            .map(|name| text::to_path(&text::from_bytes(name)));
        let paths: Vec<_> = names.chain([text::to_path(&tool.program)]).collect();
        let stamp = |path| fs::metadata(&path).map(|found| (path, Stamp::of(&found)));
        let files: Vec<_> =
            unobserved(move || paths.into_iter().map(stamp).collect::<io::Result<_>>())??;
        let inherited = work
            .function_log()
            .map(FunctionLog::inheritance)
            .transpose()?
            .unwrap_or_default();
        let evidence = match (&trial.evidence, recorder) {
            (Some(tried), Some(recorder)) => {
                let mut evidence = with_functions(tried, &*finish_unobserved(recorder)?);
                // Functions are entered in a content, which the trial may have known only by its stamp.
                context.services.files.fill_in_hashes(&mut evidence);
                Some(Arc::new(evidence))
            }
            (tried, _) => tried.clone(),
        };
        let shared_code = shared_code.loaded_by(process.pid, files.iter().map(|it| (&*it.0, it.1)));
        Ok(Parent {
            shared_code: shared_code.filter(|_| !inherited.iter().any(gains_from_private_copy)),
            evidence,
            inherited,
            process,
            trial: Arc::clone(trial),
            stderr_is_file: tool.stderr_is_file,
            observer: Arc::new(observer),
            code_size: files.iter().map(|(_, stamp)| stamp.size).sum(),
            forks: AtomicU32::new(0),
            budget: Arc::clone(budget),
            private_copy: OnceLock::new(),
        })
    }

    /// Whether a fresh start would come to `main` as the parent did.
    fn suits(&self, folder: &Path, streams: &Streams) -> bool {
        let is_pipe =
            |found: rustix::fs::Stat| FileType::from_raw_mode(found.st_mode) == FileType::Fifo;
        (!self.trial.startup.looked_at_stderr
            || self.stderr_is_file
            || rustix::fs::fstat(&streams.stderr).is_ok_and(is_pipe))
            && folder.is_dir()
            && (self.trial.absent_in_working_folder.iter())
                .all(|name| folder.join(name).symlink_metadata().is_err())
    }

    pub fn fork(
        self: Arc<Self>,
        context: &Context,
        observed: &Arc<ObservedWork>,
        launch: &Launch,
        streams: &Streams,
    ) -> io::Result<Option<Child>> {
        let suits = self.suits(&text::to_path(&launch.directory), streams);
        let Some(group) = context.tree.group()?.filter(|_| suits) else {
            return Ok(None);
        };
        let areas = observed
            .function_log()
            .map(|log| log.add_child(&self.inherited));
        let Ok((flags, areas)) = areas.transpose().map(Option::unwrap_or_default) else {
            return Ok(None);
        };
        let Some(request) = request(launch, group, self.prepare_code()?, &areas) else {
            return Ok(None);
        };
        if let Some((recorder, evidence)) = observed.recorder().zip(self.evidence.as_ref()) {
            recorder.add_shared_work(evidence);
        }
        self.observer.route_group(group, observed);
        let (events, their_end) = socket_pair()?;
        let descriptors = [&streams.stdin, &streams.stdout, &streams.stderr].map(AsFd::as_fd);
        let mut descriptors = [&descriptors[..], &[their_end.as_fd()]].concat();
        descriptors.extend(flags.as_ref().map(AsFd::as_fd));
        self.process.send(&request, &descriptors)?;
        drop(their_end);

        let events = File::from(events);
        let ChildEvent::Started { pid } = next_event(&events)? else {
            return Err(io::Error::other("a warm parent answered out of turn"));
        };
        context
            .tree
            .add(Pid::from_raw(pid).ok_or(io::ErrorKind::InvalidData)?);
        Ok(Some(Child::new(events.into(), move |events| {
            // Only the parent can tell how its child ends, so it is kept until then.
            let _parent = &self;
            match next_event(events)? {
                ChildEvent::Ended { status } => Ok(status),
                _ => Err(io::Error::other("a warm parent answered out of turn")),
            }
        })))
    }

    /// Moves the code onto huge pages once that pays. Returns whether the shim is to copy it.
    fn prepare_code(&self) -> io::Result<bool> {
        let mut is_shared = self.shared_code.is_some();
        for file in self.shared_code.iter().flatten() {
            is_shared &= file.before_fork(&self.budget, |part, copy| {
                self.process.send(&part.encode(), &[copy.as_fd()])
            })?;
        }
        let grant = || self.budget.grant(self.code_size);
        Ok(self.forks.fetch_add(1, Relaxed) >= FORKS_BEFORE_COPYING
            && !is_shared
            && self.private_copy.get_or_init(grant).is_some())
    }
}

/// The parent loaded the files that the trial did, and only it shows which functions they entered.
fn with_functions(tried: &Evidence, own: &Evidence) -> Evidence {
    let entered = own
        .facts()
        .filter(|it| matches!(it.state, State::Entered { .. }));
    Evidence {
        shared: tried.facts().chain(entered).cloned().collect(),
        ..tried.clone()
    }
}

/// Whether a large recording copy lies where huge pages cannot hold it.
fn gains_from_private_copy(inherited: &Inheritance) -> bool {
    let copy = &inherited.copy;
    let base = inherited.address.wrapping_sub(copy.layout.flags as u64);
    copy.is_large && !(copy.is_on_huge_pages && base.is_multiple_of(HUGE_PAGE))
}

fn request(launch: &Launch, group: Pid, copy_code: bool, flags: &[Remapping]) -> Option<Vec<u8>> {
    let per_test = launch.env.iter().filter(|(name, _)| is_per_test(name));
    let variables: Vec<_> = per_test
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    let strings: Vec<_> = launch
        .args
        .iter()
        .chain(&variables)
        .map(|s| text::to_bytes(s))
        .collect();
    let strings: Vec<&[u8]> = strings.iter().map(AsRef::as_ref).collect();
    if strings.iter().any(|string| string.contains(&0)) {
        return None;
    }
    let (arguments, variables) = strings.split_at(launch.args.len());
    let request = ForkRequest {
        group: group.as_raw_pid(),
        copy_code,
        folder: &text::to_bytes(&launch.directory),
        arguments,
        variables,
    };
    request.encode_with(flags)
}

fn next_event(mut events: &File) -> io::Result<ChildEvent> {
    let mut message = [0; 8];
    let lost = |error| io::Error::other(format!("a warm parent was lost: {error}"));
    events.read_exact(&mut message).map_err(lost)?;
    match ChildEvent::parse(message) {
        ChildEvent::Failed { errno } => Err(io::Error::from_raw_os_error(errno)),
        event => Ok(event),
    }
}
