//! A few words' gains in one context, from rows that are tabulated in 16 bits.
//!
//! Scoring a token without the pass over the vocabulary is bound by memory, so each word's projections are
//! taken once and kept at half their size. A token then takes three steps:
//!
//! 1. [`sum_drives`] adds up one row for each context word, which gives the drive u.
//! 2. [`HiddenUnits::set`] takes p = σ(u) and q = 1 − p.
//! 3. [`HiddenUnits::gains`] takes ln Π_j (q_j + p_j·exp(g_j)) for each word. That equals
//!    Σ_j softplus(u_j + g_j) − softplus(u_j), and the table holds exp(g), so no word needs an exp.
//!
//! ```
//! use frbm_kernels::{HiddenUnits, Isa, TableLine, hidden_gain, sum_drives, tabulate_drive, tabulate_input};
//!
//! let isa = Isa::best();
//! let mut context_row = [TableLine::default()];
//! tabulate_drive(isa, &[0.5, -2.0], &mut context_row);
//! let mut word_row = [TableLine::default()];
//! tabulate_input(isa, &[1.0, 3.0], &mut word_row);
//!
//! let mut drive = [0.0; 2];
//! sum_drives(isa, &[&context_row], &mut drive);
//! let mut units = HiddenUnits::default();
//! units.set(isa, &drive, &[]);
//! let mut gain = [0.0];
//! units.gains(isa, &[&word_row], &mut gain, &[]);
//! assert!((gain[0] - hidden_gain(isa, &[0.5, -2.0], &[1.0, 3.0])).abs() < 0.01);
//! ```

mod rows;
mod units;

pub use rows::{TableLine, sum_drives, tabulate_drive, tabulate_input};
pub use units::HiddenUnits;
