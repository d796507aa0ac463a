//! The sandbox on Linux.

mod container;
mod folder;
mod identity;
mod mounts;
mod namespaces;

pub(crate) use container::hide_memory;
pub(super) use container::{enter_container, may_write, open_own_file};
pub(crate) use folder::remove_tree;
pub(super) use folder::{Folder, free_bytes, set_mode};
pub use namespaces::enter;
pub(super) use namespaces::{detach, enter_nested};

/// Says what was being done.
fn context<E: Into<std::io::Error>>(what: &str) -> impl Fn(E) -> std::io::Error {
    move |error| {
        let error = error.into();
        std::io::Error::new(error.kind(), format!("cannot {what}: {error}"))
    }
}
