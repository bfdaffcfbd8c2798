//! Masks the credentials in a URL that a message quotes. Messages end up in logs, events and CI artifacts, whose
//! readers may not be allowed to read the object that the URL came from.

use std::fmt;

const MASK: &str = "xxxxx";

/// Displays a URL with its user, its password and its query masked. The query is masked because it may hold a token.
///
/// It does not parse the URL, since the URLs that messages quote are mostly malformed, often because a password has a
/// `/`, a `#` or an `@` in it. When in doubt, it masks more than it needs to.
#[derive(Clone, Copy)]
pub struct MaskedUrl<'a>(pub &'a str);

impl fmt::Display for MaskedUrl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, rest) = split_scheme(self.0);
        let (location, query) = rest.split_once('?').map_or((rest, None), |(location, query)| (location, Some(query)));
        f.write_str(scheme)?;
        // An `@` after the first `?` means either that the password contains a `?`, or that the query contains an `@`.
        // The two cases look the same, so everything after the scheme is masked.
        if query.is_some_and(|query| query.contains('@')) {
            return f.write_str(MASK);
        }
        match without_digest(location).rfind('@') {
            Some(end_of_password) => write!(f, "{MASK}{}", &location[end_of_password..])?,
            None => f.write_str(location)?,
        }
        query.map_or(Ok(()), |_| write!(f, "?{MASK}"))
    }
}

/// Splits a URL after its `://`. The first part is empty if there is no scheme.
fn split_scheme(url: &str) -> (&str, &str) {
    let is_scheme = |text: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || "+-._".contains(it));
    let scheme = url.split_once("://").map(|(scheme, _)| scheme).filter(|scheme| is_scheme(scheme));
    url.split_at(scheme.map_or(0, |scheme| scheme.len() + "://".len()))
}

/// Cuts off an OCI image's digest, so that the `@` before it is not taken for the end of a password.
fn without_digest(location: &str) -> &str {
    let pinned = location.rsplit_once("@sha256:").filter(|(_, digest)| digest.chars().all(|it| it.is_ascii_hexdigit()));
    pinned.map_or(location, |(image, _)| image)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn credentials_are_masked_and_the_rest_stays() {
        for (url, shown) in [
            ("redfish+https://[fd00::1]:8000/redfish/v1", "redfish+https://[fd00::1]:8000/redfish/v1"),
            ("oci://images.example/a@sha256:0f", "oci://images.example/a@sha256:0f"),
            ("oci://me:secret@images.example/a@sha256:0f", "oci://xxxxx@images.example/a@sha256:0f"),
            ("idrac://root:secret@bmc.example/path", "idrac://xxxxx@bmc.example/path"),
            ("https://token@images.example", "https://xxxxx@images.example"),
            ("root:se://cret@bmc.example:port", "xxxxx@bmc.example:port"),
            ("ipmi://root:s/e#c r@ét@bmc.example", "ipmi://xxxxx@bmc.example"),
            ("ipmi://root:se?cret@bmc.example", "ipmi://xxxxx"),
            ("https://images.example/a?api_key=secret", "https://images.example/a?xxxxx"),
            ("", ""),
        ] {
            assert_eq!(MaskedUrl(url).to_string(), shown);
        }
    }

    proptest! {
        #[test]
        fn no_part_of_a_password_shows(scheme in "(ipmi://)?", password in "[A-Z:/?#@% É]{1,12}") {
            let shown = MaskedUrl(&format!("{scheme}root:{password}@bmc.example/v1")).to_string();
            prop_assert!(!shown.contains(char::is_uppercase), "{shown}");
        }
    }
}
