//! A hint to the cache.

/// Asks the CPU to start loading `values`, so that a later read of rows that lie far apart need not wait.
/// It changes nothing, and does nothing on CPUs other than x86-64.
#[inline]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

        let values_a_line = size_of::<crate::matrix::CacheLine>() / size_of::<T>().max(1);
        for line in values.chunks(values_a_line.max(1)) {
            // SAFETY: every x86-64 CPU has SSE, and a prefetch never faults.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast()) }
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = values;
}
