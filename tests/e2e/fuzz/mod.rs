//! Seeded mutation fuzzing of every format that Toolgate parses itself.
//! `TOOLGATE_FUZZ=100` runs 100 times as many iterations.
#![allow(clippy::string_slice, reason = "spans start and end at character boundaries")]

mod catalogs;
mod messages;
mod plugin_output;
mod uris;

use fastrand::Rng;

/// Fragments that JSON parsers reject or interpret differently.
#[rustfmt::skip]
const JSON_FRAGMENTS: &[&str] = &[
    "{", "}", "[", "]", ",", ":", "\"", "\\", " ", "\r", "\n", "\t", "\0", "\u{feff}", "\u{2028}", "ſ",
    "null", "true", "-0", "1e999", "1.0", "18446744073709551616", "NaN", "{}", "[]", "\"\"",
    r"\u0000", r"\ud800", r"\u0061", "[[[[[[[[", "/*", "//",
];

fn scale_iteration_count(default_count: usize) -> usize {
    default_count * std::env::var("TOOLGATE_FUZZ").map_or(1, |factor| factor.parse().unwrap())
}

struct Mutator {
    rng: Rng,
    seeds: Vec<String>,
    fragments: Vec<&'static str>,
}

impl Mutator {
    fn new(seeds: &[impl ToString], fragments: &[&[&'static str]]) -> Self {
        let seeds = seeds.iter().map(ToString::to_string).collect();
        Self { rng: Rng::with_seed(20_270_104), seeds, fragments: fragments.concat() }
    }

    /// Returns a random seed input with up to four mutations.
    fn generate_input(&mut self) -> String {
        let mut text = self.choose_seed();
        for _ in 0..self.rng.usize(..5) {
            let span = self.choose_span(&text);
            let replacement = match self.rng.u8(..6) {
                0 => String::new(),
                1 => text[span.clone()].repeat(2),
                2 => text[span.clone()].to_uppercase(),
                3 => {
                    let other_seed = self.choose_seed();
                    other_seed[self.choose_span(&other_seed)].to_owned()
                }
                4 => self.choose_fragment().to_owned(),
                _ => [self.choose_fragment(), &text[span.clone()]].concat(),
            };
            text.replace_range(span, &replacement);
        }
        text
    }

    fn choose_seed(&mut self) -> String {
        self.rng.choice(&self.seeds).unwrap().clone()
    }

    fn choose_fragment(&mut self) -> &'static str {
        self.rng.choice(&self.fragments).unwrap()
    }

    /// Chooses a span of `text`, usually between delimiters so that the mutated input still parses.
    fn choose_span(&mut self, text: &str) -> std::ops::Range<usize> {
        let ignores_delimiters = self.rng.u8(..4) == 0;
        let boundaries = text
            .char_indices()
            .filter(|(_, character)| ignores_delimiters || "{[,:/".contains(*character));
        let boundaries = boundaries.map(|(offset, character)| offset + character.len_utf8());
        let boundaries = Vec::from_iter([0].into_iter().chain(boundaries).chain([text.len()]));
        let start = self.rng.usize(..boundaries.len());
        boundaries[start]..boundaries[(start + self.rng.usize(..3)).min(boundaries.len() - 1)]
    }
}
