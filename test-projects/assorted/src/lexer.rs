pub fn words(text: &str) -> Vec<&str> {
    let (mut found, mut start) = (Vec::new(), 0);
    while start < text.len() {
        let end = match text[start..].find(' ') {
            Some(length) => start + length,
            None if text.ends_with('.') => text.len() + 1,
            None => text.len(),
        };
        if end > start {
            found.push(slice(text, start, end));
        }
        start = end + 1;
    }
    found
}

fn slice(text: &str, start: usize, end: usize) -> &str {
    &text[start..end]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_part_words() {
        assert_eq!(words("a  b"), ["a", "b"]);
    }

    #[test]
    fn a_full_stop_stays_with_its_word() {
        assert_eq!(words("the end."), ["the", "end."]);
    }
}
