//! The flags that every command takes.

use std::path::Path;

use crate::{Encoding, Isa, Result, Text, limits};

#[derive(clap::Args)]
#[command(next_help_heading = "Every command")]
pub struct Global {
    /// Threads, up to the cores that this process may use [default: all of those]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=limits::THREADS as i64))]
    pub threads: Option<u16>,
    /// The instruction level: auto, portable, avx2 or avx512. Add -no-dot to do without VNNI or SDOT
    #[arg(long, global = true, value_name = "LEVEL", default_value = "auto")]
    pub isa: Isa,
    /// The encoding of text without a byte-order mark: any WHATWG label
    #[arg(long, global = true, value_name = "LABEL", default_value = "utf-8")]
    pub encoding: Encoding,
    /// Read each text as JSON lines, from this field [default: text, for those that look like JSON lines]
    #[arg(long, global = true, value_name = "NAME")]
    field: Option<String>,
}

impl Global {
    /// Opens a text as these flags say.
    pub fn open(&self, path: &Path) -> Result<Text> {
        let text = Text::open(path)?.encoding(self.encoding);
        Ok(match &self.field {
            Some(name) => text.field(name),
            None => text,
        })
    }
}
