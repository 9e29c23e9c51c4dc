//! Records where panics happen. A caught panic has only its message, so the panic hook keeps the
//! location for the error that reports it.

use std::{
    any::Any,
    collections::VecDeque,
    sync::{Mutex, PoisonError},
};

/// The most panics that are remembered. An error is made soon after its panic, so a few are enough.
const MAX_RECORDS: usize = 64;

/// The message and `file:line` of recent panics, newest first. The record is not thread-local,
/// because Tokio, Lance and DataFusion each pass a panic on to another thread.
static RECENT: Mutex<VecDeque<(String, String)>> = Mutex::new(VecDeque::new());

/// Replaces the panic hook with one that records locations and prints nothing. Panics are reported
/// as errors, so they should not also reach the application's stderr.
pub(crate) fn install_hook() {
    std::panic::set_hook(Box::new(record));
}

fn record(panic: &std::panic::PanicHookInfo) {
    let Some(location) = panic.location() else { return };
    let location = format!("{}:{}", from_crate_folder(location.file()), location.line());
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    recent.truncate(MAX_RECORDS - 1);
    recent.push_front((panic_text(panic.payload()).to_owned(), location));
}

/// The message of a caught panic.
pub fn panic_text(payload: &(dyn Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic")
}

/// Appends the `file:line` of the latest panic that `text` describes, if there is one. `text` is
/// the panic's message, or ends with that message in quotes, as a Tokio `JoinError` does.
pub fn with_panic_location(text: &str) -> String {
    let recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    let describes = |message: &String| message == text || text.ends_with(&format!("{message:?}"));
    match recent.iter().find(|(message, _)| describes(message)) {
        Some((_, location)) => format!("{text} (at {location})"),
        None => text.to_owned(),
    }
}

/// Shortens a source path to start at its crate's folder. The part before that only says where the
/// addon was built.
fn from_crate_folder(path: &str) -> String {
    let parts: Vec<_> = path.split(['/', '\\']).collect();
    let source = parts.iter().rposition(|&part| part == "src").unwrap_or(parts.len() - 1);
    parts[source.saturating_sub(1)..].join("/")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Code, Error};

    #[test]
    fn an_error_has_the_location_of_a_panic_on_another_thread() {
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            record(panic);
            print(panic);
        }));
        let (line, thread) = (line!(), std::thread::spawn(|| panic!("on purpose")));
        let error = Error::from_panic(thread.join().expect_err("the thread panics").as_ref());
        let located = format!("on purpose (at base/src/panics.rs:{line})");
        assert_eq!(error.code, Code::Internal);
        assert_eq!(
            error.message,
            format!("Internal error: {located}. This is a bug in lancewright.")
        );
        assert!(
            with_panic_location("task 7 panicked with message \"on purpose\"").contains(".rs:")
        );
        assert_eq!(with_panic_location("no such panic"), "no such panic");
    }

    #[test]
    fn a_location_leaves_out_where_the_addon_was_built() {
        assert_eq!(from_crate_folder("/a/src/b/arrow-1.0/src/c/d.rs"), "arrow-1.0/src/c/d.rs");
        assert_eq!(from_crate_folder(r"C:\a\file\src\lib.rs"), "file/src/lib.rs");
        assert_eq!(from_crate_folder("/a/out/generated.rs"), "out/generated.rs");
    }
}
