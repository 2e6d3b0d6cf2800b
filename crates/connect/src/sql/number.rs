//! Decides whether a numeric column would hold a number without changing it.

/// Neither server has a type that holds more digits on one side of the point.
const MAX_DIGITS: i32 = 131_072;

/// `digits` times ten to the power of `exponent`. The digits have no zero at either end.
#[derive(Debug, PartialEq)]
pub(super) struct Number {
    is_negative: bool,
    digits: String,
    exponent: i32,
}

impl Number {
    pub fn read(text: &str) -> Option<Self> {
        let text = text.trim();
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format!("{whole}{fraction}");
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let power = power.parse().ok().filter(|power| (-MAX_DIGITS..=MAX_DIGITS).contains(power))?;
        let zeros = all.len() - all.trim_end_matches('0').len();
        let exponent = i32::try_from(i64::from(power) + zeros as i64 - fraction.len() as i64).ok()?;
        Some(match all.trim_matches('0') {
            "" => Self { is_negative: false, digits: String::new(), exponent: 0 },
            digits => Self { is_negative: text.starts_with('-'), digits: digits.into(), exponent },
        })
    }

    /// The number in plain digits, without an exponent.
    pub fn plain(&self) -> String {
        let (sign, digits) = (if self.is_negative { "-" } else { "" }, &self.digits);
        let places = self.exponent.unsigned_abs() as usize;
        match digits.len().checked_sub(places) {
            _ if digits.is_empty() => "0".into(),
            _ if self.exponent >= 0 => format!("{sign}{digits}{}", "0".repeat(places)),
            Some(whole @ 1..) => format!("{sign}{}.{}", &digits[..whole], &digits[whole..]),
            _ => format!("{sign}0.{}{digits}", "0".repeat(places - digits.len())),
        }
    }

    pub fn whole(&self) -> Option<i128> {
        self.plain().parse().ok()
    }

    /// Returns the number if it has no more than this many decimal places. The last digits of a float such as
    /// 0.30000000000000004 are noise, and are dropped first.
    pub fn within(self, places: i32) -> Option<Self> {
        let fits = |number: &Self| number.digits.is_empty() || -number.exponent <= places;
        if fits(&self) {
            return Some(self);
        }
        let float = self.as_double().filter(|_| -self.exponent >= places + 4)?;
        Self::read(&format!("{float:.14e}")).filter(fits)
    }

    /// The float that reads back as this number.
    pub fn as_double(&self) -> Option<f64> {
        self.plain().parse().ok().filter(|float: &f64| self.is(&format!("{float:e}")))
    }

    pub fn is_single_float(&self) -> bool {
        self.plain().parse().is_ok_and(|float: f32| self.is(&format!("{float:e}")))
    }

    fn is(&self, text: &str) -> bool {
        Self::read(text).as_ref() == Some(self)
    }
}

/// Whether text that can be read as a number says more than the number does, as the postcode 01234, the
/// phone number +4930123 and the part number 12E3 do.
pub(super) fn is_code(text: &str) -> bool {
    let text = text.trim();
    let is_padded = text.len() > 1 && text.starts_with(['0', '+']);
    !text.contains(['.', '-']) && (is_padded || text.contains(['e', 'E']) && !text.contains('+'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_fits_its_places_or_not_however_it_is_written() {
        for (text, places, kept) in [
            ("12.500", 2, Some("12.5")),
            ("-0.05", 2, Some("-0.05")),
            ("1.5e3", 0, Some("1500")),
            ("0.000", 0, Some("0")),
            ("1200", -2, Some("1200")),
            ("0.30000000000000004", 2, Some("0.3")),
            ("19.989999999999995", 2, Some("19.99")),
            ("1.005", 2, None),
            ("12345678901234.566", 2, None),
            ("1e-9", 2, None),
        ] {
            let found = Number::read(text).unwrap().within(places).map(|number| number.plain());
            assert_eq!(found.as_deref(), kept, "{text}");
        }
        assert!(
            ["", ".", "1e", "1,5", "0x1f", "1e999999999"].iter().all(|text| Number::read(text).is_none())
        );
    }
}
