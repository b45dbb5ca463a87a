//! A function of the game's drivers or of glibc, known only by its address.

use core::mem::transmute;

/// The address of a C function of integers and pointers, or 0.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub(super) struct Function(pub usize);

impl Function {
    pub(super) fn exists(self) -> bool {
        self.0 != 0
    }

    /// Does nothing and gives 0 if there is no function.
    ///
    /// # Safety
    /// The arguments must suit the function.
    #[inline(always)]
    pub(super) unsafe fn call<const N: usize>(self, given: [usize; N]) -> usize {
        type U = usize;
        let a = |index: usize| given.get(index).copied().unwrap_or(0);
        // SAFETY: In this ABI a function ignores the arguments past its own, and the caller removes them.
        unsafe {
            if !self.exists() {
                0
            } else if N <= 6 {
                let real = transmute::<U, extern "C" fn(U, U, U, U, U, U) -> U>(self.0);
                real(a(0), a(1), a(2), a(3), a(4), a(5))
            } else {
                let real = transmute::<U, extern "C" fn(U, U, U, U, U, U, U, U, U, U, U, U) -> U>(self.0);
                real(a(0), a(1), a(2), a(3), a(4), a(5), a(6), a(7), a(8), a(9), a(10), a(11))
            }
        }
    }
}
