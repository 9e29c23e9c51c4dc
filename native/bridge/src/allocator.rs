//! The addons' allocator.
//!
//! Pages and batches are large and short-lived. The system's allocator gives each back to the
//! kernel, and the page faults that follow cost more than encoding does.

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

/// mimalloc's `mi_option_purge_delay`, which its bindings do not name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;

/// Freed memory is kept this long. By default it is gone before the next page or write needs it.
const PURGE_DELAY_MS: std::ffi::c_long = 1000;

/// From this size on, filling a block takes much longer than collecting does.
const LARGE_BYTES: usize = 128 << 10;

#[global_allocator]
static ALLOCATOR: Collecting = Collecting;

pub fn configure() {
    // SAFETY: the call only stores a number, which the allocator reads when it frees memory.
    unsafe { libmimalloc_sys::mi_option_set(PURGE_DELAY, PURGE_DELAY_MS) };
}

/// Most large blocks are freed by another thread than the one that made them. mimalloc takes those
/// back only once in a hundred such allocations, by when they are tens of megabytes for each thread.
/// This takes them back first.
struct Collecting;

#[inline]
fn collect_before(bytes: usize) {
    if bytes >= LARGE_BYTES {
        // SAFETY: any thread may call it at any time, and it touches no block that is in use.
        unsafe { libmimalloc_sys::mi_collect(false) };
    }
}

// SAFETY: each call goes on to mimalloc as it came, and collecting neither unwinds nor allocates.
unsafe impl GlobalAlloc for Collecting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        collect_before(layout.size());
        // SAFETY: the caller keeps the trait's contract.
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        collect_before(layout.size());
        // SAFETY: the caller keeps the trait's contract.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        collect_before(size);
        // SAFETY: the caller keeps the trait's contract, and every block is mimalloc's.
        unsafe { MiMalloc.realloc(block, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the trait's contract, and every block is mimalloc's.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}
