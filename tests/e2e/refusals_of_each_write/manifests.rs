//! The fixtures that are written in YAML. Most are for the controllers that only a cluster from `up` has.

/// Objects written in YAML. Before use, `{name}` is replaced with the name of the test case's own objects, and `{host}`
/// with the name of its host and Node. Each test case is a row in `table.rs`.
#[derive(Clone, Copy)]
pub struct Manifest {
    pub yaml: &'static str,
    /// The arguments of a `kubectl wait` that returns once the emulator has reconciled the objects.
    pub served: &'static str,
}

pub const NAMESPACE: Manifest = Manifest {
    yaml: "
apiVersion: v1
kind: Namespace
metadata: {name: {name}}",
    served: r"namespace/{name} '--for=jsonpath={.metadata.labels.pod-security\.kubernetes\.io/warn}=restricted'",
};

pub const SERVICE: Manifest = Manifest {
    yaml: "
apiVersion: v1
kind: Service
metadata: {name: {name}, annotations: {service.beta.openshift.io/serving-cert-secret-name: {name}}}
spec: {ports: [{port: 443}]}",
    served: "secret/{name} --for=create",
};

pub const INJECTED_MAP: Manifest = Manifest {
    yaml: "
apiVersion: v1
kind: ConfigMap
metadata: {name: {name}, annotations: {service.beta.openshift.io/inject-cabundle: 'true'}}",
    served: "configmap/{name} --for=jsonpath={.data}",
};

/// The webhook has no `rules`, so it is never called. The Services that this manifest and the next ones refer to do not
/// exist, and are never called either.
pub const VALIDATING_WEBHOOK: Manifest = Manifest {
    yaml: "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {name}, annotations: {service.beta.openshift.io/inject-cabundle: 'true'}}
webhooks:
- {name: a.example.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: default, name: none}}}",
    served: "validatingwebhookconfiguration/{name} --for=jsonpath={.webhooks[0].clientConfig.caBundle}",
};

pub const MUTATING_WEBHOOK: Manifest = Manifest {
    yaml: "
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: {name}, annotations: {service.beta.openshift.io/inject-cabundle: 'true'}}
webhooks:
- {name: a.example.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: default, name: none}}}",
    served: "mutatingwebhookconfiguration/{name} --for=jsonpath={.webhooks[0].clientConfig.caBundle}",
};

pub const API_SERVICE: Manifest = Manifest {
    yaml: "
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.{name}.example.test, annotations: {service.beta.openshift.io/inject-cabundle: 'true'}}
spec: {group: {name}.example.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: none}}",
    served: "apiservice/v1.{name}.example.test --for=jsonpath={.spec.caBundle}",
};

pub const CRD: Manifest = Manifest {
    yaml: "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.{name}.example.test, annotations: {service.beta.openshift.io/inject-cabundle: 'true'}}
spec:
  group: {name}.example.test
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: none}}}}",
    served: "crd/widgets.{name}.example.test --for=jsonpath={.spec.conversion.webhook.clientConfig.caBundle}",
};

pub const CLUSTER_AUTOSCALER: Manifest = Manifest {
    yaml: "
apiVersion: autoscaling.openshift.io/v1
kind: ClusterAutoscaler
metadata: {name: default}
spec: {}",
    served: "deployment/cluster-autoscaler-default --for=create",
};

pub const MACHINE_AUTOSCALER: Manifest = Manifest {
    yaml: "
apiVersion: autoscaling.openshift.io/v1beta1
kind: MachineAutoscaler
metadata: {name: {name}}
spec: {minReplicas: 0, maxReplicas: 1, scaleTargetRef: {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: {name}}}",
    served: r"machineset/{name} '--for=jsonpath={.metadata.annotations.autoscaling\.openshift\.io/machineautoscaler}'",
};

/// A `ContainerRuntimeConfig` that selects the test case's own MachineConfigPool.
pub const RUNTIME_CONFIG: Manifest = Manifest {
    yaml: "
apiVersion: machineconfiguration.openshift.io/v1
kind: ContainerRuntimeConfig
metadata: {name: {name}}
spec:
  machineConfigPoolSelector: {matchLabels: {machine.openshift.io/cluster-api-machineset: {name}}}
  containerRuntimeConfig: {logLevel: debug}",
    served: "containerruntimeconfig/{name} --for=jsonpath={.status.conditions[-1].type}=Success",
};

pub const CLAIM: Manifest = Manifest {
    yaml: "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {name}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
    served: "pvc/{name} --for=jsonpath={.status.phase}=Bound",
};

/// The volume is made by hand, so that its name is known.
pub const VOLUME: Manifest = Manifest {
    yaml: "
apiVersion: v1
kind: PersistentVolume
metadata:
  name: {name}
  annotations: {pv.kubernetes.io/provisioned-by: csi.fauxmetal.test}
  finalizers: [external-provisioner.volume.kubernetes.io/finalizer]
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  storageClassName: fauxmetal
  persistentVolumeReclaimPolicy: Delete
  csi: {driver: csi.fauxmetal.test, volumeHandle: {name}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {name}}
spec: {volumeName: {name}, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
    served: CLAIM.served,
};

/// The emulator adds this finalizer once a container has stored data in a volume. Here it is there from the start, so
/// that no container has to run.
pub const HELD_VOLUME: Manifest = Manifest {
    yaml: "
apiVersion: v1
kind: PersistentVolume
metadata: {name: {name}, finalizers: [fauxmetal.test/volume-data]}
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: example.test, volumeHandle: {name}}}",
    served: "pv/{name} --for=jsonpath={.status.phase}=Available",
};

pub const ATTACHMENT: Manifest = Manifest {
    yaml: "
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: {name}}
spec: {attacher: csi.fauxmetal.test, nodeName: master-0, source: {persistentVolumeName: {name}}}",
    served: "volumeattachment/{name} --for=jsonpath={.status.attached}=true",
};

/// A claim whose `selected-node` does not exist. The scheduler chooses another Node for the pod only after the emulator
/// has removed that annotation.
pub const CLAIM_FOR_A_LOST_NODE: Manifest = Manifest {
    yaml: "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {name}, annotations: {volume.kubernetes.io/selected-node: lost}}
spec: {storageClassName: fauxmetal-local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: {name}}
spec:
  tolerations: [{key: node-role.kubernetes.io/master}]
  containers: [{name: main, image: app}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: {name}}}]",
    served: CLAIM.served,
};

pub const FOURTH_MASTER: Manifest = Manifest {
    yaml: "
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata:
  name: {name}
  labels: {machine.openshift.io/cluster-api-cluster: fauxmetal, machine.openshift.io/cluster-api-machine-role: master}
spec: {providerSpec: {value: {customDeploy: {method: install_coreos}, userData: {name: master-user-data-managed}}}}",
    served: r#"co/etcd '--for=jsonpath={.status.conditions[?(@.type=="Available")].message}=EtcdMembersAvailable: 4 members are available'"#,
};

pub const NEW_HOST: Manifest = Manifest {
    yaml: "
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: {name}}
spec: {online: false, bmc: {address: 'ipmi://192.0.2.1', credentialsName: {host}-bmc-secret}}",
    served: "hd/{name} --for=create",
};

/// A namespace in which operators can be installed.
pub const PROJECT: Manifest = Manifest {
    yaml: "
apiVersion: v1
kind: Namespace
metadata: {name: {name}}
---
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata: {namespace: {name}, name: {name}}
spec: {targetNamespaces: [{name}]}",
    served: "-n {name} operatorgroup/{name} --for=jsonpath={.status.namespaces}",
};
