<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="fauxmetal" tests="22" skipped="9" failures="0" errors="1">
    <testsuite name="fauxmetal check" tests="22" skipped="9" errors="1" failures="0">
        <testcase name="stuck-deleting" classname="fauxmetal.check">
            <skipped message="not every Machine is known"/>
        </testcase>
        <testcase name="forced-deletion" classname="fauxmetal.check">
            <skipped message="not every Machine is known"/>
        </testcase>
        <testcase name="node-ref-lost" classname="fauxmetal.check"/>
        <testcase name="undrained-teardown" classname="fauxmetal.check"/>
        <testcase name="wrong-victim" classname="fauxmetal.check"/>
        <testcase name="shared-host" classname="fauxmetal.check">
            <skipped message="not every Machine is known"/>
        </testcase>
        <testcase name="leaked-host" classname="fauxmetal.check">
            <skipped message="not every Machine is known"/>
        </testcase>
        <testcase name="leaked-node" classname="fauxmetal.check">
            <skipped message="not every Machine is known"/>
        </testcase>
        <testcase name="leaked-vm" classname="fauxmetal.check">
            <skipped message="not every Machine is known"/>
        </testcase>
        <testcase name="orphaned-machine" classname="fauxmetal.check">
            <skipped message="not every Machine is known"/>
        </testcase>
        <testcase name="stale-pool-count" classname="fauxmetal.check"/>
        <testcase name="unselected-machine-config" classname="fauxmetal.check"/>
        <testcase name="unreadable-object" classname="fauxmetal.check">
            <skipped message="not every Machine is known"/>
        </testcase>
        <testcase name="double-writer" classname="fauxmetal.check"/>
        <testcase name="leaked-attachment" classname="fauxmetal.check"/>
        <testcase name="quorum-lost" classname="fauxmetal.check"/>
        <testcase name="crashing-container" classname="fauxmetal.check"/>
        <testcase name="unsettled" classname="fauxmetal.check">
            <skipped message="not every Machine is known"/>
        </testcase>
        <testcase name="unmarked-victim" classname="fauxmetal.check"/>
        <testcase name="unfenced-node-deletion" classname="fauxmetal.check"/>
        <testcase name="stranded-volume" classname="fauxmetal.check"/>
        <testcase name="verdict" classname="fauxmetal.check">
            <error message="only some of the Machines are known; gather them again"/>
        </testcase>
    </testsuite>
</testsuites>
