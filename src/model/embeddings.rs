//! The word embeddings as a product of their own: neighbours and export.

use std::io::{self, Write};

use frbm_kernels::MatRef;
use rayon::prelude::*;
use serde::Serialize;

use super::Model;
use crate::{Error, Result, error::require_support, parallel::blocks, ranking::top_indices};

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
        // In f64, where no product of two weights overflows or vanishes.
        let dot =
            |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
        let norm = |row: &[f32]| dot(row, row).sqrt().max(1e-100);
        let (query, query_norm) = (embeddings.row(id), norm(embeddings.row(id)));
        let cosine = |row: &[f32]| dot(query, row) / (query_norm * norm(row));
        let cosines: Vec<f64> =
            (0..embeddings.rows()).into_par_iter().map(|row| cosine(embeddings.row(row))).collect();
        let others = top_indices(&cosines, count.saturating_add(1))
            .into_iter()
            .filter(|&other| other != id)
            .take(count);
        Ok(others
            .map(|at| Neighbor { word: self.vocabulary.words()[at].clone(), cosine: cosines[at] as f32 })
            .collect())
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
        for rows in blocks(embeddings.rows(), 4096) {
            let lines: Vec<Vec<u8>> = rows.into_par_iter().map(line).collect::<io::Result<_>>()?;
            lines.iter().try_for_each(|line| out.write_all(line))?;
        }
        Ok(())
    }
}
