//! Settings and errors of *upstream*, which means the official Lance crates.

use crate::Error;

/// Makes the Lance crates read `LANCE_CPU_THREADS` now. They read it once, to size their own thread
/// pool.
pub fn size_upstream_pool() {
    lance_core::utils::tokio::get_num_compute_intensive_cpus();
}

/// The message of a Lance error, without the source location at its end.
pub(crate) fn upstream_text(error: &lance_core::Error) -> String {
    let text = error.to_string();
    match text.rsplit_once(", ") {
        Some((cause, location)) if location.contains(".rs:") => cause.to_owned(),
        _ => text,
    }
}

/// Converts the error of a Lance call that no user input can make fail to an internal error.
pub(crate) fn unexpected(error: lance_core::Error) -> Error {
    Error::internal(upstream_text(&error))
}
