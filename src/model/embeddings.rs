//! What users do with the word embeddings themselves: find a word's neighbours, and export them.

use std::io::{self, Write};

use frbm_kernels::MatRef;
use rayon::prelude::*;
use serde::Serialize;

use super::Model;
use crate::{Error, Result, error::require_support, parallel::blocks, ranking::top_indices};

/// The lines of an export that are formatted in parallel before they are written. It bounds the memory used.
const EXPORTED_ROWS: usize = 4096;

/// In `f64`, where no product of two weights overflows or vanishes.
fn dot(left: &[f32], right: &[f32]) -> f64 {
    left.iter().zip(right).map(|(&left, &right)| f64::from(left) * f64::from(right)).sum()
}

/// A row's length. It is never zero, so that a row of zeros has a cosine of zero with any other.
fn length(row: &[f32]) -> f64 {
    dot(row, row).sqrt().max(1e-100)
}

/// A word near another.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Neighbor {
    /// The word.
    pub word: String,
    /// The cosine of the angle between the two embeddings.
    pub cosine: f32,
}

impl Model {
    /// R without `<s>`: a row for each word of the vocabulary.
    pub fn embeddings(&self) -> Result<MatRef<'_>> {
        require_support!(self.shape.kind.has_embeddings(), "a character model has no word embeddings");
        Ok(self.parameters.word_tensors().embeddings.view().slice_rows(0..self.shape.words))
    }

    /// The `count` other words whose embeddings are nearest to `word`'s by cosine, nearest first.
    pub fn neighbors(&self, word: &str, count: usize) -> Result<Vec<Neighbor>> {
        let embeddings = self.embeddings()?;
        let missing = || Error::NotInVocabulary(word.to_string());
        let word = self.text.normalize_word(word);
        self.vocabulary.id(&word).ok_or_else(missing)?;
        let id = self.vocabulary.id_or_unknown(&word) as usize;
        let query = embeddings.row(id);
        let query_length = length(query);
        let cosine = |row: &[f32]| dot(query, row) / (query_length * length(row));
        let cosines: Vec<f64> =
            (0..embeddings.rows()).into_par_iter().map(|row| cosine(embeddings.row(row))).collect();
        // One more than `count`, since the word itself is among the nearest.
        let nearest = top_indices(&cosines, count.saturating_add(1));
        let others = nearest.into_iter().filter(|&other| other != id).take(count);
        let neighbor = |other: usize| Neighbor {
            word: self.vocabulary.words()[other].clone(),
            cosine: cosines[other] as f32,
        };
        Ok(others.map(neighbor).collect())
    }

    /// Writes the embeddings in word2vec's text format, with digits enough to restore every bit.
    pub fn write_word2vec(&self, out: &mut dyn Write) -> io::Result<()> {
        let embeddings = self.embeddings().map_err(io::Error::other)?;
        writeln!(out, "{} {}", embeddings.rows(), embeddings.cols())?;
        let line = |row: usize| {
            let mut line = self.vocabulary.words()[row].clone().into_bytes();
            embeddings.row(row).iter().try_for_each(|value| write!(line, " {value}"))?;
            writeln!(line).map(|()| line)
        };
        for rows in blocks(embeddings.rows(), EXPORTED_ROWS) {
            let lines: Vec<Vec<u8>> = rows.into_par_iter().map(line).collect::<io::Result<_>>()?;
            lines.iter().try_for_each(|line| out.write_all(line))?;
        }
        Ok(())
    }
}
