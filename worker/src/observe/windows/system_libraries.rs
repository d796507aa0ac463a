//! Windows's own DLLs, which are most of what a short command reads.
//!
//! Looking at each for every test would take longer than many commands do. Windows replaces them
//! only when it is updated, so what one test found stands for a few seconds.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use floodlit_inputs::Evidence;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::names::windows_folder;
use crate::observe::recorder::{Access, LineRecorder, Recorder};

const LIFETIME: Duration = Duration::from_secs(10);

type Findings = FxHashMap<PathBuf, (Instant, Arc<Evidence>)>;

static FOLDER: LazyLock<PathBuf> =
    LazyLock::new(|| Path::new(&String::from_utf16_lossy(&windows_folder())).join("System32"));
static FOUND: LazyLock<Mutex<Findings>> = LazyLock::new(Mutex::default);

/// The evidence of reading `path`, if it is such a DLL and is there.
pub(super) fn evidence_of(path: &Path, recorder: &Recorder) -> Option<Arc<Evidence>> {
    if !path.parent()?.as_os_str().eq_ignore_ascii_case(&*FOLDER)
        || !path.extension()?.eq_ignore_ascii_case("dll")
    {
        return None;
    }
    let known = FOUND.lock().get(path).cloned();
    if let Some((_, evidence)) = known.filter(|it| it.0.elapsed() < LIFETIME) {
        return Some(evidence);
    }
    path.is_file().then_some(())?;
    let (time, apart) = (
        Instant::now(),
        LineRecorder::new(recorder.for_shared_work()),
    );
    apart.note(path, true, Access::Read, 0);
    let evidence = Arc::new(apart.recorder.finish(None));
    (FOUND.lock()).insert(path.to_owned(), (time, Arc::clone(&evidence)));
    Some(evidence)
}
