#!/usr/bin/env python3
"""An operator that keeps a host cordoned and powered off for as long as a Shutdown of its name exists.

Like those built on controller-runtime, it reads from caches that watches fill. Each pass looks at how things are, and
not at what has changed, so it may be killed, refused or told late at any point. The patches in flaws/ take that away.
"""

import json
import os
import signal
import ssl
import sys
import threading
import time
import urllib.error
import urllib.request
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any

Object = dict[str, Any]

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
API = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}"
TRUST = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")

SHUTDOWNS = "/apis/example.com/v1/shutdowns"
HOSTS = "/apis/metal3.io/v1alpha1/namespaces/openshift-machine-api/baremetalhosts"
NODES = "/api/v1/nodes"
RECORDS = f"/api/v1/namespaces/{(ACCOUNT / 'namespace').read_text()}/configmaps"
FINALIZER = "example.com/shutdown"
KEEP_OFF = "reboot.metal3.io/shutdown"
FAILURES = (OSError, HTTPException, ValueError)

caches: dict[str, dict[str, Object]] = {}
has_work = threading.Event()


def log(message: str) -> None:
    print(message, flush=True)


def send(method: str, path: str, body: Object | None = None) -> HTTPResponse:
    headers = {
        "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
        "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
    }
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(API + path, data, headers, method=method)
    response: HTTPResponse = urllib.request.urlopen(request, context=TRUST, timeout=60)
    return response


def call(method: str, path: str, body: Object | None = None) -> Object:
    with send(method, path, body) as response:
        answer: Object = json.load(response)
        return answer


def follow(path: str) -> None:
    """Keeps the cache of one kind. Whenever its watch ends, it lists the kind again."""
    while True:
        try:
            listed = call("GET", path)
            cache = caches[path] = {item["metadata"]["name"]: item for item in listed["items"]}
            has_work.set()
            query = f"watch=true&timeoutSeconds=50&resourceVersion={listed['metadata']['resourceVersion']}"
            with send("GET", f"{path}?{query}") as events:
                for event in map(json.loads, events):
                    if event["type"] == "ERROR":
                        break
                    name = event["object"]["metadata"]["name"]
                    if event["type"] == "DELETED":
                        del cache[name]
                    else:
                        cache[name] = event["object"]
                    has_work.set()
        except FAILURES as error:
            log(f"cannot watch {path}: {error}")
            time.sleep(0.2)


def update(shutdown: Object, change: Object) -> Object:
    """Patches a Shutdown. The API server refuses the patch if it rests on a stale copy."""
    metadata = shutdown["metadata"]
    change.setdefault("metadata", {})["resourceVersion"] = metadata["resourceVersion"]
    return call("PATCH", f"{SHUTDOWNS}/{metadata['name']}{'/status' if 'status' in change else ''}", change)


def record(shutdown: Object) -> None:
    """Leaves a ConfigMap that outlives the Shutdown. Its name is fixed, so that a second try makes no second one."""
    metadata = shutdown["metadata"]
    try:
        call("POST", RECORDS, {"metadata": {"name": f"record-{metadata['uid']}"}, "data": {"host": metadata["name"]}})
    except urllib.error.HTTPError as error:
        if error.code != 409:
            raise


def shut_down(name: str, shutdown: Object) -> None:
    finalizers = shutdown["metadata"].get("finalizers", [])
    if FINALIZER not in finalizers:
        shutdown = update(shutdown, {"metadata": {"finalizers": [*finalizers, FINALIZER]}})
    if "status" not in shutdown:
        # A Node that an administrator has cordoned must stay so afterwards.
        was_cordoned = call("GET", f"{NODES}/{name}")["spec"].get("unschedulable", False)
        shutdown = update(shutdown, {"status": {"phase": "PoweringOff", "wasCordoned": was_cordoned}})
    if shutdown["status"]["phase"] == "PoweringOff":
        call("PATCH", f"{NODES}/{name}", {"spec": {"unschedulable": True}})
        call("PATCH", f"{HOSTS}/{name}", {"metadata": {"annotations": {KEEP_OFF: ""}}})
        if not caches[HOSTS][name]["status"]["poweredOn"]:
            record(shutdown)
            update(shutdown, {"status": {"phase": "Off"}})
            log(f"{name} is off")


def bring_back(name: str, shutdown: Object) -> None:
    if "status" in shutdown:
        call("PATCH", f"{HOSTS}/{name}", {"metadata": {"annotations": {KEEP_OFF: None}}})
        if not shutdown["status"]["wasCordoned"]:
            call("PATCH", f"{NODES}/{name}", {"spec": {"unschedulable": None}})
    log(f"{name} is released")


def reconcile(name: str, shutdown: Object) -> None:
    finalizers = shutdown["metadata"].get("finalizers", [])
    if "deletionTimestamp" not in shutdown["metadata"]:
        if name in caches[HOSTS] and name in caches[NODES]:
            shut_down(name, shutdown)
    elif FINALIZER in finalizers:
        # Only the newest copy is sure to say whether anything must be undone.
        bring_back(name, call("GET", f"{SHUTDOWNS}/{name}"))
        update(shutdown, {"metadata": {"finalizers": [other for other in finalizers if other != FINALIZER]}})


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    kinds = (SHUTDOWNS, HOSTS, NODES)
    for path in kinds:
        threading.Thread(target=follow, args=[path], daemon=True).start()
    while has_work.wait():
        has_work.clear()
        if len(caches) < len(kinds):
            continue
        for name, shutdown in caches[SHUTDOWNS].copy().items():
            try:
                reconcile(name, shutdown)
            except FAILURES as error:
                log(f"cannot reconcile {name}: {error}")
                threading.Timer(0.2, has_work.set).start()


if __name__ == "__main__":
    main()
