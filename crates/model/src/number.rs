//! DynamoDB's number: a decimal of up to 38 significant digits, never a float.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Neg, RangeInclusive};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_DIGITS: u32 = 38;
/// The powers of ten that a number's first digit may stand at. There are 256, so one fits a byte.
const MAGNITUDES: RangeInclusive<i64> = -130..=125;

const NEGATIVE: u8 = 1;
const ZERO: u8 = 2;
const POSITIVE: u8 = 3;

/// `digits × 10^exponent`. The digits end in no zero, so equal numbers have equal fields.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Number {
    negative: bool,
    digits: u128,
    exponent: i32,
}

/// Why text or a sum is not a number that DynamoDB can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    /// Not a decimal number.
    #[error("not a number")]
    Malformed,
    /// More than 38 significant digits.
    #[error("more than 38 significant digits")]
    TooPrecise,
    /// At least 1e126 in size.
    #[error("larger than 9.99e125")]
    Overflow,
    /// Under 1e-130 in size, and not zero.
    #[error("nearer to zero than 1e-130")]
    Underflow,
}

impl Number {
    /// The number 0.
    pub const ZERO: Self = Self { negative: false, digits: 0, exponent: 0 };

    fn new(negative: bool, mut digits: u128, mut exponent: i64) -> Result<Self, NumberError> {
        if digits == 0 {
            return Ok(Self::ZERO);
        }
        while digits.is_multiple_of(10) {
            digits /= 10;
            exponent += 1;
        }
        check_range(exponent + i64::from(digits.ilog10()))?;
        if digits.ilog10() >= MAX_DIGITS {
            return Err(NumberError::TooPrecise);
        }
        Ok(Self { negative, digits, exponent: exponent as i32 })
    }

    /// The exact sum. It is never rounded.
    pub fn checked_add(self, other: Self) -> Result<Self, NumberError> {
        if self.digits == 0 || other.digits == 0 {
            return Ok(if self.digits == 0 { other } else { self });
        }
        // Both are written with the lower exponent: 1e40 + 1 is 10^40 ones and 1 one. If that
        // overflows 128 bits, the sum runs from so high a digit down to the other number's last,
        // which is never 0. That is over 38 digits, so it is too precise in any case.
        let exponent = self.exponent.min(other.exponent);
        let align = |n: Self| {
            10u128
                .checked_pow(n.exponent.abs_diff(exponent))
                .and_then(|scale| n.digits.checked_mul(scale))
                .ok_or(NumberError::TooPrecise)
        };
        let (a, b) = (align(self)?, align(other)?);
        let digits = if self.negative == other.negative {
            a.checked_add(b).ok_or(NumberError::TooPrecise)?
        } else {
            a.abs_diff(b)
        };
        Self::new(if a > b { self.negative } else { other.negative }, digits, exponent.into())
    }

    /// The exact difference.
    pub fn checked_sub(self, other: Self) -> Result<Self, NumberError> {
        self.checked_add(-other)
    }

    /// The nearest float.
    pub fn approximate(self) -> f64 {
        self.to_string().parse().unwrap_or_default()
    }

    /// The number without its fraction, if that fits.
    pub fn truncate(self) -> Option<i64> {
        let scale = 10u128.checked_pow(self.exponent.unsigned_abs());
        let whole = match self.exponent {
            0.. => self.digits.checked_mul(scale?)?,
            _ => scale.map_or(0, |scale| self.digits / scale),
        };
        let whole = i128::try_from(whole).ok()?;
        i64::try_from(if self.negative { -whole } else { whole }).ok()
    }

    /// The bytes that DynamoDB bills: one, one for each pair of digits counted outwards from the
    /// decimal point, and one for a minus sign.
    pub fn size(self) -> usize {
        if self.digits == 0 {
            return 1;
        }
        let pairs = self.magnitude().div_euclid(2) - self.exponent.div_euclid(2) + 1;
        1 + pairs as usize + usize::from(self.negative)
    }

    fn magnitude(self) -> i32 {
        self.exponent + self.digits.checked_ilog10().unwrap_or(0) as i32
    }

    /// Appends bytes that sort as the numbers do, and of which none is a prefix of another: the
    /// sign, the magnitude, each pair of digits plus one, and a zero, inverted when negative.
    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        if self.digits == 0 {
            return out.push(ZERO);
        }
        let (sign, mask) = if self.negative { (NEGATIVE, 0xff) } else { (POSITIVE, 0) };
        out.extend([sign, (i64::from(self.magnitude()) - MAGNITUDES.start()) as u8 ^ mask]);
        let mut text = itoa::Buffer::new();
        out.extend(text.format(self.digits).as_bytes().chunks(2).map(|pair| {
            let low = pair.get(1).map_or(0, |digit| digit - b'0');
            ((pair[0] - b'0') * 10 + low + 1) ^ mask
        }));
        out.push(mask);
    }

    /// Decodes the number at the start of `bytes`, and moves past it.
    pub(crate) fn take_encoded(bytes: &mut &[u8]) -> Option<Self> {
        let terminator = if *bytes.first()? == NEGATIVE { 0xff } else { 0 };
        let length = match bytes[0] {
            ZERO => 1,
            _ => 3 + bytes.get(2..)?.iter().position(|byte| *byte == terminator)?,
        };
        Self::decode(bytes.split_off(..length)?)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let [sign, magnitude, pairs @ .., _] = bytes else {
            return (bytes == [ZERO]).then_some(Self::ZERO);
        };
        let mask = if *sign == NEGATIVE { 0xff } else { 0 };
        let digits = pairs.iter().try_fold(0u128, |digits, pair| {
            digits.checked_mul(100)?.checked_add((pair ^ mask).wrapping_sub(1).into())
        })?;
        let magnitude = i64::from(magnitude ^ mask) + MAGNITUDES.start();
        Self::new(*sign == NEGATIVE, digits, magnitude + 1 - 2 * pairs.len() as i64).ok()
    }

    /// The most that [`write_text`](Self::write_text) appends.
    pub(crate) fn longest_text(encoded: &[u8]) -> usize {
        let [sign, magnitude, pairs @ .., _] = encoded else { return 1 };
        let mask = if *sign == NEGATIVE { 0xff } else { 0 };
        let zeros = (i64::from(magnitude ^ mask) + MAGNITUDES.start()).unsigned_abs() as usize;
        "-0.".len() + zeros + 2 * pairs.len()
    }

    /// Appends an encoded number as DynamoDB returns it: in full, with no exponent. The encoding
    /// is already decimal, so this does none of the 128-bit arithmetic that decoding it would.
    pub(crate) fn write_text(encoded: &[u8], out: &mut Vec<u8>) {
        let [sign, magnitude, pairs @ .., _] = encoded else { return out.push(b'0') };
        let mask = if *sign == NEGATIVE { 0xff } else { 0 };
        let mut text = [[0; 2]; MAX_DIGITS as usize / 2];
        let mut length = 0;
        for (place, pair) in text.iter_mut().zip(pairs) {
            let pair = (pair ^ mask).wrapping_sub(1);
            *place = [b'0' + pair / 10, b'0' + pair % 10];
            length += 2;
        }
        let digits = &text.as_flattened()[..length];
        let digits = digits.strip_suffix(b"0").unwrap_or(digits);
        let zeros = |count: i64| std::iter::repeat_n(b'0', count as usize);
        if *sign == NEGATIVE {
            out.push(b'-');
        }
        let whole = i64::from(magnitude ^ mask) + MAGNITUDES.start() + 1;
        if whole >= digits.len() as i64 {
            out.extend_from_slice(digits);
            out.extend(zeros(whole - digits.len() as i64));
        } else if whole > 0 {
            let (whole, fraction) = digits.split_at(whole as usize);
            out.extend_from_slice(whole);
            out.push(b'.');
            out.extend_from_slice(fraction);
        } else {
            out.extend_from_slice(b"0.");
            out.extend(zeros(-whole));
            out.extend_from_slice(digits);
        }
    }
}

fn check_range(magnitude: i64) -> Result<(), NumberError> {
    match magnitude {
        m if m > *MAGNITUDES.end() => Err(NumberError::Overflow),
        m if m < *MAGNITUDES.start() => Err(NumberError::Underflow),
        _ => Ok(()),
    }
}

impl FromStr for Number {
    type Err = NumberError;

    fn from_str(text: &str) -> Result<Self, NumberError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => {
                (mantissa, exponent.parse::<i64>().map_err(|_| NumberError::Malformed)?)
            }
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = || whole.bytes().chain(fraction.bytes());
        let length = whole.len() + fraction.len();
        if length == 0 || !all().all(|byte| byte.is_ascii_digit()) {
            return Err(NumberError::Malformed);
        }
        let Some(leading) = all().position(|digit| digit != b'0') else {
            // DynamoDB holds even a zero to the exponent that it is written with.
            return check_range(exponent).map(|()| Self::ZERO);
        };
        let significant = length - leading - all().rev().take_while(|d| *d == b'0').count();
        let magnitude = exponent.saturating_add(whole.len() as i64 - leading as i64 - 1);
        check_range(magnitude)?;
        if significant > MAX_DIGITS as usize {
            return Err(NumberError::TooPrecise);
        }
        let digits =
            all().skip(leading).take(significant).fold(0, |n, d| n * 10 + u128::from(d - b'0'));
        Self::new(text.starts_with('-'), digits, magnitude + 1 - significant as i64)
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        // The place of the first digit, then the digits padded to one length: 1.5 and 1.25 compare
        // as 150… and 125…. Zero has no first digit, and its `None` is below every other size.
        let size = |n: &Self| {
            let padding = MAX_DIGITS - 1 - n.digits.checked_ilog10()?;
            Some((n.magnitude(), n.digits * 10u128.pow(padding)))
        };
        match (self.negative, other.negative) {
            (false, false) => size(self).cmp(&size(other)),
            (true, true) => size(other).cmp(&size(self)),
            (true, false) => Ordering::Less,
            (false, true) => Ordering::Greater,
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Neg for Number {
    type Output = Self;

    fn neg(self) -> Self {
        Self { negative: !self.negative && self.digits != 0, ..self }
    }
}

impl From<i64> for Number {
    fn from(n: i64) -> Self {
        // Nineteen digits are within every limit.
        Self::new(n < 0, n.unsigned_abs().into(), 0).unwrap_or(Self::ZERO)
    }
}

impl From<Number> for String {
    fn from(number: Number) -> Self {
        let (mut encoded, mut text) = (Vec::new(), Vec::new());
        number.encode(&mut encoded);
        Number::write_text(&encoded, &mut text);
        text.into_iter().map(char::from).collect()
    }
}

impl TryFrom<String> for Number {
    type Error = NumberError;

    fn try_from(text: String) -> Result<Self, NumberError> {
        text.parse()
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from(*self))
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
