//! Label, annotation, taint and finalizer keys.

/// Machine label: the cluster's name. A Machine without it is not provisioned.
pub const CLUSTER: &str = "machine.openshift.io/cluster-api-cluster";
/// Machine label: `master` or `worker`.
pub const MACHINE_ROLE: &str = "machine.openshift.io/cluster-api-machine-role";
/// Machine label: by convention it has the same value as [`MACHINE_ROLE`].
pub const MACHINE_TYPE: &str = "machine.openshift.io/cluster-api-machine-type";
/// Machine label: by convention the name of its set.
pub const MACHINE_SET: &str = "machine.openshift.io/cluster-api-machineset";
/// Machine annotations: if either has a non-empty value, a scale-down deletes this Machine first.
pub const DELETE_MACHINE: [&str; 2] =
    ["machine.openshift.io/delete-machine", "machine.openshift.io/cluster-api-delete-machine"];
/// Machine annotation: its presence skips the drain.
pub const EXCLUDE_NODE_DRAINING: &str = "machine.openshift.io/exclude-node-draining";
/// Machine annotation: the state of the Machine's instance, as its provider names it, such as `provisioned`.
pub const INSTANCE_STATE: &str = "machine.openshift.io/instance-state";
/// Machine annotation: `namespace/name` of its host.
pub const HOST: &str = "metal3.io/BareMetalHost";
/// Machine annotation: the ID of its instance, which its Node reports as `nodeInfo.machineID`.
pub const INSTANCE: &str = "fauxmetal.test/instance";
/// Machine annotation: a duration or `never`, which overrides the cluster's deletion deadline.
pub const DELETION_DEADLINE: &str = "fauxmetal.test/deletion-deadline";
/// Machine finalizer.
pub const MACHINE_FINALIZER: &str = "machine.machine.openshift.io";

/// Machine label: the Machine is a spot instance, which a cloud may terminate at any time. The default
/// MachineHealthCheck selects Machines by this label.
pub const INTERRUPTIBLE: &str = "machine.openshift.io/interruptible-instance";
/// MachineHealthCheck annotation: its presence pauses the check, so that no Machine is remediated.
pub const HEALTH_CHECK_PAUSED: &str = "cluster.x-k8s.io/paused";
/// Health check annotation: with the value `external-baremetal`, unhealthy Machines are power-cycled instead of
/// deleted.
pub const REMEDIATION_STRATEGY: &str = "machine.openshift.io/remediation-strategy";
/// Machine annotation: its presence asks for a power cycle.
pub const EXTERNAL_REMEDIATION: &str = "host.metal3.io/external-remediation";
/// Machine annotation: remediation has powered off the Machine's host and deleted its Node.
pub const POWERED_OFF_FOR_REMEDIATION: &str = "remediation.metal3.io/powered-off-for-remediation";
/// Machine annotation: the time by which its Node must have returned after a remediation's power cycle. If the Node is
/// not back by then, the Machine is deleted, provided that it is one that its MachineSet can replace.
pub const POWER_ON_DEADLINE: &str = "remediation.metal3.io/power-on-will-timeout-at";
/// Machine or Metal3Remediation annotation: the labels of the deleted Node, as JSON.
pub const NODE_LABELS_BACKUP: &str = "remediation.metal3.io/node-labels-backup";
/// Machine or Metal3Remediation annotation: the annotations of the deleted Node, as JSON.
pub const NODE_ANNOTATIONS_BACKUP: &str = "remediation.metal3.io/node-annotations-backup";
/// Remediation request annotation: the name of its template.
pub const CLONED_FROM_NAME: &str = "machine.openshift.io/cloned-from-name";
/// Remediation request annotation: `Kind.group` of its template.
pub const CLONED_FROM_GROUP_KIND: &str = "machine.openshift.io/cloned-from-groupkind";
/// Metal3Remediation finalizer.
pub const REMEDIATION_FINALIZER: &str = "metal3remediation.infrastructure.cluster.x-k8s.io";
/// Host annotation: keeps the host powered off during the power cycle of a Machine with [`EXTERNAL_REMEDIATION`].
pub const FENCED_FOR_MACHINE: &str = "reboot.metal3.io/capbm-requested-power-off";
/// Prefix of a host annotation that keeps the host powered off for a Metal3Remediation, whose UID is the suffix.
pub const FENCED_FOR_REMEDIATION: &str = "reboot.metal3.io/metal3-remediation-";
/// Host annotation: remediation has given up on the host, since no power cycle has cured it.
pub const UNHEALTHY_HOST: &str = "capi.metal3.io/unhealthy";

/// MachineSet annotation: its presence keeps `spec.replicas` equal to the number of hosts that match the set's
/// `hostSelector`.
pub const AUTOSCALE_TO_HOSTS: &str = "metal3.io/autoscale-to-hosts";
/// MachineSet annotations, the current key and the older one: the number of CPUs that a new Node would have.
pub const CAPACITY_CPU: [&str; 2] = ["capacity.cluster-autoscaler.kubernetes.io/cpu", "machine.openshift.io/vCPU"];
/// MachineSet annotations: the memory that a new Node would have. The first key's value is a quantity, and the second,
/// older key's value is a number of MiB.
pub const CAPACITY_MEMORY: [&str; 2] =
    ["capacity.cluster-autoscaler.kubernetes.io/memory", "machine.openshift.io/memoryMb"];
/// MachineSet annotation: the labels that a new Node would have, for the cluster-autoscaler to read.
pub const CAPACITY_LABELS: &str = "capacity.cluster-autoscaler.kubernetes.io/labels";
/// MachineSet annotation: the capacity that fauxmetal last wrote, so that it can tell its own values from a user's.
pub const DETECTED_CAPACITY: &str = "fauxmetal.test/detected-capacity";
/// MachineSet annotations: the minimum and maximum number of replicas that the cluster-autoscaler may set.
pub(crate) const AUTOSCALER_LIMITS: [&str; 2] = [
    "machine.openshift.io/cluster-api-autoscaler-node-group-min-size",
    "machine.openshift.io/cluster-api-autoscaler-node-group-max-size",
];

/// Node annotation: `namespace/name` of its Machine.
pub const NODE_MACHINE: &str = "machine.openshift.io/machine";
/// Node annotation: the control-plane Node that is drained before this one.
pub(crate) const CORDON_AFTER: &str = "fauxmetal.test/cordon-after";
/// Node label: the backend that runs the Node, which is a simulated stub or a libvirt VM. fauxmetal touches no Node
/// that lacks this label. The same key is also used as a host annotation, which picks the host's backend.
pub const BACKEND: &str = "fauxmetal.test/backend";
/// Node taint that keeps real workloads off emulated Nodes in a cluster that has real Nodes too.
pub const STUB_TAINT: &str = "fauxmetal.test/stub";
/// Node label and taint of a master.
pub const ROLE_MASTER: &str = "node-role.kubernetes.io/master";
/// Node label of a master.
pub const ROLE_CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
/// Node label of a worker.
pub const ROLE_WORKER: &str = "node-role.kubernetes.io/worker";
/// Node finalizer that old releases of the bare-metal actuator added and never removed.
pub const LEGACY_NODE_FINALIZER: &str = "metal3.io/capbm";

/// MachineConfig label: by convention the name of the pool that it is for.
pub const CONFIG_ROLE: &str = "machineconfiguration.openshift.io/role";
/// MachineConfig annotation: the release of OpenShift for which this config was rendered.
pub const RELEASE_VERSION: &str = "machineconfiguration.openshift.io/release-image-version";
/// MachineConfigPool label: an upgrade of the cluster waits for this pool.
pub const REQUIRED_FOR_UPGRADE: &str = "operator.machineconfiguration.openshift.io/required-for-upgrade";
/// MachineConfig annotation: the version of the controller that generated this config.
pub const GENERATED_BY: &str = "machineconfiguration.openshift.io/generated-by-controller-version";
/// KubeletConfig annotation: the suffix that keeps the names of its MachineConfigs apart from those of other
/// KubeletConfigs.
pub const CONFIG_NAME_SUFFIX: &str = "machineconfiguration.openshift.io/mc-name-suffix";
/// Node annotation: the rendered MachineConfig that is in force.
pub const CURRENT_CONFIG: &str = "machineconfiguration.openshift.io/currentConfig";
/// Node annotation: the rendered MachineConfig that its pool wants it to have.
pub const DESIRED_CONFIG: &str = "machineconfiguration.openshift.io/desiredConfig";
/// Node annotation: `Done`, `Working`, `Degraded` or `Unreconcilable`.
pub const CONFIG_STATE: &str = "machineconfiguration.openshift.io/state";
/// Node annotation: why its update fails.
pub const CONFIG_REASON: &str = "machineconfiguration.openshift.io/reason";
/// Node annotation: asks for a drain or an uncordon. The value is `drain-` or `uncordon-`, followed by the name of a
/// rendered MachineConfig.
pub const DESIRED_DRAIN: &str = "machineconfiguration.openshift.io/desiredDrain";
/// Node annotation: a copy of [`DESIRED_DRAIN`], written once the drain or uncordon is done.
pub const LAST_APPLIED_DRAIN: &str = "machineconfiguration.openshift.io/lastAppliedDrain";
/// Node annotation: `Rebooting` while the Node reboots for an update.
pub const POST_CONFIG_ACTION: &str = "machineconfiguration.openshift.io/post-config-action";
/// Node annotation: a copy of the Infrastructure's `status.controlPlaneTopology`.
pub const CONTROL_PLANE_TOPOLOGY: &str = "machineconfiguration.openshift.io/controlPlaneTopology";
/// Node annotation: its kubelet's request for a serving certificate has yet to be approved.
pub const AWAITS_SERVING_CERTIFICATE: &str = "fauxmetal.test/awaits-serving-certificate";
/// Node annotation: the Node was cordoned by a MachineConfig update and not by someone else, so the update may uncordon
/// it.
pub const CORDONED_FOR_UPDATE: &str = "fauxmetal.test/cordoned-for-update";
/// Node annotation: the rendered MachineConfig that takes effect at the next boot. The value also identifies the boot
/// during which it was written, so that a different boot ID shows that the Node has rebooted since.
pub const PENDING_CONFIG: &str = "fauxmetal.test/pending-config";
/// Node taint: the Node's pool has a new config, and the Node's update has not begun.
pub const UPDATE_TAINT: &str = "UpdateInProgress";
/// PerformanceProfile annotation: while it is `true`, the objects that are generated from the profile are not written.
pub const PAUSE_PROFILE: &str = "performance.openshift.io/pause-reconcile";
/// PerformanceProfile annotation: JSON with the base settings of the KubeletConfig that is generated from the profile.
pub const PROFILE_KUBELET_CONFIG: &str = "kubeletconfig.experimental";
/// PerformanceProfile finalizer.
pub const PROFILE_FINALIZER: &str = "foreground-deletion";

/// Pod annotation: how long the pod's containers take to become ready after they start.
pub const READY_AFTER: &str = "fauxmetal.test/ready-after";
/// Pod annotation: how long the pod's containers run before they exit.
pub const RUN_FOR: &str = "fauxmetal.test/run-for";
/// Pod annotation: the code with which its containers exit after [`RUN_FOR`].
pub const EXIT_CODE: &str = "fauxmetal.test/exit-code";
/// Pod annotation: how long the pod takes to stop, or `never`. The grace period is the upper limit.
pub const STOP_AFTER: &str = "fauxmetal.test/stop-after";

/// Host finalizer.
pub const HOST_FINALIZER: &str = "baremetalhost.metal3.io";
/// Host annotation: its presence stops all work on the host.
pub const PAUSED: &str = "baremetalhost.metal3.io/paused";
/// Host annotation: its presence freezes the host's state and power.
pub const DETACHED: &str = "baremetalhost.metal3.io/detached";
/// Host annotation: JSON that becomes the status of a host that has none.
pub const HOST_STATUS: &str = "baremetalhost.metal3.io/status";
/// Host annotation: asks for one power cycle. With a `/suffix` on the key, the host stays off until the annotation is
/// removed.
pub const REBOOT: &str = "reboot.metal3.io";
/// Host annotation: the value `disabled` skips inspection, and an empty value asks for a new inspection.
pub const INSPECT: &str = "inspect.metal3.io";
/// Host annotation: JSON that becomes `status.hardware`.
pub const HARDWARE_DETAILS: &str = "inspect.metal3.io/hardwaredetails";
/// Host annotation: the number of CPUs that inspection finds.
pub const HOST_CPUS: &str = "fauxmetal.test/cpus";
/// Host annotation: the memory that inspection finds, in MiB.
pub const HOST_MEMORY_MIB: &str = "fauxmetal.test/memory-mib";
/// Host annotation: the host is a spare that was created together with the cluster. Machines claim the hosts that users
/// have added before they claim a spare.
pub const SPARE: &str = "fauxmetal.test/spare";
/// Host annotation: `name/UID` of the Machine that has claimed the host. It is needed since `consumerRef` has no UID.
pub const CLAIMED_BY: &str = "fauxmetal.test/claimed-by";
/// Host annotation: a forced deletion left this host uncleaned, so nothing claims it.
pub const QUARANTINED: &str = "fauxmetal.test/quarantined";
/// Host annotation: the state of the host's emulated BMC, as JSON. It has the boot override, the virtual media and the
/// last reset request.
pub const BMC: &str = "fauxmetal.test/bmc";
/// Finalizer on a host's BMC Secret.
pub const SECRET_FINALIZER: &str = "baremetalhost.metal3.io/secret";
/// Label on a host's BMC Secret, with the value `baremetal`.
pub const SECRET_ENVIRONMENT: &str = "environment.metal3.io";

/// Label with the value `fauxmetal`, on the webhook configurations and the default objects that fauxmetal creates.
pub(crate) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// Fault finalizer. It keeps a deleted Fault until the emulator has processed the deletion, so that a client can wait
/// for the fault to end.
pub const FAULT_FINALIZER: &str = "fauxmetal.test/fault";
