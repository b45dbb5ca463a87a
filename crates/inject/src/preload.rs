//! The code that runs inside a game.
//!
//! It has no heap and no path that panics, and it takes no lock that a game could hold. Whatever goes
//! wrong, the game's call still reaches the driver with the arguments that the game gave.

mod call;
mod dlsym;
mod function;
mod gl;
mod lookup;
mod map;
mod present;
mod process;
mod ring;
mod settings;
mod system;
mod vulkan;
mod work;

/// Never reached: a test checks that the library does not import `abort`.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    system::abort()
}
