//! Hints to the allocator.

use std::sync::atomic::{AtomicUsize, Ordering};

static LARGEST_REUSED: AtomicUsize = AtomicUsize::new(0);

/// Says that buffers of this many bytes in all will be freed and taken again, over and over.
///
/// glibc hands freed memory back to the system, and each page of it then faults anew. But once it
/// has seen a block of up to 32 MiB freed, it keeps twice that much for reuse.
pub fn expect_reuse(bytes: usize) {
    if LARGEST_REUSED.fetch_max(bytes, Ordering::Relaxed) < bytes {
        drop(std::hint::black_box(Vec::<u8>::with_capacity(bytes)));
    }
}

/// From here on, a large buffer goes back to the system as soon as it is freed.
///
/// Otherwise glibc keeps up to 64 MiB of them for each thread, even after that thread has ended.
#[allow(unsafe_code)]
pub fn return_large_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::c_int;

        const M_TRIM_THRESHOLD: c_int = -1;
        const M_MMAP_THRESHOLD: c_int = -3;
        const LARGE_BYTES: c_int = 1 << 20;
        // SAFETY: it takes no pointer, and locks what it changes.
        unsafe extern "C" {
            safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        }
        mallopt(M_MMAP_THRESHOLD, LARGE_BYTES);
        mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BYTES);
    }
}
