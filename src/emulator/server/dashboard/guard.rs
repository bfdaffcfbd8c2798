//! Keeps other sites from reading the dashboard, and the dashboard from running anything but its own scripts.

use axum::{
    extract::Request,
    http::{
        StatusCode,
        header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, HeaderName, X_CONTENT_TYPE_OPTIONS},
        uri::Authority,
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use url::Host;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub async fn guard(request: Request, next: Next) -> Response {
    if !request.headers().get(HOST).and_then(|host| host.to_str().ok()).is_some_and(is_beyond_dns) {
        let advice = "The dashboard answers only to localhost and to IP addresses; put one of those in the URL.\n";
        return (StatusCode::FORBIDDEN, advice).into_response();
    }
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    (headers, next.run(request).await).into_response()
}

/// Whether a `Host` header is `localhost` or an IP address. Other names are refused, since a hostile site can point its
/// own DNS name at this listener (DNS rebinding). Any port is allowed, since a tunnel changes the port.
fn is_beyond_dns(host: &str) -> bool {
    match host.parse::<Authority>().ok().and_then(|authority| Host::parse(authority.host()).ok()) {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(_) | Host::Ipv6(_)) => true,
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_localhost_and_addresses_are_served() {
        for host in ["localhost", "LocalHost:8080", "127.0.0.1:1", "[::1]:8080", "192.0.2.1"] {
            assert!(is_beyond_dns(host), "{host}");
        }
        for host in ["", "rebound.test", "localhost.rebound.test:80", "127.0.0.1.rebound.test", "localhost/x"] {
            assert!(!is_beyond_dns(host), "{host}");
        }
    }
}
