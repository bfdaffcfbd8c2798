//! Reads a `LibvirtMachineProviderConfig`. Decoding is lenient, as upstream's is.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{Machine, masked::MaskedUrl},
    controllers::machine::pending::Misconfigured,
    model::{
        domain::{DISK_BYTES, DomainSpec, LEAST_MEMORY_MIB, Owner, OwnerKind},
        quantity,
    },
};

const KIND: &str = "LibvirtMachineProviderConfig";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    uri: String,
    domain_memory: u64,
    domain_vcpu: u32,
    volume: Option<Volume>,
    network_interface_name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    pool_name: String,
    #[serde(rename = "baseVolumeID")]
    base_volume_id: String,
    volume_size: Option<Value>,
}

pub fn is_libvirt(provider_spec: &Value) -> bool {
    provider_spec.get("kind").and_then(Value::as_str) == Some(KIND)
}

impl Config {
    pub fn of(machine: &Machine) -> Result<Self, Misconfigured> {
        Self::read(machine.spec.provider_spec.value.as_ref().unwrap_or(&Value::Null))
    }

    pub fn read(value: &Value) -> Result<Self, Misconfigured> {
        let config: Self =
            serde_path_to_error::deserialize(value).map_err(|error| Misconfigured::Unreadable(error.to_string()))?;
        if config.domain_memory < LEAST_MEMORY_MIB {
            return Err(Misconfigured::Invalid(format!("domainMemory must be at least {LEAST_MEMORY_MIB} (MiB)")));
        }
        if config.domain_vcpu == 0 {
            return Err(Misconfigured::Invalid("domainVcpu must be at least 1".to_owned()));
        }
        config.disk_bytes()?;
        Ok(config)
    }

    pub fn domain(&self, machine: &Machine) -> Result<DomainSpec, Misconfigured> {
        Ok(DomainSpec {
            cpus: self.domain_vcpu,
            memory_mib: self.domain_memory,
            disk_bytes: self.disk_bytes()?,
            ..DomainSpec::new(Owner::new(OwnerKind::Machine, machine))
        })
    }

    fn disk_bytes(&self) -> Result<u64, Misconfigured> {
        let text = match self.volume.as_ref().and_then(|volume| volume.volume_size.as_ref()) {
            None => return Ok(DISK_BYTES),
            Some(Value::String(text)) => text.clone(),
            Some(number) => number.to_string(),
        };
        let millis = quantity::parse_millis(&text)
            .map_err(|error| Misconfigured::Unreadable(format!("volume.volumeSize: {error}")))?;
        Ok(u64::try_from(millis / 1000).unwrap_or_default().max(DISK_BYTES))
    }

    /// Lists the libvirt URI, network, pool and volume that the config names. fauxmetal ignores them and uses its own.
    pub fn foreign_names(&self) -> Vec<String> {
        let uri = MaskedUrl(&self.uri).to_string();
        let volume = self.volume.iter().flat_map(|volume| {
            [("volume.poolName", &volume.pool_name), ("volume.baseVolumeID", &volume.base_volume_id)]
        });
        let fields = [("uri", &uri), ("networkInterfaceName", &self.network_interface_name)];
        let named = fields.into_iter().chain(volume).filter(|(_, value)| !value.is_empty());
        named.map(|(field, value)| format!("{field} {value:?}")).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_volume_is_never_smaller_than_the_image() {
        let bytes = |size| {
            let config = json!({"domainMemory": 1024, "domainVcpu": 1, "volume": {"volumeSize": size}, "other": 1});
            Config::read(&config).and_then(|config| config.disk_bytes())
        };
        assert_eq!(bytes(json!("1Gi")), Ok(DISK_BYTES));
        assert_eq!(bytes(json!("20Gi")), Ok(20 << 30));
        assert_eq!(bytes(json!(34359738368_u64)), Ok(32 << 30));
        assert!(bytes(json!("big")).unwrap_err().to_string().contains("volume.volumeSize"));
    }

    #[test]
    fn a_bad_size_names_its_field() {
        let complaint = |value| Config::read(&value).unwrap_err().to_string();
        assert!(complaint(json!({"domainVcpu": 1})).starts_with("domainMemory must"));
        assert!(complaint(json!({"domainMemory": 1024})).starts_with("domainVcpu must"));
        assert!(complaint(json!({"domainMemory": "1Gi"})).contains("domainMemory: invalid type"));
    }
}
