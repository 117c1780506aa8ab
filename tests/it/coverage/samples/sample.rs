// Each comment says how often the regions that start on its line run.
#![no_std]

#[no_mangle]
pub extern "C" fn sign(x: i32) -> i32 {
    if x < 0 { // 5
        -1 // 2
    } else {
        1 // 3
    }
}

#[no_mangle]
pub extern "C" fn main() -> i32 {
    sign(-2) + sign(-1) + sign(0) + sign(1) + sign(2) - 1 // 1
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {} // 0
}
