# Those of OpenShift's admission plugins that only validate objects. They are written as ValidatingAdmissionPolicies,
# which the API server enforces even while the emulator is down.
#
# RestrictedEndpointsAdmission: endpoints that are written by hand may not lead to pods, Services, link-local addresses
# or the machine config server.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: endpoints.network.openshift.io}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [endpoints]}
      - {apiGroups: [discovery.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [endpointslices]}
  matchConditions:
    - name: lacks-the-right
      expression: >-
        !authorizer.group(request.resource.group).resource(request.resource.resource).subresource('restricted')
        .namespace(request.namespace).name(object.metadata.name).check('create').allowed()
    - name: changes-the-endpoints
      expression: oldObject == null || ['subsets', 'endpoints', 'ports'].exists(field, object[?field] != oldObject[?field])
  variables:
    - {name: subsets, expression: "object.?subsets.orValue([])"}
    # An EndpointSlice encodes an empty list as null.
    - {name: endpoints, expression: "has(object.endpoints) && object.endpoints != null ? object.endpoints : []"}
    - {name: ports, expression: "has(object.ports) && object.ports != null ? object.ports : []"}
    - name: barredAddresses
      expression: >-
        (variables.endpoints.map(endpoint, dyn(endpoint.addresses)) + variables.subsets.map(subset,
        dyn((subset.?addresses.orValue([]) + subset.?notReadyAddresses.orValue([])).map(address, address.ip))))
        .map(addresses, addresses.filter(address, isIP(string(address)) &&
        ['10.128.0.0/9', '172.30.0.0/16', '169.254.0.0/16'].exists(range, cidr(range).containsIP(string(address)))))
        .filter(addresses, size(addresses) > 0)
    - name: barredPorts
      expression: >-
        ([dyn(variables.ports)] + variables.subsets.map(subset, dyn(subset.?ports.orValue([]))))
        .map(ports, ports.filter(port, port.protocol == 'TCP' && port.?port.orValue(0) in [22623, 22624]))
        .filter(ports, size(ports) > 0)
  validations:
    - expression: size(variables.barredAddresses) == 0
      messageExpression: "'endpoint address ' + string(variables.barredAddresses[0][0]) + ' is not allowed'"
      reason: Forbidden
    - expression: size(variables.barredPorts) == 0
      messageExpression: "'endpoint port TCP:' + string(variables.barredPorts[0][0].port) + ' is not allowed'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: endpoints.network.openshift.io}
spec: {policyName: endpoints.network.openshift.io, validationActions: [Deny]}
---
# The checks of a Route that depend on the user's permissions or on the Route's annotations. A CRD's validation rules
# can read neither.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: hosts.route.openshift.io}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [route.openshift.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [routes]}]
  variables:
    - {name: host, expression: "object.?spec.?host.orValue('')"}
    - {name: isNew, expression: oldObject == null}
    - {name: keepsHost, expression: "!variables.isNew && variables.host == oldObject.?spec.?host.orValue('')"}
    - name: isGenerated
      expression: >-
        object.metadata.?annotations[?'openshift.io/host.generated'].hasValue() &&
        variables.host.startsWith(object.metadata.name.replace('.', '-') + '-' + request.namespace + '.')
    - name: changesCertificates
      expression: >-
        ['certificate', 'key', 'caCertificate', 'destinationCACertificate', 'externalCertificate'].exists(field,
        object.?spec.?tls[?field].orValue('') != '' &&
        (variables.isNew || object.spec.tls[?field] != oldObject.?spec.?tls[?field]))
    - name: mayCreate
      expression: >-
        authorizer.group('route.openshift.io').resource('routes').subresource('custom-host')
        .namespace(request.namespace).check('create').allowed()
    - name: mayUpdate
      expression: >-
        authorizer.group('route.openshift.io').resource('routes').subresource('custom-host')
        .namespace(request.namespace).check('update').allowed()
  validations:
    - expression: >-
        variables.isNew ? variables.host == '' || variables.isGenerated || variables.mayCreate
        : variables.keepsHost || variables.mayUpdate
      message: "spec.host: you do not have permission to set the host field of the route"
    - expression: >-
        variables.isNew || object.?spec.?subdomain.orValue('') == oldObject.?spec.?subdomain.orValue('') || variables.mayUpdate
      message: "spec.subdomain: you do not have permission to set the subdomain field of the route"
    - expression: "!variables.changesCertificates || variables.mayCreate || !variables.isNew && variables.mayUpdate"
      message: "spec.tls: you do not have permission to set certificate fields on the route"
    - expression: >-
        variables.keepsHost || variables.host.split('.').all(label, size(label) <= 63) ||
        object.metadata.?annotations[?'route.openshift.io/allow-non-dns-compliant-host'].orValue('') == 'true'
      messageExpression: >-
        'spec.host: Invalid value: "' + string(variables.host) + '": must be no more than 63 characters'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: hosts.route.openshift.io}
spec: {policyName: hosts.route.openshift.io, validationActions: [Deny]}
---
# As OpenShift's plugin DenyDeleteClusterConfiguration does, this forbids deleting the cluster's configuration objects.
# It also requires the name `cluster` for the kinds listed below, as OpenShift's validating plugins do.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: singletons.config.openshift.io}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [config.openshift.io], apiVersions: ["*"], operations: [DELETE], resources: ["*"]}
      - apiGroups: [config.openshift.io]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [apiservers, consoles, featuregates, networks, schedulers]
  validations:
    - expression: >-
        request.operation != 'DELETE' || request.resource.resource == 'clusteroperators' ||
        oldObject.metadata.name != (request.resource.resource == 'clusterversions' ? 'version' : 'cluster')
      messageExpression: >-
        'deleting required ' + request.resource.resource + '.config.openshift.io resource, named ' +
        string(oldObject.metadata.name) + ', is not allowed'
      reason: Forbidden
    - expression: request.operation != 'CREATE' || object.metadata.name == 'cluster'
      message: "metadata.name: must be cluster"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: singletons.config.openshift.io}
spec: {policyName: singletons.config.openshift.io, validationActions: [Deny]}
