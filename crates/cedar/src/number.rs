//! Exact comparison of decimal numbers of any size and precision.

use std::cmp::Ordering;
use std::fmt;

use smol_str::SmolStr;

/// The number `0.digits * 10^magnitude`. Each value has exactly one representation.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(crate) struct Number {
    is_negative: bool,
    /// Decimal digits without leading or trailing zeros. The string is empty for zero.
    digits: SmolStr,
    magnitude: i64,
}

impl Number {
    /// Parses a valid JSON number or Cedar decimal. An exponent beyond `i64` saturates.
    pub(crate) fn parse(literal: &str) -> Self {
        let (mantissa, exponent) = literal.split_once(['e', 'E']).unwrap_or((literal, "0"));
        let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let integer = integer.trim_start_matches(['-', '0']);
        let fraction = fraction.trim_end_matches('0');
        let (digits, magnitude) = match (integer, fraction) {
            ("", "") => return Self::default(),
            ("", _) => {
                let digits = fraction.trim_start_matches('0');
                (digits.into(), digits.len() as i64 - fraction.len() as i64)
            }
            (_, "") => (integer.trim_end_matches('0').into(), integer.len() as i64),
            _ => ([integer, fraction].into_iter().collect(), integer.len() as i64),
        };
        let saturated = if exponent.starts_with('-') { i64::MIN } else { i64::MAX };
        let magnitude = magnitude.saturating_add(exponent.parse().unwrap_or(saturated));
        Self { is_negative: literal.starts_with('-'), digits, magnitude }
    }

    pub(crate) fn is_integer(&self) -> bool {
        self.exponent() >= 0
    }

    /// Returns `None` if `divisor` is zero or has more significant digits than a `u64`.
    pub(crate) fn is_multiple_of(&self, divisor: &Self) -> Option<bool> {
        let modulus = u128::from(divisor.digits.parse::<u64>().ok()?);
        let Ok(shift) = u128::try_from(self.exponent() - divisor.exponent()) else {
            return Some(self.digits.is_empty());
        };
        // A `u64` has fewer than 64 factors of 2 or 5, so more zeros cannot change the result.
        let zeros = std::iter::repeat_n(0, shift.min(64) as usize);
        let digits = self.digits.bytes().map(|digit| u128::from(digit - b'0')).chain(zeros);
        Some(digits.fold(0, |remainder, digit| (remainder * 10 + digit) % modulus) == 0)
    }

    /// Returns whether a parser that rounds to `f64` would print this same number.
    pub(crate) fn is_preserved_by_f64(&self) -> bool {
        let has_few_digits = self.digits.len() <= f64::DIGITS as usize;
        if has_few_digits && self.magnitude.unsigned_abs() < 300 {
            return true;
        }
        let is_same = |float: f64| float.is_finite() && Self::parse(&format!("{float:e}")) == *self;
        self.to_string().parse().is_ok_and(is_same)
    }

    /// Returns the power of ten of the last significant digit.
    fn exponent(&self) -> i128 {
        i128::from(self.magnitude) - self.digits.len() as i128
    }

    fn compare_with_zero(&self) -> Ordering {
        if self.is_negative { Ordering::Less } else { self.digits.len().cmp(&0) }
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        self.compare_with_zero().cmp(&other.compare_with_zero()).then_with(|| {
            let ordering = (self.magnitude, &self.digits).cmp(&(other.magnitude, &other.digits));
            if self.is_negative { ordering.reverse() } else { ordering }
        })
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.is_negative { "-" } else { "" };
        write!(f, "{sign}0.{:0<1}e{}", self.digits.as_str(), self.magnitude)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_numbers_by_value() {
        let literals =
            ["-1e400", "-10", "-9.5", "-1e-9", "0", "1e-400", "0.00001", "0.5", "1", "1.01", "2e1"];
        assert!(literals.map(Number::parse).is_sorted_by(|left, right| left < right));
    }

    #[test]
    fn notation_does_not_affect_equality() {
        for literal in ["120.00", "1.2e2", "0.012E+4", "12000e-2", "0120.0"] {
            assert_eq!(Number::parse(literal), Number::parse("120"), "{literal}");
        }
        assert_eq!(Number::parse("-0.0e7"), Number::parse("0"));
    }

    #[test]
    fn multiple_test_is_exact() {
        for (number, divisor, expected) in [
            ("19.99", "0.01", true),
            ("19.991", "0.01", false),
            ("0", "500", true),
            ("1e400", "1024", true),
            ("1e400", "3", false),
        ] {
            let actual = Number::parse(number).is_multiple_of(&Number::parse(divisor));
            assert_eq!(actual, Some(expected), "{number} / {divisor}");
        }
    }
}
