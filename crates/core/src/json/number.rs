//! The exact value of a JSON number.

use std::fmt;

/// A decimal number, `digits * 10^exponent`, with exactly one representation for each value.
#[derive(Debug, Eq, PartialEq)]
pub struct ExactNumber {
    is_negative: bool,
    /// Decimal digits without leading or trailing zeros. The string is empty for zero.
    digits: String,
    exponent: i128,
}

impl ExactNumber {
    /// Parses a valid JSON number `literal`. Returns `None` if the exponent overflows `i128`.
    pub fn parse(literal: &str) -> Option<Self> {
        let (mantissa, exponent) = literal.split_once(['e', 'E']).unwrap_or((literal, "0"));
        let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all_digits = [integer.trim_start_matches('-'), fraction].concat();
        let significant_digits = all_digits.trim_end_matches('0');
        if significant_digits.is_empty() {
            return Some(Self { is_negative: false, digits: String::new(), exponent: 0 });
        }
        let shift = (all_digits.len() - significant_digits.len()) as i128 - fraction.len() as i128;
        Some(Self {
            is_negative: integer.starts_with('-'),
            digits: significant_digits.trim_start_matches('0').into(),
            exponent: exponent.parse::<i128>().ok()?.checked_add(shift)?,
        })
    }

    /// Returns the value times 10,000, truncated toward zero, or `None` if that overflows `i64`.
    pub fn to_ten_thousandths(&self) -> Option<i64> {
        let digit_count = self.exponent.checked_add(self.digits.len() as i128 + 4)?;
        let padded = self.digits.bytes().map(|digit| digit - b'0').chain(std::iter::repeat(0));
        let sign = if self.is_negative { -1 } else { 1 };
        padded
            .take(usize::try_from(digit_count.clamp(0, 20)).ok()?)
            .try_fold(0_i64, |sum, digit| sum.checked_mul(10)?.checked_add(sign * i64::from(digit)))
    }
}

impl fmt::Display for ExactNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.is_negative { "-" } else { "" };
        let digits = if self.digits.is_empty() { "0" } else { &self.digits };
        write!(f, "{sign}{digits}e{}", self.exponent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truncates_to_four_decimal_places() {
        for (literal, expected) in [
            ("19.99", Some(199_900)),
            ("-0.00019", Some(-1)),
            ("5e2", Some(5_000_000)),
            ("1e-400", Some(0)),
            ("-0", Some(0)),
            ("922337203685477.58079", Some(i64::MAX)),
            ("-922337203685477.5808", Some(i64::MIN)),
            ("922337203685477.5808", None),
            ("1e400", None),
        ] {
            assert_eq!(ExactNumber::parse(literal).unwrap().to_ten_thousandths(), expected);
        }
    }
}
