//! Picks the processor's widest vector instructions at run time.

/// Runs `body`, compiled for each kind of vector unit. What it should vectorise must be `#[inline(always)]`.
#[inline(always)]
pub fn with_widest<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512vl,avx512bw,avx512dq,bmi1,bmi2,popcnt")]
        fn avx512<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        macro_rules! detected {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        if detected!("avx2" "bmi1" "bmi2" "popcnt") {
            if detected!("avx512f" "avx512vl" "avx512bw" "avx512dq") {
                // SAFETY: the processor has every feature that `avx512` enables.
                return unsafe { avx512(body) };
            }
            // SAFETY: the processor has every feature that `avx2` enables.
            return unsafe { avx2(body) };
        }
    }
    body()
}
