//! Settings and errors of the official Lance crates.

use crate::Error;

/// Makes upstream read the size of its own pool from the environment now.
pub fn size_upstream_pool() {
    lance_core::utils::tokio::get_num_compute_intensive_cpus();
}

/// An upstream error's text, without the place in upstream's source that it ends with.
pub(crate) fn upstream_text(error: &lance_core::Error) -> String {
    let text = error.to_string();
    match text.rsplit_once(", ") {
        Some((cause, place)) if place.contains(".rs:") => cause.to_owned(),
        _ => text,
    }
}

/// For a call that no input can make fail.
pub(crate) fn unexpected(error: lance_core::Error) -> Error {
    Error::internal(upstream_text(&error))
}
