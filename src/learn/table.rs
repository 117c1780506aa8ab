//! What is known about one bug's candidates.

/// Starts the name of a column that holds a scorer's order for it to vote with. Learners don't see
/// these columns.
pub const SCORER_PREFIX: &str = "scorer:";

/// Columns that say where a candidate lies, in lines counted on through all files. They are no
/// evidence, and learners don't see them.
pub const FIRST_LINE: &str = "first_line";
pub const LAST_LINE: &str = "last_line";

/// What the end of a column's name says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ColumnRole {
    /// `:up`, a greater value is more suspicious, and `:down`, it is less so.
    Up,
    Down,
    /// `:lift`, it describes evidence that only some rows have, and is zero in the others.
    Lift,
    Unknown,
}

impl ColumnRole {
    pub fn of(name: &str) -> Self {
        match name.rsplit_once(':') {
            Some((_, "up")) => Self::Up,
            Some((_, "down")) => Self::Down,
            Some((_, "lift")) => Self::Lift,
            _ => Self::Unknown,
        }
    }

    pub fn direction(self) -> Option<f64> {
        match self {
            Self::Up => Some(1.0),
            Self::Down => Some(-1.0),
            Self::Lift | Self::Unknown => None,
        }
    }
}

/// Whether a column's name tells the learners how to use it.
pub fn is_meaningful_name(name: &str) -> bool {
    name.starts_with(SCORER_PREFIX)
        || [FIRST_LINE, LAST_LINE].contains(&name)
        || ColumnRole::of(name) != ColumnRole::Unknown
}

/// Named columns of numbers, with a row for each candidate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    rows: usize,
    columns: Vec<(String, Vec<f32>)>,
}

impl Table {
    pub fn new(rows: usize) -> Self {
        Self {
            rows,
            columns: Vec::new(),
        }
    }

    /// Adds a column, in which anything but a finite number becomes zero.
    ///
    /// # Panics
    /// If the column has the wrong length or its name is taken.
    pub fn push(&mut self, name: impl Into<String>, mut column: Vec<f32>) {
        let name = name.into();
        assert_eq!(column.len(), self.rows, "length of column {name}");
        assert!(self.column(&name).is_none(), "two columns are named {name}");
        for value in &mut column {
            *value = if value.is_finite() { *value } else { 0.0 };
        }
        self.columns.push((name, column));
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn column(&self, name: &str) -> Option<&[f32]> {
        self.columns()
            .find(|column| column.0 == name)
            .map(|column| column.1)
    }

    pub fn columns(&self) -> impl Iterator<Item = (&str, &[f32])> {
        self.columns
            .iter()
            .map(|(name, column)| (name.as_str(), column.as_slice()))
    }
}

/// A bug whose fault is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Bug {
    pub name: String,
    /// Bugs of one group, such as a crate, stay within one fold.
    pub group: String,
    /// Results are reported for each scenario apart.
    pub scenario: String,
    /// A list to rank for each likely cause of its failures.
    pub causes: Vec<Candidates>,
}

impl Bug {
    pub fn labels(&self) -> impl Iterator<Item = &Label> {
        self.causes.iter().flat_map(|cause| &cause.labels)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Candidates {
    pub table: Table,
    /// One for each row.
    pub labels: Vec<Label>,
}

/// The truth about one candidate, and what it costs to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    /// The same number for one candidate in the lists of several causes.
    pub id: u32,
    /// The places that it takes in a ranking: one for every five lines.
    pub places: u32,
    /// Which of those places, from 1, holds its first faulty line. Zero if it is innocent.
    pub fault: u32,
    /// The same number for candidates of the same function.
    pub function: u32,
    pub in_faulty_function: bool,
}

impl Label {
    pub fn is_faulty(self) -> bool {
        self.fault > 0
    }
}
