//! The fields of an Ignition config in version 3.5.
//!
//! Decoding drops every field that is not listed here. A rendered MachineConfig is named for a hash of what is left, so
//! adding or removing a field could rename the configs of stored clusters, and reboot their Nodes.

use serde::{Deserialize, Serialize};

/// Defines structs. A field before the semicolon is required, and each of those after it becomes an `Option`.
macro_rules! sections {
    ($($name:ident { $($required:ident: $type_:ty)?; $($field:ident $(as $key:literal)?: $inner:ty),* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            $(pub $required: $type_,)?
            $($(#[serde(rename = $key)])? pub $field: Option<$inner>,)*
        }
    )*};
}

sections! {
    Config { ignition: Ignition; kernel_arguments: KernelArguments, passwd: Passwd, storage: Storage, systemd: Systemd }
    KernelArguments { ; should_exist: Vec<String>, should_not_exist: Vec<String> }
    Resource { ; compression: String, http_headers: Vec<HttpHeadersItem>, source: String, verification: Verification }
    HttpHeadersItem { name: String; value: String }
    Verification { ; hash: String }

    Ignition { version: String; config: IgnitionConfig, proxy: Proxy, security: Security, timeouts: Timeouts }
    IgnitionConfig { ; merge: Vec<Resource>, replace: Resource }
    Proxy { ; http_proxy: String, https_proxy: String, no_proxy: Vec<String> }
    Security { ; tls: SecurityTls }
    SecurityTls { ; certificate_authorities: Vec<Resource> }
    Timeouts { ; http_response_headers: i64, http_total: i64 }

    Passwd { ; groups: Vec<Group>, users: Vec<User> }
    Group { name: String; gid: i64, password_hash: String, should_exist: bool, system: bool }
    User {
        name: String; gecos: String, groups: Vec<String>, home_dir: String, no_create_home: bool, no_log_init: bool,
        no_user_group: bool, password_hash: String, primary_group: String, shell: String, should_exist: bool,
        ssh_authorized_keys: Vec<String>, system: bool, uid: i64
    }

    Systemd { ; units: Vec<Unit> }
    Unit { name: String; contents: String, dropins: Vec<Dropin>, enabled: bool, mask: bool }
    Dropin { name: String; contents: String }

    Storage {
        ; directories: Vec<Directory>, disks: Vec<Disk>, files: Vec<File>, filesystems: Vec<Filesystem>,
        links: Vec<Link>, luks: Vec<Luks>, raid: Vec<Raid>
    }
    File {
        path: String; append: Vec<Resource>, contents: Resource, group: NodeGroup, mode: i64, overwrite: bool,
        user: NodeUser
    }
    Directory { path: String; group: NodeGroup, mode: i64, overwrite: bool, user: NodeUser }
    Link { path: String; group: NodeGroup, hard: bool, overwrite: bool, target: String, user: NodeUser }
    NodeGroup { ; id: i64, name: String }
    NodeUser { ; id: i64, name: String }
    Disk { device: String; partitions: Vec<Partition>, wipe_table: bool }
    Partition {
        ; guid: String, label: String, number: i64, resize: bool, should_exist: bool, size_mib as "sizeMiB": i64,
        start_mib as "startMiB": i64, type_guid: String, wipe_partition_entry: bool
    }
    Filesystem {
        device: String; format: String, label: String, mount_options: Vec<String>, options: Vec<String>, path: String,
        uuid: String, wipe_filesystem: bool
    }
    Raid { name: String; devices: Vec<String>, level: String, options: Vec<String>, spares: i64 }
    Luks {
        name: String; cex: Cex, clevis: Clevis, device: String, discard: bool, key_file: Resource, label: String,
        open_options: Vec<String>, options: Vec<String>, uuid: String, wipe_volume: bool
    }
    Cex { ; enabled: bool }
    Clevis { ; custom: ClevisCustom, tang: Vec<Tang>, threshold: i64, tpm2: bool }
    ClevisCustom { ; config: String, needs_network: bool, pin: String }
    Tang { ; advertisement: String, thumbprint: String, url: String }
}
