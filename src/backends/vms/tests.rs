//! Tests of the hypervisor on libvirt's `test:///default` driver, whose state all connections of a process share.

use std::{
    fs,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicIsize, Ordering},
    },
};

use anyhow::Result;
use jiff::Timestamp;
use tempfile::TempDir;
use uuid::Uuid;
use virt::{connect::Connect, storage_pool::StoragePool, storage_vol::StorageVol};

use super::{
    libvirt::{Libvirt, Pool},
    record::VmRecord,
    *,
};
use crate::{
    api::{
        identity::{Digest, InstanceId},
        meta::Meta,
    },
    engine::{Effect, ExternalStore, Outcome},
    model::domain::{Domain, DomainSpec, DomainState, Owner, OwnerKind, PowerAction},
};

const URI: &str = "test:///default";

/// Wraps libvirt to simulate a crash. It counts `lives` down before and after each call, and panics at zero.
struct Mortal {
    real: Box<dyn Libvirt>,
    lives: Arc<AtomicIsize>,
}

impl Mortal {
    fn call<T>(&self, call: impl FnOnce(&dyn Libvirt) -> T) -> T {
        let live = || (self.lives.fetch_sub(1, Ordering::Relaxed) == 0).then(|| panic::resume_unwind(Box::new(())));
        live();
        let result = call(&*self.real);
        live();
        result
    }
}

macro_rules! mortal {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        impl Libvirt for Mortal {
            $(fn $name(&self, $($argument: $type),*) -> Result<$result> { self.call(|real| real.$name($($argument),*)) })*
        }
    };
}

mortal! {
    accelerator() -> Accelerator;
    state(domain: Uuid) -> DomainState;
    define(xml: &str) -> ();
    start(domain: Uuid) -> ();
    shut_down(domain: Uuid) -> ();
    destroy(domain: Uuid) -> ();
    undefine(domain: Uuid) -> ();
    create_volume(pool: &Pool, name: &str, xml: &str) -> ();
    delete_volume(pool: &Pool, name: &str) -> ();
    close_pool(pool: &Pool) -> ();
}

struct Bench {
    folder: VmFolder,
    /// This connection keeps the test driver's state alive while no emulator is connected.
    witness: Connect,
    _temporary: TempDir,
}

impl Bench {
    fn new() -> Self {
        // The folder's name tests escaping. If it were not escaped, `<a>&"` would be read as XML markup, `{name}` as a
        // template's placeholder, and the comma as the start of another QEMU option.
        let temporary = TempDir::with_prefix("<a>&\"{name},").unwrap();
        let settings = Settings::new(&format!("c{}", fastrand::u64(..)), temporary.path().to_owned());
        let folder = VmFolder { path: temporary.path().join("vms"), settings };
        Self { folder, witness: Connect::open(Some(URI)).unwrap(), _temporary: temporary }
    }

    /// Runs `work` on a newly opened `Hypervisor`, as a restarted emulator would. A crash can be simulated just before
    /// and just after each libvirt call: the first `lives` of these points are passed safely, and the next one crashes.
    /// Returns `None` if the crash came before `work` finished.
    fn run<T>(&self, lives: isize, work: impl FnOnce(&Hypervisor) -> T) -> Option<T> {
        let lives = Arc::new(AtomicIsize::new(lives));
        let connect =
            move || Ok(Box::new(Mortal { real: connect(Some(URI))?, lives: lives.clone() }) as Box<dyn Libvirt>);
        let hypervisor = Hypervisor::open(self.folder.clone(), connect, |_| Ok(Vec::new())).unwrap();
        match panic::catch_unwind(AssertUnwindSafe(|| work(&hypervisor))) {
            Ok(result) => Some(result),
            Err(cause) if cause.is::<()>() => None,
            Err(cause) => panic::resume_unwind(cause),
        }
    }

    fn finish<T>(&self, work: impl FnOnce(&Hypervisor) -> T) -> T {
        self.run(isize::MAX, work).unwrap()
    }

    /// Lists everything that libvirt holds under the cluster's name, and the VMs' files.
    fn inventory(&self) -> Vec<String> {
        let is_ours = |name: &String| name.starts_with(&self.folder.settings.cluster);
        let domains = self.witness.list_all_domains(0).unwrap();
        let domains = domains.iter().map(|domain| domain.get_name().unwrap()).filter(is_ours).map(|_| "domain");
        let pools = self.witness.list_all_storage_pools(0).unwrap();
        let pools = pools.iter().filter(|pool| is_ours(&pool.get_name().unwrap()));
        let storage =
            pools.flat_map(|pool| [vec!["pool"], vec!["volume"; pool.list_volumes().unwrap().len()]].concat());
        let files = fs::read_dir(self.folder.records()).into_iter().flatten().map(|_| "file");
        domains.chain(storage).chain(files).map(str::to_owned).collect()
    }

    fn by_hand(&self, domain: &Domain) -> virt::domain::Domain {
        virt::domain::Domain::lookup_by_uuid(&self.witness, self.folder.uuid(domain)).unwrap()
    }
}

fn new_domain(node: &str) -> Domain {
    let owner = Owner { kind: OwnerKind::Machine, namespace: "n".into(), name: node.into(), uid: "u".into() };
    Domain::new(&InstanceId(Digest::of(&[&node])).to_string(), DomainSpec::new(owner))
}

fn find(hypervisor: &Hypervisor, node: &str) -> Option<Domain> {
    hypervisor.lock().records.get(new_domain(node).short_name()).map(|record| record.domain.clone())
}

/// Creates and boots a VM as a planner would, whatever an earlier attempt has left.
fn boot(hypervisor: &Hypervisor, node: &str) -> Domain {
    hypervisor.poll();
    hypervisor.request(&Effect::create(&new_domain(node))).unwrap();
    let order = Effect::patch(&find(hypervisor, node).unwrap(), |it| it.spec.give(PowerAction::Boot, Timestamp::now()));
    assert!(matches!(hypervisor.request(&order.unwrap()), Ok(Outcome::Object(_))));
    find(hypervisor, node).unwrap()
}

fn delete(hypervisor: &Hypervisor, node: &str) {
    if let Some(domain) = find(hypervisor, node) {
        let outcome = hypervisor.request(&Effect::delete(&domain));
        assert!(matches!(outcome, Ok(Outcome::Accepted)), "{outcome:?}");
    }
}

const ONE_VM: [&str; 5] = ["domain", "pool", "volume", "file", "file"];

#[test]
fn a_creation_that_was_killed_at_any_step_can_be_finished_or_undone() {
    for finishes in [true, false] {
        let deaths = (0..).take_while(|lives| {
            let bench = Bench::new();
            let died = bench.run(*lives, |it| boot(it, "a")).is_none();
            if finishes {
                let status = bench.finish(|it| boot(it, "a")).observed();
                assert_eq!((status.state, status.failure), (DomainState::Running, None), "step {lives}");
                assert_eq!(bench.inventory(), ONE_VM, "step {lives}");
            }
            bench.finish(|it| delete(it, "a"));
            assert_eq!(bench.inventory(), [""; 0], "step {lives}");
            died
        });
        assert_eq!(deaths.count(), 14);
    }
}

#[test]
fn a_deletion_that_was_killed_at_any_step_leaks_nothing() {
    let deaths = (0..).take_while(|lives| {
        let bench = Bench::new();
        bench.finish(|it| boot(it, "a"));
        let died = bench.run(*lives, |it| delete(it, "a")).is_none();
        bench.finish(|it| (it.poll(), delete(it, "a")));
        assert_eq!(bench.inventory(), [""; 0], "step {lives}");
        died
    });
    assert_eq!(deaths.count(), 8);
}

#[test]
fn a_domain_that_was_undefined_by_hand_is_reported_and_its_volume_removed() {
    let bench = Bench::new();
    bench.finish(|hypervisor| {
        let domain = bench.by_hand(&boot(hypervisor, "a"));
        let polled = || (hypervisor.poll(), find(hypervisor, "a").unwrap().observed().state).1;
        domain.destroy().unwrap();
        assert_eq!(polled(), DomainState::Shutoff);
        domain.undefine().unwrap();
        assert_eq!(polled(), DomainState::Undefined);
        assert!(boot(hypervisor, "a").observed().failure.unwrap().contains("undefined by hand"));
        delete(hypervisor, "a");
    });
    assert_eq!(bench.inventory(), [""; 0]);
}

#[test]
fn vms_that_were_shut_down_start_with_the_next_emulator() {
    let bench = Bench::new();
    let domain = bench.by_hand(&bench.finish(|it| boot(it, "a")));
    bench.finish(Hypervisor::shut_down).unwrap();
    assert!(!domain.is_active().unwrap());
    assert_eq!(bench.finish(|it| (it.poll(), find(it, "a").unwrap()).1).observed().boots, 2);
    assert!(domain.is_active().unwrap());
}

#[test]
fn a_foreign_domain_and_volume_with_our_very_names_are_untouched() {
    let bench = Bench::new();
    let ours = new_domain("a");
    let (name, volume) = (bench.folder.domain_name(&ours), bench.folder.volume_name(&ours));
    let xml = format!("<domain type='test'><name>{name}</name><memory>1024</memory><os><type>hvm</type></os></domain>");
    let foreign = virt::domain::Domain::define_xml(&bench.witness, &xml).unwrap();
    foreign.create().unwrap();
    let pool = StoragePool::lookup_by_name(&bench.witness, "default-pool").unwrap();
    StorageVol::create_xml(&pool, &format!("<volume><name>{volume}</name><capacity>1</capacity></volume>"), 0).unwrap();

    bench.finish(|hypervisor| {
        assert!(boot(hypervisor, "a").observed().failure.unwrap().contains("already exists"));
        boot(hypervisor, "b");
        hypervisor.remove_all().unwrap();
    });
    assert!(foreign.is_active().unwrap() && StorageVol::lookup_by_name(&pool, &volume).is_ok());
    assert_eq!(bench.inventory(), ["domain"]);
}

#[test]
fn a_hostile_name_stays_text() {
    let (bench, node) = (Bench::new(), "a<vcpu>9&amp;\"{uuid}'$(x)");
    let domain = bench.finish(|it| boot(it, node));
    assert_eq!(domain.observed().failure, None);
    assert!(bench.by_hand(&domain).get_name().unwrap().contains(node));
    let record = VmRecord::new(domain, "/".into());
    assert!(xml::domain(&bench.folder, &record, Accelerator::Tcg).contains("local.path=/"));
    assert_eq!(xml::domain(&bench.folder, &record, Accelerator::Tcg).matches("{name},,").count(), 2);
}

#[test]
fn a_vm_that_cannot_fit_is_refused_before_anything_is_made() {
    let bench = Bench::new();
    let mut huge = new_domain("a");
    huge.spec.memory_mib = 1 << 40;
    let failure = bench.finish(|it| (it.request(&Effect::create(&huge)).unwrap(), boot(it, "a")).1).observed().failure;
    assert!(failure.unwrap().contains("too little memory"));
    assert_eq!(bench.inventory(), ["file"]);
}
