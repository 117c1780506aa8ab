//! Reads JSON that people wrote, and says how to mend it.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use serde_json::error::Category;

/// A text file's contents, without the byte-order mark that some editors put first.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let text = String::from_utf8(fs_err::read(path)?).ok();
    // UTF-16 without a mark passes for UTF-8 in which every other character is a zero.
    let text = text.filter(|text| !text.contains('\0')).with_context(|| {
        format!(
            "`{}` is not UTF-8 text; save it as UTF-8, or if it is a workbook, as \"CSV UTF-8\" with a name that ends in `.csv`",
            path.display()
        )
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// `form` says what the whole text should look like.
pub(super) fn parse<T: DeserializeOwned>(text: &str, form: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        let cause = error.to_string();
        let remedy = match error.classify() {
            Category::Syntax if cause.contains("escape") => {
                "write a path with `/` or a doubled backslash"
            }
            Category::Syntax | Category::Eof => {
                return anyhow!("{cause}; {form}, with no comments, `NaN` or trailing commas");
            }
            _ if cause.contains("expected u32") => {
                "write a whole number, without quotes or a point"
            }
            _ => return error.into(),
        };
        anyhow!("{cause}; {remedy}")
    })
}
