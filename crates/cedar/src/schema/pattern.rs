//! The regular expressions of a schema, with bounded compilation and matching.
//!
//! A pattern runs on a lazy DFA, which takes one table lookup for each byte. Building a missing
//! transition takes time proportional to the size of a state, and is charged to the budget.
//!
//! A pattern that requires backtracking or exceeds a size limit is not compiled. As with `format`,
//! its validation is then delegated to the server, and it causes no denial.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};

use crate::budget::{StepBudget, StepLimitExceeded};

const MAX_PATTERN_BYTES: usize = 2048;
const MAX_AUTOMATON_BYTES: usize = 512 << 10;
/// The total cost of compiling the patterns of one schema, in bytes of automaton.
const MAX_COMPILATION_COST: usize = 1 << 20;
const COST_PER_AUTOMATON: usize = 8 << 10;
const COST_PER_PATTERN_BYTE: usize = 32;
const COST_PER_UNICODE_CLASS: usize = 16 << 10;
/// The size of the transition cache that any automaton can keep between matches.
const BASE_RETAINED_CACHE_BYTES: usize = 32 << 10;
/// The additional retained size for each byte of the NFA, since even an empty cache grows with it.
const RETAINED_CACHE_BYTES_PER_NFA_BYTE: usize = 2;
const STATE_BYTES_PER_STEP: usize = 4;
const CACHE_BYTES_PER_STEP: usize = 128;

/// Compiles the patterns of one schema, within [`MAX_COMPILATION_COST`].
#[derive(Default)]
pub(super) struct PatternCompiler {
    patterns: HashMap<String, Pattern>,
    cost: usize,
    memory_usage: usize,
}

impl PatternCompiler {
    pub(super) fn compile(&mut self, source: &str) -> Pattern {
        if source.len() > MAX_PATTERN_BYTES {
            return Pattern(None);
        }
        if let Some(pattern) = self.patterns.get(source) {
            return pattern.clone();
        }
        let pattern = Pattern(self.compile_assertions(source));
        self.patterns.insert(source.into(), pattern.clone());
        pattern
    }

    /// Returns an upper bound of the bytes that the compiled patterns retain.
    pub(super) fn memory_usage(&self) -> usize {
        self.memory_usage
    }

    /// Compiles `^(?!a)(?=b)c` as three assertions: not `^a`, `^b` and `^c`.
    fn compile_assertions(&mut self, source: &str) -> Option<Arc<[Assertion]>> {
        let is_lookahead = |text: &&str| text.starts_with("(?=") || text.starts_with("(?!");
        let Some(mut rest) = source.strip_prefix('^').filter(is_lookahead) else {
            return Some([Assertion::Matches(self.compile_automaton(source)?)].into());
        };
        if find_top_level(rest, '|').is_some() {
            return None;
        }
        let mut assertions = Vec::new();
        while is_lookahead(&rest) {
            let end = find_top_level(rest, ')')?;
            let automaton = self.compile_automaton(&format!("^(?:{})", rest.get(3..end)?))?;
            assertions.push(if rest.starts_with("(?=") {
                Assertion::Matches(automaton)
            } else {
                Assertion::DoesNotMatch(automaton)
            });
            rest = rest.get(end + 1..)?;
        }
        assertions.push(Assertion::Matches(self.compile_automaton(&format!("^(?:{rest})"))?));
        Some(assertions.into())
    }

    fn compile_automaton(&mut self, source: &str) -> Option<Automaton> {
        let unicode_class_count = source.matches(r"\p").chain(source.matches(r"\P")).count();
        self.cost += COST_PER_AUTOMATON
            + source.len() * COST_PER_PATTERN_BYTE
            + unicode_class_count * COST_PER_UNICODE_CLASS;
        let size_limit = MAX_COMPILATION_COST.checked_sub(self.cost)?.min(MAX_AUTOMATON_BYTES);
        let config = thompson::Config::new()
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(size_limit));
        let nfa = thompson::Compiler::new().configure(config).build(&translate_syntax(source)?);
        let nfa = nfa.inspect_err(|error| self.cost += error.size_limit().unwrap_or(0)).ok()?;
        self.cost += nfa.memory_usage();
        let max_retained_bytes =
            BASE_RETAINED_CACHE_BYTES + nfa.memory_usage() * RETAINED_CACHE_BYTES_PER_NFA_BYTE;
        self.memory_usage += nfa.memory_usage() + max_retained_bytes;
        let dfa = DFA::builder().build_from_nfa(nfa).ok()?;
        Some(Automaton { dfa, cache: Mutex::new(None), max_retained_bytes })
    }
}

/// A conjunction of assertions, or `None` for a pattern that is not compiled.
#[derive(Clone)]
pub(crate) struct Pattern(Option<Arc<[Assertion]>>);

enum Assertion {
    Matches(Automaton),
    DoesNotMatch(Automaton),
}

impl Pattern {
    /// Returns `None` if the pattern is not compiled.
    pub(super) fn is_match(
        &self,
        text: &str,
        budget: &mut StepBudget,
    ) -> Result<Option<bool>, StepLimitExceeded> {
        budget.consume_steps(1)?;
        let Some(assertions) = &self.0 else { return Ok(None) };
        for assertion in assertions.iter() {
            let result = match assertion {
                Assertion::Matches(automaton) => automaton.is_match(text, budget)?,
                Assertion::DoesNotMatch(automaton) => {
                    automaton.is_match(text, budget)?.map(|is_match| !is_match)
                }
            };
            if result != Some(true) {
                return Ok(result);
            }
        }
        Ok(Some(true))
    }
}

struct Automaton {
    dfa: DFA,
    /// `None` while a match uses the cache. The lock is never held during a match.
    cache: Mutex<Option<Box<TransitionCache>>>,
    /// The largest size at which `cache` is kept between matches.
    max_retained_bytes: usize,
}

struct TransitionCache {
    transitions: Cache,
    /// The size of the largest state so far, which bounds the cost of building a transition.
    max_state_bytes: usize,
}

impl Automaton {
    fn is_match(
        &self,
        text: &str,
        budget: &mut StepBudget,
    ) -> Result<Option<bool>, StepLimitExceeded> {
        budget.consume_text(text)?;
        let mut cache = match self.cache.lock().ok().and_then(|mut slot| slot.take()) {
            Some(cache) => cache,
            None => {
                let transitions = self.dfa.create_cache();
                budget.consume_steps(transitions.memory_usage() / CACHE_BYTES_PER_STEP)?;
                Box::new(TransitionCache { transitions, max_state_bytes: 0 })
            }
        };
        let result = self.search(text, &mut cache, budget);
        if cache.transitions.memory_usage() <= self.max_retained_bytes
            && let Ok(mut slot) = self.cache.lock()
        {
            *slot = Some(cache);
        }
        result
    }

    fn search(
        &self,
        text: &str,
        cache: &mut TransitionCache,
        budget: &mut StepBudget,
    ) -> Result<Option<bool>, StepLimitExceeded> {
        let dfa = &self.dfa;
        let input = Input::new(text);
        let start = cache.run_metered(budget, |cache| dfa.start_state_forward(cache, &input))?;
        let Ok(mut state) = start else { return Ok(None) };
        for byte in text.bytes() {
            if state.is_tagged() {
                break;
            }
            let mut next_state = dfa.next_state_untagged(&cache.transitions, state, byte);
            if next_state.is_unknown() {
                match cache.run_metered(budget, |cache| dfa.next_state(cache, state, byte))? {
                    Ok(built_state) => next_state = built_state,
                    Err(_) => return Ok(None),
                }
            }
            state = next_state;
        }
        // With the default configuration, a tagged state is either a match or dead.
        if state.is_tagged() {
            return Ok(Some(state.is_match()));
        }
        let end = cache.run_metered(budget, |cache| dfa.next_eoi_state(cache, state))?;
        Ok(end.ok().map(|state| state.is_match()))
    }
}

impl TransitionCache {
    /// Runs `build_transition`, and charges `budget` for the largest state that it could visit.
    fn run_metered<T>(
        &mut self,
        budget: &mut StepBudget,
        build_transition: impl FnOnce(&mut Cache) -> T,
    ) -> Result<T, StepLimitExceeded> {
        let previous_bytes = self.transitions.memory_usage();
        let result = build_transition(&mut self.transitions);
        let added_bytes = self.transitions.memory_usage().saturating_sub(previous_bytes);
        self.max_state_bytes = self.max_state_bytes.max(added_bytes);
        budget.consume_steps(self.max_state_bytes / STATE_BYTES_PER_STEP)?;
        Ok(result)
    }
}

/// Returns the offset of the first `target` that is neither escaped, in a class nor in a group.
fn find_top_level(source: &str, target: char) -> Option<usize> {
    let mut characters = source.char_indices();
    let mut is_in_class = false;
    let mut depth = 0;
    while let Some((offset, character)) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '[' | ']' => is_in_class = character == '[',
            '(' if !is_in_class => depth += 1,
            ')' if !is_in_class => depth -= 1,
            _ => {}
        }
        if character == target && depth == 0 && !is_in_class {
            return Some(offset);
        }
    }
    None
}

/// Translates ECMA-262 syntax to that of the `regex` crate. Returns `None` for lookaround, for a
/// nested class, and for inline flags, because case folding of a large class takes milliseconds.
fn translate_syntax(source: &str) -> Option<String> {
    let mut output = String::new();
    let mut characters = source.chars();
    let mut is_in_class = false;
    let mut has_bracket_in_class = false;
    while let Some(character) = characters.next() {
        has_bracket_in_class |= is_in_class && character == '[';
        let rest = characters.as_str();
        match character {
            '\\' => match characters.next()? {
                'd' => output.push_str("[0-9]"),
                'D' => output.push_str("[^0-9]"),
                'w' => output.push_str("[0-9A-Za-z_]"),
                'W' => output.push_str("[^0-9A-Za-z_]"),
                'b' if is_in_class => output.push_str(r"\x08"),
                'b' => output.push_str(r"(?-u:\b)"),
                'B' => output.push_str(r"(?-u:\B)"),
                literal @ ('<' | '>') => output.push(literal),
                escaped => output.extend(['\\', escaped]),
            },
            '[' | '&' | '~' if is_in_class => output.extend(['\\', character]),
            // Other dialects parse `[[:alpha:]]` as one class, whereas ECMA-262 parses it as a
            // class and a literal.
            ']' if !is_in_class && has_bracket_in_class => return None,
            // `[]` and `[^]` are complete classes only in ECMA-262.
            '[' if rest.starts_with(']') || rest.starts_with("^]") => return None,
            '[' | ']' => {
                is_in_class = character == '[';
                output.push(character);
            }
            '(' if !is_in_class
                && rest.starts_with('?')
                && !["?:", "?<", "?P<"].iter().any(|prefix| rest.starts_with(prefix)) =>
            {
                return None;
            }
            _ => output.push(character),
        }
    }
    Some(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn match_pattern(source: &str, text: &str) -> Result<Option<bool>, StepLimitExceeded> {
        let mut budget = StepBudget::new(250_000 + text.len());
        PatternCompiler::default().compile(source).is_match(text, &mut budget)
    }

    #[test]
    fn follows_ecma_semantics() {
        for (source, text, expected) in [
            ("b+", "abc", true),
            ("", "", true),
            (r"^\d+$", "12", true),
            (r"^\d+$", "١٢", false),
            (r"^[\w\-\/[&]+$", "a-/[&", true),
            (r"\bid\b", "an id", true),
            (r"^\p{L}+$", "Åse", true),
            (r"^(?!\.)(?!.*\.\.)[a-z.]+$", "a.b", true),
            (r"^(?!\.)(?!.*\.\.)[a-z.]+$", "a..b", false),
            (r"^(?=.*[)0-9]).+$", "abc", false),
            ("^.{1,1000}$", &"é".repeat(1000), true),
            ("^(a+)+$", &format!("{}!", "a".repeat(1 << 20)), false),
        ] {
            assert_eq!(match_pattern(source, text).unwrap(), Some(expected), "{source}");
        }
    }

    #[test]
    fn skips_unsupported_and_oversized_patterns() {
        for source in [r"(a)\1", "a(?=b)", "^(?!a)b|c", "(?i)a", "(a{1000}){1000}", "("] {
            assert_eq!(match_pattern(source, "a").unwrap(), None, "{source}");
        }
    }

    #[test]
    fn skips_nested_classes() {
        for source in ["^[[:alnum:]_-]+$", "^[a-z&&[^e]]+$"] {
            assert_eq!(match_pattern(source, "a").unwrap(), None, "{source}");
        }
    }

    #[test]
    fn counted_repetition_reuses_transitions_across_matches() {
        let text = "a".repeat(100);
        for source in ["^.{1,255}$", "^.{1,1000}$"] {
            let pattern = PatternCompiler::default().compile(source);
            let mut budget = StepBudget::new(250_000);
            for _ in 0..1000 {
                assert_eq!(pattern.is_match(&text, &mut budget).unwrap(), Some(true), "{source}");
            }
        }
    }

    #[test]
    fn state_explosion_exhausts_budget() {
        let text: String = (0..20_000_u32).map(|number| format!("{number:b}")).collect();
        assert!(match_pattern("1[01]{500}x", &text).is_err());
    }
}
