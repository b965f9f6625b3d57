//! How a thread's arithmetic rounds, and whether it flushes tiny numbers to zero.

/// The control registers, or zero on a processor whose registers we do not know.
pub type Mode = u64;

/// That of this thread.
#[inline]
pub fn mode() -> Mode {
    #[cfg(target_arch = "x86_64")]
    {
        let (mut vector, mut x87) = (0u32, 0u16);
        // SAFETY: they write only those two variables.
        unsafe {
            std::arch::asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut vector, in(reg) &raw mut x87, options(nostack))
        };
        // The lowest six bits tell of past exceptions.
        u64::from(vector & !0x3f) | u64::from(x87) << 32
    }
    #[cfg(target_arch = "aarch64")]
    {
        let control;
        // SAFETY: it only reads the register.
        unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) control, options(nostack, nomem)) };
        control
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    0
}

/// Whether this thread rounds to nearest and keeps subnormal numbers, as a program does that has not asked otherwise.
pub fn is_ieee() -> bool {
    mode() & if cfg!(target_arch = "x86_64") { 0xe040 } else { 0x3c8_0003 } == 0
}

/// Gives this thread another's mode.
///
/// # Safety
/// It is from [`mode`], and this thread runs only code that the other might have run.
pub unsafe fn adopt(theirs: Mode) {
    if theirs != mode() {
        // SAFETY: the registers have held these values.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!(
                "ldmxcsr [{}]", "fnclex", "fldcw [{}]",
                in(reg) &(theirs as u32), in(reg) &((theirs >> 32) as u16), options(nostack)
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("msr fpcr, {}", in(reg) theirs, options(nostack));
        }
    }
}
