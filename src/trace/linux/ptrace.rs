//! The system calls with which one process controls another, on x86-64.
//!
//! A traced thread can be killed at any time, and every request about it then fails. So requests
//! don't report errors: the thread's end is the next thing that [`wait`] reports of it.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use libc::{c_int, c_long, c_uint, pid_t};

/// The instruction that stops a thread, one byte past itself.
pub const BREAKPOINT: u8 = 0xcc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread(pub pid_t);

/// Why [`wait`] returned a thread.
pub enum Halt {
    Ended(ExitStatus),
    /// It has run a [`BREAKPOINT`], which may be the program's own.
    Breakpoint,
    Stepped,
    /// On its way into a system call, or out of one.
    SystemCall,
    /// It has become another program.
    Exec,
    /// It has started a thread or a process, which is traced too.
    Spawn,
    Signal(c_int),
}

#[derive(Clone, Copy)]
pub enum Resume {
    Freely,
    UntilSystemCall,
    OneInstruction,
}

/// Starts `command` traced, and stopped before its first instruction.
pub fn spawn(mut command: Command) -> io::Result<Thread> {
    let ask_to_be_traced = || match Thread(0).request(libc::PTRACE_TRACEME, 0, 0) {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    };
    // SAFETY: the closure only makes a system call, so it is fit to run between fork and exec.
    let child = unsafe { command.pre_exec(ask_to_be_traced) }.spawn()?;
    let thread = Thread(child.id() as pid_t);
    wait();
    let options = libc::PTRACE_O_EXITKILL
        | libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK;
    thread.request(libc::PTRACE_SETOPTIONS, 0, options as usize);
    Ok(thread)
}

/// The next thread to stop or end. None when there is none left.
pub fn wait() -> Option<(Thread, Halt)> {
    let mut status = 0;
    // SAFETY: the pointer is to a valid integer.
    let id = unsafe { libc::waitpid(-1, &mut status, libc::__WALL) };
    let halt = match (libc::WSTOPSIG(status), status >> 16) {
        _ if id < 0 => return None,
        _ if !libc::WIFSTOPPED(status) => Halt::Ended(ExitStatus::from_raw(status)),
        (libc::SIGTRAP, 0) => Thread(id).kind_of_trap(),
        (libc::SIGTRAP, libc::PTRACE_EVENT_EXEC) => Halt::Exec,
        (libc::SIGTRAP, _) => Halt::Spawn,
        (signal, _) if signal == libc::SIGTRAP | 0x80 => Halt::SystemCall,
        (signal, _) => Halt::Signal(signal),
    };
    Some((Thread(id), halt))
}

impl Thread {
    /// A `signal` other than zero is delivered to it.
    pub fn resume(self, how: Resume, signal: c_int) {
        let request = match how {
            Resume::Freely => libc::PTRACE_CONT,
            Resume::UntilSystemCall => libc::PTRACE_SYSCALL,
            Resume::OneInstruction => libc::PTRACE_SINGLESTEP,
        };
        self.request(request, 0, signal as usize);
    }

    pub fn registers(self) -> libc::user_regs_struct {
        // SAFETY: the struct is all integers, so zeros are a valid value.
        let mut registers: libc::user_regs_struct = unsafe { std::mem::zeroed() };
        self.request(libc::PTRACE_GETREGS, 0, (&raw mut registers) as usize);
        registers
    }

    /// A step can end at a breakpoint, if another thread has had that set again meanwhile.
    fn kind_of_trap(self) -> Halt {
        // SAFETY: the struct is all integers and pointers, so zeros are a valid value.
        let mut details: libc::siginfo_t = unsafe { std::mem::zeroed() };
        self.request(libc::PTRACE_GETSIGINFO, 0, (&raw mut details) as usize);
        match details.si_code {
            libc::SI_KERNEL => Halt::Breakpoint,
            libc::TRAP_TRACE | libc::TRAP_BRKPT => Halt::Stepped,
            _ => Halt::Signal(libc::SIGTRAP),
        }
    }

    pub fn jump(self, address: u64) {
        let offset = std::mem::offset_of!(libc::user_regs_struct, rip);
        self.request(libc::PTRACE_POKEUSER, offset, address as usize);
    }

    /// Changes one byte of its code. `/proc` would be quicker, but a confined tracer may not write there.
    pub fn patch(self, address: u64, byte: u8) {
        let word_address = address as usize & !7;
        let mut word = self
            .request(libc::PTRACE_PEEKTEXT, word_address, 0)
            .to_le_bytes();
        word[address as usize & 7] = byte;
        self.request(
            libc::PTRACE_POKETEXT,
            word_address,
            usize::from_le_bytes(word),
        );
    }

    /// Fewer bytes if its memory ends sooner.
    pub fn read(self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0u8; length];
        let [local, remote] =
            [bytes.as_mut_ptr() as usize, address as usize].map(|start| libc::iovec {
                iov_base: start as *mut _,
                iov_len: length,
            });
        // SAFETY: the local range is that of `bytes`, and the kernel checks the remote one.
        let read = unsafe { libc::process_vm_readv(self.0, &local, 1, &remote, 1, 0) };
        bytes.truncate(read.max(0) as usize);
        bytes
    }

    fn request(self, request: c_uint, address: usize, data: usize) -> c_long {
        // SAFETY: a pointer into this process is only ever to a struct of the type that the request fills.
        unsafe { libc::ptrace(request, self.0, address, data) }
    }
}
