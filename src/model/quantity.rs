//! Kubernetes quantities: `500m`, `1.5`, `64Gi`, `1e3`.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity such as 500m, 2, 512Mi or 64Gi")]
pub struct QuantityError(String);

/// Parses a quantity into thousandths of its unit, rounded away from zero as Kubernetes rounds it.
pub fn parse_millis(text: &str) -> Result<i128, QuantityError> {
    millis(text.trim()).ok_or_else(|| QuantityError(text.to_owned()))
}

fn millis(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let (twos, tens) = powers(suffix)?;

    let digits = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(1 << twos)?;
    let tens = i32::from(tens) + 3 - i32::try_from(fraction.len()).ok()?;
    let scale = 10_u128.checked_pow(tens.unsigned_abs())?;
    let size = i128::try_from(if tens < 0 { digits.div_ceil(scale) } else { digits.checked_mul(scale)? }).ok()?;
    Some(if text.starts_with('-') { -size } else { size })
}

/// The powers of two and of ten that a suffix stands for.
fn powers(suffix: &str) -> Option<(u32, i8)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let binary = BINARY.into_iter().zip((10..).step_by(10).map(|twos| (twos, 0)));
    let decimal = DECIMAL.into_iter().zip((-9..).step_by(3).map(|tens| (0, tens)));
    match binary.chain(decimal).find(|(name, _)| *name == suffix) {
        Some((_, powers)) => Some(powers),
        None => Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

/// Formats bytes in the largest of Gi, Mi and Ki that divides them evenly, or else in whole Ki.
pub fn format_bytes(bytes: u64) -> String {
    match bytes.trailing_zeros() {
        64 => "0".to_owned(),
        30.. => format!("{}Gi", bytes >> 30),
        20.. => format!("{}Mi", bytes >> 20),
        _ => format!("{}Ki", bytes >> 10),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quantities_are_read_as_in_kubernetes() {
        for (text, millis) in [
            ("500m", 500),
            ("1.5", 1500),
            (".5Ki", 512_000),
            ("64Gi", (64 << 30) * 1000),
            ("2G", 2_000_000_000_000),
            ("1E", 10_i128.pow(21)),
            ("12e-1", 1200),
            ("1n", 1),
            ("-2", -2000),
        ] {
            assert_eq!(parse_millis(text), Ok(millis), "{text}");
        }
        for text in ["", "Gi", "1.2.3", "1GB", "1 Gi", "--1", "1e99"] {
            assert_eq!(parse_millis(text), Err(QuantityError(text.into())));
        }
    }

    proptest! {
        #[test]
        fn a_unit_is_the_same_as_its_factor(number: u32) {
            prop_assert_eq!(parse_millis(&format!("{number}Mi")), Ok((i128::from(number) << 20) * 1000));
            prop_assert_eq!(parse_millis(&format!("{number}k")), parse_millis(&format!("{number}000")));
        }

        #[test]
        fn no_text_panics(text in "[-+]?[0-9.]{0,45}[a-zA-Z]{0,2}-?[0-9]{0,3}") {
            let _ = parse_millis(&text);
        }
    }
}
