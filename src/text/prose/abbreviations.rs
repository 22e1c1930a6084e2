//! The full stops that need not end a sentence.

/// These stand before something, such as a name, so no sentence ends with them.
const LEADING: &[&str] = &[
    "mr", "mrs", "mx", "messrs", "dr", "drs", "prof", "profs", "rev", "revd", "hon", "capt", "cpt", "col",
    "lt", "lieut", "sgt", "maj", "gen", "adm", "cmdr", "cdr", "comdr", "gov", "sen", "pres", "supt", "insp",
    "pvt", "pte", "pfc", "cpl", "asst", "atty", "msgr", "mt", "mme", "mmes", "mlle", "mons", "sra", "srta",
    "dra", "dott", "avv", "fr", "e.g", "i.e", "cf", "viz", "vs", "z.b", "d.h", "bzw", "vgl", "ggf", "evtl",
    "inkl", "sog", "ул", "проф", "акад", "доц", "тов", "св", "напр", "т.е", "т.к",
];
/// The same is true of these, but only with a capital. Without one they are units or words.
const TITLES: &[&str] = &[
    "Ms", "MS", "Hr", "Hrn", "Rep", "Reps", "Sens", "Brig", "Det", "Amb", "Assoc", "Ft", "Rt", "Ste", "Sta",
    "Sig", "Ing", "Lic", "Mgr", "Wm", "Geo", "Chas", "Thos", "Jas", "Jno", "Benj", "Robt", "Edw",
];
/// These may also end a sentence, which then has no second full stop.
const OTHERS: &[&str] = &[
    "etc", "st", "jr", "sr", "esq", "inc", "ltd", "co", "corp", "bros", "dept", "univ", "ave", "blvd", "rd",
    "approx", "ibid", "govt", "assn",
];
/// German writes a full stop after the day, as in `3. Oktober`.
const GERMAN_MONTHS: &[&str] = &[
    "Januar",
    "Februar",
    "März",
    "April",
    "Mai",
    "Juni",
    "Juli",
    "August",
    "September",
    "Oktober",
    "November",
    "Dezember",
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

/// Whether a full stop after `word` is a part of it. Letter case does not matter, so that a prompt in
/// lower case gives the same token.
pub(super) fn is_abbreviation(word: &str) -> bool {
    let lower = word.to_lowercase();
    let is_title = TITLES.iter().any(|title| title.eq_ignore_ascii_case(word));
    is_title || LEADING.contains(&&*lower) || OTHERS.contains(&&*lower) || is_dotted(word)
}

/// Whether `word` is one or two letters at a time between full stops, as `U.S` and `Ph.D` are.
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
    let last_piece = before.rsplit(is_outside_word).next().unwrap_or_default();
    let word = last_piece.trim_start_matches(['.', '\'']);
    let lower = word.to_lowercase();
    let next_word = next.split(|character: char| !character.is_alphabetic()).next().unwrap_or_default();
    let next_is_initial = next_word.chars().count() == 1 && next[next_word.len()..].starts_with('.');

    // `v.` stands between the parties of a case.
    let leads = LEADING.contains(&&*lower) || TITLES.contains(&word) || word == "v";
    // Some abbreviations have a space in them, as the German `z. B.` does.
    let is_first_half = matches!(word, "z" | "u" | "d" | "i" | "т") && next_is_initial;
    let leads_to_number = BEFORE_NUMBERS.contains(&&*lower) && next.starts_with(char::is_numeric);
    let is_day = matches!(word.parse::<u8>(), Ok(1..=31)) && GERMAN_MONTHS.contains(&next_word);
    if leads || is_first_half || leads_to_number || is_day {
        return true;
    }
    // These may or may not end the sentence. They do if the next word plainly starts one.
    let may_go_on = OTHERS.contains(&&*lower) || is_dotted(word) || is_initial(word);
    may_go_on && (next_is_initial || !OPENERS.contains(&next_word))
}
