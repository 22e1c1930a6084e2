//! How likely an unknown word is to be spelt as it is.
//!
//! A model gives one probability to all unknown words together. If each got the whole of it, a typing
//! error would beat the right word. So they share it: P(word) = P(`<unk>`) × P(its spelling).

use foldhash::HashMap;

use super::Vocabulary;

/// The symbols that predict the next one, which makes a 4-gram model.
const CONTEXT: usize = 3;
/// A larger vocabulary is sampled, which bounds the time and the memory whatever its size.
const SAMPLE_BYTES: usize = 1 << 20;

/// A character's code point, or one of the two marks below, whose values are no code point.
type Symbol = u32;
/// Stands before a word's first character and after its last.
const EDGE: Symbol = u32::MAX;
/// Fills the places that a shorter context does not use.
const UNUSED: Symbol = u32::MAX - 1;

/// Oldest first.
type Context = [Symbol; CONTEXT];

/// What followed a context.
#[derive(Clone, Copy, Debug, Default)]
struct Followers {
    total: u32,
    distinct: u32,
}

/// A distribution over all strings: a Witten-Bell character 4-gram model of a vocabulary's words, each
/// counted once. For a character model's vocabulary, a distribution over all characters.
#[derive(Debug)]
pub(crate) struct Spelling {
    /// The token that names the unknown class itself.
    class: String,
    spells_words: bool,
    contexts: HashMap<Context, Followers>,
    counts: HashMap<(Context, Symbol), u32>,
}

impl Spelling {
    pub(crate) fn new(vocabulary: &Vocabulary) -> Self {
        let mut spelling = Self {
            class: vocabulary.unknown_name().to_string(),
            spells_words: !vocabulary.has_characters(),
            contexts: HashMap::default(),
            counts: HashMap::default(),
        };
        if spelling.spells_words {
            let bytes: usize = vocabulary.words().iter().map(String::len).sum();
            let stride = bytes.div_ceil(SAMPLE_BYTES);
            for (_, word) in vocabulary.ordinary_words().step_by(stride) {
                for (context, symbol) in steps(word) {
                    spelling.count(context, symbol);
                }
            }
        }
        spelling
    }

    /// What a token that is read as unknown adds to the natural log probability of the unknown class. A
    /// literal `<unk>` is the class itself, and adds nothing.
    pub(crate) fn ln_probability(&self, token: &str) -> f64 {
        if token == self.class {
            return 0.0;
        }
        if !self.spells_words {
            return token.chars().map(|character| blind_guess(character.into()).ln()).sum();
        }
        steps(token).map(|(context, symbol)| self.probability(context, symbol).ln()).sum()
    }

    fn count(&mut self, context: Context, symbol: Symbol) {
        for context in shortest_first(context) {
            let count = self.counts.entry((context, symbol)).or_default();
            let followers = self.contexts.entry(context).or_default();
            followers.total += 1;
            followers.distinct += u32::from(*count == 0);
            *count += 1;
        }
    }

    /// Witten-Bell smoothing, from the blind guess up to the whole context. Each context mixes its own counts
    /// with the shorter one's estimate, which has more weight the more distinct symbols this context has been
    /// followed by.
    fn probability(&self, context: Context, symbol: Symbol) -> f64 {
        let mut probability = blind_guess(symbol);
        for context in shortest_first(context) {
            let Some(followers) = self.contexts.get(&context) else { break };
            let count = f64::from(self.counts.get(&(context, symbol)).copied().unwrap_or(0));
            let distinct = f64::from(followers.distinct);
            probability = (count + distinct * probability) / (f64::from(followers.total) + distinct);
        }
        probability
    }
}

/// Each character of a word and then its end, with the context before it.
fn steps(word: &str) -> impl Iterator<Item = (Context, Symbol)> {
    let mut context = [EDGE; CONTEXT];
    word.chars().map(Symbol::from).chain([EDGE]).map(move |symbol| {
        let before = context;
        context.rotate_left(1);
        context[CONTEXT - 1] = symbol;
        (before, symbol)
    })
}

/// The endings of a context, from the empty one to the whole.
fn shortest_first(context: Context) -> impl Iterator<Item = Context> {
    (0..=CONTEXT).rev().map(move |unused| {
        let mut ending = context;
        ending[..unused].fill(UNUSED);
        ending
    })
}

/// A distribution over all symbols that has seen no text. Five classes are equally likely: a word's end,
/// and the characters of each length in UTF-8, so that common scripts cost less than rare ones.
fn blind_guess(symbol: Symbol) -> f64 {
    const CLASSES: f64 = 5.0;
    const SURROGATES: u32 = 0x800;
    let class_size = match symbol {
        EDGE => 1,
        ..0x80 => 0x80,
        0x80..0x800 => 0x800 - 0x80,
        0x800..0x1_0000 => 0x1_0000 - 0x800 - SURROGATES,
        _ => 0x11_0000 - 0x1_0000,
    };
    1.0 / (CLASSES * f64::from(class_size))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TextSettings;

    fn spelling(words: &str) -> Spelling {
        Spelling::new(&Vocabulary::read(words.into(), TextSettings::default()).unwrap())
    }

    #[test]
    fn every_context_gives_a_distribution_over_all_of_unicode() {
        let spelling = spelling("cat\ncart\nçà\n語🙂");
        for prefix in ["", "ca", "語q"] {
            let (context, _) = steps(prefix).last().unwrap();
            let symbols = ('\0'..=char::MAX).map(Symbol::from).chain([EDGE]);
            let total: f64 = symbols.map(|symbol| spelling.probability(context, symbol)).sum();
            assert!((total - 1.0).abs() < 1e-9, "{total} after {prefix:?}");
        }
    }

    #[test]
    fn a_one_word_vocabulary_gives_the_probability_worked_by_hand() {
        // The empty context has seen `a` and the end once each. Each longer one has seen one symbol once.
        let longer = |shorter: f64| (1.0 + shorter) / 2.0;
        let after_three = |guess: f64| longer(longer(longer((1.0 + 2.0 * guess) / 4.0)));
        let expected = after_three(1.0 / 640.0) * after_three(1.0 / 5.0);
        assert!((spelling("a").ln_probability("a") - expected.ln()).abs() < 1e-12);
    }
}
