//! Numbers the distinct words of a list, so that each is projected once.

use super::{context_id_count, context_id_index};

/// For each word, its place in the caller's list of distinct words.
///
/// This is Briggs and Torczon's sparse set. A word's entry is believed only if the list really has that word
/// at the place that the entry names. So the entries never need clearing, and one table can serve many lists
/// in turn.
#[derive(Debug, Default)]
pub(crate) struct WordIndex(Vec<u32>);

impl WordIndex {
    /// A table for every id that a context can hold, given the size of the `vocabulary`.
    pub(crate) fn new(vocabulary: usize) -> Self {
        Self(vec![0; context_id_count(vocabulary)])
    }

    /// Appends the place in `distinct` of each of `words` to `places`, adding the words that it lacks.
    /// `distinct` must be empty, or the list that this table last worked on.
    pub(crate) fn add(&mut self, distinct: &mut Vec<u32>, words: &[u32], places: &mut Vec<u32>) {
        let mut count = distinct.len();
        distinct.resize(count + words.len(), 0);
        // The CPU cannot predict whether a word is new, so this loop has no branch. Each word is written
        // just past the end of the list, and the list grows over it only if it was not found earlier.
        places.extend(words.iter().map(|&word| {
            let entry = &mut self.0[context_id_index(word)];
            distinct[count] = word;
            let claimed = count.min(*entry as usize);
            let place = std::hint::select_unpredictable(distinct[claimed] == word, claimed, count);
            count += usize::from(place == count);
            *entry = place as u32;
            place as u32
        }));
        distinct.truncate(count);
    }
}
