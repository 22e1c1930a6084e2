//! The full stops that need not end a sentence.

/// These lead up to something, so no sentence ends with them.
const LEADING: &[&str] = &[
    "mr", "mrs", "ms", "mx", "messrs", "dr", "drs", "prof", "rev", "revd", "hon", "capt", "cpt", "col", "lt",
    "lieut", "sgt", "maj", "gen", "adm", "cmdr", "gov", "sen", "pres", "supt", "insp", "mt", "mme", "mlle",
    "mons", "sra", "srta", "dott", "hr", "fr", "e.g", "i.e", "cf", "viz", "vs", "z.b", "d.h", "bzw", "vgl",
];
/// These may also end a sentence, which then has no second full stop.
const OTHERS: &[&str] = &[
    "etc", "st", "jr", "sr", "esq", "inc", "ltd", "co", "corp", "bros", "dept", "univ", "ave", "blvd", "rd",
    "approx", "ibid",
];
/// These are abbreviations before a number. Elsewhere many are words.
const BEFORE_NUMBERS: &[&str] = &[
    "no", "nos", "nr", "vol", "vols", "fig", "figs", "eq", "p", "pp", "ch", "chap", "sec", "art", "op", "c",
    "ca", "al", "jan", "feb", "mar", "apr", "jun", "jul", "aug", "sep", "sept", "oct", "nov", "dec",
];
/// With a capital, these start a sentence and are no part of a name.
const OPENERS: &[&str] = &[
    "A", "After", "All", "An", "And", "As", "At", "But", "For", "He", "Her", "His", "How", "However", "I",
    "If", "In", "It", "Its", "My", "No", "Now", "On", "Our", "She", "So", "That", "The", "Their", "Then",
    "There", "These", "They", "This", "Those", "We", "What", "When", "Where", "Who", "Why", "Yes", "Yet",
    "You",
];

fn is_among(list: &[&str], word: &str) -> bool {
    list.iter().any(|entry| entry.eq_ignore_ascii_case(word))
}

/// Whether a full stop after `word` is a part of it. Letter case does not matter, so that a prompt in
/// lower case gives the same token.
pub(super) fn is_abbreviation(word: &str) -> bool {
    is_among(LEADING, word) || is_among(OTHERS, word) || is_dotted(word)
}

/// As `U.S` and `Ph.D` are.
fn is_dotted(word: &str) -> bool {
    let is_short =
        |part: &str| (1..=2).contains(&part.chars().count()) && part.chars().all(char::is_alphabetic);
    word.contains('.') && word.split('.').all(is_short)
}

fn is_initial(word: &str) -> bool {
    let mut letters = word.chars();
    word != "I" && letters.next().is_some_and(char::is_uppercase) && letters.next().is_none()
}

/// Whether the sentence goes on with `next` after the full stop that follows `before`.
pub(super) fn sentence_goes_on(before: &str, next: &str) -> bool {
    let is_outside_word = |character: char| !super::is_in_word(character) && !matches!(character, '.' | '\'');
    let word = before.rsplit(is_outside_word).next().unwrap_or_default().trim_start_matches(['.', '\'']);
    if is_among(LEADING, word) || (next.starts_with(char::is_numeric) && is_among(BEFORE_NUMBERS, word)) {
        return true;
    }
    (is_abbreviation(word) || is_initial(word)) && !starts_with_opener(next)
}

fn starts_with_opener(text: &str) -> bool {
    let length = text.find(|character: char| !character.is_alphabetic()).unwrap_or(text.len());
    let (word, rest) = text.split_at(length);
    let is_another_initial = word.len() == 1 && rest.starts_with('.');
    OPENERS.contains(&word) && !is_another_initial
}
