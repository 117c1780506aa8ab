//! Rows and cells, as spreadsheets write and read them.

use std::io::{Chain, Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, ReaderBuilder, StringRecord, Terminator};

const DELIMITERS: [u8; 3] = *b",;\t";
/// Room for a title and for the longest header. The rest of a table is streamed, as it can be huge.
const BYTES_SEARCHED: u64 = 1 << 20;
const NOT_UTF_8: &str = "it is not UTF-8 text; save it as \"CSV UTF-8\"";

/// A table that is read one row at a time.
pub(super) struct Sheet<Input> {
    reader: csv::Reader<Chain<Cursor<Vec<u8>>, Input>>,
    pub header: Vec<String>,
    row: StringRecord,
    /// Where `row` is in the file.
    pub line: u64,
    delimiter: u8,
    /// The one that earlier numbers used.
    decimal_mark: Option<char>,
}

impl<Input: Read> Sheet<Input> {
    /// Starts below the first row that names both `required` columns, in any case.
    pub fn open(mut input: Input, required: [&str; 2]) -> Result<Self> {
        let mut start = Vec::new();
        (input.by_ref().take(BYTES_SEARCHED)).read_to_end(&mut start)?;
        // UTF-16 and workbooks are full of zeros, and text has none.
        ensure!(!start.contains(&0), NOT_UTF_8);
        let is_header = |row: &ByteRecord| {
            let has = |name: &str| {
                (row.iter()).any(|cell| cell.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
            };
            required.into_iter().all(has)
        };
        let found = DELIMITERS.into_iter().find_map(|delimiter| {
            let reader = dialect(delimiter, &start).from_reader(&*start);
            let mut rows = reader.into_byte_records().map_while(Result::ok);
            Some((delimiter, rows.position(|row| is_header(&row))?))
        });
        let (delimiter, rows_above) = found.with_context(|| {
            let [one, other] = required;
            format!(
                "it needs the columns `{one}` and `{other}`; name them in a header whose cells are parted by commas, semicolons or tabs"
            )
        })?;
        let mut sheet = Self {
            reader: dialect(delimiter, &start).from_reader(Cursor::new(start).chain(input)),
            header: Vec::new(),
            row: StringRecord::new(),
            line: 0,
            delimiter,
            decimal_mark: None,
        };
        for _ in 0..=rows_above {
            sheet.read_row()?;
        }
        let names = sheet
            .row
            .iter()
            .map(|name| crate::text::unescape_formula(name.trim()).to_owned());
        sheet.header = names.collect();
        Ok(sheet)
    }

    /// Moves to the next row that is not blank, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        while self.read_row()? {
            let mut filled = (self.row.iter().enumerate())
                .filter(|(_, cell)| !cell.trim().is_empty())
                .map(|(column, _)| column)
                .peekable();
            if filled.peek().is_none() {
                continue;
            }
            let line = self.line;
            let is_unnamed = |&column: &usize| self.header.get(column).is_none_or(String::is_empty);
            if let Some(column) = filled.find(is_unnamed) {
                bail!(
                    "line {line} has {:?} in column {}, which has no name; name or delete the column, or quote a cell that holds {:?}",
                    self.cell(column),
                    column + 1,
                    char::from(self.delimiter)
                );
            }
            let mut names = self.header.iter().enumerate();
            ensure!(
                !names.all(|(column, name)| self.cell(column).ends_with(name)),
                "line {line} repeats the header; delete it, or give each table as a file of its own"
            );
            return Ok(true);
        }
        Ok(false)
    }

    fn read_row(&mut self) -> Result<bool> {
        let has_row = match self.reader.read_record(&mut self.row) {
            Err(error) if matches!(error.kind(), csv::ErrorKind::Utf8 { .. }) => bail!(NOT_UTF_8),
            outcome => outcome?,
        };
        // A row's own position is that of any empty lines before it. The reader's is just past it,
        // unless no line feed ends it.
        self.line = (self.reader.position().line() - 1).max(self.line + 1);
        Ok(has_row)
    }

    fn cell(&self, column: usize) -> &str {
        self.row.get(column).unwrap_or_default().trim()
    }

    pub fn text(&self, column: usize) -> Result<&str> {
        let cell = self.cell(column);
        ensure!(
            !cell.is_empty(),
            "line {} has nothing in the column {:?}; fill it in, or delete the row if it holds totals or a note",
            self.line,
            self.header[column]
        );
        Ok(crate::text::unescape_formula(cell))
    }

    pub fn number(&mut self, column: usize) -> Result<f32> {
        // A saved table has millions of cells, and none needs more than this.
        if self.delimiter != b';'
            && let Some(Ok(number)) = self.row.get(column).map(str::parse::<f32>)
            && number.is_finite()
        {
            return Ok(number);
        }
        let cell = self.text(column)?;
        let mark = cell.chars().find(|mark| matches!(mark, '.' | ','));
        let number = match mark {
            // Spreadsheets part cells by semicolons where the comma is the decimal mark.
            Some(',') if self.delimiter == b';' => cell.replace(',', ".").parse().ok(),
            None if cell.eq_ignore_ascii_case("true") => Some(1.0),
            None if cell.eq_ignore_ascii_case("false") => Some(0.0),
            _ => cell.parse::<f32>().ok(),
        };
        let number = number.filter(|number| number.is_finite()).ok_or_else(|| {
            self.refusal(
                column,
                "finite numbers; write a plain one such as 1234.5, or 0 for no value, or delete the column if it is no feature",
            )
        })?;
        if let Some(mark) = mark
            && *self.decimal_mark.get_or_insert(mark) != mark
        {
            bail!(self.refusal(
                column,
                "the same decimal mark as the numbers before; use one mark, and none between thousands"
            ));
        }
        Ok(number)
    }

    pub fn whole_number(&mut self, column: usize, most: u32) -> Result<u32> {
        let number = self.number(column)?;
        if number.fract() != 0.0 || !(0.0..=most as f32).contains(&number) {
            bail!(self.refusal(
                column,
                &format!(
                    "a whole number from 0 to {most} in this row; correct it, or delete the row if it holds totals"
                )
            ));
        }
        Ok(number as u32)
    }

    fn refusal(&self, column: usize, expected: &str) -> anyhow::Error {
        anyhow::anyhow!(
            "line {} has {:?} in the column {:?}, which takes {expected}",
            self.line,
            self.cell(column),
            self.header[column]
        )
    }
}

fn dialect(delimiter: u8, start: &[u8]) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true);
    // A row that ended at the carriage return would leave its line uncounted.
    if start.contains(&b'\n') {
        builder.terminator(Terminator::Any(b'\n'));
    }
    builder
}
