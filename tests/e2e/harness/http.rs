//! An HTTP client for the emulator's own endpoints.

use reqwest::{Client, ClientBuilder};

/// The endpoints are on loopback, so the client ignores any proxy in the environment.
pub fn http_builder() -> ClientBuilder {
    #[expect(deprecated, reason = "ring is the one provider that the program has")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy()
}

pub fn http_client() -> Client {
    http_builder().build().unwrap()
}
