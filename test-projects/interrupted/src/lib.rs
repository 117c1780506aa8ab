//! Every test fails, each after cutting some function short in a way of its own.
//! Comments say which lines run.

pub fn pick(values: &[i32], index: usize, add: bool) -> i32 {
    let mut result = 0;
    if add {
        result += values[index]; // runs
    } else {
        result -= values[index + 1]; // never runs
    }
    if result > 100 {
        result = 100; // never runs
    } else {
        result += 1; // never runs
    }
    result
}

pub fn walk(values: &[i32], steps: usize) -> i32 {
    let mut sum = 0;
    for index in 0..steps {
        match index % 3 {
            0 => sum += pick(values, index, true), // runs
            1 => sum += pick(values, index, false), // never runs
            _ => sum -= 1, // never runs
        }
    }
    if sum < 0 {
        return -1; // never runs
    }
    sum // never runs
}

pub fn on_a_thread(values: &[i32]) -> i32 {
    let mut index = 0;
    while index < 2 {
        index += values[index] as usize; // runs
    }
    values[0] // never runs
}

pub fn caught(divisor: i32) -> i32 {
    let mut total = 0;
    for step in 0..2 {
        total += step / divisor; // runs
    }
    total // never runs
}

pub fn catcher() -> i32 {
    let mut failures = 0;
    for _ in 0..2 {
        if std::panic::catch_unwind(|| caught(0)).is_err() {
            failures += 1; // runs
        }
    }
    failures // runs
}

pub async fn cancelled(rounds: u32) -> u32 {
    let mut done = 0;
    while done < rounds {
        done += 1; // runs
        std::future::pending::<()>().await;
        done += 2; // never runs
    }
    done // never runs
}

pub fn bottomless(depth: u64) -> u64 {
    let mut total = 0;
    for step in 0..2 {
        total += bottomless(depth + step); // runs
    }
    total
}

struct Grenade;

impl Drop for Grenade {
    fn drop(&mut self) {
        panic!("a second panic aborts");
    }
}

pub fn twice(values: &[i32], index: usize) -> i32 {
    if index < values.len() {
        let value = values[index + 1]; // runs
        if value > 0 {
            return value; // runs
        }
    }
    0
}

macro_rules! first {
    ($values:ident) => {
        $values[0]
    };
}

pub fn in_a_macro(values: &[i32]) -> i32 {
    let mut total = 0;
    for _ in 0..2 {
        total += 1; // runs
        total += first!(values);
    }
    total
}

pub static OUTSIDE_ANY_FUNCTION: fn(&[i32]) -> i32 = |values| {
    let mut total = 0;
    for index in 0..2 {
        if index == 0 {
            total += 1; // runs
        }
        total += values[index]; // runs
    }
    total
};

#[cfg(test)]
mod tests {
    use std::future::Future;
    use std::sync::Arc;
    use std::task::{Context, Wake};

    use super::*;

    #[test]
    fn plain() {
        walk(&[], 3);
    }

    #[test]
    fn thread() {
        std::thread::spawn(|| on_a_thread(&[])).join().unwrap();
    }

    #[test]
    fn catching() {
        assert_eq!(catcher(), 0);
    }

    #[test]
    fn cancelling() {
        struct Idle;
        impl Wake for Idle {
            fn wake(self: Arc<Self>) {}
        }
        let waker = Arc::new(Idle).into();
        let poll = Box::pin(cancelled(2)).as_mut().poll(&mut Context::from_waker(&waker));
        assert!(poll.is_ready());
    }

    #[test]
    fn overflow() {
        bottomless(0);
    }

    #[test]
    fn double_panic() {
        let _grenade = Grenade;
        twice(&[1, 2], 0);
        twice(&[1, 2], 1);
    }

    #[test]
    fn macros() {
        in_a_macro(&[]);
    }

    #[test]
    fn statics() {
        OUTSIDE_ANY_FUNCTION(&[]);
    }
}
