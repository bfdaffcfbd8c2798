//! Converts and checks seccomp profiles. An SCC names a profile in the format of the deprecated seccomp annotations,
//! such as `runtime/default`. OpenShift still reads and writes those annotations on pods.

use k8s_openapi::api::core::v1::SeccompProfile;

use crate::api::security::Words;

pub const POD_ANNOTATION: &str = "seccomp.security.alpha.kubernetes.io/pod";
/// The runtime's default profile, and its former name.
const DEFAULT: [&str; 2] = ["runtime/default", "docker/default"];

pub fn container_annotation(container: &str) -> String {
    format!("container.seccomp.security.alpha.kubernetes.io/{container}")
}

pub fn name_of(SeccompProfile { type_, localhost_profile }: &SeccompProfile) -> String {
    match type_.as_str() {
        "RuntimeDefault" => DEFAULT[0].to_owned(),
        "Localhost" => format!("localhost/{}", localhost_profile.as_deref().unwrap_or_default()),
        _ => "unconfined".to_owned(),
    }
}

pub fn profile_named(name: &str) -> Option<SeccompProfile> {
    let localhost_profile = name.strip_prefix("localhost/").map(String::from);
    let type_ = match name {
        _ if localhost_profile.is_some() => "Localhost",
        _ if DEFAULT.contains(&name) => "RuntimeDefault",
        "unconfined" => "Unconfined",
        _ => return None,
    };
    Some(SeccompProfile { type_: type_.to_owned(), localhost_profile })
}

/// Returns an error message if the profile `name` is not among an SCC's `allowed` profiles.
pub fn objection(allowed: &Words, name: &str) -> Option<String> {
    if allowed.allows(name) || DEFAULT.contains(&name) && DEFAULT.iter().any(|default| allowed.has(default)) {
        return None;
    }
    Some(match allowed.as_slice() {
        [] => "seccomp may not be set".to_owned(),
        names => format!("{name} is not an allowed seccomp profile. Valid values are [{}]", names.join(" ")),
    })
}
