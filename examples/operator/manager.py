#!/usr/bin/env python3
"""An operator that keeps a preDrain hook on each Machine that a MachineHold names.

It is built as kubebuilder's are: replicas elect a leader, and each serves the probes and the webhooks.
"""

import argparse
import json
import os
import signal
import ssl
import sys
import threading
import time
import urllib.error
import urllib.request
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Object = dict[str, Any]

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
CERTIFICATES = Path("/tmp/k8s-webhook-server/serving-certs")
API = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}"
TRUST = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")

HOLDS = "/apis/example.com/v1/machineholds"
MACHINES = "/apis/machine.openshift.io/v1beta1/namespaces/openshift-machine-api/machines"
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{(ACCOUNT / 'namespace').read_text()}/leases"
HOOK = {"name": "MachineHold", "owner": "hold-operator"}
LEASE_SECONDS = 6
MACHINE_FIELDS = {"example.com/v1": "machine", "example.com/v1alpha1": "machineName"}


def log(message: str) -> None:
    print(message, flush=True)


def call(method: str, path: str, body: Object | None = None) -> Object:
    headers = {
        # The kubelet renews the token, so it is read each time.
        "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
        "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
    }
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(API + path, data, headers, method=method)
    with urllib.request.urlopen(request, context=TRUST, timeout=3) as response:
        answer: Object = json.load(response)
        return answer


def hold_lease(name: str) -> bool:
    """Takes or renews the Lease, unless another replica has renewed it lately."""
    now = datetime.now(timezone.utc)
    spec = {
        "holderIdentity": name,
        "leaseDurationSeconds": LEASE_SECONDS,
        "renewTime": now.isoformat(timespec="microseconds"),
    }
    leases = call("GET", f"{LEASES}?fieldSelector=metadata.name=hold-operator")["items"]
    if not leases:
        call("POST", LEASES, {"metadata": {"name": "hold-operator"}, "spec": spec})
        return True
    old = leases[0]["spec"]
    age = now - datetime.fromisoformat(old["renewTime"].replace("Z", "+00:00"))
    if old["holderIdentity"] != name and age.total_seconds() < LEASE_SECONDS:
        return False
    call("PUT", f"{LEASES}/hold-operator", {"metadata": leases[0]["metadata"], "spec": spec})
    return True


def reconcile() -> None:
    held = {hold["spec"]["machine"] for hold in call("GET", HOLDS)["items"]}
    for machine in call("GET", MACHINES)["items"]:
        name, version = machine["metadata"]["name"], machine["metadata"]["resourceVersion"]
        hooks = machine["spec"].get("lifecycleHooks", {}).get("preDrain", [])
        if (HOOK in hooks) != (name in held):
            hooks = [*hooks, HOOK] if name in held else [hook for hook in hooks if hook != HOOK]
            change = {"metadata": {"resourceVersion": version}, "spec": {"lifecycleHooks": {"preDrain": hooks}}}
            call("PATCH", f"{MACHINES}/{name}", change)
            log(f"{'holding' if name in held else 'released'} {name}")


def admit(request: Object) -> Object:
    if request["object"]["spec"].get("reason"):
        return {"allowed": True}
    return {"allowed": False, "status": {"message": "a hold must give its reason"}}


def convert(request: Object) -> Object:
    for hold in request["objects"]:
        machine = hold["spec"].pop(MACHINE_FIELDS[hold["apiVersion"]])
        hold["apiVersion"] = request["desiredAPIVersion"]
        hold["spec"][MACHINE_FIELDS[hold["apiVersion"]]] = machine
    return {"result": {"status": "Success"}, "convertedObjects": request["objects"]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        """The probes."""
        self.answer({})

    def do_POST(self) -> None:
        """The webhooks."""
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        review["response"] = {"uid": request["uid"], **(convert if self.path.startswith("/convert") else admit)(request)}
        self.answer(review)

    def answer(self, content: Object) -> None:
        body = json.dumps(content).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Probes would fill the log."""


def serve(webhook_port: int) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(CERTIFICATES / "tls.crt", CERTIFICATES / "tls.key")
    webhook, probes = (ThreadingHTTPServer(("", port), Handler) for port in (webhook_port, 8081))
    webhook.socket = tls.wrap_socket(webhook.socket, server_side=True)
    for server in (webhook, probes):
        threading.Thread(target=server.serve_forever, daemon=True).start()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--leader-elect", action="store_true")
    parser.add_argument("--webhook-port", type=int, default=9443)
    parser.add_argument("--pid-file", type=Path)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    log(f"starting as user {os.getuid()}")
    if options.pid_file:
        options.pid_file.write_text(str(os.getpid()))
    serve(options.webhook_port)
    was_leading = False
    while True:
        try:
            is_leading = not options.leader_elect or hold_lease(os.environ["POD_NAME"])
            if is_leading != was_leading:
                log("leading" if is_leading else "standing by")
            was_leading = is_leading
            if is_leading:
                reconcile()
        except urllib.error.HTTPError as error:
            log(f"refused: {error.read().decode().strip()}")
        except OSError as error:
            log(f"cannot reach the API server: {error}")
        time.sleep(1)


if __name__ == "__main__":
    main()
