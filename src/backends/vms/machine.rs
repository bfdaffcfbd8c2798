//! Checks whether this machine has the processor and the memory to run VMs.

use std::fs;

use anyhow::{Context, Result, ensure};

/// The memory that QEMU needs on top of the guest's, including its cache of translated code.
const OVERHEAD_MIB: u64 = 256;

/// Whether the processor has virtualization extensions. `/dev/kvm` is no proof, since it may open on machines where
/// guests then hang.
#[cfg(feature = "libvirt")]
pub fn can_virtualize() -> bool {
    let flags = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    flags.split_whitespace().any(|flag| matches!(flag, "vmx" | "svm"))
}

/// Fails unless this many more VMs fit into the memory that is available now.
pub fn ensure_memory(count: u64, each_mib: u64) -> Result<()> {
    let report = fs::read_to_string("/proc/meminfo").context("cannot read /proc/meminfo")?;
    let kibibytes = report.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.split_whitespace().next());
    let available = kibibytes.context("/proc/meminfo has no MemAvailable")?.parse::<u64>()? / 1024;
    let each = each_mib.saturating_add(OVERHEAD_MIB);
    ensure!(
        count.saturating_mul(each) <= available,
        "too little memory: a VM needs {each} MiB, so there is room for {} and not for {count}; \
         ask for fewer or smaller VMs (--workers, --memory), or end other programs",
        available / each
    );
    Ok(())
}
