<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="fauxmetal" tests="21" skipped="4" failures="1" errors="0">
    <testsuite name="fauxmetal check" tests="21" skipped="4" errors="0" failures="1">
        <testcase name="stuck-deleting" classname="fauxmetal.check">
            <failure message="Machine b is still Deleting after 0s">FAIL stuck-deleting at 1970-01-01T00:00:00Z: Machine b is still Deleting after 0s
    a hook of &lt;a &amp; b&gt;
</failure>
        </testcase>
        <testcase name="forced-deletion" classname="fauxmetal.check"/>
        <testcase name="node-ref-lost" classname="fauxmetal.check"/>
        <testcase name="undrained-teardown" classname="fauxmetal.check"/>
        <testcase name="wrong-victim" classname="fauxmetal.check"/>
        <testcase name="shared-host" classname="fauxmetal.check"/>
        <testcase name="leaked-host" classname="fauxmetal.check">
            <skipped message="not every BareMetalHost is known"/>
        </testcase>
        <testcase name="leaked-node" classname="fauxmetal.check"/>
        <testcase name="leaked-vm" classname="fauxmetal.check">
            <skipped message="not every BareMetalHost is known"/>
        </testcase>
        <testcase name="orphaned-machine" classname="fauxmetal.check">
            <skipped message="found, and allowed by --allow"/>
            <system-out>allowed orphaned-machine at 1970-01-01T00:00:00Z: Machine c is owned by MachineSet set, whose selector set=set misses it
</system-out>
        </testcase>
        <testcase name="stale-pool-count" classname="fauxmetal.check"/>
        <testcase name="unselected-machine-config" classname="fauxmetal.check"/>
        <testcase name="unreadable-object" classname="fauxmetal.check"/>
        <testcase name="double-writer" classname="fauxmetal.check"/>
        <testcase name="leaked-attachment" classname="fauxmetal.check"/>
        <testcase name="quorum-lost" classname="fauxmetal.check"/>
        <testcase name="crashing-container" classname="fauxmetal.check"/>
        <testcase name="unsettled" classname="fauxmetal.check">
            <skipped message="not every BareMetalHost is known"/>
        </testcase>
        <testcase name="unmarked-victim" classname="fauxmetal.check"/>
        <testcase name="unfenced-node-deletion" classname="fauxmetal.check">
            <system-out>WARN unfenced-node-deletion at 1970-01-01T00:00:00Z: Node a was deleted while host a was on and ran pod openshift-machine-api/pod
</system-out>
        </testcase>
        <testcase name="stranded-volume" classname="fauxmetal.check"/>
    </testsuite>
</testsuites>
