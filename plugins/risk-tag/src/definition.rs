//! Extracts hints and parameters from a definition with a streaming parser, because building a JSON
//! tree would cost more than the rest of the plugin.

use jiter::{Jiter, JiterError, Peek};

use crate::keywords::KeywordTable;
use crate::name;
use crate::parameters::{ParameterRole, Parameters};

type Result<T = ()> = std::result::Result<T, JiterError>;

/// The parts of a tool definition that can raise its risk.
#[derive(Default)]
pub struct RiskIndicators {
    pub is_destructive: bool,
    pub is_writable: bool,
    pub parameters: Parameters,
}

impl RiskIndicators {
    pub fn from_json(json: &str, keywords: &KeywordTable) -> Result<Self> {
        let mut definition_parser = DefinitionParser {
            parser: Jiter::new(json.as_bytes()),
            keywords,
            indicators: Self::default(),
        };
        definition_parser.parse_tool()?;
        Ok(definition_parser.indicators)
    }
}

struct DefinitionParser<'a> {
    parser: Jiter<'a>,
    keywords: &'a KeywordTable,
    indicators: RiskIndicators,
}

/// Visits the members of the next value, or skips the value if it is not an object. This is a macro
/// because `$key` borrows the parser, which a closure could then not use.
macro_rules! for_each_member {
    ($parser:expr, $key:ident => $visit:expr) => {{
        let mut next = match $parser.peek()? {
            Peek::Object => $parser.known_object()?,
            other => $parser.known_skip(other).map(|()| None)?,
        };
        while let Some($key) = next {
            $visit;
            next = $parser.next_key()?;
        }
    }};
}

impl DefinitionParser<'_> {
    fn parse_tool(&mut self) -> Result {
        for_each_member!(self.parser, key => match key {
            "inputSchema" => self.parse_schema(None)?,
            "annotations" => self.parse_annotations()?,
            _ => self.parser.next_skip()?,
        });
        Ok(())
    }

    fn parse_annotations(&mut self) -> Result {
        for_each_member!(self.parser, key => match key {
            "destructiveHint" => self.indicators.is_destructive = self.skip_value()? == Peek::True,
            "readOnlyHint" => self.indicators.is_writable = self.skip_value()? == Peek::False,
            _ => self.parser.next_skip()?,
        });
        Ok(())
    }

    /// Parses a schema. `role` is `Some` if the schema describes a recognized parameter.
    fn parse_schema(&mut self, role: Option<ParameterRole>) -> Result {
        let mut accepts_free_text = true;
        let mut is_program = false;
        for_each_member!(self.parser, key => match (key, role) {
            ("properties" | "$defs" | "definitions", _) => self.parse_properties()?,
            ("items", _) => self.parse_schema(None)?,
            ("anyOf" | "oneOf" | "allOf", _) => {
                self.for_each_element(|this| this.parse_schema(None))?;
            }
            ("enum" | "const", Some(ParameterRole::Command | ParameterRole::Action)) => {
                accepts_free_text = false;
                self.for_each_element(Self::parse_action)?;
            }
            ("type", Some(_)) => {
                let type_name = self.parse_string()?;
                accepts_free_text &= !matches!(type_name, "boolean" | "integer" | "number");
            }
            ("description", Some(role @ (ParameterRole::Code | ParameterRole::Query))) => {
                is_program = role.describes_program(self.parse_string()?);
            }
            _ => self.parser.next_skip()?,
        });
        match role {
            Some(ParameterRole::Command | ParameterRole::Code | ParameterRole::Query)
                if !accepts_free_text => {}
            Some(_) if is_program => self.indicators.parameters.add_role(ParameterRole::Command),
            Some(role) => self.indicators.parameters.add_role(role),
            None => {}
        }
        Ok(())
    }

    fn parse_properties(&mut self) -> Result {
        for_each_member!(self.parser, key => {
            let role = ParameterRole::from_name(key);
            self.parse_schema(role)?;
        });
        Ok(())
    }

    fn parse_action(&mut self) -> Result {
        let keywords = self.keywords;
        let risk = name::assess_risk(self.parse_string()?, keywords);
        // An unrecognized value is ignored, because `method` often selects an algorithm rather than
        // an operation.
        if risk.has_reason() {
            self.indicators.parameters.action_risk.merge(risk);
        }
        Ok(())
    }

    /// Visits the elements of the next value, or the value itself if it is not an array.
    fn for_each_element(&mut self, visit: fn(&mut Self) -> Result) -> Result {
        if self.parser.peek()? != Peek::Array {
            return visit(self);
        }
        let mut next = self.parser.known_array()?;
        while next.is_some() {
            visit(self)?;
            next = self.parser.array_step()?;
        }
        Ok(())
    }

    /// Returns the next value if it is a string, and otherwise skips it and returns `""`.
    fn parse_string(&mut self) -> Result<&str> {
        match self.parser.peek()? {
            Peek::String => self.parser.known_str(),
            other => self.parser.known_skip(other).map(|()| ""),
        }
    }

    fn skip_value(&mut self) -> Result<Peek> {
        let next = self.parser.peek()?;
        self.parser.known_skip(next).map(|()| next)
    }
}
