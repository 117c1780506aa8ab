//! Linked into instrumented programs, to record where their frames were abandoned.
//!
//! A panic's report can be hidden by a hook, by a harness or by the test that started the program,
//! and printing a backtrace takes as long as thirty short tests. So each process appends its start,
//! the stack of each unwinding and of a call of `exit`, and its end to a file beside its profile.
//! `coverage::events` reads that, and has the layout.
//!
//! The user's compiler builds this file alone, for 64-bit Linux with glibc. It is linked after the
//! standard library, and so may call nothing of that, nor of `core`.

#![no_std]

use core::ffi::{c_char, c_int, c_void};
use core::ptr::{addr_of, null_mut};
use core::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed};

const START: u32 = 0;
const UNWINDING: u32 = 1;
const EXIT: u32 = 2;
const END: u32 = 3;
const OVERFLOW: u32 = 4;

const MOST_UNWINDINGS: u32 = 10_000;
/// Of one event, in words of 32 bits.
const MOST_WORDS: usize = 16_384;

extern "C" {
    /// The start of the program or library that this is linked into.
    static __ehdr_start: u8;
    fn __llvm_profile_get_filename() -> *const c_char;
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut EventBuffer) -> c_int,
        event: *mut EventBuffer,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn __real_exit(code: c_int) -> !;
    fn __errno_location() -> *mut c_int;
    fn malloc(bytes: usize) -> *mut c_void;
    fn free(memory: *mut c_void);
    fn strlen(text: *const c_char) -> usize;
    fn strcmp(a: *const c_char, b: *const c_char) -> c_int;
    fn strcpy(to: *mut c_char, from: *const c_char) -> *mut c_char;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn write(file: c_int, bytes: *const c_void, length: usize) -> isize;
    fn close(file: c_int) -> c_int;
    fn readlink(path: *const c_char, into: *mut c_char, room: usize) -> isize;
    fn getauxval(kind: usize) -> usize;
    fn dladdr(address: *const u8, facts: *mut [*const c_char; 4]) -> c_int;
}

extern "C-unwind" {
    fn __real__Unwind_RaiseException(exception: *mut c_void) -> c_int;
}

/// The file of events. Null if the profile is not one that `cargo faultloc` asked for.
static PATH: AtomicPtr<c_char> = AtomicPtr::new(null_mut());
static UNWINDINGS: AtomicU32 = AtomicU32::new(0);

#[used]
#[link_section = ".init_array"]
static AT_START: unsafe extern "C" fn() = start;

#[used]
#[link_section = ".fini_array"]
static AT_END: unsafe extern "C" fn() = end;

#[repr(C)]
struct EventBuffer {
    kind: u32,
    bytes: u32,
    words: [u32; MOST_WORDS],
}

unsafe extern "C" fn start() {
    const PROFILE_ENDING: &[u8] = b".counters\0";
    let profile = __llvm_profile_get_filename();
    let Some(stem) = strlen(profile).checked_sub(PROFILE_ENDING.len() - 1) else {
        return;
    };
    if strcmp(profile.add(stem), PROFILE_ENDING.as_ptr().cast()) != 0 {
        return;
    }
    // The name was allocated for us, and the new ending is the shorter.
    strcpy(profile.cast_mut().add(stem), b".events\0".as_ptr().cast());
    PATH.store(profile.cast_mut(), Relaxed);
    record(START);
}

unsafe extern "C" fn end() {
    record(END);
}

/// The linker sends `std::process::exit` here. Returning from `main` does not come this way.
#[no_mangle]
pub unsafe extern "C" fn __wrap_exit(code: c_int) -> ! {
    record(EXIT);
    __real_exit(code)
}

/// The linker sends here every unwinding that the standard library begins.
#[no_mangle]
pub unsafe extern "C-unwind" fn __wrap__Unwind_RaiseException(exception: *mut c_void) -> c_int {
    match UNWINDINGS.fetch_add(1, Relaxed) {
        count if count < MOST_UNWINDINGS => record(UNWINDING),
        MOST_UNWINDINGS => record(OVERFLOW),
        _ => {}
    }
    __real__Unwind_RaiseException(exception)
}

#[inline(always)]
unsafe fn record(kind: u32) {
    const WRITE_CREATE_APPEND_CLOSE_ON_EXEC: c_int = 0o1 | 0o100 | 0o2000 | 0o2000000;
    let path = PATH.load(Relaxed);
    if path.is_null() {
        return;
    }
    let error_before = *__errno_location();
    // Not on the stack, which a test may have nearly used up.
    let event = malloc(core::mem::size_of::<EventBuffer>()).cast::<EventBuffer>();
    if !event.is_null() {
        ((*event).kind, (*event).bytes) = (kind, 0);
        match kind {
            START => name_own_file(event),
            END | OVERFLOW => {}
            _ => _ = _Unwind_Backtrace(add_frame, event),
        }
        // One appending write, so that the events of other threads and processes can't split it.
        let file = open(path, WRITE_CREATE_APPEND_CLOSE_ON_EXEC, 0o644);
        write(file, event.cast(), 8 + (*event).bytes as usize);
        close(file);
        free(event.cast());
    }
    *__errno_location() = error_before;
}

unsafe fn name_own_file(event: *mut EventBuffer) {
    const PROGRAM_HEADERS: usize = 3;
    let (base, name) = (addr_of!(__ehdr_start), (*event).words.as_mut_ptr().cast());
    let mut facts = [core::ptr::null(); 4];
    // The main program's headers lie in its first page.
    let length = if getauxval(PROGRAM_HEADERS).wrapping_sub(base as usize) < 4096 {
        readlink(b"/proc/self/exe\0".as_ptr().cast(), name, MOST_WORDS)
    } else if dladdr(base, &mut facts) != 0 {
        strlen(strcpy(name, facts[0])) as isize
    } else {
        0
    };
    (*event).bytes = if length > 0 { length as u32 } else { 0 };
}

/// Adds a return address as the file's own tables have it, if it can be in this file.
unsafe extern "C" fn add_frame(frame: *mut c_void, event: *mut EventBuffer) -> c_int {
    const GO_ON: c_int = 0;
    const STOP: c_int = 4;
    const LOADED_AT_FIXED_ADDRESS: u8 = 2;
    let base = addr_of!(__ehdr_start);
    let is_fixed = (base as usize as *const u8).add(16).read_volatile() == LOADED_AT_FIXED_ADDRESS;
    let address = _Unwind_GetIP(frame).wrapping_sub(if is_fixed { 0 } else { base as usize });
    let count = (*event).bytes as usize / 4;
    if count >= MOST_WORDS {
        (*event).kind = OVERFLOW;
        return STOP;
    }
    if address > 0 && address < 1 << 31 {
        *(*event).words.as_mut_ptr().add(count) = address as u32;
        (*event).bytes += 4;
    }
    GO_ON
}
