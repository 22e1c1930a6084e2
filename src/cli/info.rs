//! `frbm info`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Out, summary};
use crate::{Model, Result, train::Situation};

#[derive(clap::Args)]
pub struct Info {
    /// The model file
    model: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Info {
    pub fn run(self, out: &mut Out) -> Result<()> {
        let info = Model::load(&self.model)?.info();
        // A program gets the same keys for every model. A person gets what has a meaning for this one.
        if self.json {
            return out.json(&info);
        }
        let mut shown = json!(info);
        keep_what_applies(&mut shown, &Situation::of_trained(&info));
        summary::print_lines(out, &shown)
    }
}

/// Drops the sizes and settings that are named after an option which would not apply to `run`, and the
/// record of the run's inputs, which only `--resume` reads.
fn keep_what_applies(description: &mut Value, run: &Situation) {
    let Value::Object(fields) = description else { return };
    let is_for_resuming = |name: &str| matches!(name, "checksums" | "held_out" | "file_rules");
    fields.retain(|name, _| run.takes(name) && !is_for_resuming(name));
    for inner in fields.values_mut() {
        keep_what_applies(inner, run);
    }
}
