//! Prints the sum, or the largest, of the numbers on its command line.

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let numbers: Vec<i64> = arguments[1..].iter().map(|word| word.parse().unwrap()).collect();
    match arguments[0].as_str() {
        "sum" => println!("{}", numbers.iter().sum::<i64>()),
        _ => println!("{}", largest(&numbers)),
    }
}

fn largest(numbers: &[i64]) -> i64 {
    let mut best = numbers[0];
    for &number in &numbers[1..] {
        if number > best {
            best += number; // FAULT
        }
    }
    best
}
