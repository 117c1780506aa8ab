//! A trained ensemble and its file format: a header, and then [`Model`] in postcard's encoding.
//!
//! That encoding is positional, so the types within a model may only gain variants, at the end.
//! Columns are found by name, and one that a run lacks reads as zero.

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    Place, Table, Voting,
    inputs::Inputs,
    ranker::{Fusion, Opinion, Ranker},
};

pub const MAGIC: &[u8] = b"faultloc model\n";
const VERSION: u8 = 1;
/// Generous bounds that keep a hostile file from claiming much time or memory.
pub(super) const MOST_COLUMNS: usize = 2_000;
pub(super) const MOST_RANKERS: usize = 2_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub(super) recipe: String,
    /// Rankers refer to columns by their index here.
    pub(super) columns: Vec<String>,
    pub(super) rankers: Vec<(String, Ranker)>,
    pub(super) fusion: Fusion,
}

/// What a model makes of each row of a table.
pub struct Judgement {
    pub scores: Vec<f64>,
    /// Their sum is at most one. They take for granted that exactly one row is faulty.
    pub shares: Vec<f64>,
}

impl Judgement {
    pub fn midpoint(self, other: Self) -> Self {
        let midpoints =
            |a: Vec<f64>, b| Vec::from_iter(std::iter::zip(a, b).map(|(a, b)| a.midpoint(b)));
        Self {
            scores: midpoints(self.scores, other.scores),
            shares: midpoints(self.shares, other.shares),
        }
    }
}

impl Model {
    /// The recipe that it was made by.
    pub fn recipe(&self) -> &str {
        &self.recipe
    }

    /// The names of the columns that it reads.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// `None` if it averages its rankers' scores.
    pub fn voting(&self) -> Option<Voting> {
        match self.fusion {
            Fusion::Vote(voting) => Some(voting),
            Fusion::Average => None,
        }
    }

    pub fn set_voting(&mut self, voting: Voting) {
        self.fusion = Fusion::Vote(voting);
    }

    /// A finite score for each row.
    pub fn scores(&self, table: &Table) -> Vec<f64> {
        let inputs = Inputs::new(table, &self.columns);
        (self.fusion).scores(&Vec::from_iter(&self.opinions(&inputs)), &inputs)
    }

    /// Each row's score, and its share of the model's belief, whether or not the model votes.
    pub fn judge(&self, table: &Table) -> Judgement {
        let inputs = Inputs::new(table, &self.columns);
        let opinions = self.opinions(&inputs);
        let mut opinions = Vec::from_iter(&opinions);
        let scores = self.fusion.scores(&opinions, &inputs);
        // In a mean, a formula that has one vote of many would count as much as all the learners of a kind.
        if self.voting().is_some() && opinions.iter().any(|opinion| opinion.is_log_odds) {
            opinions.retain(|opinion| opinion.is_log_odds);
        }
        Judgement {
            scores,
            shares: Fusion::Average.scores(&opinions, &inputs),
        }
    }

    /// Each ranker's name, and its score and place for each row.
    pub fn by_ranker(&self, table: &Table) -> Vec<(String, Vec<f64>, Vec<Place>)> {
        let opinions = self.opinions(&Inputs::new(table, &self.columns));
        (self.rankers.iter().zip(opinions))
            .map(|((name, _), opinion)| (name.clone(), opinion.scores, opinion.places))
            .collect()
    }

    fn opinions(&self, inputs: &Inputs<'_>) -> Vec<Opinion> {
        self.rankers
            .par_iter()
            .map(|(_, ranker)| ranker.opinion(inputs))
            .collect()
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let body = postcard::to_vec(self)?;
        Ok([MAGIC, &[VERSION], &checksum(&body), &body].concat())
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        const DAMAGED: &str = "the model is damaged; make it again with `cargo faultloc train`";
        let body = match bytes.strip_prefix(MAGIC) {
            Some([VERSION, rest @ ..]) => rest,
            Some([version, ..]) => bail!(
                "the model has format {version} and this release reads format {VERSION}; update cargo-faultloc"
            ),
            _ if bytes.starts_with(&[MAGIC.trim_ascii_end(), b"\r\n"].concat()) => bail!(
                "the model's line ends were converted as if it were text; copy it again unchanged, and mark it `binary` in `.gitattributes`"
            ),
            _ => bail!("this is not a model; `cargo faultloc train` makes one"),
        };
        let (expected, body) = body.split_first_chunk().context(DAMAGED)?;
        ensure!(*expected == checksum(body), DAMAGED);
        let model: Self = postcard::from_bytes(body).context(DAMAGED)?;
        let columns = model.columns.len();
        ensure!(
            columns <= MOST_COLUMNS
                && (1..=MOST_RANKERS).contains(&model.rankers.len())
                && model
                    .rankers
                    .iter()
                    .all(|(_, ranker)| ranker.is_sound(columns)),
            DAMAGED
        );
        Ok(model)
    }
}

fn checksum(body: &[u8]) -> [u8; 8] {
    xxhash_rust::xxh3::xxh3_64(body).to_le_bytes()
}
