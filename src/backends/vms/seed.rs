//! The disk from which a guest learns which node it is. `libvirt/guest/boot` reads it.

use std::path::Path;

use anyhow::Result;

use crate::{
    api::keys,
    model::domain::{Domain, LIBVIRT},
    system::durable,
};

/// The certificates and kubeconfigs of one node, by the names of their files.
pub type Credentials = Vec<(&'static str, String)>;

pub fn write(path: &Path, domain: &Domain, credentials: Credentials) -> Result<()> {
    let files = [("environment", environment(domain)?)].into_iter().chain(credentials);
    durable::write_with(path, |file| {
        let mut archive = tar::Builder::new(file);
        for (name, content) in files {
            archive.append_data(&mut header(content.len() as u64), name, content.as_bytes())?;
        }
        Ok(archive.finish()?)
    })
}

pub(super) fn header(size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(0o600);
    header
}

/// Writes the guest's settings as variable assignments for a shell.
fn environment(domain: &Domain) -> Result<String> {
    let [a, b, c, _] = domain.pod_gateway().octets();
    let variables = [
        ("NODE", domain.spec.node.clone()),
        ("INSTANCE", domain.instance().to_string()),
        ("PROVIDER_ID", domain.spec.provider_id.clone().unwrap_or_default()),
        ("LABELS", format!("{}={LIBVIRT}", keys::BACKEND)),
        ("ADDRESS", domain.address().to_string()),
        ("POD_PREFIX", format!("{a}.{b}.{c}")),
        ("KUBELET", domain.spec.kubelet.to_string()),
        ("KUBELET_PORT", domain.kubelet_endpoint().port().to_string()),
    ];
    variables.iter().map(|(name, value)| Ok(format!("{name}={}\n", shlex::try_quote(value)?))).collect()
}
