//! Validation of a JSON value against a compiled schema, within a step budget.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::fingerprint::{compute_fingerprint, has_unique_elements};
use super::{ArgumentSchema, Constraint, Keyword, Properties, SchemaId, TypeName};
use crate::budget::{StepBudget, StepLimitExceeded};
use crate::json_index::{JsonType, Node};
use crate::number::Number;

/// The maximum number of subschemas under evaluation at once, which bounds the stack.
const MAX_EVALUATION_DEPTH: usize = 400;
/// The cost of the divisions in one `multipleOf` test, apart from those for the value's digits.
const MULTIPLE_OF_STEPS: usize = 8;

#[derive(Debug)]
pub(crate) enum ValidationError {
    /// The value is invalid. The message names its pointer and the keyword, but not the value.
    Mismatch(String),
    /// The subschemas are cyclic, or nested deeper than `limit`.
    DepthLimitExceeded {
        limit: usize,
    },
    StepLimitExceeded(StepLimitExceeded),
}

impl From<StepLimitExceeded> for ValidationError {
    fn from(error: StepLimitExceeded) -> Self {
        Self::StepLimitExceeded(error)
    }
}

pub(crate) fn validate_value(
    schema: &ArgumentSchema,
    value: Node<'_>,
    budget: StepBudget,
) -> Result<(), ValidationError> {
    match (Validator { schema, budget, depth: 0 }).validate_child(SchemaId::ROOT, value)? {
        Outcome::Valid | Outcome::Unchecked => Ok(()),
        Outcome::Invalid { value, keyword } => {
            Err(ValidationError::Mismatch(format_mismatch(schema, value, keyword)))
        }
    }
}

#[derive(Clone, Copy)]
enum Outcome<'a> {
    Valid,
    /// The result depends on a constraint that cannot be checked, such as a backreference.
    Unchecked,
    Invalid {
        value: Node<'a>,
        keyword: &'a Keyword,
    },
}

impl Outcome<'_> {
    fn is_invalid(self) -> bool {
        matches!(self, Self::Invalid { .. })
    }

    /// Returns the outcome of a conjunction, which reports its first failure.
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Invalid { .. }, _) | (_, Self::Valid) => self,
            _ => other,
        }
    }
}

/// The possible numbers of valid outcomes in a sequence.
#[derive(Default)]
struct MatchCount {
    min: usize,
    max: usize,
}

impl MatchCount {
    fn record_outcome(&mut self, outcome: Outcome<'_>) {
        self.min += usize::from(matches!(outcome, Outcome::Valid));
        self.max += usize::from(!outcome.is_invalid());
    }

    /// Returns `None` if unchecked outcomes determine the result.
    fn is_in_range(&self, range: &RangeInclusive<usize>) -> Option<bool> {
        if self.max < *range.start() || self.min > *range.end() {
            return Some(false);
        }
        (range.contains(&self.min) && range.contains(&self.max)).then_some(true)
    }
}

/// A bit set of the members or elements that keywords have evaluated, by index. It is `None` unless
/// an `unevaluated*` keyword will read it.
#[derive(Default)]
struct EvaluatedSet(Option<Vec<u64>>);

impl EvaluatedSet {
    fn insert(&mut self, index: usize) {
        self.insert_word(index / 64, 1 << (index % 64));
    }

    fn contains(&self, index: usize) -> bool {
        let word = self.0.as_ref().and_then(|words| words.get(index / 64));
        word.is_some_and(|word| word & (1 << (index % 64)) != 0)
    }

    fn merge(&mut self, other: Self) {
        for (word_index, word) in other.0.unwrap_or_default().into_iter().enumerate() {
            self.insert_word(word_index, word);
        }
    }

    fn insert_word(&mut self, word_index: usize, bits: u64) {
        let Some(words) = &mut self.0 else { return };
        words.resize(words.len().max(word_index + 1), 0);
        if let Some(word) = words.get_mut(word_index) {
            *word |= bits;
        }
    }
}

type OutcomeResult<'a> = Result<Outcome<'a>, ValidationError>;
/// Whether a constraint holds, or `None` if it cannot be checked.
type TestResult = Result<Option<bool>, ValidationError>;

struct Validator<'a> {
    schema: &'a ArgumentSchema,
    budget: StepBudget,
    depth: usize,
}

impl<'a> Validator<'a> {
    fn validate_child(&mut self, id: SchemaId, value: Node<'a>) -> OutcomeResult<'a> {
        self.validate_in_place(id, value, &mut EvaluatedSet::default())
    }

    /// Adds to `parent_evaluated` the children that the subschema evaluates, unless it fails.
    fn validate_in_place(
        &mut self,
        id: SchemaId,
        value: Node<'a>,
        parent_evaluated: &mut EvaluatedSet,
    ) -> OutcomeResult<'a> {
        if self.depth == MAX_EVALUATION_DEPTH {
            return Err(ValidationError::DepthLimitExceeded { limit: MAX_EVALUATION_DEPTH });
        }
        self.budget.consume_steps(1)?;
        let keywords = self.schema.get_keywords(id);
        let is_tracked = parent_evaluated.0.is_some()
            || matches!(keywords, [.., Keyword { constraint: Constraint::Unevaluated { .. }, .. }]);
        let mut evaluated = EvaluatedSet(is_tracked.then(Vec::new));
        let mut outcome = Outcome::Valid;
        self.depth += 1;
        for keyword in keywords {
            self.budget.consume_steps(1)?;
            outcome = outcome.and(self.apply_keyword(keyword, value, &mut evaluated)?);
            if outcome.is_invalid() {
                break;
            }
        }
        self.depth -= 1;
        if !outcome.is_invalid() {
            self.budget.consume_steps(evaluated.0.as_ref().map_or(0, Vec::len))?;
            parent_evaluated.merge(evaluated);
        }
        Ok(outcome)
    }

    fn apply_keyword(
        &mut self,
        keyword: &'a Keyword,
        value: Node<'a>,
        evaluated: &mut EvaluatedSet,
    ) -> OutcomeResult<'a> {
        let result = match (&keyword.constraint, value.json_type()) {
            // These keywords report the failure of a subschema as a failure of the keyword itself.
            (Constraint::Properties(properties), JsonType::Object) => {
                return self.apply_properties(properties, value, evaluated);
            }
            (Constraint::Dependencies(schemas), JsonType::Object) => {
                return self.apply_dependencies(schemas, value, evaluated);
            }
            (Constraint::Items { prefix, rest }, JsonType::Array) => {
                return self.apply_items(prefix, *rest, value, evaluated);
            }
            (Constraint::Unevaluated { json_type, schema }, actual) if *json_type == actual => {
                return self.apply_unevaluated(*schema, value, evaluated);
            }
            (Constraint::AllOf(schemas), _) => return self.apply_all(schemas, value, evaluated),
            (Constraint::If { condition, then_schema, else_schema }, _) => {
                let branches = [then_schema.as_slice(), else_schema.as_slice()];
                return self.apply_conditional(*condition, branches, value, evaluated);
            }

            (Constraint::AnyOf(schemas), _) => {
                self.test_branches(schemas, 1..=usize::MAX, value, evaluated)
            }
            (Constraint::OneOf(schemas), _) => self.test_branches(schemas, 1..=1, value, evaluated),
            (Constraint::Not(schema), _) => {
                self.test_branches(&[*schema], 0..=0, value, &mut EvaluatedSet::default())
            }
            (Constraint::Contains { schema, range }, JsonType::Array) => {
                self.test_contains(*schema, range, value, evaluated)
            }
            (Constraint::PropertyNames(schema), JsonType::Object) => {
                self.test_property_names(*schema, value)
            }
            (constraint, _) => self.test_assertion(constraint, value),
        };
        result.map(|is_satisfied| match is_satisfied {
            Some(true) => Outcome::Valid,
            Some(false) => Outcome::Invalid { value, keyword },
            None => Outcome::Unchecked,
        })
    }

    /// Tests a constraint that has no subschema. A constraint on another type is satisfied.
    fn test_assertion(&mut self, constraint: &Constraint, value: Node<'a>) -> TestResult {
        let is_satisfied = match (constraint, value.json_type()) {
            (Constraint::Never, _) => false,
            (Constraint::Type(names), json_type) => {
                names.contains(&TypeName::Json(json_type))
                    || (json_type == JsonType::Number
                        && names.contains(&TypeName::Integer)
                        && self.parse_number(value)?.is_integer())
            }
            (Constraint::Enum(fingerprints), _) => {
                fingerprints.binary_search(&compute_fingerprint(value, &mut self.budget)?).is_ok()
            }
            (Constraint::Bound { limit, is_accepted }, JsonType::Number) => {
                is_accepted(self.parse_number(value)?.cmp(limit))
            }
            (Constraint::MultipleOf(divisor), JsonType::Number) => {
                self.budget.consume_steps(MULTIPLE_OF_STEPS + value.literal().len())?;
                return Ok(self.parse_number(value)?.is_multiple_of(divisor));
            }
            (Constraint::Size { json_type, range }, actual) if *json_type == actual => {
                range.contains(&self.measure_size(value)?)
            }
            (Constraint::Pattern(pattern), JsonType::String) => {
                let text = self.decode_string(value)?;
                return Ok(pattern.is_match(&text, &mut self.budget)?);
            }
            (Constraint::UniqueItems, JsonType::Array) => {
                has_unique_elements(value, &mut self.budget)?
            }
            (Constraint::Required(names), JsonType::Object) => {
                let mut present_count = 0;
                for (key, _) in value.members() {
                    present_count += usize::from(names.contains(&*self.decode_string(key)?));
                }
                present_count >= names.len()
            }
            _ => true,
        };
        Ok(Some(is_satisfied))
    }

    /// Tests whether the number of `schemas` that `value` satisfies is in `range`.
    fn test_branches(
        &mut self,
        schemas: &[SchemaId],
        range: RangeInclusive<usize>,
        value: Node<'a>,
        evaluated: &mut EvaluatedSet,
    ) -> TestResult {
        let stops_at_first_match = *range.end() == usize::MAX && evaluated.0.is_none();
        let mut count = MatchCount::default();
        for schema in schemas {
            count.record_outcome(self.validate_in_place(*schema, value, evaluated)?);
            if count.min > *range.end() || (stops_at_first_match && count.min > 0) {
                break;
            }
        }
        Ok(count.is_in_range(&range))
    }

    fn test_contains(
        &mut self,
        schema: SchemaId,
        range: &RangeInclusive<usize>,
        array: Node<'a>,
        evaluated: &mut EvaluatedSet,
    ) -> TestResult {
        let mut count = MatchCount::default();
        for (index, element) in array.children().enumerate() {
            let outcome = self.validate_child(schema, element)?;
            count.record_outcome(outcome);
            if !outcome.is_invalid() {
                evaluated.insert(index);
            }
        }
        Ok(count.is_in_range(range))
    }

    fn test_property_names(&mut self, schema: SchemaId, object: Node<'a>) -> TestResult {
        let mut result = Some(true);
        for (key, _) in object.members() {
            match self.validate_child(schema, key)? {
                Outcome::Valid => {}
                Outcome::Unchecked => result = None,
                Outcome::Invalid { .. } => return Ok(Some(false)),
            }
        }
        Ok(result)
    }

    fn apply_all(
        &mut self,
        schemas: &[SchemaId],
        value: Node<'a>,
        evaluated: &mut EvaluatedSet,
    ) -> OutcomeResult<'a> {
        let mut outcome = Outcome::Valid;
        for schema in schemas {
            outcome = outcome.and(self.validate_in_place(*schema, value, evaluated)?);
            if outcome.is_invalid() {
                break;
            }
        }
        Ok(outcome)
    }

    /// `branches` are the `then` and the `else` subschema, each as a slice of at most one element.
    fn apply_conditional(
        &mut self,
        condition: SchemaId,
        branches: [&[SchemaId]; 2],
        value: Node<'a>,
        evaluated: &mut EvaluatedSet,
    ) -> OutcomeResult<'a> {
        let [then_schemas, else_schemas] = branches;
        match self.validate_in_place(condition, value, evaluated)? {
            Outcome::Valid => self.apply_all(then_schemas, value, evaluated),
            Outcome::Invalid { .. } => self.apply_all(else_schemas, value, evaluated),
            Outcome::Unchecked => {
                let then_outcome = self.apply_all(then_schemas, value, evaluated)?;
                let else_outcome = self.apply_all(else_schemas, value, evaluated)?;
                let is_invalid = then_outcome.is_invalid() && else_outcome.is_invalid();
                Ok(if is_invalid { then_outcome } else { Outcome::Unchecked })
            }
        }
    }

    fn apply_dependencies(
        &mut self,
        schemas: &HashMap<SmolStr, SchemaId>,
        object: Node<'a>,
        evaluated: &mut EvaluatedSet,
    ) -> OutcomeResult<'a> {
        let mut outcome = Outcome::Valid;
        for (key, _) in object.members() {
            if let Some(schema) = schemas.get(&*self.decode_string(key)?) {
                outcome = outcome.and(self.validate_in_place(*schema, object, evaluated)?);
            }
        }
        Ok(outcome)
    }

    fn apply_properties(
        &mut self,
        properties: &Properties,
        object: Node<'a>,
        evaluated: &mut EvaluatedSet,
    ) -> OutcomeResult<'a> {
        let mut outcome = Outcome::Valid;
        for (index, (key, member)) in object.members().enumerate() {
            let name = self.decode_string(key)?;
            let mut is_matched = false;
            for (pattern, schema) in &properties.patterns {
                outcome = outcome.and(match pattern.is_match(&name, &mut self.budget)? {
                    Some(true) => self.validate_child(*schema, member)?,
                    Some(false) => continue,
                    None => Outcome::Unchecked,
                });
                is_matched = true;
            }
            let additional = properties.additional.filter(|_| !is_matched);
            if let Some(schema) = properties.named.get(&*name).copied().or(additional) {
                outcome = outcome.and(self.validate_child(schema, member)?);
                is_matched = true;
            }
            if outcome.is_invalid() {
                break;
            }
            if is_matched {
                evaluated.insert(index);
            }
        }
        Ok(outcome)
    }

    fn apply_items(
        &mut self,
        prefix: &[SchemaId],
        rest: Option<SchemaId>,
        array: Node<'a>,
        evaluated: &mut EvaluatedSet,
    ) -> OutcomeResult<'a> {
        let mut outcome = Outcome::Valid;
        for (index, element) in array.children().enumerate() {
            let Some(schema) = prefix.get(index).copied().or(rest) else { break };
            outcome = outcome.and(self.validate_child(schema, element)?);
            if outcome.is_invalid() {
                break;
            }
            evaluated.insert(index);
        }
        Ok(outcome)
    }

    fn apply_unevaluated(
        &mut self,
        schema: SchemaId,
        parent: Node<'a>,
        evaluated: &mut EvaluatedSet,
    ) -> OutcomeResult<'a> {
        let key_count = usize::from(parent.json_type() == JsonType::Object);
        let mut outcome = Outcome::Valid;
        for (index, child) in parent.children().skip(key_count).step_by(key_count + 1).enumerate() {
            self.budget.consume_steps(1)?;
            if !evaluated.contains(index) {
                outcome = outcome.and(self.validate_child(schema, child)?);
                evaluated.insert(index);
            }
            if outcome.is_invalid() {
                break;
            }
        }
        Ok(outcome)
    }

    fn measure_size(&mut self, value: Node<'a>) -> Result<usize, StepLimitExceeded> {
        let size = match value.json_type() {
            JsonType::String => return Ok(self.decode_string(value)?.chars().count()),
            JsonType::Object => value.members().count(),
            _ => value.children().count(),
        };
        self.budget.consume_steps(size)?;
        Ok(size)
    }

    fn decode_string(&mut self, string: Node<'a>) -> Result<Cow<'a, str>, StepLimitExceeded> {
        self.budget.consume_text(string.literal())?;
        Ok(string.to_str().unwrap_or_default())
    }

    fn parse_number(&mut self, number: Node<'a>) -> Result<Number, StepLimitExceeded> {
        self.budget.consume_text(number.literal())?;
        Ok(Number::parse(number.literal()))
    }
}

fn format_mismatch(schema: &ArgumentSchema, value: Node<'_>, keyword: &Keyword) -> String {
    let subject = match value.to_pointer().as_str() {
        "" => "the arguments object".into(),
        pointer => format!("`{pointer:.200}`"),
    };
    let source = schema.source.text().get(keyword.offset..).unwrap_or_default();
    let keyword_value = serde_json::Deserializer::from_str(source).into_iter::<&RawValue>().next();
    let keyword_value = keyword_value.and_then(Result::ok).map_or_default(RawValue::get);
    match &keyword.constraint {
        Constraint::Never => format!("{subject} is not allowed"),
        Constraint::Type(_) => format!("{subject} is not of type {keyword_value:.200}"),
        Constraint::Required(names) => {
            let mut is_present = vec![false; names.len()];
            let keys = value.members().filter_map(|(key, _)| key.to_str());
            for index in keys.filter_map(|key| names.get_index_of(&*key)) {
                if let Some(flag) = is_present.get_mut(index) {
                    *flag = true;
                }
            }
            let missing = names.iter().zip(is_present).find(|(_, is_present)| !is_present);
            let name = missing.map_or_default(|(name, _)| name.as_str());
            format!("{subject} lacks the required property `{name:.200}`")
        }
        _ => format!("{subject} is not valid under `\"{}\": {keyword_value:.200}`", keyword.name),
    }
}
