//! Numbers the distinct words of a list, so that each is projected once.

/// Briggs and Torczon's sparse set: a word's entry counts only if the list has that word at the place
/// that the entry names. So the entries never need clearing, and one table can serve many lists in turn.
#[derive(Debug, Default)]
pub(crate) struct WordIndex(Vec<u32>);

impl WordIndex {
    /// For ids up to that of `<s>`, and the two [`StandIns`](super::StandIns).
    pub(crate) fn new(vocabulary: usize) -> Self {
        Self(vec![0; vocabulary + 3])
    }

    /// Appends the place in `distinct` of each of `words` to `places`, adding the words that it lacks.
    /// `distinct` must be empty, or the list that this table last worked on.
    pub(crate) fn add(&mut self, distinct: &mut Vec<u32>, words: &[u32], places: &mut Vec<u32>) {
        let mut count = distinct.len();
        distinct.resize(count + words.len(), 0);
        // Whether a word is new cannot be predicted, so each is written at the end and kept only if it is.
        places.extend(words.iter().map(|&word| {
            // The stand-ins have the two highest ids, which this wraps round to the first entries.
            let entry = &mut self.0[word.wrapping_add(2) as usize];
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
