//! What earlier releases exported, kept so that programs written against them still work.

use std::path::PathBuf;

use floodlit_proto::{Job, Observation};
use floodlit_store::Files;

#[deprecated(note = "use `declared_evidence`")]
pub fn declared_inputs(job: &Job, files: &Files) -> Observation {
    let evidence = crate::declared_evidence(job, files);
    let mut observation = Observation::from(&evidence);
    if let Some(floodlit_inputs::Reason::NotDeclarable { cause }) = evidence.reason {
        (observation.uncacheable, observation.incomplete) = (cause, true);
    }
    observation
}

#[deprecated(note = "use `floodlit_lit_compat::syntax::named_paths`")]
pub fn named_paths(job: &Job) -> impl Iterator<Item = PathBuf> {
    floodlit_lit_compat::syntax::named_paths(job)
}

#[cfg(feature = "fleet")]
pub mod batch {
    // A type alias would not let a program import the variants, and a re-export cannot be deprecated.
    /// Deprecated here: use `floodlit_proto::grpc::batch`.
    pub use floodlit_proto::grpc::batch::{BATCH_FILE, BLOBS_FOLDER, Batch, RESULTS_FILE, Step};

    #[deprecated(note = "use `batch::serve`")]
    pub fn host(root: &std::path::Path) -> std::io::Error {
        crate::batch::serve(root)
    }
}

#[cfg(feature = "fleet")]
pub mod sandbox {
    use std::fs::File;
    use std::io;
    use std::num::NonZeroUsize;
    use std::path::{Path, PathBuf};

    use floodlit_proto::grpc::fleet::Identity;

    #[deprecated(note = "use `sandbox::serve`")]
    pub fn host(root: &Path, slots: NonZeroUsize) -> io::Error {
        crate::sandbox::serve(root, slots)
    }

    #[deprecated(note = "use `Identity::of_this_process`")]
    pub fn identity() -> Identity {
        Identity::of_this_process()
    }

    #[deprecated(note = "use `floodlit_worker::loader_of`")]
    pub fn loader_of(program: &File) -> Option<PathBuf> {
        crate::loader_of(program)
    }
}
