//! The addons' allocator.
//!
//! Pages and batches are large and short-lived. The system's allocator gives each back to the
//! kernel, and the page faults that follow cost more than encoding does.

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

/// mimalloc's `mi_option_purge_delay`, which its bindings do not name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;

/// How long mimalloc keeps freed memory. With its default, the memory has gone back to the kernel
/// before the next page or write needs it.
const PURGE_DELAY_MS: std::ffi::c_long = 1000;

/// The allocation size from which `mi_collect` costs little beside filling the new block.
const LARGE_BYTES: usize = 128 << 10;

#[global_allocator]
static ALLOCATOR: CollectingAllocator = CollectingAllocator;

pub fn configure() {
    // SAFETY: the call only stores a number, which the allocator reads when it frees memory.
    unsafe { libmimalloc_sys::mi_option_set(PURGE_DELAY, PURGE_DELAY_MS) };
}

/// mimalloc, with a call of `mi_collect` before each large allocation.
///
/// Most large blocks are freed by another thread than the one that allocated them. mimalloc
/// reclaims those only once in a hundred allocations, by which time they amount to tens of
/// megabytes for each thread.
struct CollectingAllocator;

#[inline]
fn collect_before(bytes: usize) {
    if bytes >= LARGE_BYTES {
        // SAFETY: any thread may call `mi_collect` at any time, and it touches no block that is in
        // use.
        unsafe { libmimalloc_sys::mi_collect(false) };
    }
}

// SAFETY: every method forwards its arguments unchanged to mimalloc, which upholds the trait's
// contract. `mi_collect` neither unwinds nor allocates.
unsafe impl GlobalAlloc for CollectingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        collect_before(layout.size());
        // SAFETY: the caller guarantees that `layout` has a non-zero size.
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        collect_before(layout.size());
        // SAFETY: the caller guarantees that `layout` has a non-zero size.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        collect_before(size);
        // SAFETY: the caller guarantees that this allocator, and so mimalloc, allocated `block`
        // with `layout`, and that `size` is valid.
        unsafe { MiMalloc.realloc(block, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller guarantees that this allocator, and so mimalloc, allocated `block`
        // with `layout`.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_bytes_while_large_ones_are_collected() {
        configure();
        for bytes in [1, LARGE_BYTES - 1, LARGE_BYTES, LARGE_BYTES * 9] {
            let dirty = vec![0xAB_u8; bytes];
            std::thread::spawn(move || drop(dirty)).join().expect("freeing succeeds");
            let mut block = std::hint::black_box(vec![0_u8; bytes]);
            assert!(block.iter().all(|&byte| byte == 0));
            block.fill(7);
            block.reserve_exact(LARGE_BYTES * 4);
            assert_eq!(std::hint::black_box(block), vec![7; bytes]);
        }
    }

    #[test]
    fn the_purge_delay_is_set() {
        configure();
        // SAFETY: the call only reads a number.
        assert_eq!(unsafe { libmimalloc_sys::mi_option_get(PURGE_DELAY) }, PURGE_DELAY_MS);
    }
}
