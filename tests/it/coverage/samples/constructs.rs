// Each kind of control flow that rustc maps, with a test that takes some of the paths.

use std::future::Future;
use std::task::{Context, Poll, Waker};

pub trait Shape {
    fn sides(&self) -> u32;
    fn is_round(&self) -> bool {
        self.sides() == 0 || self.sides() > 100 && self.sides() % 2 == 0
    }
}

macro_rules! shape {
    ($type:ty, $sides:expr) => {
        impl Shape for $type {
            fn sides(&self) -> u32 {
                if *self > 3 { $sides } else { 0 }
            }
        }
    };
}
shape!(u8, 4);
shape!(u16, 102);

pub fn parse(text: &str) -> Result<i64, String> {
    let Some((sign, digits)) = text.split_at_checked(1) else {
        return Err("empty".into());
    };
    let number: i64 = digits.parse().map_err(|error| format!("größe: {error}"))?;
    match (sign, number) {
        ("+", 0 | 1) => Ok(1),
        ("+", n) if n > 99 => Ok(99),
        ("+", n) => Ok(n),
        ("-", n) => Ok(-n),
        _ => Err(format!("{sign} is no sign")),
    }
}

pub fn search<T: PartialOrd>(rows: &[&[T]], wanted: T) -> Option<usize> {
    let mut steps = 0;
    'rows: for row in rows {
        let mut at = 0;
        while let Some(value) = row.get(at) {
            steps += 1;
            if *value > wanted {
                continue 'rows;
            } else if *value == wanted {
                break 'rows;
            }
            at += 1;
        }
    }
    assert!(steps < 100, "{steps} steps");
    (steps > 0).then(|| loop {
        steps /= 2;
        if steps < 2 {
            break steps;
        }
    })
}

pub fn never_used<T: Default>(fresh: bool, old: T) -> T {
    if fresh { T::default() } else { old }
}

pub fn collatz(n: u64) -> u32 {
    match n {
        1 => 0,
        _ if n % 2 == 0 => 1 + collatz(n / 2),
        _ => 1 + collatz(3 * n + 1),
    }
}

pub async fn later(n: u64) -> u32 {
    let steps = async { collatz(n) }.await;
    if steps > 5 { steps } else { 0 }
}

#[test]
fn takes_some_paths() {
    assert!(1u8.is_round() && !9u8.is_round() && 9u16.is_round());
    let parsed = ["", "+1", "+500", "-3", "-x"].map(parse);
    assert_eq!(parsed.iter().flatten().sum::<i64>(), 97);
    assert_eq!(search(&[&[1, 9], &[2, 3, 4]], 3), Some(1));
    assert_eq!(search::<f32>(&[], 1.0), None);
    let mut context = Context::from_waker(Waker::noop());
    assert_eq!(std::pin::pin!(later(6)).poll(&mut context), Poll::Ready(8));
}
