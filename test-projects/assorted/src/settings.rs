pub fn port(line: &str) -> Result<u16, String> {
    let Some((key, value)) = line.split_once('=') else {
        return Err("a setting needs an equals sign".to_owned());
    };
    check_key(key)?;
    value.trim().parse().map_err(|_| format!("{value} is no port"))
}

fn check_key(key: &str) -> Result<(), String> {
    if key != "port" {
        return Err(format!("unknown setting {key}"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_port() {
        assert_eq!(port("port=80"), Ok(80));
    }

    #[test]
    fn refuses_a_bare_word() {
        assert!(port("port").is_err());
    }

    #[test]
    fn allows_spaces_around_the_key() -> Result<(), String> {
        port("port = 80").map(drop)
    }
}
