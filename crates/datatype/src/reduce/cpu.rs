//! The instruction sets that reductions are compiled for.

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub(super) enum Cpu {
    /// What the target guarantees: SSE2 or NEON.
    Baseline,
    /// With F16C.
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

#[cfg(target_arch = "x86_64")]
impl Cpu {
    pub const ALL: &[Cpu] = &[Cpu::Baseline, Cpu::Avx2, Cpu::Avx512];

    /// The standard library caches the features, so this is a few loads.
    #[inline]
    pub fn best() -> Cpu {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
            Cpu::Avx512
        } else if has!("avx2") && has!("f16c") {
            Cpu::Avx2
        } else {
            Cpu::Baseline
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
impl Cpu {
    pub const ALL: &[Cpu] = &[Cpu::Baseline];

    #[inline]
    pub fn best() -> Cpu {
        Cpu::Baseline
    }
}
