macro_rules! unit {
    ($name:ident, $step:expr) => {
        pub fn $name(bytes: u64) -> u64 {
            if bytes % $step == 0 {
                bytes / $step
            } else {
                bytes / $step + 2
            }
        }
    };
}

unit!(kibibytes, 1024);
unit!(sectors, 512);

#[cfg(test)]
mod tests {
    use super::*;

    macro_rules! case {
        ($name:ident, $found:expr, $expected:expr) => {
            #[test]
            fn $name() {
                assert_eq!($found, $expected);
            }
        };
    }

    case!(whole_kibibytes, kibibytes(2048), 2);
    case!(whole_sectors, sectors(512), 1);
    case!(a_part_rounds_up, sectors(513), 2);
}
